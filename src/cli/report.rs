//! `harness2 report`

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;

use super::exit::Status;
use super::flags::{self, RunFilter, Variant};
use crate::base::console;
use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::base::store::layout::{Identity, Layout};
use crate::method::config::Config;
use crate::report::{Query, rival};

#[derive(clap::Args)]
pub struct Args {
    /// Compare with this variant too; or with `default`, `paper` or `guarded`
    #[arg(long, value_name = "NAME", value_parser = flags::variant)]
    against: Option<Variant>,
    /// Print the figures as CSV
    #[arg(long)]
    csv: bool,
    /// Write one page with the verdict, every edit and the rollouts [default: report.html]
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = Layout::PAGE, conflicts_with = "csv")]
    html: Option<PathBuf>,
    /// One value, or several with commas between
    #[arg(long, value_delimiter = ',', value_parser = flags::k)]
    k: Vec<usize>,
    #[command(flatten)]
    run: RunFilter,
}

pub fn report(args: &Args, settings: &Settings, json: bool) -> Result<Status> {
    if json && args.csv {
        return Err(Error::new(Kind::Usage, "choose one of --json and --csv"));
    }
    let against = args.against.as_ref().map(|variant| &variant.0);
    let rival_of = |run: &Identity| against.map(|name| rival(run, name, settings));
    let find = |k| args.run.find_where(k, settings, |run| rival_of(run).as_ref() != Some(run));
    let mut ks = BTreeSet::from_iter(args.k.iter().copied());
    let found = ks.iter().find_map(|k| find(Some(*k)).ok());
    let (first, _) = found.map_or_else(|| find(ks.first().copied()), Ok)?;
    ks.insert(first.identity.k);
    if args.html.is_some() && args.k.is_empty() && args.against.is_none() {
        ks = Query::of(&first, settings).ks;
    }
    let seeds = args.run.seed.iter().copied().map(Some).chain([first.identity.seed]).collect();
    let query = Query { first: &first, ks, seeds, against, modes: args.run.modes() };
    if let Some(file) = &args.html {
        let (page, path) = (query.page(settings)?, settings.expand(file));
        page.write(&path)?;
        let shown = settings.show(&path);
        console::result(json, &json!({"page": shown}), format!("Page: {shown}"));
        return Ok(Status::Success);
    }

    let (report, _) = query.load(settings)?;
    let verdict = Layout::new(&settings.runs_dir(), first.identity.clone()).verdict();
    if report.lines.is_empty() && verdict.exists() {
        return Err(Error::fatal("this is the run of `improve`, whose verdict is on held-out tasks")
            .hint("`harness2 report --html` shows it; for the tasks that it refined, if any, run `harness2 judge` first"));
    }
    if report.lines.is_empty() {
        return Err(Error::fatal("this run's answers have not been judged")
            .hint(format!("run `harness2 judge {}`", first.identity.flags())));
    }
    if json {
        console::json(&report);
        return Ok(Status::Success);
    }
    console::data(if args.csv {
        report.to_csv().trim_end().to_owned()
    } else {
        report.to_string()
    });
    report.warnings.iter().for_each(console::warn);
    if args.run.seed.is_empty() {
        suggest_pooling(&first.identity, settings);
    }
    Ok(Status::Success)
}

fn suggest_pooling(run: &Identity, settings: &Settings) {
    let others = Config::all(&settings.runs_dir()).into_iter().map(|config| config.identity);
    let alike = others.filter(|other| Identity { seed: run.seed, ..other.clone() } == *run);
    let seeds: BTreeSet<_> = alike.filter_map(|other| other.seed).collect();
    if seeds.len() > 1 {
        let seeds: Vec<_> = seeds.iter().map(i64::to_string).collect();
        console::talk(format!("--seed={} pools this run's seeds by task.", seeds.join(",")));
    }
}
