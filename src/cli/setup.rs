//! `harness2 setup`

use std::process::{Command, Stdio};

use serde_json::json;

use super::flags::{BenchName, Subset};
use super::{Status, preflight};
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::substrate::install::{self, Step};
use crate::substrate::{Name, Part};
use crate::{console, text};

#[derive(clap::Args)]
pub struct Args {
    #[arg(ignore_case = true)]
    bench: BenchName,
    #[command(flatten)]
    subset: Subset,
    /// The agent program
    #[arg(long, ignore_case = true, default_value = "native")]
    substrate: Name,
    /// Show the steps, and take none
    #[arg(long)]
    dry_run: bool,
}

pub fn setup(args: &Args, settings: &Settings, json: bool) -> Result<Status> {
    args.subset.refuse()?;
    let mut programs = vec![args.substrate];
    programs.extend(
        preflight::improver_channel(settings)?.filter(|channel| *channel != args.substrate),
    );
    let steps: Vec<_> = programs.iter().flat_map(|name| install::steps(*name, settings)).collect();
    let say = |line: String| if json { console::talk(line) } else { console::data(line) };
    for step in &steps {
        say(step.words.iter().map(|word| text::shell_word(word)).collect::<Vec<_>>().join(" "));
        if !args.dry_run {
            take(step)?;
        }
    }
    for name in programs.iter().filter(|name| !args.dry_run && **name != Name::Cmd) {
        name.open(Part::Solver, settings)?;
    }
    if steps.is_empty() || !args.dry_run {
        let state = if steps.is_empty() { "Nothing to install" } else { "Installed" };
        say(format!(
            "{state}. Next: harness2 check --bench {} --substrate {}",
            args.bench.as_str(),
            args.substrate.as_str()
        ));
    }
    if json {
        console::json(
            &json!({"steps": steps.iter().map(|step| &step.words).collect::<Vec<_>>(), "dry_run": args.dry_run}),
        );
    }
    Ok(Status::Success)
}

fn take(Step { words: step, needs }: &Step) -> Result<()> {
    let program = &step[0];
    let status = Command::new(program)
        .args(&step[1..])
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .status();
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Error::fatal(format!("`{program}` failed ({status})"))
            .hint("its messages are above; setup can be repeated")),
        Err(error) => Err(Error::fatal(format!("cannot run `{program}`: {error}"))
            .hint(format!("install {needs}"))),
    }
}
