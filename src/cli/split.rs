//! `harness2 split`

use std::path::PathBuf;

use super::Status;
use super::flags::{BenchName, Subset};
use crate::bench::split::Split;
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::store::files;
use crate::{console, text};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, ignore_case = true, default_value = "custom")]
    bench: BenchName,
    #[command(flatten)]
    subset: Subset,
    /// The file to write; it must not exist
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    /// Decides which tasks go where
    #[arg(long, default_value_t = 42, allow_negative_numbers = true)]
    seed: i64,
    /// The share of each domain that goes to train, rounded down
    #[arg(long, default_value = "0.5", value_parser = fraction)]
    train_fraction: f64,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| 0.0 < *share && *share < 1.0)
        .ok_or("use a number strictly between 0 and 1")
}

pub fn split(args: &Args, settings: &Settings, json: bool) -> Result<Status> {
    args.subset.refuse()?;
    if args.output.symlink_metadata().is_ok() {
        return Err(Error::fatal(format!("`{}` exists", args.output.display()))
            .hint("runs may rest on it, so name another file"));
    }
    let (bench, warnings) = args.bench.open(settings)?;
    warnings.iter().for_each(console::warn);
    let split = Split::new(args.bench.as_str(), bench.tasks(), args.seed, args.train_fraction)?;
    files::write_json(&args.output, &split)?;
    if split.train.is_empty() {
        console::warn("no domain is large enough to give a task to train");
    }
    if json {
        console::json(&split);
    } else {
        let file = text::shell_word(&args.output.to_string_lossy());
        console::data(format!(
            "{} train and {} test tasks in {file}",
            split.train.len(),
            split.test.len()
        ));
        console::data(format!(
            "Next: harness2 --bench {} --split train --split-file {file}",
            args.bench.as_str()
        ));
    }
    Ok(Status::Success)
}
