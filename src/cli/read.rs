//! `harness2 read`

use std::path::PathBuf;

use serde_json::json;

use super::exit::Status;
use crate::base::console;
use crate::base::error::{Error, Result};
use crate::formats::document::{Document, Reader, Revisions};

#[derive(clap::Args)]
pub struct Args {
    /// docx, xlsx, xls, pptx, pdf, eml, SQLite, ipynb or plain text
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Mark a Word file's tracked changes, instead of accepting them
    #[arg(long)]
    tracked_changes: bool,
}

pub fn read(args: &Args, json: bool) -> Result<Status> {
    let revisions = if args.tracked_changes { Revisions::Marked } else { Revisions::Accepted };
    let (mut status, mut records) = (Status::Success, Vec::new());
    let mut reader = Reader::new(revisions);
    for path in &args.files {
        let name = path.display();
        let text = Document::read_with(path, &mut reader).and_then(|document| match document {
            Document::Text(text) | Document::Converted(text) => Ok(text),
            Document::Unreadable(why) => {
                Err(Error::failed(format!("`{name}` cannot be read: {why}")))
            }
            Document::Binary { .. } if path.is_dir() => {
                Err(Error::failed(format!("`{name}` is a folder")).hint("name the files in it"))
            }
            Document::Binary { .. } => Err(Error::failed(format!(
                "`{name}` is neither UTF-8 text nor a known kind of document"
            ))),
        });
        if text.is_err() {
            status = Status::Failure;
        }
        match text {
            text if json => {
                let error = text.as_ref().err().map(ToString::to_string);
                records.push(json!({"file": name.to_string(), "text": text.ok(), "error": error}));
            }
            Ok(text) if args.files.len() == 1 => console::data(text.trim_end()),
            Ok(text) => console::data(format!("=== {name} ===\n{}\n", text.trim_end())),
            Err(error) => console::error(&error),
        }
    }
    if json {
        console::json(&records);
    }
    Ok(status)
}
