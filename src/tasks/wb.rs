//! WorkBuddy-Bench: Harbor tasks, graded by its own runtime.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Table, Value};

use super::data::Origin;
use super::{Bench, Limits, Profile, Task, Warned, harbor, seed};
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::formats::harness::{Surface, Tree};
use crate::runtime::container::{DATASET_FILE, Handover, Package, Setting, Spec};
use crate::substrate::Name;

pub const SETTING: &str = "HARNESS2_WB_DIR";
const USER: &str = "dev";
const TIMEOUT_MULTIPLIER: u32 = 2;
const PREPARE: &str = "\
id dev > /dev/null 2>&1 || useradd -m -s /bin/bash dev || adduser -D dev
mkdir -p /workspace
chown -R dev /workspace
if command -v git > /dev/null; then git config --system --add safe.directory /workspace; fi";
const JUDGE_ROUTE: [(&str, Setting); 3] = [
    ("WORKBUDDY_VERIFIER_LLM_BASE_URL", Setting::JudgeUrl("/v1")),
    ("WORKBUDDY_VERIFIER_LLM_API_KEY", Setting::JudgeToken),
    ("WORKBUDDY_VERIFIER_LLM_MODEL", Setting::JudgeModel),
];
const WEB_JUDGE: [(&str, Setting); 2] = [
    ("WEB_BENCH_LLM_JUDGE_MODE", Setting::Fixed("full")),
    ("WEB_BENCH_LLM_TIMEOUT_SEC", Setting::Fixed("1200")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Subset {
    Office,
    Web,
    Code,
}

#[derive(Deserialize)]
pub struct Pins {
    #[serde(flatten)]
    pub data: Origin,
    pub licence: String,
    /// The grader's package, as pip takes it.
    pub runtime: String,
    /// The name of that package's installation record.
    pub runtime_record: String,
    pub checksums: std::collections::BTreeMap<Subset, String>,
}

impl Pins {
    pub fn get() -> Self {
        toml::from_str(include_str!("../../benchmarks/wb/pins.toml")).expect("the pins are valid")
    }

    pub fn runtime_package(&self) -> Package<'_> {
        Package { record: &self.runtime_record, requirement: &self.runtime }
    }
}

impl Subset {
    pub const ALL: [Self; 3] = [Self::Office, Self::Web, Self::Code];

    /// The subset's name in runs and split files.
    pub fn bench_name(self) -> &'static str {
        match self {
            Self::Office => "wb-office",
            Self::Web => "wb-web",
            Self::Code => "wb-code",
        }
    }

    pub fn folder(self) -> String {
        format!("wb-bench-{}-v1.0", &self.bench_name()[3..])
    }

    pub fn dir(self, settings: &Settings) -> PathBuf {
        settings.data_dir(SETTING, "wb").join(self.folder())
    }
}

pub struct WorkBuddy {
    subset: Subset,
    tasks: Vec<Task>,
    profile: Profile,
}

impl WorkBuddy {
    pub fn open(subset: Subset, settings: &Settings) -> Result<Warned<Self>> {
        let root = subset.dir(settings);
        let hint = format!(
            "run `harness2 setup wb`, or set {SETTING} to a folder that holds `{}`",
            subset.folder()
        );
        if !root.join(DATASET_FILE).is_file() {
            let shown = settings.show(&root);
            return Err(Error::fatal(format!("`{shown}` holds no {DATASET_FILE}")).hint(hint));
        }
        let dataset: Table =
            files::parse_toml(DATASET_FILE, &files::read_text(&root.join(DATASET_FILE))?)?;
        let tasks_dir = root.join(harbor::text_at(&dataset, "layout.task_root").unwrap_or("tasks"));
        let has_judge = subset == Subset::Web
            || (subset == Subset::Office && settings.is_on("HARNESS2_WB_OFFICE_JUDGE")?);
        let (tasks, warnings) =
            harbor::discover(&tasks_dir, &hint, |spec| adapt(spec, subset, &root, has_judge))?;
        let profile = Profile::parse(include_str!("../../benchmarks/wb/profile.toml"))?;
        Ok((Self { subset, tasks, profile }, warnings))
    }
}

fn adapt(mut spec: Spec, subset: Subset, root: &Path, has_judge: bool) -> Result<(String, Spec)> {
    let field = if subset == Subset::Code { "role" } else { "category" };
    let domain = harbor::text_at(&spec.config, &format!("metadata.{field}"));
    let domain = domain.unwrap_or_default().trim().to_owned();
    if domain.is_empty() {
        return Err(Error::fatal(format!("it has no `metadata.{field}`")));
    }
    let grader = if subset == Subset::Code { USER } else { "root" };
    let users = [("agent", "user", USER), ("verifier", "user", grader)];
    for (table, key, value) in users.into_iter().chain([("environment", "workdir", "/workspace")]) {
        if let Value::Table(table) = spec.config.entry(table).or_insert(Table::new().into()) {
            table.insert(key.to_owned(), value.into());
        }
    }
    let judge = JUDGE_ROUTE.into_iter().filter(|_| has_judge);
    let web_judge = WEB_JUDGE.into_iter().filter(|_| subset == Subset::Web);
    let spec = Spec {
        dataset: Some(root.to_owned()),
        deadline: spec.deadline.map(|deadline| deadline * TIMEOUT_MULTIPLIER),
        timeout_multiplier: TIMEOUT_MULTIPLIER,
        prepare: Some(PREPARE),
        verifier: Some("workbuddy_bench.judge:CompositeVerifier"),
        verifier_env: judge.chain(web_judge).collect(),
        handover: match subset {
            Subset::Office => Handover::Artifacts,
            Subset::Web => Handover::Archive,
            Subset::Code => Handover::Patch,
        },
        ..spec
    };
    Ok((domain, spec))
}

impl Bench for WorkBuddy {
    fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    fn base_tree(&self, surface: &'static Surface) -> Result<Warned<Tree>> {
        let surface = seed::with_subagents_on_opencode(surface);
        Ok((Tree::of_text(surface, include_str!("../../seeds/wb/AGENTS.md")), Vec::new()))
    }

    fn profile(&self, _: &Task) -> &Profile {
        &self.profile
    }

    fn limits(&self, _: Name) -> Limits {
        Limits {
            trajectory: 2_000_000,
            least_delivered: 200,
            names_only: self.subset == Subset::Code,
            ..Limits::default()
        }
    }
}
