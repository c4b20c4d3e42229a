//! When an agent that has stopped is asked to finish.

use std::path::Path;
use std::time::Duration;

use crate::formats::trajectory::Outcome;
use crate::substrate::Transcript;

pub const TEXT: &str = "If any deliverable is missing from the output folder or unfinished, finish it now. \
    If all are complete, answer with the one word DONE.";
const LEAST_TIME: Duration = Duration::from_secs(60);

/// `calls_before` is the number of tool calls at the last reminder.
pub fn is_due(
    transcript: &Transcript,
    calls_before: Option<usize>,
    time_left: Duration,
    workspace: &Path,
) -> bool {
    let can_go_on = matches!(
        transcript.ending,
        Some(Ok(Outcome::Finished | Outcome::NoReply | Outcome::OutputLimit))
    );
    let says_done = transcript.reply.trim_matches(|c: char| !c.is_alphanumeric()) == "DONE";
    let did_nothing = calls_before == Some(transcript.trajectory.tool_calls());
    can_go_on && time_left >= LEAST_TIME && !(did_nothing || has_output(workspace) && says_done)
}

pub fn has_output(workspace: &Path) -> bool {
    workspace.join("output").read_dir().is_ok_and(|mut entries| entries.next().is_some())
}
