//! The names of a run and the places of its files.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files;
use super::hash::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mode {
    #[serde(rename = "agg")]
    Parallel,
    #[serde(rename = "seq")]
    Sequential,
}

impl Mode {
    pub const BOTH: [Self; 2] = [Self::Parallel, Self::Sequential];

    /// The name in files and records.
    pub fn tag(self) -> &'static str {
        match self {
            Self::Parallel => "agg",
            Self::Sequential => "seq",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Parallel => "parallel",
            Self::Sequential => "sequential",
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// The loop of the paper, with its exact counts
    #[default]
    Paper,
    /// The base may win, and a task's own facts stay out of the harness
    Guarded,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Paper => "paper",
            Self::Guarded => "guarded",
        })
    }
}

/// What tells one run from the others in a runs folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub bench: String,
    pub substrate: String,
    pub k: usize,
    pub seed: Option<i64>,
    pub protocol: Protocol,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
}

impl Identity {
    pub fn namespace(&self, mode: Mode) -> String {
        format!("{}-{}-{}{}{}", self.bench, self.substrate, mode.tag(), self.k, self.suffix())
    }

    fn suffix(&self) -> String {
        let seed = self.seed.map(|seed| format!("-s{seed}"));
        let variant = self.variant.as_ref().map(|name| format!("+{name}"));
        let protocol = (self.protocol == Protocol::Guarded).then(|| "-guarded".to_owned());
        [seed, variant, protocol].into_iter().flatten().collect()
    }

    /// The flags that name this run on a command line.
    pub fn flags(&self) -> String {
        let seed = self.seed.map(|seed| format!(" --seed {seed}")).unwrap_or_default();
        let variant = self.variant.as_ref().map(|name| format!(" --variant {name}"));
        format!(
            "{} --substrate {} --k {}{seed} --protocol {}{}",
            bench_flags(&self.bench),
            self.substrate,
            self.k,
            self.protocol,
            variant.unwrap_or_default()
        )
    }
}

/// A benchmark's name has its subset after a hyphen.
pub fn bench_flags(name: &str) -> String {
    format!("--bench {}", name.replace('-', " --subset "))
}

const LEDGER: &str = "spend";
const EVALUATIONS: &str = "eval/records";
const PLANS: &str = "plans";

/// Records name other files relative to `root`, so that the whole folder can move.
#[derive(Clone, Debug)]
pub struct Layout {
    pub identity: Identity,
    pub root: PathBuf,
    records: PathBuf,
    jobs: PathBuf,
    library: PathBuf,
    ledger_name: String,
    /// Takes the place of the namespaces.
    plan: Option<String>,
}

impl Layout {
    pub const RECORDS: &str = "adapt";

    pub fn new(runs: &Path, identity: Identity) -> Self {
        let root = runs.join(identity.bench.replace('-', "/"));
        let library = format!("k{}-{}{}", identity.k, identity.substrate, identity.suffix());
        Self {
            records: root.join(Self::RECORDS),
            jobs: root.join("jobs"),
            library: root.join("library").join(&identity.bench).join(library),
            ledger_name: LEDGER.to_owned(),
            plan: None,
            root,
            identity,
        }
    }

    /// The flatter layout of the demo's output folder.
    pub fn for_demo(root: &Path, identity: Identity) -> Self {
        Self {
            records: root.join("runs"),
            jobs: root.join("executions"),
            library: root.join(format!("library/k{}", identity.k)),
            root: root.to_owned(),
            ledger_name: LEDGER.to_owned(),
            plan: None,
            identity,
        }
    }

    /// A work plan's, which is no run of the method.
    pub fn for_plan(runs: &Path, name: &str) -> Self {
        let layout = Self::new(runs, Identity { bench: "work".to_owned(), ..Identity::default() });
        Self { records: layout.root.join(PLANS), plan: Some(name.to_owned()), ..layout }
    }

    /// The records of every run, evaluation and plan in a runs folder.
    pub fn run_dirs(runs: &Path) -> Vec<PathBuf> {
        let within = |dir: PathBuf| files::folders(&dir).unwrap_or_default();
        let roots = within(runs.to_owned()).into_iter().chain(within(runs.join("wb")));
        roots
            .flat_map(|root| [Self::RECORDS, EVALUATIONS, PLANS].map(|records| root.join(records)))
            .flat_map(within)
            .collect()
    }

    fn namespace(&self, mode: Mode) -> String {
        self.plan.clone().unwrap_or_else(|| self.identity.namespace(mode))
    }

    /// Where the base rollouts and their verdicts are, which all variants of a run share.
    pub fn of_bases(&self) -> Self {
        Self { identity: Identity { variant: None, ..self.identity.clone() }, ..self.clone() }
    }

