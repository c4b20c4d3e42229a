//! JobBench: `<occupation>/task<N>/task_folder/`, with the rubrics beside it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use globset::GlobSet;
use serde::Deserialize;

use super::data::{self, Dataset};
use super::deliverables::OUTPUT;
use super::{Bench, Grading, Limits, Places, Profile, Task, Warned, answer_key_globs, seed};
use crate::base::error::{At, Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::text;
use crate::formats::harness::{Surface, Tree};
use crate::substrate::{AgentLimits, Name};

pub static DATA: Dataset = Dataset {
    name: "jb",
    setting: "HARNESS2_JB_DIR",
    tasks: "dataset/main",
    pins: include_str!("../../benchmarks/jb/pins.toml"),
};

pub(super) const FOLDER: &str = "task_folder";
pub(super) const RUBRICS: &str = "RUBRICS.json";
const INSTRUCTIONS: &str = "TASK_INSTRUCTIONS.txt";

pub struct JobBench {
    tasks: Vec<Task>,
    profile: Profile,
    answer_keys: GlobSet,
}

#[derive(Deserialize)]
pub struct Rubric {
    #[serde(default, rename = "rubric")]
    pub question: String,
    #[serde(default)]
    pub weight: f64,
    criterion: Option<Criteria>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Criteria {
    One(String),
    Several(Vec<String>),
}

impl Rubric {
    pub fn all(path: &Path) -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct File {
            rubrics: Option<Vec<Rubric>>,
            evaluation_rubrics: Option<Vec<Rubric>>,
        }
        let File { rubrics, evaluation_rubrics } = data::parse(path)?;
        let rubrics =
            [rubrics, evaluation_rubrics].into_iter().flatten().find(|list| !list.is_empty());
        rubrics.filter(|list| list.iter().all(|rubric| rubric.weight >= 0.0)).ok_or_else(|| {
            Error::failed(format!("its {RUBRICS} has no rubrics, or one of negative weight"))
        })
    }

    /// The criteria, all of which must hold. A rubric that lists none is its own criterion.
    pub fn criteria(&self) -> &[String] {
        match &self.criterion {
            Some(Criteria::Several(criteria)) if !criteria.is_empty() => criteria,
            Some(Criteria::One(criterion)) => std::slice::from_ref(criterion),
            _ => std::slice::from_ref(&self.question),
        }
    }
}

impl JobBench {
    pub fn open(settings: &Settings) -> Result<Warned<Self>> {
        let (tasks, warnings) = DATA.discover(settings, read_task)?;
        let profile = Profile::parse(include_str!("../../benchmarks/jb/profile.toml"))?;
        let secret = [RUBRICS, "task_card.md", "files_required_to_search/**", "eval_result/**"];
        Ok((Self { tasks, profile, answer_keys: answer_key_globs(&secret) }, warnings))
    }
}

fn read_task(dir: &Path, task: Task) -> Result<Option<Task>> {
    let source = dir.join(FOLDER);
    let Some(instructions) = files::find_ignoring_case(&source, INSTRUCTIONS) else {
        return Ok(None);
    };
    let rubrics = files::find_ignoring_case(dir, RUBRICS)
        .ok_or_else(|| Error::failed(format!("it has no {RUBRICS}")))?;
    Rubric::all(&rubrics)?;
    let text = text::decode(&fs::read(&instructions).at(&instructions)?);
    Ok(Some(Task { text, source: Some(source), grading: Grading::Rubrics(rubrics), ..task }))
}

impl Bench for JobBench {
    fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    fn base_tree(&self, surface: &'static Surface) -> Result<Warned<Tree>> {
        let surface = seed::with_subagents_on_opencode(surface);
        Ok((Tree::of_text(surface, include_str!("../../seeds/jb/AGENTS.md")), Vec::new()))
    }

    fn profile(&self, _: &Task) -> &Profile {
        &self.profile
    }

    fn limits(&self, substrate: Name) -> Limits {
        let uses_web = substrate == Name::Native;
        Limits {
            deadline: Duration::from_secs(if substrate == Name::Cx { 3600 } else { 2400 }),
            has_second_try: substrate == Name::Oc,
            agent_limits: AgentLimits { uses_web, ..AgentLimits::default() },
            ..Limits::default()
        }
    }

    fn answer_keys(&self) -> &GlobSet {
        &self.answer_keys
    }

    fn places(&self) -> Places {
        Places { source: FOLDER, drops_dot_files: true, ..Places::default() }
    }

    fn assignment(&self, _: &Task, workspace: &Path) -> String {
        let workspace = workspace.display();
        format!(
            "Do the task in {workspace}/{FOLDER}/\n\
             Save the final deliverables, and no scratch files, in {workspace}/{OUTPUT}/\n\n\
             Start with {INSTRUCTIONS} and the reference files that it lists. Use tools or code for those \
             that you cannot read as they are, such as xlsx, docx, db and pptx. Touch nothing outside your \
             workspace, {workspace}, though you may search the web for further references. Where the \
             sources are ambiguous or conflict, say what you chose and why.\n"
        )
    }
}
