//! Notices an agent that loops on requests. Most agent programs have no limit of their own.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::formats::trajectory::Outcome;

const WINDOW: usize = 100;
const MAX_REPEATS: usize = 25;
/// The fields that differ between two turns that are otherwise the same.
const INCIDENTAL: [&str; 8] = [
    "id",
    "call_id",
    "tool_call_id",
    "tool_use_id",
    "signature",
    "thoughtSignature",
    "encrypted_content",
    "cache_control",
];

#[derive(Default)]
pub(super) struct Watchdog {
    calls_left: u64,
    recent: VecDeque<u64>,
}

impl Watchdog {
    pub fn new(max_calls: u64) -> Self {
        Self { calls_left: max_calls, recent: VecDeque::new() }
    }

    /// Counts a request, and gives the outcome if the job must end. `turn` is `None` for a retry of a failed one.
    pub fn check(&mut self, turn: Option<u64>) -> Option<Outcome> {
        let Some(calls_left) = self.calls_left.checked_sub(1) else {
            return Some(Outcome::StepLimit);
        };
        self.calls_left = calls_left;
        let turn = turn?;
        if self.recent.len() == WINDOW {
            self.recent.pop_front();
        }
        self.recent.push_back(turn);
        (self.recent.iter().filter(|earlier| **earlier == turn).count() > MAX_REPEATS)
            .then_some(Outcome::Stuck)
    }
}

/// A hash of what the agent did last and what came of it.
pub(super) fn latest_turn(conversation: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    let messages =
        conversation.as_array().map_or(std::slice::from_ref(conversation), Vec::as_slice);
    let is_reply = |message: &Value| {
        matches!(message["role"].as_str(), Some("assistant" | "model"))
            || message["type"].as_str().is_some_and(|kind| kind.ends_with("_call"))
    };
    let latest = messages.iter().rposition(is_reply).unwrap_or(0);
    messages[latest..].iter().for_each(|message| add(message, &mut hasher));
    hasher.finish()
}

fn add(value: &Value, hasher: &mut DefaultHasher) {
    match value {
        Value::Object(fields) => {
            let essential = fields.iter().filter(|(name, _)| !INCIDENTAL.contains(&name.as_str()));
            essential.for_each(|(_, field)| add(field, hasher));
        }
        Value::Array(items) => items.iter().for_each(|item| add(item, hasher)),
        plain => plain.hash(hasher),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ends_at(command_of: fn(usize) -> usize) -> Option<(usize, Outcome)> {
        let mut watchdog = Watchdog::new(300);
        (1..).find_map(|step| {
            let messages =
                json!([step, {"role": "assistant", "id": step, "command": command_of(step)}, {"tool_call_id": step}, {}]);
            Some((step, watchdog.check(Some(latest_turn(&messages)))?))
        })
    }

    #[test]
    fn a_loop_is_ended_early_and_long_work_late() {
        assert_eq!(ends_at(|_| 0), Some((26, Outcome::Stuck)));
        assert_eq!(ends_at(|step| step % 3), Some((76, Outcome::Stuck)));
        let mostly_new = |step: usize| if step.is_multiple_of(5) { 0 } else { step };
        assert_eq!(ends_at(mostly_new), Some((301, Outcome::StepLimit)));
    }
}