    /// All evaluations on one benchmark and substrate share their jobs. Each `name` has a bill of its own.
    pub fn for_evaluations(&self, name: Option<&str>) -> Self {
        let Identity { bench, substrate, .. } = self.identity.clone();
        Self {
            identity: Identity { bench, substrate, k: 1, ..Identity::default() },
            records: self.root.join(EVALUATIONS),
            jobs: self.root.join("eval/jobs"),
            ledger_name: name.map_or(LEDGER.to_owned(), |name| format!("{name}.{LEDGER}")),
            ..self.clone()
        }
    }

    pub fn relative(&self, path: &Path) -> PathBuf {
        files::relative(path, &self.root)
    }

    /// What both modes share lives under the parallel mode's namespace.
    pub fn run_dir(&self) -> PathBuf {
        self.records.join(self.namespace(Mode::Parallel))
    }

    pub fn task_dir(&self, mode: Mode, task: &str) -> PathBuf {
        self.records.join(self.namespace(mode)).join(slug(task))
    }

    pub fn summary(&self, task: &str) -> PathBuf {
        self.task_dir(Mode::Parallel, task).join("summary.json")
    }

    pub fn harness_dir(&self, mode: Mode, task: &str, label: &str) -> PathBuf {
        self.task_dir(mode, task).join("harnesses").join(label)
    }

    pub fn run_id(&self, mode: Mode, task: &str, label: &str) -> String {
        format!("{}/{task}/{label}", self.namespace(mode))
    }

    pub fn jobs_dir(&self) -> &Path {
        &self.jobs
    }

    pub fn task_jobs_dir(&self, mode: Mode, task: &str) -> PathBuf {
        self.jobs.join(self.namespace(mode)).join(slug(task))
    }

    pub fn job_dir(&self, mode: Mode, task: &str, label: &str, key: &str) -> PathBuf {
        self.task_jobs_dir(mode, task).join(format!("{label}.{key}"))
    }

    /// The folder names of this run's finished jobs.
    pub fn job_names(&self) -> impl Iterator<Item = String> {
        let dirs = |dir: PathBuf| files::list(&dir).unwrap_or_default();
        let tasks =
            Mode::BOTH.into_iter().flat_map(move |mode| dirs(self.jobs.join(self.namespace(mode))));
        tasks
            .filter(|dir| !files::name_of(dir).starts_with('.'))
            .flat_map(dirs)
            .map(|job| files::name_of(&job))
            .filter(|name| !name.starts_with('.'))
    }

    /// Where a command builds the folders of jobs that have not finished.
    pub fn drafts_dir(&self, command: &str) -> PathBuf {
        self.jobs.join(self.namespace(Mode::Parallel)).join(format!(".{command}-drafts"))
    }

    pub fn claims_dir(&self) -> PathBuf {
        self.root.join("claims")
    }

    pub fn ledger(&self) -> PathBuf {
        self.run_dir().join(format!("{}.jsonl", self.ledger_name))
    }

    pub fn lock(&self, command: &str) -> PathBuf {
        self.run_dir().join(format!("{command}.lock"))
    }

    /// Holds a file for each container that may exist.
    pub fn containers_dir(&self) -> PathBuf {
        self.jobs.join(self.namespace(Mode::Parallel)).join(".containers")
    }

    pub fn inputs_dir(&self) -> PathBuf {
        self.root.join("inputs")
    }

    pub fn entries_dir(&self) -> PathBuf {
        self.root.join("entries")
    }

    pub fn chains_dir(&self) -> PathBuf {
        self.root.join("chains")
    }

    pub fn stamps(&self) -> PathBuf {
        self.root.join("stamps.txt")
    }

    pub fn library_dir(&self, mode: Mode) -> PathBuf {
        self.library.join(mode.tag())
    }

    pub fn sweeps_dir(&self) -> PathBuf {
        self.records.join("_sweeps")
    }
}

/// A path or an id as one file name. A long one keeps its start and gains a hash.
pub fn slug(id: &str) -> String {
    const MAX_BYTES: usize = 200;
    let flat = id.replace('/', "__");
    if flat.len() <= MAX_BYTES {
        return flat;
    }
    format!("{}~{}", &flat[..flat.floor_char_boundary(MAX_BYTES - 17)], Key::of([id]).finish())
}

pub fn domain_slug(domain: &str) -> String {
    let parts: Vec<_> = domain.split(['/', '\\']).map(str::trim).collect();
    match parts.join("__").as_str() {
        "" | "." | ".." => "unknown".to_owned(),
        name => slug(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_single_file_names() {
        assert_eq!(slug("writing/t1"), "writing__t1");
        assert_eq!(domain_slug("Tax / Audit\\EU"), "Tax__Audit__EU");
        assert_eq!(domain_slug(""), "unknown");
        let (a, b) = (slug(&("é".repeat(200) + "a")), slug(&("é".repeat(200) + "b")));
        assert!(a.len() <= 200 && a != b);
    }
}
