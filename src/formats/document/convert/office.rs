//! Opens an Office file, and says so if only a part of it could be read.

use std::io::{self, Cursor, Read, Write};

use office_oxide::{Document, DocumentFormat, DocumentIR};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::conversion::{Conversion, damaged};
use super::numbering::Numbering;
use super::{sheets, word};
use crate::base::text::{self, pattern};

pattern!(REVISION_START, r"<w:(ins|del)(?:\s[^>]*[^/>])?>");
pattern!(REVISION_END, "</w:(ins|del)>");

/// What becomes of a Word file's tracked changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revisions {
    Accepted,
    Marked,
}

pub fn word(mut bytes: Vec<u8>, revisions: Revisions) -> Conversion {
    if revisions == Revisions::Marked {
        office_oxide::read_options::set_include_deleted_text(true);
        bytes = with_marks(&bytes).map_err(damaged)?;
    }
    let definitions = part(&bytes, "word/numbering.xml").unwrap_or_default();
    let document = open(bytes, DocumentFormat::Docx)?;
    let text = match document.as_docx() {
        Some(docx) => word::text(docx, Numbering::new(docx.numbering.as_ref(), &definitions)),
        None => document.to_ir().to_markdown(),
    };
    Ok(with_damage(&document, text))
}

pub fn other(bytes: Vec<u8>, format: DocumentFormat) -> Conversion {
    let document = open(bytes, format)?;
    let text = match (document.as_xlsx(), document.as_xls(), format) {
        (Some(workbook), ..) => sheets::xlsx(workbook),
        (_, Some(workbook), _) => sheets::xls(workbook),
        (.., DocumentFormat::Pptx | DocumentFormat::Ppt) => slides(document.to_ir()),
        _ => document.to_ir().to_markdown(),
    };
    Ok(with_damage(&document, text))
}

fn open(bytes: Vec<u8>, format: DocumentFormat) -> Result<Document, String> {
    Document::from_reader(Cursor::new(bytes), format).map_err(damaged)
}

fn with_damage(document: &Document, text: String) -> String {
    let damages = document.damage();
    let Some(damage) = damages.first() else { return text };
    let detail = text::one_line(text::head(&damage.detail, 200));
    format!("[This file is damaged, and some of it is missing here: {detail}]\n\n{text}")
}

fn slides(mut deck: DocumentIR) -> String {
    let mut text = String::new();
    for (index, slide) in std::mem::take(&mut deck.sections).into_iter().enumerate() {
        let hidden = if slide.hidden { " (hidden)" } else { "" };
        deck.sections = vec![slide];
        text += &format!("# Slide {}{hidden}\n\n{}\n\n", index + 1, deck.to_markdown().trim());
    }
    text
}

fn part(package: &[u8], name: &str) -> io::Result<String> {
    io::read_to_string(ZipArchive::new(Cursor::new(package))?.by_name(name)?)
}

/// Marks the start and end of each tracked change with text, since the parser keeps no trace of them.
fn with_marks(package: &[u8]) -> io::Result<Vec<u8>> {
    let run = |words: &str| format!(r#"<w:r><w:t xml:space="preserve">{words}</w:t></w:r>"#);
    let (mut old, mut new) =
        (ZipArchive::new(Cursor::new(package))?, ZipWriter::new(Cursor::new(Vec::new())));
    for index in 0..old.len() {
        let mut part = old.by_index(index)?;
        let (name, mut content) = (part.name()?.into_owned(), Vec::new());
        part.read_to_end(&mut content)?;
        if name.starts_with("word/") && name.ends_with(".xml") {
            let xml = text::decode(&content);
            let opened = REVISION_START.replace_all(&xml, |tag: &regex::Captures| {
                tag[0].to_owned()
                    + &run(if &tag[1] == "ins" { "[inserted: " } else { "[deleted: " })
            });
            content = REVISION_END.replace_all(&opened, run("]") + "$0").into_owned().into_bytes();
        }
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        new.start_file(name, stored)?;
        new.write_all(&content)?;
    }
    Ok(new.finish()?.into_inner())
}
