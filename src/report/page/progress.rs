//! What the page says of work that is under way, or that has stopped before its end.

use std::path::Path;

use jiff::Timestamp;

use crate::base::text;
use crate::report::advice::Advice;
use crate::runtime::status::{Snapshot, State};

pub struct Unfinished(Snapshot);

impl Unfinished {
    /// The latest command in `dir`, unless it has come to its end. With `any`, an earlier one counts too.
    pub fn in_folder(dir: &Path, any: bool) -> Option<Self> {
        let latest = Snapshot::latest(&[dir.to_owned()]).map(|(_, snapshot)| snapshot);
        let earlier = if any { Snapshot::all_in(dir) } else { Vec::new() };
        latest
            .into_iter()
            .chain(earlier)
            .find(|it| it.state != State::Ended || it.stopped.is_some())
            .map(Self)
    }

    pub fn is_running(&self) -> bool {
        self.0.state == State::Running
    }

    /// Whether what was written at `time`, or at an unknown one, is older than this command.
    pub fn began_after(&self, time: Option<Timestamp>) -> bool {
        time.is_none_or(|time| time < self.0.started_at)
    }

    /// How to go on, unless it is running.
    pub fn advice(&self) -> Option<Advice> {
        let words = match (self.0.state, &self.0.stopped) {
            (State::Running, _) => return None,
            (State::Ended, Some(why)) => format!(
                "This run stopped before its end ({}).",
                text::one_line(why).trim_end_matches('.')
            ),
            _ => "This run was interrupted.".to_owned(),
        };
        Some(Advice {
            words: format!("{words} Finished jobs are kept. To resume it:"),
            command: Some(self.0.command.clone()),
        })
    }
}
