//! Opens an Office file, and says so if only a part of it could be read.

use std::io::Cursor;

use office_oxide::{Document, DocumentFormat, DocumentIR};

use super::conversion::{Conversion, damaged};
use super::numbering::Numbering;
use super::xls_formats::XlsFormats;
use super::{package, sheets, word};
use crate::base::text;

/// What becomes of a Word file's tracked changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revisions {
    Accepted,
    Marked,
}

pub fn word(bytes: Vec<u8>, revisions: Revisions) -> Conversion {
    let mut bytes = package::with_figures_kept(bytes);
    if revisions == Revisions::Marked {
        office_oxide::read_options::set_include_deleted_text(true);
        bytes = package::with_revision_marks(&bytes).map_err(damaged)?;
    }
    let definitions = package::part(&bytes, "word/numbering.xml").unwrap_or_default();
    let document = open(bytes, DocumentFormat::Docx)?;
    let text = match document.as_docx() {
        Some(docx) => word::text(docx, Numbering::new(docx.numbering.as_ref(), &definitions)),
        None => document.to_ir().to_markdown(),
    };
    Ok(with_damage(&document, text))
}

pub fn other(bytes: Vec<u8>, format: DocumentFormat) -> Conversion {
    let formats = XlsFormats::of(&bytes);
    let document = open(package::with_figures_kept(bytes), format)?;
    let text = match (document.as_xlsx(), document.as_xls(), format) {
        (Some(workbook), ..) => sheets::xlsx(workbook),
        (_, Some(workbook), _) => sheets::xls(workbook, formats.as_ref()),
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
