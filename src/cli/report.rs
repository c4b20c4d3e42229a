//! `harness2 report`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde_json::json;

use super::Status;
use super::flags::{self, RunFilter, Variant};
use crate::console;
use crate::error::{Error, Kind, Result};
use crate::method::config::Config;
use crate::report::page::{self, Page};
use crate::report::{Report, Run};
use crate::settings::Settings;
use crate::store::layout::{Identity, Layout, Mode, Protocol};

#[derive(clap::Args)]
pub struct Args {
    /// Compare with this variant too; or with `default`, `paper` or `guarded`
    #[arg(long, value_name = "NAME", value_parser = flags::variant)]
    against: Option<Variant>,
    /// Print the figures as CSV
    #[arg(long)]
    csv: bool,
    /// Write one page with the verdict, every edit and the rollouts [default: report.html]
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = page::FILE, conflicts_with = "csv")]
    html: Option<PathBuf>,
    /// One value, or several with commas between
    #[arg(long, value_delimiter = ',', value_parser = flags::k)]
    k: Vec<usize>,
    #[command(flatten)]
    run: RunFilter,
}

/// The stored runs that one report is of. They differ from `first` in k and seed alone.
pub struct Query<'a> {
    pub first: &'a Config,
    pub ks: BTreeSet<usize>,
    pub seeds: BTreeSet<Option<i64>>,
    pub against: Option<&'a Variant>,
    pub modes: &'a [Mode],
}

impl<'a> Query<'a> {
    /// Every k that the run was made with.
    pub fn of(first: &'a Config, settings: &Settings) -> Self {
        let own = &first.identity;
        let others = Config::all(&settings.runs_dir()).into_iter().map(|config| config.identity);
        let alike = others.filter(|other| Identity { k: own.k, ..other.clone() } == *own);
        let ks = alike.map(|other| other.k).chain([own.k]).collect();
        Self { first, ks, seeds: [own.seed].into(), against: None, modes: &Mode::BOTH }
    }

    fn load(&self, settings: &Settings) -> Result<(Report, Vec<Run>)> {
        let Self { first, seeds, .. } = self;
        let load = |identity| Run::load(Layout::new(&settings.runs_dir(), identity));
        let (mut report, mut all) = (Report::default(), Vec::new());
        for &k in &self.ks {
            let mut runs = Vec::new();
            for &seed in seeds {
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
                let rival = self.against.map(|name| {
                    let rival = rival(&identity, name, settings);
                    load(rival.clone())?.ok_or_else(|| {
                        Error::fatal(format!("there is no run to compare with: {}", rival.flags()))
                            .hint("`run --variant NAME` makes one")
                    })
                });
                runs.push((run, rival.transpose()?));
            }
            report.add(&runs, self.modes, settings)?;
            all.extend(runs.into_iter().map(|(run, _)| run));
        }
        Ok((report, all))
    }

    pub fn page(&self, settings: &Settings) -> Result<Page> {
        let (report, mut runs) = self.load(settings)?;
        runs.sort_by_key(|run| run.config.identity != self.first.identity);
        let layout = Layout::new(&settings.runs_dir(), self.first.identity.clone());
        Page::new(&layout.root, report, runs, self.modes)
    }
}

#[derive(clap::Args)]
pub struct PageFlag {
    /// Where to write the page [default: beside the record]
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl PageFlag {
    pub fn write(&self, page: Result<Page>, usual: PathBuf, settings: &Settings) {
        leave_page(page, &self.html.as_ref().map_or(usual, |file| settings.expand(file)), settings);
    }
}

/// The work is paid for and recorded by now, so a page that cannot be written is no failure.
pub fn leave_page(page: Result<Page>, path: &Path, settings: &Settings) {
    match page.and_then(|page| page.write(path)) {
        Ok(()) => console::talk(format!("Page: {}", settings.show(path))),
        Err(error) => {
            console::warn(format!("no page was written: {error}; `harness2 view` shows it"))
        }
    }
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
    if args.html.is_some() && args.k.is_empty() && args.against.is_none() {
        ks = Query::of(&first, settings).ks;
    }
    let seeds = args.run.seed.iter().copied().map(Some).chain([first.identity.seed]).collect();
    let query =
        Query { first: &first, ks, seeds, against: args.against.as_ref(), modes: args.run.modes() };
    if let Some(file) = &args.html {
        let (page, path) = (query.page(settings)?, settings.expand(file));
        page.write(&path)?;
        if json {
            console::json(&json!({"page": settings.show(&path)}));
        } else {
            console::data(format!("Page: {}", settings.show(&path)));
        }
        return Ok(Status::Success);
    }

    let (report, _) = query.load(settings)?;
    let verdict =
        Layout::new(&settings.runs_dir(), first.identity.clone()).run_dir().join(page::VERDICT);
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
