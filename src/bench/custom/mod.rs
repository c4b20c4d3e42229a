//! The user's own tasks: `<domain>/<task>/TASK.md`, with optional `files/`, `check.py` and `task.toml`.

mod config;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use globset::GlobSet;

pub use self::config::{CRITERIA, local_repositories};
use self::config::{Config, Repositories};
use super::deliverables::OUTPUT;
use super::{Bench, Limits, Places, Profile, Standard, Task, answer_key_globs};
use crate::error::{At, Error, Result};
use crate::harness::{Surface, Tree};
use crate::settings::Settings;
use crate::store::files;
use crate::store::layout::slug;
use crate::substrate::Name;
use crate::text;

/// Of the tasks that lie in no domain's folder.
const LOOSE_DOMAIN: &str = "general";
pub const ASSIGNMENT: &str = "TASK.md";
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
    answer_keys: GlobSet,
}

impl Custom {
    pub fn new(tasks: Vec<Task>, seed: Option<PathBuf>) -> Result<Self> {
        let profile = Profile::parse(include_str!("../../../benchmarks/custom/profile.toml"))?;
        // A check lies outside `files/`, and all that is inside is meant for the agent.
        Ok(Self {
            tasks,
            seed,
            profile,
            repository_profile: Profile::parse(include_str!(
                "../../../benchmarks/custom/repository.toml"
            ))?,
            answer_keys: answer_key_globs(&[]),
        })
    }

    /// Also gives warnings about folders that look like mistakes.
    pub fn open(settings: &Settings) -> Result<(Self, Vec<String>)> {
        let root = settings.tasks_dir();
        let shown = settings.show(&root);
        let hint = format!(
            "a task is `{shown}/<domain>/<task>/{ASSIGNMENT}`; `harness2 init` makes examples, and HARNESS2_CUSTOM_TASKS names another folder"
        );
        if !root.is_dir() {
            return Err(Error::fatal(format!("there is no task folder `{shown}`")).hint(hint));
        }
        let (mut tasks, mut warnings, mut repositories) =
            (Vec::new(), Vec::new(), Repositories::default());
        let common = Config::default().within(&root, settings)?;
        for top in files::folders(&root)? {
            let (top_name, is_task) =
                (name(&top)?, files::find_ignoring_case(&top, ASSIGNMENT).is_some());
            let (domain, above, dirs) = match is_task {
                true => (LOOSE_DOMAIN, common.clone(), vec![top]),
                false => (&*top_name, common.within(&top, settings)?, files::folders(&top)?),
            };
            for dir in dirs {
                let id =
                    if is_task { top_name.clone() } else { format!("{domain}/{}", name(&dir)?) };
                let Some(task) = read_task(&dir, &id, domain)? else {
                    let is_deeper = files::folders(&dir)?
                        .iter()
                        .any(|below| files::find_ignoring_case(below, ASSIGNMENT).is_some());
                    let why = if is_deeper {
                        "its tasks lie one level too deep, so move them up".to_owned()
                    } else if files::find_ignoring_case(&dir, &format!("{ASSIGNMENT}.txt"))
                        .is_some()
                    {
                        format!("its {ASSIGNMENT}.txt must be named {ASSIGNMENT}")
                    } else {
                        format!("it has no {ASSIGNMENT}")
                    };
                    warnings.push(format!("`{shown}/{id}` is skipped: {why}"));
                    continue;
                };
                let task = above
                    .within(&dir, settings)?
                    .complete(task, &dir, &mut repositories, settings)
                    .map_err(|error| error.about(format!("task `{id}`")))?;
                warnings.extend(unseen_files(&dir, &task)?);
                if let Standard::Check(script) = &task.standard
                    && std::fs::read(script).is_ok_and(|code| str::from_utf8(&code).is_err())
                {
                    warnings.push(format!(
                        "the check.py of `{}` is not UTF-8, which Python expects; save it as that",
                        task.id
                    ));
                }
                tasks.push(task);
            }
        }
        warnings.append(&mut repositories.warnings);
        let mut sizes = BTreeMap::<_, usize>::new();
        tasks.iter().for_each(|task: &Task| *sizes.entry(task.domain.clone()).or_default() += 1);
        for (domain, _) in sizes.into_iter().filter(|(_, size)| *size == 1) {
            warnings.push(format!(
                "the domain `{domain}` has one task, so no later task can use its lesson"
            ));
        }
        if tasks.is_empty() {
            if files::list(&root)?.iter().any(|path| crate::document::extension(path) == "md") {
                warnings.push(format!("a loose file is no task: move each to `{shown}/<name>/{ASSIGNMENT}`, or use `harness2 init --from`"));
            }
            let why: String =
                warnings.first().map(|warning| format!(" ({warning})")).unwrap_or_default();
            return Err(Error::fatal(format!("`{shown}` holds no task{why}")).hint(hint));
        }
        tasks.sort_by(|a, b| a.id.cmp(&b.id));
        require_distinct_slugs(&tasks)?;
        Ok((Self::new(tasks, settings.path("HARNESS2_CUSTOM_SEED"))?, warnings))
    }
}

