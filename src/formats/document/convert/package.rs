//! Rewrites the XML of an Office file before it is parsed, where the parser would lose what a figure means.

use std::io::{self, Cursor, Read, Write};

use regex::Captures;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::equations;
use crate::base::text::pattern;

/// The most columns that Word allows in a table.
pub const MAX_COLUMNS: u32 = 63;
/// Rewriting takes several times a part's size in memory, which a large workbook needs for itself.
const MAX_SHEET_BYTES: u64 = 20 << 20;

pattern!(REVISION_START, r"<w:(ins|del)(?:\s[^>]*[^/>])?>");
pattern!(REVISION_END, "</w:(ins|del)>");
pattern!(OFFSET_ROW, r#"(?s)<w:gridBefore\s+w:val=["'](\d+)["'].*?</w:trPr>"#);
pattern!(POSITIONAL_TAB, r"<w:ptab\b[^>]*/>");
pattern!(SLIDE_CELL, r"<a:tc\s[^>]*[^/>]>");
pattern!(
    RAISED_ON_SLIDE,
    r#"(?s)(<a:r>\s*<a:rPr[^>]*?)\sbaseline="(-?)[1-9]\d*"(.*?<a:t>)([^<]*)"#
);
pattern!(
    RAISED_IN_CELL,
    r#"(?s)(<vertAlign val="(super|sub)script"\s*/>.*?<t(?:\s[^>]*)?>)([^<]*)"#
);

pub fn part(package: &[u8], name: &str) -> io::Result<String> {
    io::read_to_string(ZipArchive::new(Cursor::new(package))?.by_name(name)?)
}

/// A package that cannot be rewritten is left to the parser, which can read a part of a damaged one.
pub fn with_figures_kept(package: Vec<u8>) -> Vec<u8> {
    let is_text = |name: &str| {
        ["word/", "ppt/slides/", "ppt/notesSlides/", "xl/sharedStrings", "xl/worksheets/"]
            .iter()
            .any(|it| name.starts_with(it))
    };
    // An older format is no zip file, but may have one within it.
    let is_zip = package.starts_with(b"PK");
    is_zip.then(|| rewritten(&package, is_text, keep_figures).ok()).flatten().unwrap_or(package)
}

fn keep_figures(xml: &str) -> String {
    let flat = equations::flattened(xml);
    // A row of Word's may start some columns in. A slide has a cell in each column, merged or not.
    let xml = OFFSET_ROW.replace_all(flat.as_deref().unwrap_or(xml), |row: &Captures| {
        let skipped = row[1].parse().unwrap_or(0).min(MAX_COLUMNS);
        row[0].to_owned() + &"<w:tc><w:p/></w:tc>".repeat(skipped as usize)
    });
    let xml = POSITIONAL_TAB.replace_all(&xml, "<w:tab/>");
    let xml = SLIDE_CELL.replace_all(&xml, "<a:tc>");
    let marked =
        |is_raised: bool, text: &str| format!("{0}{text}{0}", if is_raised { "^" } else { "~" });
    let xml = RAISED_ON_SLIDE.replace_all(&xml, |run: &Captures| {
        format!("{}{}{}", &run[1], &run[3], marked(run[2].is_empty(), &run[4]))
    });
    RAISED_IN_CELL
        .replace_all(&xml, |run: &Captures| {
            run[1].to_owned() + &marked(&run[2] == "super", &run[3])
        })
        .into_owned()
}

/// Marks the start and end of each tracked change with text, since the parser keeps no trace of them.
pub fn with_revision_marks(package: &[u8]) -> io::Result<Vec<u8>> {
    let run = |words: &str| format!(r#"<w:r><w:t xml:space="preserve">{words}</w:t></w:r>"#);
    rewritten(
        package,
        |name| name.starts_with("word/"),
        |xml| {
            let opened = REVISION_START.replace_all(xml, |tag: &Captures| {
                tag[0].to_owned()
                    + &run(if &tag[1] == "ins" { "[inserted: " } else { "[deleted: " })
            });
            REVISION_END.replace_all(&opened, run("]") + "$0").into_owned()
        },
    )
}

fn rewritten(
    package: &[u8],
    is_meant: impl Fn(&str) -> bool,
    change: impl Fn(&str) -> String,
) -> io::Result<Vec<u8>> {
    let (mut old, mut new) =
        (ZipArchive::new(Cursor::new(package))?, ZipWriter::new(Cursor::new(Vec::new())));
    for index in 0..old.len() {
        let mut part = old.by_index(index)?;
        let name = part.name()?.into_owned();
        let is_huge_sheet = name.starts_with("xl/") && part.size() > MAX_SHEET_BYTES;
        if !is_meant(&name) || is_huge_sheet || !name.ends_with(".xml") {
            new.raw_copy_file(part)?;
            continue;
        }
        let mut content = Vec::new();
        part.read_to_end(&mut content)?;
        new.start_file(
            name,
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
        )?;
        new.write_all(
            str::from_utf8(&content).map(&change).as_ref().map_or(&content, |xml| xml.as_bytes()),
        )?;
    }
    Ok(new.finish()?.into_inner())
}
