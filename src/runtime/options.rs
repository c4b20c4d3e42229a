//! The settings of a command's runtime.

use std::str::FromStr;

use clap::ValueEnum;
use tokio_util::sync::CancellationToken;

use super::slurm::Slurm;
use crate::base::error::Result;
use crate::gateway::budget::Caps;
use crate::sandbox::Policy;

const USUAL_RETRIES: u32 = 2;

#[derive(Clone)]
pub struct Options {
    /// The name of the command. Two commands of the same name cannot work on a run at once.
    pub command: &'static str,
    pub command_line: String,
    pub slots: usize,
    /// Report each finished job where there is no terminal to draw a bar on.
    pub verbose: bool,
    pub interrupt: CancellationToken,
    pub policy: Policy,
    pub caps: Caps,
    /// `None` runs jobs on this machine.
    pub slurm: Option<Slurm>,
    pub retries: Retries,
    /// How often the gateway repeats a failed call, in place of the user's setting.
    pub provider_retries: Option<u32>,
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
    /// The number of retries. `usual` holds unless the user has set one, or wants to fail fast.
    pub fn or(self, usual: u32) -> u32 {
        self.most.unwrap_or(if self.mode == FailureMode::FailFast { 0 } else { usual })
    }

    pub(super) fn attempts(self) -> u32 {
        self.or(USUAL_RETRIES).saturating_add(1)
    }
}