fn name(dir: &Path) -> Result<String> {
    let name = dir.file_name().and_then(|name| name.to_str());
    name.map(str::to_owned).ok_or_else(|| {
        Error::fatal(format!("the name of `{}` is not UTF-8", dir.display())).hint("rename it")
    })
}

/// `None` for a folder that is no task.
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
        if names.len() > MAX_SOURCE_FILES
            || sizes.sum::<Result<u64, _>>().at(source)? > MAX_SOURCE_BYTES
        {
            let limit = format!("{MAX_SOURCE_FILES} files or {} GB", MAX_SOURCE_BYTES >> 30);
            return Err(Error::fatal(format!("task `{id}` has more than {limit} in `files/`"))
                .hint("keep only what the task needs"));
        }
    }
    let check = files::find_ignoring_case(dir, "check.py").filter(|path| path.is_file());
    let standard = check.map_or(Standard::Rating, Standard::Check);
    Ok(Some(Task {
        id: id.to_owned(),
        domain: domain.to_owned(),
        text,
        source,
        standard,
        ..Task::default()
    }))
}

/// Files beside the brief may be a check's helpers. Those that the brief names were meant as inputs.
fn unseen_files(dir: &Path, task: &Task) -> Result<Option<String>> {
    let beside = files::list(dir)?
        .into_iter()
        .filter(|path| path.is_file() && task.standard != Standard::Check(path.clone()));
    let is_among_inputs =
        |name: &str| task.source.as_ref().is_some_and(|source| source.join(name).exists());
    let names: Vec<_> = beside
        .map(|path| files::name_of(&path))
        .filter(|name| {
            ![ASSIGNMENT, CRITERIA, config::FILE]
                .iter()
                .any(|known| name.eq_ignore_ascii_case(known))
                && !name.starts_with('.')
                && !is_among_inputs(name)
        })
        .filter(|name| task.needs_judge_model() || task.text.contains(&format!("files/{name}")))
        .collect();
    let warning = || {
        format!(
            "in task `{}` the agent will not see {}: inputs go in `files/`",
            task.id,
            text::some_names(&names)
        )
    };
    Ok((!names.is_empty()).then(warning))
}

fn require_distinct_slugs(tasks: &[Task]) -> Result<()> {
    let mut seen = BTreeMap::new();
    for task in tasks {
        if let Some(other) = seen.insert(slug(&task.id), &task.id) {
            return Err(Error::fatal(format!(
                "the tasks `{other}` and `{}` would share a folder of results",
                task.id
            ))
            .hint("rename one of them"));
        }
    }
    Ok(())
}

impl Bench for Custom {
    fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    fn base_tree(&self, surface: &'static Surface) -> Result<(Tree, Vec<String>)> {
        super::seed::load(
            self.seed.as_deref(),
            include_str!("../../../seeds/custom/AGENTS.md"),
            surface,
        )
    }

    fn profile(&self, task: &Task) -> &Profile {
        if task.repository().is_some() { &self.repository_profile } else { &self.profile }
    }

    fn limits(&self, _: Name) -> Limits {
        Limits::default()
    }

    fn answer_keys(&self) -> &GlobSet {
        &self.answer_keys
    }

    fn largest_domain_first(&self) -> bool {
        true
    }

    fn places(&self) -> Places {
        Places { brief: Some(BRIEF), source: SOURCE, ..Places::default() }
    }

    fn assignment(&self, task: &Task, workspace: &Path) -> String {
        let workspace = workspace.display();
        let mut message = if task.repository().is_some() {
            let files = task
                .source
                .as_ref()
                .map(|_| format!("Its reference files are in {workspace}/{SOURCE}/\n"));
            format!(
                "Do the task in {workspace}/{BRIEF}\n{}\
                 {workspace} is a git repository. Change it in place: your changes are the result, \
                 and need no commit. Leave no scratch files in it.\n",
                files.unwrap_or_default()
            )
        } else {
            format!(
                "Do the task in {workspace}/{BRIEF}\n\
             Its reference files are in {workspace}/{SOURCE}/\n\
             Save the final deliverables, and nothing else, in {workspace}/{OUTPUT}/\n\n\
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
