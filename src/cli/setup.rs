//! `harness2 setup`

use std::process::{Command, Stdio};

use serde_json::json;

use super::flags::{BenchName, Subset};
use super::{Status, preflight};
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::substrate::{self, Name};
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
    let needs_pi =
        args.substrate == Name::Pi || preflight::improver_channel(settings)? == Some(Name::Pi);
    let steps = if needs_pi { substrate::pi_install_steps(settings) } else { Vec::new() };
    let say = |line: String| if json { console::talk(line) } else { console::data(line) };
    for step in &steps {
        say(step.iter().map(|word| text::shell_word(word)).collect::<Vec<_>>().join(" "));
        if !args.dry_run {
            take(step)?;
        }
    }
    if needs_pi && !args.dry_run {
        Name::Pi.open(settings)?;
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
        console::json(&json!({"steps": steps, "dry_run": args.dry_run}));
    }
    Ok(Status::Success)
}

fn take(step: &[String]) -> Result<()> {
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
            .hint("it comes with Node.js, which Pi needs in version 22.19 or later")),
    }
}
