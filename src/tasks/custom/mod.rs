//! The user's own tasks: `<domain>/<task>/TASK.md`, with optional `files/`, `check.py` and `task.toml`.

mod config;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

pub use self::config::{
    CRITERIA, FILE as CONFIG, HIDDEN, SOLUTIONS, START, TESTS, local_repositories,
};
use self::config::{Config, Repositories};
use super::deliverables::OUTPUT;
use super::{Bench, Grading, Places, Profile, Task, Warned};
use crate::base::error::{At, Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::slug;
use crate::base::text;
use crate::formats::document;
use crate::formats::harness::{Surface, Tree};

/// The always-on text of a user who has no harness yet.
pub const SEED: &str = include_str!("../../../seeds/custom/AGENTS.md");
/// The domain of the tasks that lie in no domain's folder.
const LOOSE_DOMAIN: &str = "general";
pub const ASSIGNMENT: &str = "TASK.md";
/// Beside the tasks: what the user has had to tell their agent in other work.
pub const CORRECTIONS: &str = "CORRECTIONS.md";
const BRIEF: &str = "task_folder/TASK.md";
const SOURCE: &str = "task_folder/files";
/// Every job gets its own copy of a task's files.
const MAX_SOURCE_BYTES: u64 = 2 << 30;
const MAX_SOURCE_FILES: usize = 20_000;
/// A brief up to this length is put in the message too, which saves the agent a model call.
const MAX_QUOTED: usize = 8_000;

pub struct Custom {
    tasks: Vec<Task>,
    seed: Option<PathBuf>,
    profile: Profile,
    repository_profile: Profile,
    corrections: Option<String>,
}

impl Custom {
    pub fn new(tasks: Vec<Task>, seed: Option<PathBuf>) -> Result<Self> {
        let profile = Profile::parse(include_str!("../../../benchmarks/custom/profile.toml"))?;
        let repository_profile =
            Profile::parse(include_str!("../../../benchmarks/custom/repository.toml"))?;
        Ok(Self { tasks, seed, profile, repository_profile, corrections: None })
    }

    /// Reads the user's tasks, and gives warnings about folders that look like mistakes.
    pub fn open(settings: &Settings) -> Result<Warned<Self>> {
        let root = settings.tasks_dir();
        let shown = settings.show(&root);
        let hint = format!(
            "a task is `{shown}/<domain>/<task>/{ASSIGNMENT}`; `harness2 init` makes examples, and HARNESS2_CUSTOM_TASKS names another folder"
        );
        if !root.is_dir() {
            return Err(Error::fatal(format!("there is no task folder `{shown}`")).hint(hint));
        }
        let (mut tasks, mut warnings) = (Vec::new(), Vec::new());
        let mut repositories = Repositories::new(settings);
        let common = Config::default().within(&root, settings)?;
        for top in files::folders(&root)? {
            let top_name = name(&top)?;
            let is_task = files::find_ignoring_case(&top, ASSIGNMENT).is_some();
            let (domain, above, dirs) = match is_task {
                true => (LOOSE_DOMAIN, common.clone(), vec![top]),
                false => (&*top_name, common.within(&top, settings)?, files::folders(&top)?),
            };
            for dir in dirs {
                let id =
                    if is_task { top_name.clone() } else { format!("{domain}/{}", name(&dir)?) };
                let Some(task) = read_task(&dir, &id, domain)? else {
                    warnings.push(format!("`{shown}/{id}` is skipped: {}", why_no_task(&dir)?));
                    continue;
                };
                let task = above.within(&dir, settings)?.complete(task, &dir, &mut repositories);
                let task = task.map_err(|error| error.about(format!("task `{id}`")))?;
                warnings.extend(unseen_files(&dir, &task)?);
                if let Grading::Check(script) = &task.grading
                    && std::fs::read(script).is_ok_and(|code| str::from_utf8(&code).is_err())
                {
                    warnings.push(format!(
                        "the check.py of `{id}` is not UTF-8, which Python expects; save it as that"
                    ));
                }
                tasks.push(task);
            }
        }
        warnings.extend(repositories.warnings.into_iter().unique());
        let sizes = tasks.iter().map(|task| &task.domain).sorted().dedup_with_count();
        for (_, domain) in sizes.filter(|(size, _)| *size == 1) {
            warnings.push(format!(
                "the domain `{domain}` has one task, so no later task can use its lesson"
            ));
        }
        if tasks.is_empty() {
            if files::list(&root)?.iter().any(|path| document::extension(path) == "md") {
                warnings.push(format!("a loose file is no task: move each to `{shown}/<name>/{ASSIGNMENT}`, or use `harness2 init --from`"));
            }
            let why = super::first_in_brackets(&warnings);
            return Err(Error::fatal(format!("`{shown}` holds no task{why}")).hint(hint));
        }
        tasks.sort_by(|a, b| a.id.cmp(&b.id));
        require_distinct_slugs(&tasks)?;
        let corrections = files::find_ignoring_case(&root, CORRECTIONS);
        let corrections = corrections.as_deref().map(files::read_text).transpose()?;
        Ok((
            Self { corrections, ..Self::new(tasks, settings.path("HARNESS2_CUSTOM_SEED"))? },
            warnings,
        ))
    }
}

fn name(dir: &Path) -> Result<String> {
    let name = dir.file_name().and_then(|name| name.to_str());
    name.map(str::to_owned).ok_or_else(|| {
        Error::fatal(format!("the name of `{}` is not UTF-8", dir.display())).hint("rename it")
    })
}

fn why_no_task(dir: &Path) -> Result<String> {
    let has = |dir: &Path, name: &str| files::find_ignoring_case(dir, name).is_some();
    Ok(if files::folders(dir)?.iter().any(|below| has(below, ASSIGNMENT)) {
        "its tasks lie one level too deep, so move them up".to_owned()
    } else if has(dir, &format!("{ASSIGNMENT}.txt")) {
        format!("its {ASSIGNMENT}.txt must be named {ASSIGNMENT}")
    } else {
        format!("it has no {ASSIGNMENT}")
    })
}

/// Reads the task in `dir`. `None` for a folder that is no task.
pub fn read_task(dir: &Path, id: &str, domain: &str) -> Result<Option<Task>> {
    let Some(assignment) = files::find_ignoring_case(dir, ASSIGNMENT) else { return Ok(None) };
    let text = files::read_text(&assignment)?;
    if text.trim().is_empty() {
        return Err(Error::fatal(format!("task `{id}` has no assignment"))
            .hint(format!("write it in `{}`", assignment.display())));
    }
    let source = files::find_ignoring_case(dir, "files").filter(|path| path.is_dir());
    if let Some(source) = &source {
        let names = files::walk(source)?;
        let sizes = names.iter().map(|name| source.join(name).metadata().map(|file| file.len()));
        let bytes = || sizes.sum::<Result<u64, _>>().at(source);
        if names.len() > MAX_SOURCE_FILES || bytes()? > MAX_SOURCE_BYTES {
            let limit = format!("{MAX_SOURCE_FILES} files or {} GB", MAX_SOURCE_BYTES >> 30);
            return Err(Error::fatal(format!("task `{id}` has more than {limit} in `files/`"))
                .hint("keep only what the task needs"));
        }
    }
    let check = files::find_ignoring_case(dir, "check.py").filter(|path| path.is_file());
    let grading = check.map_or(Grading::Rating, Grading::Check);
    let (id, domain) = (id.to_owned(), domain.to_owned());
    Ok(Some(Task { id, domain, text, source, grading, ..Task::default() }))
}

/// Warns of files beside the brief that seem meant as inputs, rather than as a check's helpers.
fn unseen_files(dir: &Path, task: &Task) -> Result<Option<String>> {
    let mut beside = files::list(dir)?;
    beside.retain(|path| path.is_file() && task.grading != Grading::Check(path.clone()));
    let is_among_inputs =
        |name: &str| task.source.as_ref().is_some_and(|source| source.join(name).exists());
    let is_ours = |name: &str| {
        [ASSIGNMENT, CRITERIA, CONFIG, START]
            .iter()
            .chain(&SOLUTIONS)
            .any(|known| name.eq_ignore_ascii_case(known))
    };
    let names: Vec<_> = (beside.iter().map(|path| files::name_of(path)))
        .filter(|name| !is_ours(name) && !name.starts_with('.') && !is_among_inputs(name))
        .filter(|name| task.needs_judge_model() || task.text.contains(&format!("files/{name}")))
        .collect();
    Ok((!names.is_empty()).then(|| {
        let names = text::some_names(&names);
        format!("in task `{}` the agent will not see {names}: inputs go in `files/`", task.id)
    }))
}

fn require_distinct_slugs(tasks: &[Task]) -> Result<()> {
    let mut seen = BTreeMap::new();
    for Task { id, .. } in tasks {
        if let Some(other) = seen.insert(slug(id), id) {
            let message = format!("the tasks `{other}` and `{id}` would share a folder of results");
            return Err(Error::fatal(message).hint("rename one of them"));
        }
    }
    Ok(())
}

/// Custom tasks have no answer keys: a check lies outside `files/`, and all that is inside is meant for the agent.
impl Bench for Custom {
    fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    fn base_tree(&self, surface: &'static Surface) -> Result<Warned<Tree>> {
        super::seed::load(self.seed.as_deref(), SEED, surface)
    }

    fn profile(&self, task: &Task) -> &Profile {
        if task.repository().is_some() { &self.repository_profile } else { &self.profile }
    }

    fn corrections(&self) -> Option<&str> {
        self.corrections.as_deref()
    }

    fn largest_domain_first(&self) -> bool {
        true
    }

    fn places(&self) -> Places {
        let source_alias = Some("files");
        Places { brief: Some(BRIEF), source: SOURCE, source_alias, ..Places::default() }
    }

    fn assignment(&self, task: &Task, workspace: &Path) -> String {
        let [brief, source, output] =
            [BRIEF, SOURCE, OUTPUT].map(|path| workspace.join(path).display().to_string());
        let mut message = if task.repository().is_some() {
            let workspace = match workspace.as_os_str().is_empty() {
                true => "The working directory".into(),
                false => workspace.to_string_lossy(),
            };
            let files =
                task.source.as_ref().map(|_| format!("Its reference files are in {source}/\n"));
            format!(
                "Do the task in {brief}\n{}\
                 {workspace} is a git repository. Change it in place: your changes are the result, \
                 and need no commit. Leave no scratch files in it.\n",
                files.unwrap_or_default()
            )
        } else {
            format!(
                "Do the task in {brief}\n\
             Its reference files are in {source}/\n\
             Save the final deliverables, and nothing else, in {output}/\n\n\
             Read the task and its references first, and open binary formats with code. \
             Stay inside the workspace, apart from online sources that the task names. \
             If the task is ambiguous, say how you read it and go on.\n"
            )
        };
        if text::length(&task.text) <= MAX_QUOTED {
            message += &format!("\nThe task reads:\n\n{}", task.text);
        }
        message
    }
}
