//! `harness2 rollout`

use std::path::PathBuf;

use super::exit::Status;
use super::flags::{self, ProjectFlags};
use super::session::WorkFlags;
use crate::base::console;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::report::progress;
use crate::runtime::Options;
use crate::study::{Harness, Roles, single_rollout};

#[derive(clap::Args)]
#[command(mut_arg("substrate", |arg| arg.help(flags::SUBSTRATE_OF_HARNESS)))]
pub struct Args {
    /// The harness to try [default: the seed]
    #[arg(long, value_name = "DIR")]
    harness: Option<PathBuf>,
    /// The task to run, as domain/task
    #[arg(long, value_name = "ID")]
    task: String,
    #[command(flatten)]
    bench: ProjectFlags,
    #[command(flatten)]
    work: WorkFlags,
}

pub async fn rollout(args: Args, settings: Settings, json: bool) -> Result<Status> {
    let (name, program, settings, seed) = &args.bench.resolve(args.harness.as_deref(), settings)?;
    let harness =
        args.harness.as_ref().map(|dir| Harness::load("--harness", dir, *program, settings));
    let harness = harness.transpose()?;
    let (setup, options) =
        args.work.prepare("rollout", (*name, *program), Roles::Solver, settings)?;
    let setup = setup.with_seed(seed.clone());
    let (harness, options) =
        (harness.as_ref().unwrap_or(&setup.seed), Options { verbose: false, ..options });
    let scored = single_rollout::run(&setup, harness, &args.task, settings, options).await?;
    console::result(json, &scored, progress::single_rollout(&scored, settings));
    Ok(Status::of(scored.error.is_none()))
}
