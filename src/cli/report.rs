//! `harness2 report`

use std::collections::BTreeSet;

use clap::ValueEnum;

use super::Status;
use super::flags::{self, RunFilter, Variant};
use crate::console;
use crate::error::{Error, Kind, Result};
use crate::method::config::Config;
use crate::report::{Report, Run};
use crate::settings::Settings;
use crate::store::layout::{Identity, Layout, Protocol};

#[derive(clap::Args)]
pub struct Args {
    /// Compare with this variant too; or with `default`, `paper` or `guarded`
    #[arg(long, value_name = "NAME", value_parser = flags::variant)]
    against: Option<Variant>,
    /// Print the figures as CSV
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    run: RunFilter,
    /// One value, or several with commas between
    #[arg(long, value_delimiter = ',', value_parser = flags::k)]
    k: Vec<usize>,
}

pub fn report(args: &Args, settings: &Settings, json: bool) -> Result<Status> {
    if json && args.csv {
        return Err(Error::new(Kind::Usage, "choose one of --json and --csv"));
    }
    let rival_of = |run: &Identity| args.against.as_ref().map(|name| rival(run, name, settings));
    let find = |k| args.run.find_where(k, settings, |run| rival_of(run).as_ref() != Some(run));
    let mut ks = BTreeSet::from_iter(args.k.iter().copied());
    let found = ks.iter().find_map(|k| find(Some(*k)).ok());
    let (first, _) = found.map_or_else(|| find(ks.first().copied()), Ok)?;
    ks.insert(first.identity.k);
    let mut seeds = BTreeSet::from_iter(args.run.seed.iter().copied().map(Some));
    seeds.insert(first.identity.seed);

    let load = |identity| Run::load(Layout::new(&settings.runs_dir(), identity));
    let mut report = Report::default();
    for k in ks {
        let mut runs = Vec::new();
        for &seed in &seeds {
            let identity = Identity { k, seed, ..first.identity.clone() };
            let seed = seed.filter(|_| seeds.len() > 1).map(|seed| format!(" and seed {seed}"));
            let name = format!("k={k}{}", seed.unwrap_or_default());
            let Some(run) = load(identity.clone())? else {
                report.warnings.push(format!("there is no run with {name}"));
                continue;
            };
            if run.config.models != first.models
                || !run.config.recipe.differences(&first.recipe).is_empty()
            {
                report.warnings.push(format!(
                    "{name} ran with other models or settings than k={}",
                    first.identity.k
                ));
            }
            let rival = rival_of(&identity).map(|rival| {
                load(rival.clone())?.ok_or_else(|| {
                    Error::fatal(format!("there is no run to compare with: {}", rival.flags()))
                        .hint("`run --variant NAME` makes one")
                })
            });
            runs.push((run, rival.transpose()?));
        }
        report.add(&runs, args.run.modes(), settings)?;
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

/// A protocol's name means that protocol's run, unless a variant has the name.
fn rival(run: &Identity, Variant(name): &Variant, settings: &Settings) -> Identity {
    let variant = Identity { variant: name.clone(), ..run.clone() };
    let exists = Config::path(&Layout::new(&settings.runs_dir(), variant.clone())).exists();
    match name.as_ref().and_then(|name| Protocol::from_str(name, true).ok()) {
        Some(protocol) if !exists => Identity { protocol, ..run.clone() },
        _ => variant,
    }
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
