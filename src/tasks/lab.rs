//! The Legal Agent Benchmark: `<area>/<slug>/documents/`, with `task.json` beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use globset::GlobSet;
use serde::Deserialize;

use super::data::{self, Dataset};
use super::deliverables::OUTPUT;
use super::{Bench, Grading, Limits, Places, Profile, Task, Warned, answer_key_globs};
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::text;
use crate::formats::document::reader;
use crate::formats::harness::{Subagents, Surface, Tree};
use crate::substrate::{AgentLimits, Name};

pub static DATA: Dataset = Dataset {
    name: "lab",
    setting: "HARNESS2_LAB_DIR",
    tasks: "tasks",
    pins: include_str!("../../benchmarks/lab/pins.toml"),
};

pub(super) const TASK_FILE: &str = "task.json";
const DOCUMENTS: &str = "documents";
const MAX_DESCRIPTION: usize = 12_000;

pub struct LegalBench {
    tasks: Vec<Task>,
    /// Each task's instructions, by its id.
    instructions: BTreeMap<String, String>,
    profile: Profile,
    answer_keys: GlobSet,
}

/// A `task.json`.
#[derive(Deserialize)]
pub struct Matter {
    pub title: String,
    instructions: String,
    pub criteria: Vec<Criterion>,
    deliverables: Option<serde_json::Map<String, serde_json::Value>>,
    work_type: Option<String>,
    tags: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct Criterion {
    pub id: String,
    pub title: String,
    pub match_criteria: String,
    deliverables: Option<BTreeSet<String>>,
    evaluation_options: Option<Options>,
}

#[derive(Deserialize)]
struct Options {
    include_docx_redlines: Option<bool>,
}

impl Matter {
    pub fn load(path: &Path) -> Result<Self> {
        let matter: Self = data::parse(path)?;
        if matter.criteria.is_empty() {
            return Err(Error::failed(format!("its {TASK_FILE} has no criteria")));
        }
        Ok(matter)
    }

    /// All that the improver may know of the task.
    fn description(&self, id: &str) -> String {
        let names: Vec<_> = self.deliverables.iter().flatten().map(|(name, _)| &**name).collect();
        let facts = [
            ("Task", id.to_owned()),
            ("Kind of work", self.work_type.clone().unwrap_or_default()),
            ("Tags", self.tags.clone().unwrap_or_default().join(", ")),
            ("To hand in", names.join(", ")),
        ];
        let facts = facts.iter().filter(|(_, value)| !value.is_empty());
        let facts: String = facts.map(|(name, value)| format!("- {name}: {value}\n")).collect();
        text::cut(&format!("# {}\n\n{facts}\n{}\n", self.title, self.instructions), MAX_DESCRIPTION)
    }
}

impl Criterion {
    /// The deliverables that the criterion is about. If it names none, it is about all.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.deliverables.iter().flatten().map(String::as_str)
    }

    pub fn wants_redlines(&self) -> bool {
        matches!(self.evaluation_options, Some(Options { include_docx_redlines: Some(true) }))
    }
}

impl LegalBench {
    pub fn open(settings: &Settings) -> Result<Warned<Self>> {
        let mut instructions = BTreeMap::new();
        let (tasks, mut warnings) = DATA.discover(settings, |dir, task| {
            let Some(path) = files::find_ignoring_case(dir, TASK_FILE) else { return Ok(None) };
            let matter = Matter::load(&path)?;
            let text = matter.description(&task.id);
            let source = files::find_ignoring_case(dir, DOCUMENTS).filter(|path| path.is_dir());
            instructions.insert(task.id.clone(), matter.instructions);
            let grading = Grading::Criteria(path);
            Ok(Some(Task { text, source, work_type: matter.work_type, grading, ..task }))
        })?;
        let bare: Vec<_> =
            tasks.iter().filter(|task| task.source.is_none()).map(|task| &task.id).collect();
        if !bare.is_empty() {
            warnings.push(format!("there is no `{DOCUMENTS}/` in {}", text::some_names(&bare)));
        }
        let profile = Profile::parse(include_str!("../../benchmarks/lab/profile.toml"))?;
        let answer_keys = answer_key_globs(&[TASK_FILE]);
        Ok((Self { tasks, instructions, profile, answer_keys }, warnings))
    }
}

impl Bench for LegalBench {
    fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    fn base_tree(&self, surface: &'static Surface) -> Result<Warned<Tree>> {
        let surface = Surface {
            subagents: Subagents::None,
            provided: &[reader::SCRIPT],
            must_mention: &["output/", "read_doc.py"],
            ..*surface
        };
        let seed = include_str!("../../seeds/lab/AGENTS.md");
        Ok((Tree::of_text(surface.leak(), seed), Vec::new()))
    }

    fn profile(&self, _: &Task) -> &Profile {
        &self.profile
    }

    fn limits(&self, _: Name) -> Limits {
        let agent_limits =
            AgentLimits { core_tools_only: true, steps: Some(200), reminders: 2, uses_web: false };
        Limits {
            deadline: Duration::from_secs(3600),
            trajectory: 1_000_000_000,
            delivered_file: 60_000,
            agent_limits,
            ..Limits::default()
        }
    }

    fn answer_keys(&self) -> &GlobSet {
        &self.answer_keys
    }

    fn places(&self) -> Places {
        Places { source: DOCUMENTS, is_read_only: true, has_reader: true, ..Places::default() }
    }

    fn assignment(&self, task: &Task, workspace: &Path) -> String {
        let (workspace, instructions) = (workspace.display(), &self.instructions[&task.id]);
        format!(
            "Do the task in your workspace, {workspace}\n\
             The matter's documents are in {workspace}/{DOCUMENTS}/\n\
             Save the deliverables in {workspace}/{OUTPUT}/\n\n{instructions}\n"
        )
    }
}
