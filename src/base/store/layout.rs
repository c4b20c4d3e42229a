//! The names of a run and the places of its files.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files;
use super::hash::Key;
use crate::base::error::Result;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    #[serde(rename = "agg")]
    Parallel,
    #[serde(rename = "seq")]
    Sequential,
}

impl Mode {
    pub const BOTH: [Self; 2] = [Self::Parallel, Self::Sequential];

    /// The mode's name in files and records.
    pub fn tag(self) -> &'static str {
        match self {
            Self::Parallel => "agg",
            Self::Sequential => "seq",
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Protocol {
    /// The loop of the paper, with its exact counts
    #[default]
    Paper,
    /// The base may win, and a task's own facts stay out of the harness
    Guarded,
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
    /// The identity of a run with k=1 under `paper`, with no seed and no variant.
    pub fn plain(bench: &str, substrate: &str) -> Self {
        Self { bench: bench.to_owned(), substrate: substrate.to_owned(), k: 1, ..Self::default() }
    }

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
        let Self { substrate, k, protocol, variant, .. } = self;
        let variant = variant.as_ref().map(|name| format!(" --variant {name}")).unwrap_or_default();
        let bench = bench_flags(&self.bench);
        format!("{bench} --substrate {substrate} --k {k}{seed} --protocol {protocol}{variant}")
    }
}

/// A benchmark's name has its subset after a hyphen.
pub fn bench_flags(name: &str) -> String {
    format!("--bench {}", name.replace('-', " --subset "))
}

const EVALUATIONS: &str = "eval/records";
const DEMO_RECORDS: &str = "runs";
const PLANS: &str = "plans";
const EARLIER: &str = "_earlier";
const VERDICT: &str = "verdict.json";

/// Records name other files relative to `root`, so that the whole folder can move.
#[derive(Clone, Debug)]
pub struct Layout {
    pub identity: Identity,
    pub root: PathBuf,
    records: PathBuf,
    jobs: PathBuf,
    library: PathBuf,
    /// Tells this evaluation's own files from those of the others in its folder.
    evaluation: Option<String>,
    /// The one namespace of work that has no modes: a plan, or a single rollout.
    own_namespace: Option<String>,
    /// The ledger of another run, which pays for this work.
    payer: Option<PathBuf>,
}

impl Layout {
    pub const RECORDS: &str = "adapt";
    /// The name of the demo's benchmark, and of its folder among the runs.
    pub const DEMO: &str = "demo";
    pub const PAGE: &str = "report.html";
    /// The end of the name of a status file.
    pub const STATUS: &str = ".status.json";

    pub fn new(runs: &Path, identity: Identity) -> Self {
        let root = runs.join(identity.bench.replace('-', "/"));
        let library = format!("k{}-{}{}", identity.k, identity.substrate, identity.suffix());
        Self {
            records: root.join(Self::RECORDS),
            jobs: root.join("jobs"),
            library: root.join("library").join(&identity.bench).join(library),
            evaluation: None,
            own_namespace: None,
            payer: None,
            root,
            identity,
        }
    }

    /// The flatter layout of the demo's output folder.
    pub fn for_demo(root: &Path, identity: Identity) -> Self {
        Self {
            records: root.join(DEMO_RECORDS),
            jobs: root.join("executions"),
            library: root.join(format!("library/k{}", identity.k)),
            root: root.to_owned(),
            ..Self::new(root, identity)
        }
    }

    /// The records of the demo, if it has run in its usual place.
    pub fn demo_dirs(runs: &Path) -> Vec<PathBuf> {
        within(runs.join(Self::DEMO).join(DEMO_RECORDS))
    }

    /// The layout of a work plan, which is no run of the method.
    pub fn for_plan(runs: &Path, name: &str) -> Self {
        let layout = Self::new(runs, Identity { bench: "work".to_owned(), ..Identity::default() });
        Self { records: layout.root.join(PLANS), own_namespace: Some(name.to_owned()), ..layout }
    }

    /// Has git ignore the records, which often lie in the user's repository. An existing `.gitignore` is left alone.
    pub fn keep_out_of_git(&self) -> Result<()> {
        let file = self.root.join(".gitignore");
        if file.exists() { Ok(()) } else { files::write(&file, "*\n") }
    }

