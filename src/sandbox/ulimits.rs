//! The limits that jobs inherit from the user's shell. They are the machine's, and no part of a task.

use rustix::process::{Resource as Ulimit, getrlimit};

use super::program::Ended;
use super::resource::Resource;
use crate::base::error::{Error, Result};

/// Each limit, with its flag of `ulimit`, and the value below which it is tighter than usual.
const LIMITS: [(Ulimit, char, u64, Resource); 4] = [
    (Ulimit::As, 'v', u64::MAX, Resource::Memory),
    (Ulimit::Data, 'd', u64::MAX, Resource::Memory),
    (Ulimit::Fsize, 'f', u64::MAX, Resource::Disk),
    (Ulimit::Nofile, 'n', 1024, Resource::OpenFiles),
];

/// Fails if such a limit is set, and the agent's output shows that a program ran into it.
pub fn require_within_ulimits(ended: &Ended, prompt: &str) -> Result<()> {
    let was_hit = |(ulimit, _, usual, resource): &(Ulimit, char, u64, Resource)| {
        let mut output = [&ended.stdout, &ended.stderr].into_iter().chain(&ended.logs);
        getrlimit(*ulimit).current.is_some_and(|limit| limit < *usual)
            && output.any(|text| resource.is_missed_in(text))
            && !resource.is_missed_in(prompt)
    };
    LIMITS.into_iter().find(was_hit).map_or(Ok(()), |(_, flag, _, resource)| {
        Err(Error::failed(format!("the job ran into this shell's limit on {resource}"))
            .hint(format!("raise `ulimit -{flag}`")))
    })
}
