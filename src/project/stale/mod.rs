//! Finds the paths and the commands that a harness names and its project no longer has.

mod mentions;

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::mentions::{Mention, Named};
use crate::base::store::files;
use crate::base::text::pattern;
use crate::formats::harness::Tree;
use crate::formats::harness::parts::{Kind, Part};

/// Folders that a build, an installation or a task makes.
const MADE: [&str; 12] = [
    "node_modules",
    "target",
    "dist",
    "build",
    "out",
    "venv",
    ".venv",
    ".git",
    "tmp",
    "output",
    "files",
    "task_folder",
];
/// The folders of a harness that lies in no project.
const OF_HARNESS: [&str; 7] =
    ["scripts", "sub_agents", ".agents", ".claude", ".codex", ".opencode", ".pi"];

pattern!(RULE, r"(?m)^(?:alias )?@?([^\s#:=][^#:=\n]*?)(?:\s+[\w*+$]+=[^:\n]*)?\s*:");

#[derive(Clone, Serialize, Deserialize)]
pub struct Stale {
    /// The path or the command.
    pub missing: String,
    pub line: usize,
    /// The statement that names it, within the part's text. `None` if that says more, which may still hold.
    #[serde(skip)]
    pub statement: Option<Range<usize>>,
}

/// What there is to be named.
pub struct Inventory<'a> {
    tree: &'a Tree,
    /// `None` for a harness on its own, of which only the paths to its own files can be checked.
    project: Option<&'a Path>,
    /// The project's files and folders, by their names without an extension.
    by_stem: OnceCell<HashMap<String, Vec<PathBuf>>>,
    ignore_rules: RefCell<HashMap<PathBuf, Gitignore>>,
    /// What `make`, `just` and a package manager can run. `None` where that cannot be told.
    targets: [OnceCell<Option<HashSet<String>>>; 3],
}

impl<'a> Inventory<'a> {
    pub fn new(tree: &'a Tree, project: Option<&'a Path>) -> Self {
        Self {
            tree,
            project,
            by_stem: OnceCell::new(),
            ignore_rules: RefCell::default(),
            targets: Default::default(),
        }
    }

    pub fn stale_in(&self, part: &Part) -> Vec<Stale> {
        let mentions = match part.kind {
            _ if part.is_prose() => mentions::in_markdown(&part.text),
            Kind::Hook if part.file.ends_with(".json") => mentions::in_hook(&part.text),
            _ => Vec::new(),
        };
        let (mut stale, mut known) = (Vec::new(), HashMap::new());
        for together in mentions.chunk_by(|a, b| a.statement == b.statement) {
            let statement = together[0].statement.clone();
            let missing = together.iter().map(|Mention { named, .. }| {
                known.entry(named).or_insert_with(|| self.missing(named, &part.file)).clone()
            });
            let missing = Vec::from_iter(missing);
            let is_all = missing.iter().all(Option::is_some)
                && mentions::stands_alone(&part.text, &statement);
            stale.extend(missing.into_iter().flatten().unique().map(|missing| Stale {
                missing,
                line: part.line + part.text[..statement.start].matches('\n').count(),
                statement: is_all.then(|| statement.clone()),
            }));
        }
        stale
    }

    /// The words for what `file` has named, if that is missing.
    fn missing(&self, named: &Named, file: &str) -> Option<String> {
        let folder = Path::new(file).parent()?;
        match named {
            Named::Target(program, target) => {
                self.lacks_target(program, target).then(|| format!("{program} {target}"))
            }
            Named::Path(path) => self.lacks(path, folder).then(|| path.clone()),
            Named::MaybePath(path) => {
                let first = path.trim_start_matches("./").split('/').next()?;
                let is_path = first != ".." && self.project?.join(first).is_dir();
                (is_path && self.lacks(path, folder)).then(|| path.clone())
            }
        }
    }