    /// The layout of mining, which keeps its work in `root`, beside the tasks that it makes.
    pub fn for_mining(root: &Path) -> Self {
        let own_namespace = Some("mine".to_owned());
        let (records, jobs) = (root.to_owned(), root.join("jobs"));
        Self {
            root: root.to_owned(),
            records,
            jobs,
            own_namespace,
            ..Self::new(root, Identity::default())
        }
    }

    /// The same layout, on the bill of `run` and under its caps.
    pub fn billed_to(self, run: &Self) -> Self {
        Self { payer: Some(run.ledger()), ..self }
    }

    /// The layout of one `harness2 rollout`. It shares no lock and no bill, so many can run at once.
    pub fn for_single_rollout(&self, name: &str) -> Self {
        Self {
            records: self.root.join("rollouts/records"),
            jobs: self.root.join("rollouts/jobs"),
            own_namespace: Some(name.to_owned()),
            ..self.clone()
        }
    }

    /// The records of every run, evaluation and plan in a runs folder.
    pub fn run_dirs(runs: &Path) -> Vec<PathBuf> {
        namespaces(runs, [Self::RECORDS, EVALUATIONS, PLANS])
    }

    /// The folder of every job in a runs folder.
    pub fn all_jobs(runs: &Path) -> Vec<PathBuf> {
        let namespaces = namespaces(runs, ["jobs", "eval/jobs", "rollouts/jobs"]);
        namespaces.into_iter().flat_map(within).flat_map(within).collect()
    }

    fn namespace(&self, mode: Mode) -> String {
        self.own_namespace.clone().unwrap_or_else(|| self.identity.namespace(mode))
    }

    /// Where the base rollouts and their verdicts are, which all variants of a run share.
    pub fn of_bases(&self) -> Self {
        Self { identity: Identity { variant: None, ..self.identity.clone() }, ..self.clone() }
    }

    /// All evaluations on one benchmark and substrate share their jobs. Each `name` has a bill of its own.
    pub fn for_evaluations(&self, name: Option<&str>) -> Self {
        let Identity { bench, substrate, .. } = &self.identity;
        Self {
            identity: Identity::plain(bench, substrate),
            records: self.root.join(EVALUATIONS),
            jobs: self.root.join("eval/jobs"),
            evaluation: name.map(str::to_owned),
            ..self.clone()
        }
    }

    pub fn relative(&self, path: &Path) -> PathBuf {
        files::relative(path, &self.root)
    }

    /// The folder of the records that both modes share. It has the parallel mode's namespace.
    pub fn run_dir(&self) -> PathBuf {
        self.records.join(self.namespace(Mode::Parallel))
    }

    /// The folders of a task's jobs and records that belong to neither mode of the method.
    pub fn scope(&self, task: &str) -> TaskScope {
        self.scope_in(Mode::Parallel, task)
    }

    pub fn scope_in(&self, mode: Mode, task: &str) -> TaskScope {
        let namespace = self.namespace(mode);
        TaskScope {
            task: task.to_owned(),
            records: self.records.join(&namespace).join(slug(&self.own_name(task))),
            jobs: self.jobs.join(&namespace).join(slug(task)),
            namespace,
        }
    }

    pub fn summary(&self, task: &str) -> PathBuf {
        self.scope(task).records.join("summary.json")
    }

    pub fn jobs_dir(&self) -> &Path {
        &self.jobs
    }

    /// The folders that hold this run's jobs, one for each mode.
    pub fn own_jobs_dirs(&self) -> [PathBuf; 2] {
        Mode::BOTH.map(|mode| self.jobs.join(self.namespace(mode)))
    }

    /// Where a command builds the folders of jobs that have not finished.
    pub fn drafts_dir(&self, command: &str) -> PathBuf {
        self.jobs
            .join(self.namespace(Mode::Parallel))
            .join(format!(".{}-drafts", self.own_name(command)))
    }

    /// Says why the latest try at an evaluation's job brought no score.
    pub fn unfinished_note(&self, job_name: &str) -> PathBuf {
        self.root.join("eval/unfinished").join(job_name)
    }

    pub fn claims_dir(&self) -> PathBuf {
        self.root.join("claims")
    }

