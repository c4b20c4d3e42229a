//! The Python modules and packages outside a task's folder that its `check.py` uses.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::base::store::files;
use crate::base::text::pattern;
use crate::tasks::Task;
use crate::tasks::custom::ASSIGNMENT;

pattern!(
    IMPORT,
    r#"(?m)\bfrom\s+([\w.]+)\s+import\b|(?:^|[;:])\s*import\s+([\w., ]+)|(?:import_module|__import__|run_module)\(\s*['"]([\w.]+)|([\w-]+)\.py\b"#
);

/// Where helpers may lie: in the task's domain, and in the folder of all tasks.
pub fn folders<'a>(task: &Task, script: &'a Path) -> impl Iterator<Item = &'a Path> + use<'a> {
    script.ancestors().skip(2).take(task.id.split('/').count())
}

/// The helpers that the task's own Python files name, and those that they name in turn. The folder of all
/// tasks may be a whole project, so no other file in it counts.
pub fn of(task: &Task, script: &Path) -> Result<BTreeSet<PathBuf>> {
    let own = script.parent().map(files::list).transpose()?;
    let (mut unread, mut helpers) = (own.unwrap_or_default(), BTreeSet::new());
    while let Some(file) = unread.pop() {
        if is_package(&file) {
            unread.extend(files::list(&file)?);
        }
        for name in modules_named_in(&file) {
            let found = folders(task, script).flat_map(|dir| candidates(dir, &name));
            unread.extend(found.filter(|helper| helpers.insert(helper.clone())));
        }
    }
    Ok(helpers)
}

/// The files beside the helpers that the check names, and that are neither its own nor deliverables.
pub fn shared_data(task: &Task, script: &Path, source: &str, deliverables: &Path) -> Vec<PathBuf> {
    let is_named = |name: &str| {
        ["'", "\""].iter().any(|quote| {
            [*quote, "/"].iter().any(|start| source.contains(&format!("{start}{name}{quote}")))
        })
    };
    let is_another = |name: &str| {
        script.with_file_name(name).exists()
            || deliverables.join(name).exists()
            || task.text.contains(name)
    };
    let beside = folders(task, script).flat_map(|dir| files::list(dir).unwrap_or_default());
    let is_data = |name: &str| !name.ends_with(".py") && is_named(name) && !is_another(name);
    beside.filter(|path| path.is_file() && is_data(&files::name_of(path))).collect()
}

fn is_package(path: &Path) -> bool {
    path.join("__init__.py").is_file() && !path.is_symlink()
}

/// The files that importing the dotted `name` from `dir` would read.
fn candidates(dir: &Path, name: &str) -> Vec<PathBuf> {
    let top = dir.join(name.split('.').next().unwrap_or_default());
    let holds_task = |dir: &Path| files::find_ignoring_case(dir, ASSIGNMENT).is_some();
    let is_code = || {
        !holds_task(&top)
            && !files::folders(&top).unwrap_or_default().iter().any(|it| holds_task(it))
    };
    let whole = (top.join("__init__.py").is_file() && is_code()).then(|| top.clone());
    let module = Some(dir.join(name.replace('.', "/") + ".py")).filter(|file| file.is_file());
    whole.or(module.filter(|file| !file.parent().is_some_and(holds_task))).into_iter().collect()
}

fn modules_named_in(file: &Path) -> Vec<String> {
    let is_python = file.extension().is_some_and(|kind| kind == "py");
    let source = is_python.then(|| files::read_text(file).ok()).flatten().unwrap_or_default();
    let lists =
        IMPORT.captures_iter(&source).filter_map(|found| found.iter().skip(1).flatten().next());
    let names = lists
        .flat_map(|list| list.as_str().split(','))
        .filter_map(|it| it.split_whitespace().next());
    names.filter(|name| !name.starts_with('.')).map(str::to_owned).collect()
}
