//! `harness2 split`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::exit::Status;
use super::flags::Subset;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::bench_flags;
use crate::base::{console, text};
use crate::tasks::Task;
use crate::tasks::benchmark::BenchName;
use crate::tasks::kinship::Kinship;
use crate::tasks::split::SplitFile;

#[derive(clap::Args)]
pub struct Args {
    /// The tasks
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
    /// Put exactly N tasks in test instead, each domain in proportion
    #[arg(long, value_name = "N", conflicts_with = "train_fraction")]
    test_size: Option<NonZeroUsize>,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| 0.0 < *share && *share < 1.0)
        .ok_or("use a number strictly between 0 and 1")
}

pub fn split(mut args: Args, settings: &Settings, json: bool) -> Result<Status> {
    args.bench = args.subset.of(args.bench)?;
    if args.output.symlink_metadata().is_ok() {
        return Err(Error::fatal(format!("`{}` exists", args.output.display()))
            .hint("runs may rest on it, so name another file"));
    }
    let bench = args.bench.open_and_warn(settings)?;
    let (name, tasks) = (args.bench.as_str(), bench.tasks());
    let kinship = Kinship::of(bench.as_ref())?;
    let family = &|task: &Task| kinship.member(task).family;
    let (split, part) = match args.test_size {
        Some(size) => {
            (SplitFile::with_test_size(name, tasks, family, args.seed, size.get())?, "test")
        }
        None => (SplitFile::new(name, tasks, family, args.seed, args.train_fraction)?, "train"),
    };
    files::write_json(&args.output, &split)?;
    if split.train.is_empty() && args.test_size.is_none() {
        console::warn("no domain is large enough to give a task to train");
    }
    if args.test_size.is_some_and(|size| size.get() != split.test.len()) {
        console::warn(
            "the test part has another size, since copies of a task and the tasks of a group stay together",
        );
    }
    if json {
        console::json(&split);
    } else {
        let file = text::shell_word(&args.output.to_string_lossy());
        let SplitFile { train, test, .. } = &split;
        console::data(format!("{} train and {} test tasks in {file}", train.len(), test.len()));
        let flags = bench_flags(name);
        console::data(format!("Next: harness2 {flags} --split {part} --split-file {file}"));
    }
    Ok(Status::Success)
}