    pub fn ledger(&self) -> PathBuf {
        self.payer.clone().unwrap_or_else(|| self.own_file("spend.jsonl"))
    }

    pub fn presentation(&self) -> PathBuf {
        self.own_file("presentation.json")
    }

    /// The record of the latest verdict of `improve`, or of a named evaluation.
    pub fn verdict(&self) -> PathBuf {
        let name = self.evaluation.as_ref().map(|evaluation| format!("{evaluation}.json"));
        self.run_dir().join(name.as_deref().unwrap_or(VERDICT))
    }

    pub fn audit_plan(&self) -> PathBuf {
        self.own_file("audit-plan.json")
    }

    pub fn audit(&self) -> PathBuf {
        self.own_file("audit.json")
    }

    /// Where the verdict's page goes, unless the user names a place.
    pub fn verdict_page(&self) -> PathBuf {
        match self.is_evaluation() {
            true => self.verdict().with_extension("html"),
            false => self.run_dir().join(Self::PAGE),
        }
    }

    /// A free place for a verdict that a later one has followed.
    pub fn next_earlier_verdict(&self) -> PathBuf {
        let mut places =
            (1..).map(|number| self.run_dir().join(format!("{EARLIER}/{number}/{VERDICT}")));
        places.find(|place| !place.exists()).expect("the numbers do not run out")
    }

    /// The files that may hold a verdict on this benchmark's tasks.
    pub fn all_verdicts(&self) -> Vec<PathBuf> {
        let [runs, evaluations] =
            [Self::RECORDS, EVALUATIONS].map(|kind| within(self.root.join(kind)));
        let earlier = runs.iter().chain(&evaluations).flat_map(|dir| within(dir.join(EARLIER)));
        let named = evaluations.iter().flat_map(|dir| files::list(dir).unwrap_or_default());
        let is_record = |path: &PathBuf| {
            files::name_of(path).split_once('.').is_some_and(|(_, kind)| kind == "json")
        };
        let plain = runs.iter().cloned().chain(earlier).map(|dir| dir.join(VERDICT));
        plain.chain(named.filter(is_record)).collect()
    }

    pub fn verdicts_lock(&self) -> PathBuf {
        self.root.join("verdicts.lock")
    }

    pub fn is_evaluation(&self) -> bool {
        self.evaluation.is_some()
    }

    /// A name that evaluations which run at once do not share.
    fn own_name(&self, name: &str) -> String {
        let prefix = self.evaluation.as_ref().map(|evaluation| format!("{evaluation}."));
        prefix.unwrap_or_default() + name
    }

    fn own_file(&self, name: &str) -> PathBuf {
        self.run_dir().join(self.own_name(name))
    }

    pub fn lock(&self, command: &str) -> PathBuf {
        self.own_file(&format!("{command}.lock"))
    }

    pub fn status(&self, command: &str) -> PathBuf {
        self.own_file(&format!("{command}{}", Self::STATUS))
    }

    /// Holds a file for each container that may exist.
    pub fn containers_dir(&self) -> PathBuf {
        self.jobs
            .join(self.namespace(Mode::Parallel))
            .join(format!(".{}", self.own_name("containers")))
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

fn within(dir: PathBuf) -> Vec<PathBuf> {
    files::folders(&dir).unwrap_or_default()
}

/// The folders in each of `places`, for every benchmark.
fn namespaces(runs: &Path, places: [&str; 3]) -> Vec<PathBuf> {
    let roots = within(runs.to_owned()).into_iter().chain(within(runs.join("wb")));
    roots.flat_map(|root| places.map(|place| root.join(place))).flat_map(within).collect()
}

/// Where one task's jobs and records lie within a run.
#[derive(Clone)]
pub struct TaskScope {
    pub task: String,
    pub records: PathBuf,
    pub jobs: PathBuf,
    namespace: String,
}

impl TaskScope {
    pub fn run_id(&self, label: impl fmt::Display) -> String {
        format!("{}/{}/{label}", self.namespace, self.task)
    }

    pub fn harness_dir(&self, label: impl fmt::Display) -> PathBuf {
        self.records.join("harnesses").join(label.to_string())
    }

    pub fn seed_dir(&self) -> PathBuf {
        self.harness_dir("base")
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
