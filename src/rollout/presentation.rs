//! How tasks are put before the agent. A run or an evaluation keeps the way that it began with,
//! so that its stored rollouts stay usable and compare fairly with its later ones.

use serde::{Deserialize, Serialize};

use crate::base::console;
use crate::base::error::Result;
use crate::base::store::layout::Layout;
use crate::base::store::{FormatVersion, files};
use crate::sandbox::{Network, Policy};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Presentation {
    format_version: FormatVersion,
    /// Whether the assignment names paths relative to the workspace, and the task's files are also
    /// at the path that they have in the task's own folder.
    pub relative_paths: bool,
}

impl Presentation {
    /// Reads the presentation, or records it. Call it before the runtime makes the ledger.
    pub fn of(layout: &Layout) -> Result<Self> {
        let presentation = Self::read(layout)?;
        if !layout.presentation().exists() {
            files::write_json(&layout.presentation(), &presentation)?;
        }
        Ok(presentation)
    }

    /// Work that has a ledger and no presentation was begun by release 0.1.0.
    pub fn read(layout: &Layout) -> Result<Self> {
        let is_new = !layout.ledger().exists();
        let recorded = files::read_json(&layout.presentation())?;
        Ok(recorded.unwrap_or(Self { format_version: FormatVersion, relative_paths: is_new }))
    }

    /// The usual network of release 0.1.0 was open. On another, the work that it began would be paid for again.
    pub fn keep_network(self, policy: &mut Policy) {
        if !self.relative_paths && policy.network == Network::Public && !policy.is_network_named {
            policy.network = Network::Open;
            console::warn(
                "harness2 0.1.0 began this work on an open network, which it keeps, so jobs can reach your \
                local servers; --network public closes them, and does the work again",
            );
        }
    }
}
