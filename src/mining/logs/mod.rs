//! The sessions that agent programs have logged in one project.

mod claude;
mod codex;
mod json_lines;
mod opencode;
mod pi;
pub mod requests;
pub mod scrubber;
mod session;
pub mod start;

use std::path::{Path, PathBuf};

pub use self::session::Session;
use crate::base::error::Error;
use crate::base::settings::Settings;

#[derive(Default)]
pub struct Found {
    /// The newest first.
    pub sessions: Vec<Session>,
    /// Each log of the project that cannot be read.
    pub unreadable: Vec<(PathBuf, Error)>,
    /// Where the logs were looked for.
    pub places: Vec<PathBuf>,
}

/// Reads the logs of the sessions that were started in `project`. Of any other, only the folder is read.
pub fn find(project: &Path, settings: &Settings) -> Found {
    let mut found = Found::default();
    for (place, logs) in
        [claude::find, codex::find, pi::find, opencode::find].map(|find| find(project, settings))
    {
        found.places.push(place);
        for (path, session) in logs {
            match session {
                Ok(session) => found.sessions.push(session),
                Err(error) => found.unreadable.push((path, error)),
            }
        }
    }
    found.sessions.sort_by_key(|session| std::cmp::Reverse(session.started));
    found
}
