//! Makes a harness of what an agent program loads from a project.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::record::ancestry_of;
use crate::base::error::{At, Error, Result};
use crate::base::json::items;
use crate::base::store::files;
use crate::base::text::{self, pattern};
use crate::formats::harness::export::Ancestry;
use crate::formats::harness::{Plugins, Tree, locks, validate};
use crate::substrate::Name;
use crate::substrate::layout::{ProjectLayout, Ranked};

/// How deep `@` imports are followed, as in Claude Code.
const MAX_IMPORT_DEPTH: usize = 5;

pattern!(CODE, r"(?s)```.*?```|`[^`\n]*`");
pattern!(IMPORT, r"(?:^|\s)@([\w.~/][^\s]*)");
pattern!(HOOK_WORD, r#"(?:\$\{?CLAUDE_PROJECT_DIR\}?"?/)?([\w.][\w./-]*)"#);

/// The paths of one of all programs' lists that exist in `project`, in the order of their ranks.
fn existing(project: &Path, list: fn(&ProjectLayout) -> Ranked) -> Vec<(u8, &'static str, Name)> {
    let mut found = Vec::new();
    for &agent in Name::ALL {
        let paths = list(&agent.descriptor().project);
        found.extend(paths.iter().map(|&(rank, path)| (rank, path, agent)));
    }
    found.retain(|(_, path, _)| project.join(path).exists());
    found.sort_by_key(|(rank, ..)| *rank);
    found
}

/// The agent program that a project seems to be set up for.
pub fn agent_of(project: &Path) -> Name {
    existing(project, |layout| layout.markers).first().map_or(Name::Native, |(.., agent)| *agent)
}

pub struct Import {
    project: PathBuf,
    pub agent: Name,
    /// By path in the harness: the path in the project, and the content.
    pub files: BTreeMap<String, (String, Vec<u8>)>,
    /// What an agent may load but is not taken, each with the reason.
    pub left_out: Vec<String>,
    bytes_left: u64,
}

impl Import {
    /// Reads what `agent` loads from `project`. `usual` is the instructions if the project has none.
    pub fn of(project: &Path, agent: Name, usual: &str) -> Result<Self> {
        let project = project.canonicalize().at(project)?;
        let bytes_left = locks::MAX_BYTES;
        let mut import =
            Self { project, agent, files: BTreeMap::new(), left_out: Vec::new(), bytes_left };
        let (layout, surface) = (&agent.descriptor().project, agent.surface());
        import.instructions(layout, usual)?;
        for dir in layout.skills {
            import.folder(dir, |name| format!("{}/{name}", surface.skills_dir))?;
        }
        let subagent_path = |file: &str| {
            let name = file.strip_suffix(".md").filter(|name| !name.contains('/'))?;
            let path = surface.subagent_path()?.replace("<name>", name);
            surface.component(&path).is_some().then_some(path)
        };
        for dir in layout.subagents {
            let extras = layout.subagent_extras.unwrap_or(dir);
            import.folder(dir, |file| subagent_path(file).unwrap_or(format!("{extras}/{file}")))?;
        }
        for from in layout.plugins {
            match surface.plugins {
                Plugins::Modules(to) => import.folder(from, |name| format!("{to}/{name}"))?,
                Plugins::Hooks(to) => import.hooks(from, to)?,
                Plugins::None => {}
            }
        }
        for name in layout.extras {
            let place = |rest: &str| format!("{name}/{rest}").trim_end_matches('/').to_owned();
            import.folder(name, place)?;
        }
        let servers = Some(".mcp.json").filter(|name| import.project.join(name).exists());
        let configs = existing(&import.project, |layout| layout.config_files);
        for name in servers.into_iter().chain(configs.iter().map(|(_, name, _)| *name)) {
            import.leave_out(name, "models, servers and keys are not part of a harness");
        }
        Ok(import)
    }

    fn leave_out(&mut self, name: &str, why: &str) {
        self.left_out.push(format!("{name}: {why}"));
    }

    fn take(&mut self, from: &str, to: String) -> Result<()> {
        let path = self.project.join(from);
        if files::name_of(&path).starts_with(".env") {
            self.leave_out(from, "it may hold keys");
        } else if !self.files.contains_key(&to) {
            let size = path.metadata().at(&path)?.len();
            self.bytes_left = self.bytes_left.checked_sub(size).ok_or_else(|| {
                let limit = locks::MAX_BYTES >> 20;
                Error::fatal(format!("with `{from}`, this harness has more than {limit} MB"))
                    .hint("move its large files elsewhere")
            })?;
            self.files.insert(to, (from.to_owned(), fs::read(&path).at(&path)?));
        }
        Ok(())
    }

    /// Takes a file, or all under a folder.
    fn folder(&mut self, dir: &str, place: impl Fn(&str) -> String) -> Result<()> {
        if self.project.join(dir).is_file() {
            return self.take(dir, place(""));
        }
        let names = self.names_in(dir);
        names.iter().try_for_each(|name| self.take(&format!("{dir}/{name}"), place(name)))
    }

    fn names_in(&self, dir: &str) -> Vec<String> {
        let root = self.project.join(dir);
        let is_content = |entry: &walkdir::DirEntry| {
            !files::is_tool_folder(entry.file_name())
                && !files::is_leftover(&files::name_of(entry.path()))
        };
        let walk = walkdir::WalkDir::new(&root).follow_links(true).sort_by_file_name();
        let entries = walk.into_iter().filter_entry(is_content).flatten();
        let name = |path: &Path| files::relative(path, &root).to_string_lossy().into_owned();
        let found = entries.filter(|entry| entry.file_type().is_file());
        found.map(|entry| name(entry.path())).collect()
    }

    fn instructions(&mut self, layout: &ProjectLayout, usual: &str) -> Result<()> {
        let main = layout.instructions_in(&self.project);
        let mut more = Vec::new();
        if layout.follows_imports || main.is_some_and(|name| name.ends_with("CLAUDE.md")) {
            let rules = self.names_in(".claude/rules");
            more.extend(rules.iter().map(|name| format!(".claude/rules/{name}")));
            let is_further = |name: &&str| Some(*name) != main && self.project.join(name).is_file();
            let further = [".claude/CLAUDE.md", "CLAUDE.local.md"].into_iter().filter(is_further);
            more.extend(further.map(str::to_owned));
            for name in main.map(str::to_owned).into_iter().chain(more.clone()) {
                self.follow_imports(&name, MAX_IMPORT_DEPTH, &mut more);
            }
        }
        for pattern in (layout.instruction_globs)(&self.project) {
            let mut builder = globset::GlobBuilder::new(pattern.trim_start_matches("./"));
            let Ok(glob) = builder.literal_separator(true).build() else { continue };
            let glob = glob.compile_matcher();
            more.extend(self.names_in("").into_iter().filter(|name| glob.is_match(name)));
        }
        more.retain(|name| Some(name.as_str()) != main);
        let read = |name: &str| files::read_text(&self.project.join(name));
        let own = main.map(read).transpose()?.filter(|text| !text.trim().is_empty());
        let mut text = own.unwrap_or(usual.to_owned());
        // Imports are relative to their file, so they break if that file moves.
        if layout.follows_imports && main != Some(".claude/CLAUDE.md") {
            more.iter().try_for_each(|name| self.take(name, name.clone()))?;
        } else {
            for name in &more {
                text = format!("{}\n\n{}", text.trim_end(), read(name)?);
            }
        }
        if text.len() > 256 << 10 {
            return Err(Error::fatal("this project's standing instructions have more than 256 KB")
                .hint("move most of them into skills"));
        }
        let from = main.unwrap_or(layout.instructions[0]).to_owned();
        self.files.insert(self.agent.surface().always_on[0].to_owned(), (from, text.into()));
        Ok(())
    }

    fn follow_imports(&mut self, name: &str, depth: usize, found: &mut Vec<String>) {
        let path = self.project.join(name);
        let text = files::read_text(&path).unwrap_or_default();
        for mention in IMPORT.captures_iter(&CODE.replace_all(&text, "")).filter(|_| depth > 0) {
            let word = mention[1].trim_end_matches(['.', ',', ';', ':', ')']);
            let real = path.with_file_name(word).canonicalize().ok().filter(|real| real.is_file());
            match real.as_ref().and_then(|real| real.strip_prefix(&self.project).ok()?.to_str()) {
                Some(_) if files::name_of(word.as_ref()).starts_with(".env") => {
                    self.leave_out(word, "it may hold keys")
                }
                Some(within) if !found.iter().any(|known| known == within) => {
                    found.push(within.to_owned());
                    self.follow_imports(within, depth - 1, found);
                }
                None if real.is_some() || word.starts_with('~') => {
                    self.leave_out(word, "it lies outside the project")
                }
                _ => {}
            }
        }
    }

    /// Takes the hooks with the files that they run, and none of the other settings, which may hold keys.
    fn hooks(&mut self, from: &str, to: &str) -> Result<()> {
        let settings = files::read_json::<Value>(&self.project.join(from))?;
        let Some(settings) = settings.filter(|_| !self.files.contains_key(to)) else {
            return Ok(());
        };
        let keys = settings.as_object().into_iter().flatten().map(|(key, _)| key);
        let others: Vec<_> = keys.filter(|key| *key != "hooks" && !key.starts_with('$')).collect();
        if !others.is_empty() {
            let others = text::some_names(&others);
            self.left_out
                .push(format!("{from}, but for its hooks: {others} are settings of the program"));
        }
        let Some(hooks) = settings["hooks"].as_object().filter(|hooks| !hooks.is_empty()) else {
            return Ok(());
        };
        let content = format!("{:#}\n", json!({"hooks": hooks}));
        self.files.insert(to.to_owned(), (from.to_owned(), content.into()));
        let hooks = hooks.values().flat_map(items).flat_map(|entry| items(&entry["hooks"]));
        let commands = hooks.filter_map(|hook| hook["command"].as_str());
        for word in commands.flat_map(|command| HOOK_WORD.captures_iter(command)) {
            let name = word[1].trim_start_matches("./");
            let is_installed = Path::new(name).iter().any(files::is_tool_folder);
            let is_script = name.contains('/') || name.ends_with(".py") || name.ends_with(".sh");
            let is_own = !name.contains("..") && !is_installed;
            if is_script && is_own && self.project.join(name).is_file() {
                self.take(name, name.to_owned())?;
            }
        }
        Ok(())
    }

    pub fn is_locked(&self, path: &str) -> bool {
        !validate::is_editable(self.agent.surface(), path, &self.files[path].1)
    }

    pub fn tree(&self) -> Result<(Tree, Ancestry)> {
        let dir = tempfile::tempdir().at(std::env::temp_dir())?;
        let mut locked =
            "# The improver may not change these. Add any path, folder or pattern.\n".to_owned();
        for (path, (_, content)) in &self.files {
            files::write(&dir.path().join(path), content)?;
            if self.is_locked(path) {
                locked += &format!("{path}\n");
            }
        }
        files::write(&dir.path().join(locks::FILE), locked)?;
        let tree = Tree::load(dir.path(), self.agent.surface())?.tree;
        let imported_from =
            self.files.iter().map(|(path, (from, _))| (path.clone(), from.clone())).collect();
        let learned = ancestry_of(&self.project)?.learned;
        let ancestry = Ancestry { imported_from, learned, ..Ancestry::default() }.through(&tree);
        Ok((tree, ancestry))
    }
}
