//! `harness2 report`

use super::Status;
use super::flags::{self, RunFilter};
use crate::console;
use crate::error::{Error, Result};
use crate::method::config::Config;
use crate::report::Report;
use crate::settings::Settings;
use crate::store::layout::{Identity, Layout};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunFilter,
    /// One value, or several with commas between
    #[arg(long, value_delimiter = ',', value_parser = flags::k)]
    k: Vec<usize>,
}

pub fn report(args: &Args, settings: &Settings, json: bool) -> Result<Status> {
    let mut ks = args.k.clone();
    ks.sort_unstable();
    ks.dedup();
    let found = ks.iter().find_map(|k| args.run.find(Some(*k), settings).ok());
    let (first, _) = found.map_or_else(|| args.run.find(ks.first().copied(), settings), Ok)?;
    if ks.is_empty() {
        ks.push(first.identity.k);
    }
    let mut report = Report::default();
    for k in ks {
        let layout = Layout::new(&settings.runs_dir(), Identity { k, ..first.identity.clone() });
        let Some(config) = Config::load(&layout)? else {
            report.warnings.push(format!("there is no run with k={k}"));
            continue;
        };
        if config.models != first.models {
            report.warnings.push(format!(
                "k={k} ran with other models or settings than k={}",
                first.identity.k
            ));
        }
        report.add(&config, &layout, args.run.modes(), settings)?;
    }
    if report.lines.is_empty() {
        return Err(Error::fatal("this run's answers have not been judged")
            .hint(format!("run `harness2 judge {}`", first.identity.flags())));
    }
    if json {
        console::json(&report);
    } else {
        console::data(&report);
        report.warnings.iter().for_each(console::warn);
    }
    Ok(Status::Success)
}
