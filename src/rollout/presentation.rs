//! How tasks are put before the agent. A run or an evaluation keeps the way that it began with,
//! so that its stored rollouts stay usable and compare fairly with its later ones.

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::store::layout::Layout;
use crate::base::store::{FormatVersion, files};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Presentation {
    format_version: FormatVersion,
    /// Whether the assignment names paths relative to the workspace, and the task's files are also
    /// at the path that they have in the task's own folder.
    pub relative_paths: bool,
}

impl Presentation {
    /// Reads the presentation, or records them. Call it before the runtime makes the ledger: work that
    /// has a ledger and no presentation was begun by release 0.1.0.
    pub fn of(layout: &Layout) -> Result<Self> {
        let is_new = !layout.ledger().exists();
        if let Some(recorded) = files::read_json(&layout.presentation())? {
            return Ok(recorded);
        }
        let presentation = Self { format_version: FormatVersion, relative_paths: is_new };
        files::write_json(&layout.presentation(), &presentation).map(|()| presentation)
    }
}
