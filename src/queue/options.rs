//! The terms on which a queue works.

use std::str::FromStr;

use clap::ValueEnum;
use tokio_util::sync::CancellationToken;

use super::Slurm;
use crate::budget::Caps;
use crate::sandbox::Policy;

const USUAL_RETRIES: u32 = 2;

#[derive(Clone)]
pub struct Options {
    /// The command that the queue serves. One of each may work on a run at a time.
    pub command: &'static str,
    pub command_line: String,
    /// For a command that opens one queue after another.
    pub step: Option<&'static str>,
    pub slots: usize,
    /// Report each finished job where there is no terminal to draw a bar on.
    pub verbose: bool,
    pub interrupt: CancellationToken,
    pub policy: Policy,
    pub caps: Caps,
    /// `None` runs jobs on this machine.
    pub slurm: Option<Slurm>,
    pub retries: Retries,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum FailureMode {
    /// Try again, then hold back only what depends on it
    #[default]
    RetryOnceThenBlock,
    /// Start nothing more after the first failure
    FailFast,
}

impl FromStr for FailureMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        ValueEnum::from_str(&text.trim().replace(['-', ' '], "_"), true)
            .map_err(|_| "use retry_once_then_block or fail_fast")
    }
}

#[derive(Clone, Copy, Default)]
pub struct Retries {
    pub most: Option<u32>,
    pub mode: FailureMode,
}

impl Retries {
    /// `usual` holds if the user has set no number, and does not want to fail fast.
    pub fn or(self, usual: u32) -> u32 {
        self.most.unwrap_or(if self.mode == FailureMode::FailFast { 0 } else { usual })
    }

    pub(super) fn attempts(self) -> u32 {
        self.or(USUAL_RETRIES).saturating_add(1)
    }
}
