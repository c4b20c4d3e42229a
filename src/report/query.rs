//! Finds and loads the stored runs that one report is of.

use std::collections::BTreeSet;

use clap::ValueEnum;

use super::page::Page;
use super::stored_run::Run;
use super::totals::Report;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::layout::{Identity, Layout, Mode, Protocol};
use crate::method::config::Config;

/// The runs differ from `first` in k and seed alone.
pub struct Query<'a> {
    pub first: &'a Config,
    pub ks: BTreeSet<usize>,
    pub seeds: BTreeSet<Option<i64>>,
    /// The name of the run to compare with. The inner `None` is the run without a variant.
    pub against: Option<&'a Option<String>>,
    pub modes: &'a [Mode],
}

impl<'a> Query<'a> {
    /// Takes every k that the run was made with.
    pub fn of(first: &'a Config, settings: &Settings) -> Self {
        let own = &first.identity;
        let others = Config::all(&settings.runs_dir()).into_iter().map(|config| config.identity);
        let alike = others.filter(|other| Identity { k: own.k, ..other.clone() } == *own);
        let ks = alike.map(|other| other.k).chain([own.k]).collect();
        Self { first, ks, seeds: [own.seed].into(), against: None, modes: &Mode::BOTH }
    }

    pub fn load(&self, settings: &Settings) -> Result<(Report, Vec<Run>)> {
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
        let page = Page::new(&layout.root, report, runs, self.modes)?;
        Ok(if layout.identity.bench == "custom" {
            page.with_mining(&settings.tasks_dir())
        } else {
            page
        })
    }
}

/// The run that `name` stands for beside `run`. A protocol's name means that protocol's run, unless a variant has the name.
pub fn rival(run: &Identity, name: &Option<String>, settings: &Settings) -> Identity {
    let variant = Identity { variant: name.clone(), ..run.clone() };
    let exists = Config::path(&Layout::new(&settings.runs_dir(), variant.clone())).exists();
    match name.as_ref().and_then(|name| Protocol::from_str(name, true).ok()) {
        Some(protocol) if !exists => Identity { protocol, ..run.clone() },
        _ => variant,
    }
}
