//! The flags that say where jobs run, and what happens when one fails.

use clap::ValueEnum;

use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::runtime::{FailureMode, Options, Retries, Slurm};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Launcher {
    /// This machine
    Local,
    /// Slurm's nodes, on a shared file system
    Slurm,
}

impl std::str::FromStr for Launcher {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        ValueEnum::from_str(text, true).map_err(|_| "use local or slurm")
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Scheduling")]
pub struct SchedulingFlags {
    /// Where agents and checks run [default: local]
    #[arg(long, ignore_case = true)]
    launcher: Option<Launcher>,
    /// Further tries after a fault, or after a failed gate [default: 2; for a gate 1]
    #[arg(long, value_name = "N")]
    max_retries: Option<u32>,
    /// retry_once_then_block, or fail_fast to start nothing after a failure
    #[arg(long, value_name = "MODE", value_parser = str::parse::<FailureMode>)]
    failure_mode: Option<FailureMode>,
}

impl SchedulingFlags {
    /// `planned` is what a work plan says. It comes after the flags, and before the settings.
    pub fn retries(
        &self,
        planned: (Option<u32>, Option<FailureMode>),
        settings: &Settings,
    ) -> Result<Retries> {
        Ok(Retries {
            most: settings.flag_or(self.max_retries.or(planned.0), "HARNESS2_MAX_RETRIES")?,
            mode: settings
                .flag_or(self.failure_mode.or(planned.1), "HARNESS2_FAILURE_MODE")?
                .unwrap_or_default(),
        })
    }

    pub fn apply(
        &self,
        options: Options,
        has_containers: bool,
        settings: &Settings,
    ) -> Result<Options> {
        let is_slurm =
            settings.flag_or(self.launcher, "HARNESS2_LAUNCHER")? == Some(Launcher::Slurm);
        if is_slurm && has_containers {
            return Err(Error::new(Kind::Usage, "container tasks cannot run through Slurm")
                .hint("use --launcher local on a machine with a container engine"));
        }
        Ok(Options {
            slurm: is_slurm.then(|| Slurm::new(settings)).transpose()?,
            retries: self.retries((None, None), settings)?,
            ..options
        })
    }
}
