//! What a command leaves when it ends: the words of its verdict, and its page.

use std::path::{Path, PathBuf};

use super::exit::Status;
use crate::base::console;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::Layout;
use crate::report::Statement;
use crate::report::page::Page;
use crate::study::Verdict;

#[derive(clap::Args)]
pub struct PageFlag {
    /// Where to write the page [default: beside the record]
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl PageFlag {
    pub fn write(&self, page: Result<Page>, usual: PathBuf, settings: &Settings) {
        leave_page(page, &self.html.as_ref().map_or(usual, |file| settings.expand(file)), settings);
    }
}

/// The work is paid for and recorded by now, so a page that cannot be written is no failure.
pub fn leave_page(page: Result<Page>, path: &Path, settings: &Settings) {
    match page.and_then(|page| page.write(path)) {
        Ok(()) => console::talk(format!("Page: {}", settings.show(path))),
        Err(error) => {
            console::warn(format!("no page was written: {error}; `harness2 view` shows it"))
        }
    }
}

/// Writes a stored verdict as Markdown beside its record, and gives the record's path.
pub fn word_verdict(verdict: &Verdict, layout: &Layout) -> Result<PathBuf> {
    let path = layout.verdict();

    files::write_atomically(&path.with_extension("md"), Statement::of(verdict).to_markdown())?;
    Ok(path)
}

pub fn status_of(verdict: Verdict) -> Result<Status> {
    let is_complete = verdict.is_complete();
    verdict.cap.map_or(Ok(Status::of(is_complete)), Err)
}
