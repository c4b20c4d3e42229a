//! The flags that several commands share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::base::store::layout::{Identity, Layout, Mode, Protocol};
use crate::formats::harness::export::Manifest;
use crate::method::config::Config;
use crate::runtime::status::Snapshot;
use crate::study::mine::STATE_DIR;
use crate::study::{Harness, MadeFor};
use crate::substrate;
use crate::tasks::benchmark::BenchName;
use crate::tasks::wb;

/// At k, a composer reads 2k candidates, and the evidence on disk grows with k squared.
const MAX_K: usize = 64;
const MAX_VARIANT: usize = 40;
pub const SUBSTRATE_OF_HARNESS: &str =
    "The agent program [default: the one that the harness was made for]";

#[derive(clap::Args)]
pub struct Subset {
    /// Which part of `wb`
    #[arg(long, ignore_case = true)]
    subset: Option<wb::Subset>,
}

impl Subset {
    /// The benchmark that both flags name. `wb` alone stands for all its parts.
    pub fn narrow(&self, bench: BenchName) -> Result<BenchName> {
        match (self.subset, bench) {
            (None, _) => Ok(bench),
            (Some(subset), BenchName::AnyWb) => Ok(BenchName::Wb(subset)),
            _ => Err(Error::new(Kind::Usage, "this benchmark has no subsets")
                .hint("--only-domains picks domains")),
        }
    }

    /// Like [`Self::narrow`], for a command that works on one part of `wb`.
    pub fn of(&self, bench: BenchName) -> Result<BenchName> {
        match self.narrow(bench)? {
            BenchName::AnyWb => Err(crate::tasks::benchmark::lacks_subset()),
            bench => Ok(bench),
        }
    }
}

/// The benchmark and the agent program.
#[derive(clap::Args)]
pub struct BenchFlags {
    /// The tasks
    #[arg(long, ignore_case = true, default_value = "custom")]
    bench: BenchName,
    #[command(flatten)]
    subset: Subset,
    /// The agent program [default: native on custom and harbor, else oc]
    #[arg(long, ignore_case = true)]
    pub substrate: Option<substrate::Name>,
}

impl BenchFlags {
    pub fn bench(&self) -> Result<BenchName> {
        self.subset.of(self.bench)
    }

    /// Also gives the settings for the jobs. Without `--substrate`, a `harness` runs in the program that it was made for.
    pub fn resolve(
        &self,
        harness: Option<&Path>,
        settings: Settings,
    ) -> Result<(BenchName, substrate::Name, Settings)> {
        let bench = self.bench()?;
        let program = bench.substrate(self.named(harness, &settings)?, &settings)?;
        Ok((bench, program, bench.for_jobs(settings)))
    }

    /// The program that `--substrate` names, or else the one that `harness` was made for.
    fn named(
        &self,
        harness: Option<&Path>,
        settings: &Settings,
    ) -> Result<Option<substrate::Name>> {
        let manifest = harness.map(|dir| Manifest::load(&settings.expand(dir))).transpose()?;
        Ok(self
            .substrate
            .or(manifest.and_then(|manifest| substrate::Name::parse(&manifest.substrate?))))
    }
}

/// The benchmark and the agent program, and a project whose own harness is the seed.
#[derive(clap::Args)]
pub struct ProjectFlags {
    /// Take the seed from this project: what its agent loads there, as it is now
    #[arg(long, value_name = "DIR")]
    pub project: Option<PathBuf>,
    #[command(flatten)]
    bench: BenchFlags,
}

impl ProjectFlags {
    pub fn made_for(&self, bench: BenchName) -> MadeFor {
        MadeFor {
            bench: bench.as_str().to_owned(),
            source: None,
            project: self.project.as_ref().map(|dir| dir.display().to_string()),
        }
    }

    /// Like [`BenchFlags::resolve`], and gives the project's harness too.
    pub fn resolve(
        &self,
        harness: Option<&Path>,
        mut settings: Settings,
    ) -> Result<(BenchName, substrate::Name, Settings, Option<Harness>)> {
        let Some(dir) = &self.project else {
            let (bench, program, settings) = self.bench.resolve(harness, settings)?;
            return Ok((bench, program, settings, None));
        };
        let (bench, named) = (self.bench.bench()?, self.bench.named(harness, &settings)?);
        if !bench.is_own() {
            return Err(Error::new(Kind::Usage, "a public benchmark has a seed of its own")
                .hint("use --project with your own tasks"));
        }
        let (own, program) =
            Harness::of_project(dir, settings.flag_or(named, "HARNESS2_SUBSTRATE")?, &settings)?;
        settings.take_seed_from_project();
        Ok((bench, program, bench.for_jobs(settings), Some(own)))
    }
}

pub fn k(text: &str) -> Result<usize, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|k| (1..=MAX_K).contains(k))
        .ok_or(format!("use a whole number from 1 to {MAX_K}"))
}

pub fn margin(text: &str) -> Result<f64, String> {
    let points = text.trim().trim_end_matches('%').parse().ok();
    points
        .filter(|points| (1.0..100.0).contains(points))
        .ok_or("use points from 1 to 99, such as 10".to_owned())
}

/// A comma list of modes, parallel first.
#[derive(Clone, Debug)]
pub struct Modes(pub Vec<Mode>);

pub fn modes(text: &str) -> Result<Modes, String> {
    let mut modes = std::collections::BTreeSet::new();
    for name in text.to_lowercase().split(',').map(str::trim) {
        match name {
            "parallel" | "agg" => drop(modes.insert(Mode::Parallel)),
            "sequential" | "seq" => drop(modes.insert(Mode::Sequential)),
            "both" => modes.extend(Mode::BOTH),
            _ => return Err("use parallel, sequential, or both with a comma between".to_owned()),
        }
    }
    Ok(Modes(modes.into_iter().collect()))
}

