//! One converter for each format. Bad input can crash them, so they never run in the main process.

mod conversion;
mod equations;
mod mail;
mod notebook;
mod number_format;
mod numbering;
mod office;
mod package;
mod sheets;
mod sqlite;
mod word;
mod xls_formats;

use std::fs;
use std::path::Path;

pub(super) use self::conversion::Conversion;
use self::conversion::damaged;
pub(super) use self::notebook::joined;
pub use self::office::Revisions;
use crate::base::error::{At, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Word,
    Office(office_oxide::DocumentFormat),
    Pdf,
    Mail,
    Sqlite,
    Notebook,
}

/// The extension of a file's name, in lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        use office_oxide::DocumentFormat::{Doc, Ppt, Pptx, Xls, Xlsx};
        Some(match extension(path).as_str() {
            "docx" | "docm" => Self::Word,
            "xlsx" | "xlsm" => Self::Office(Xlsx),
            "xls" => Self::Office(Xls),
            "pptx" => Self::Office(Pptx),
            "doc" => Self::Office(Doc),
            "ppt" => Self::Office(Ppt),
            "pdf" => Self::Pdf,
            "eml" => Self::Mail,
            "db" | "sqlite" | "sqlite3" => Self::Sqlite,
            "ipynb" => Self::Notebook,
            _ => return None,
        })
    }
}

/// Converts a file. The outer error is a fault of the machine, and the inner one of the file.
pub(super) fn file(path: &Path, revisions: Revisions) -> Result<Conversion> {
    match Format::of(path) {
        None => Ok(Err("its name is not that of a document".to_owned())),
        Some(Format::Sqlite) => sqlite::text(path),
        Some(format) => Ok(bytes(format, fs::read(path).at(path)?, revisions)),
    }
}

fn bytes(format: Format, bytes: Vec<u8>, revisions: Revisions) -> Conversion {
    if bytes.is_empty() {
        return Err("it is empty".to_owned());
    }
    match format {
        Format::Word => office::word(bytes, revisions),
        Format::Office(format) => office::other(bytes, format),
        Format::Pdf => pdf(bytes),
        Format::Mail => mail::text(&bytes, attachment),
        Format::Notebook => notebook::text(&bytes),
        Format::Sqlite => Err("a database is read only as a file of its own".to_owned()),
    }
}

/// `kind` is the second half of its declared type, which counts where its name says nothing.
fn attachment(name: &str, kind: &str, content: &[u8]) -> Option<Conversion> {
    let kinds = [
        ("pdf", "a.pdf"),
        ("wordprocessingml", "a.docx"),
        ("spreadsheetml", "a.xlsx"),
        ("presentationml", "a.pptx"),
    ];
    let declared = || Format::of(kinds.iter().find(|(mark, _)| kind.contains(mark))?.1.as_ref());
    Some(bytes(
        Format::of(Path::new(name)).or_else(declared)?,
        content.to_vec(),
        Revisions::Accepted,
    ))
}

fn pdf(bytes: Vec<u8>) -> Conversion {
    let document = pdf_oxide::PdfDocument::from_bytes(bytes).map_err(damaged)?;
    let (mut text, mut has_words) = (String::new(), false);
    for index in 0..document.page_count().map_err(damaged)? {
        let page = document.extract_text(index);
        has_words |= page.as_ref().is_ok_and(|page| !page.trim().is_empty());
        let page = page.unwrap_or_else(|error| format!("[This page is damaged: {error}]"));
        text += &format!("## Page {}\n\n{}\n\n", index + 1, page.trim_end());
    }
    has_words.then_some(text).ok_or("it holds no text: it is a scan, locked or damaged".to_owned())
}