    fn lacks(&self, path: &str, folder: &Path) -> bool {
        let tail = path.split('/').filter(|name| !["", ".", ".."].contains(name));
        let (tail, mut names) = (PathBuf::from_iter(tail.clone()), tail);
        let is_in_harness = self
            .tree
            .contents()
            .any(|(own, _)| Path::new(own).ancestors().any(|it| it.ends_with(&tail)));
        if is_in_harness
            || self.tree.surface.provided.contains(&path)
            || names.any(|name| MADE.contains(&name))
        {
            return false;
        }
        let Some(project) = self.project else {
            return OF_HARNESS.iter().any(|dir| tail.starts_with(dir));
        };
        let places = [project.join(path), project.join(folder).join(path)];
        // An empty folder on the way is a submodule that has not been checked out.
        let is_unknown = |place: &PathBuf| {
            let last = place.ancestors().find(|it| it.exists());
            last.is_some_and(|dir| {
                dir != project && files::list(dir).is_ok_and(|all| all.is_empty())
            })
        };
        let is_outside = !files::resolve(&places[1]).starts_with(project);
        let is_elsewhere = || {
            let namesakes = self.by_stem().get(&stem(&tail)).into_iter().flatten();
            namesakes
                .into_iter()
                .any(|it| it.ends_with(&tail) || it.with_extension("").ends_with(&tail))
        };
        let is_ignored =
            || places.iter().any(|place| self.is_ignored(&files::resolve(place), project));
        !(places.iter().any(|it| it.exists() || is_unknown(it))
            || is_outside
            || is_elsewhere()
            || is_ignored())
    }

    fn is_ignored(&self, path: &Path, project: &Path) -> bool {
        let mut rules = self.ignore_rules.borrow_mut();
        path.ancestors().skip(1).filter(|dir| dir.starts_with(project)).any(|dir| {
            let own = rules
                .entry(dir.to_owned())
                .or_insert_with(|| Gitignore::new(dir.join(".gitignore")).0);
            own.matched_path_or_any_parents(path, true).is_ignore()
        })
    }

    fn by_stem(&self) -> &HashMap<String, Vec<PathBuf>> {
        self.by_stem.get_or_init(|| {
            let mut found = HashMap::<_, Vec<_>>::new();
            for project in self.project.iter() {
                let mut walk = ignore::WalkBuilder::new(project);
                walk.hidden(false).filter_entry(|entry| !files::is_tool_folder(entry.file_name()));
                walk.build().flatten().for_each(|entry| {
                    found.entry(stem(entry.path())).or_default().push(entry.into_path())
                });
            }
            found
        })
    }

    fn lacks_target(&self, program: &str, target: &str) -> bool {
        let texts = |names: &[&str]| {
            let paths = names
                .iter()
                .filter_map(|name| Some((name, self.by_stem().get(&stem(name.as_ref()))?)));
            let paths = paths
                .flat_map(|(name, paths)| paths.iter().filter(move |path| path.ends_with(name)));
            Vec::from_iter(paths.filter_map(|path| files::read_text(path).ok()))
        };
        let known = match program {
            _ if self.project.is_none() => return false,
            "make" => self.targets[0]
                .get_or_init(|| rules_in(&texts(&["Makefile", "makefile", "GNUmakefile"]))),
            "just" => self.targets[1]
                .get_or_init(|| rules_in(&texts(&["justfile", "Justfile", ".justfile"]))),
            // Without `run`, the word may be a command of the package manager or of a package.
            _ if !program.ends_with(" run") && !target.contains(':') => return false,
            _ => self.targets[2].get_or_init(|| Some(scripts_in(&texts(&["package.json"])))),
        };
        let fits = |name: &String| match name.split_once('%') {
            Some((start, end)) => target.starts_with(start) && target.ends_with(end),
            None => name == target || name.contains('$'),
        };
        known.as_ref().is_some_and(|known| !known.iter().any(fits))
    }
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// `None` if there is no such file, as when a build writes it, or if one has rules that only its program can tell.
fn rules_in(texts: &[String]) -> Option<HashSet<String>> {
    let takes_others = |line: &str| {
        ["include ", "-include ", "import ", "mod "].iter().any(|it| line.starts_with(it))
    };
    let heads = texts.iter().flat_map(|text| RULE.captures_iter(text)).filter_map(|it| it.get(1));
    let names = heads.flat_map(|head| head.as_str().split_whitespace()).map(str::to_owned);
    (!texts.is_empty() && !texts.iter().flat_map(|text| text.lines()).any(takes_others))
        .then(|| names.collect())
}

/// The scripts of these packages, and their dependencies, which a package manager also runs by name.
fn scripts_in(texts: &[String]) -> HashSet<String> {
    let packages = texts.iter().filter_map(|text| serde_json::from_str::<Value>(text).ok());
    let names = |package: Value| {
        let tables =
            ["scripts", "dependencies", "devDependencies"].map(|key| package[key].as_object());
        Vec::from_iter(tables.into_iter().flatten().flat_map(|table| table.keys().cloned()))
    };
    packages.flat_map(names).collect()
}