/// A variant's name, or `None` for the run that has no variant.
#[derive(Clone, Debug)]
pub struct Variant(pub Option<String>);

pub fn variant(text: &str) -> Result<Variant, String> {
    let name = text.trim().to_ascii_lowercase();
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !is_plain || name.len() > MAX_VARIANT {
        return Err(format!(
            "use up to {MAX_VARIANT} letters, digits, hyphens, dots and underscores"
        ));
    }
    // Its folders would be those of a guarded run.
    if name.ends_with("-guarded") {
        return Err("a name cannot end in -guarded".to_owned());
    }
    Ok(Variant(Some(name).filter(|name| name != "default")))
}

/// A count from its flag, else from its setting.
pub fn count(flag: Option<NonZeroUsize>, settings: &Settings, name: &str) -> Result<Option<usize>> {
    Ok(settings.flag_or(flag, name)?.map(NonZeroUsize::get))
}

/// Picks a stored run. What is left out matches any, and the latest match is taken.
#[derive(clap::Args)]
#[command(next_help_heading = "Which run (default: the latest)")]
pub struct RunFilter {
    /// Its benchmark
    #[arg(long, ignore_case = true)]
    bench: Option<BenchName>,
    #[command(flatten)]
    subset: Subset,
    /// Its agent program
    #[arg(long, ignore_case = true)]
    pub substrate: Option<substrate::Name>,
    /// The seed of its task order; `report` pools several, with commas between
    #[arg(long, alias = "seeds", allow_negative_numbers = true, value_delimiter = ',')]
    pub seed: Vec<i64>,
    /// Its protocol
    #[arg(long, ignore_case = true)]
    protocol: Option<Protocol>,
    /// Its variant, or `default` for none
    #[arg(long, value_name = "NAME", value_parser = variant)]
    variant: Option<Variant>,
    /// parallel, sequential, or both with a comma between [default: all that it has]
    #[arg(long, alias = "modes", value_parser = modes)]
    mode: Option<Modes>,
}

/// The run that `status` or `view` follows.
#[derive(clap::Args)]
pub struct Followed {
    /// The run's k
    #[arg(long, value_parser = k)]
    pub k: Option<usize>,
    #[command(flatten)]
    pub run: RunFilter,
}

impl Followed {
    /// The run's folder and latest status. Without flags it may be a plan, an evaluation, mining or the demo too.
    pub fn status(&self, settings: &Settings) -> Result<Option<(PathBuf, Snapshot)>> {
        let dirs = match self.run.is_empty() && self.k.is_none() {
            true => {
                let (runs, mining) = (
                    settings.runs_dir(),
                    Layout::for_mining(&settings.tasks_dir().join(STATE_DIR)),
                );
                [Layout::run_dirs(&runs), Layout::demo_dirs(&runs), vec![mining.run_dir()]].concat()
            }
            false => vec![self.run.find(self.k, settings)?.1.run_dir()],
        };
        Ok(Snapshot::latest(&dirs))
    }
}

impl RunFilter {
    fn is_empty(&self) -> bool {
        self.bench.is_none()
            && self.subset.subset.is_none()
            && self.substrate.is_none()
            && self.seed.is_empty()
            && self.protocol.is_none()
            && self.variant.is_none()
    }

    pub fn modes(&self) -> &[Mode] {
        self.mode.as_ref().map_or(&Mode::BOTH, |modes| &modes.0)
    }

    pub fn find(&self, k: Option<usize>, settings: &Settings) -> Result<(Config, Layout)> {
        if self.seed.len() > 1 {
            return Err(Error::new(Kind::Usage, "this command works on one run")
                .hint("repeat it for each --seed"));
        }
        self.find_where(k, settings, |_| true)
    }

    pub fn find_where(
        &self,
        k: Option<usize>,
        settings: &Settings,
        is_wanted: impl Fn(&Identity) -> bool,
    ) -> Result<(Config, Layout)> {
        let bench = self.bench.or(self.subset.subset.map(|_| BenchName::AnyWb));
        let bench = bench.map(|bench| self.subset.narrow(bench)).transpose()?;
        let (runs, shown) = (settings.runs_dir(), settings.show(&settings.runs_dir()));
        let all = Config::all(&runs);
        let fits = |config: &&Config| {
            let run = &config.identity;
            bench.is_none_or(|bench| run.bench.starts_with(bench.as_str()))
                && self.substrate.is_none_or(|substrate| substrate.as_str() == run.substrate)
                && self.protocol.is_none_or(|protocol| protocol == run.protocol)
                && (self.seed.is_empty() || self.seed.iter().any(|seed| Some(*seed) == run.seed))
                && self.variant.as_ref().is_none_or(|variant| variant.0 == run.variant)
                && is_wanted(run)
                && k.is_none_or(|k| k == run.k)
        };
        // A run that is named in every other way is the one without a seed or a variant.
        let is_named = self.bench.is_some() && k.is_some();
        let extras = |Config { identity: run, .. }: &&Config| {
            is_named.then_some((run.variant.is_some(), run.seed.is_some()))
        };
        match all.iter().filter(fits).min_by_key(extras) {
            Some(config) => Ok((config.clone(), Layout::new(&runs, config.identity.clone()))),
            None if all.is_empty() => Err(Error::fatal(format!("there is no run in `{shown}`"))
                .hint("start one with `harness2 --bench custom`, or set HARNESS2_RUNS_DIR")),
            None => {
                let known: Vec<_> = all.iter().map(|config| config.identity.flags()).collect();
                Err(Error::fatal(format!("no run in `{shown}` fits these flags"))
                    .hint(format!("it has: {}", known.join("; "))))
            }
        }
    }
}
