//! Makes a harness of what an agent program loads from a project.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Places;
use crate::error::{At, Error, Result};
use crate::harness::export::Ancestry;
use crate::harness::{Plugins, Tree, locks, validate};
use crate::json::items;
use crate::store::files;
use crate::substrate::Name;
use crate::text::{self, pattern};

/// As in Claude Code.
const MAX_IMPORT_DEPTH: usize = 5;
const NOT_IMPORTED: [&str; 6] = [
    ".mcp.json",
    ".codex/config.toml",
    ".claude/settings.local.json",
    "opencode.json",
    ".pi/settings.json",
    ".pi/SYSTEM.md",
];

pattern!(CODE, r"(?s)```.*?```|`[^`\n]*`");
pattern!(IMPORT, r"(?:^|\s)@([\w.~/][^\s]*)");
pattern!(HOOK_WORD, r#"(?:\$\{?CLAUDE_PROJECT_DIR\}?"?/)?([\w.][\w./-]*)"#);

pub struct Import {
    project: PathBuf,
    agent: Name,
    /// By path in the harness: the path in the project, and the content.
    pub files: BTreeMap<String, (String, Vec<u8>)>,
    /// What an agent may load but is not taken, each with the reason.
    pub left_out: Vec<String>,
    room: u64,
}

impl Import {
    /// `usual` stands in for instructions if the project has none.
    pub fn of(project: &Path, agent: Name, usual: &str) -> Result<Self> {
        let project = project.canonicalize().at(project)?;
        let mut import = Self {
            project,
            agent,
            files: BTreeMap::new(),
            left_out: Vec::new(),
            room: locks::MAX_BYTES,
        };
        let (places, surface) = (Places::of(agent), agent.surface());
        import.instructions(&places, usual)?;
        places.skills.iter().try_for_each(|dir| {
            import.folder(dir, |name| format!("{}/{name}", surface.skills_dir))
        })?;
        for dir in places.subagents {
            import.folder(dir, |name| {
                match (
                    name.strip_suffix(".md").filter(|name| !name.contains('/')),
                    surface.subagent_path(),
                ) {
                    (Some(name), Some(shape))
                        if surface.component(&shape.replace("<name>", name)).is_some() =>
                    {
                        shape.replace("<name>", name)
                    }
                    _ if agent == Name::Oc => format!("agent/{name}"),
                    _ => format!("{dir}/{name}"),
                }
            })?;
        }
        match surface.plugins {
            Plugins::Modules(to) => places
                .plugins
                .iter()
                .try_for_each(|dir| import.folder(dir, |name| format!("{to}/{name}")))?,
            Plugins::Hooks(to) => {
                places.plugins.iter().try_for_each(|file| import.hooks(file, to))?
            }
            Plugins::None => {}
        }
        let own: &[&str] = match agent {
            Name::Native => &["MEMORY.md", "TOOLS.md", "guardrails.yaml"],
            Name::Cc => &[".claude/commands", ".claude/hooks"],
            Name::Cx => &[".codex/hooks"],
            _ => &[],
        };
        own.iter().try_for_each(|name| {
            import.folder(name, |rest| format!("{name}/{rest}").trim_end_matches('/').to_owned())
        })?;
        let unread = NOT_IMPORTED.iter().filter(|name| import.project.join(name).exists());
        import.left_out.extend(
            unread
                .map(|name| format!("{name}: models, servers and keys are not part of a harness"))
                .collect::<Vec<_>>(),
        );
        Ok(import)
    }

    fn take(&mut self, from: &str, to: String) -> Result<()> {
        let path = self.project.join(from);
        if files::name_of(&path).starts_with(".env") {
            self.left_out.push(format!("{from}: it may hold keys"));
        } else if !self.files.contains_key(&to) {
            self.room =
                self.room.checked_sub(path.metadata().at(&path)?.len()).ok_or_else(|| {
                    Error::fatal(format!(
                        "with `{from}`, this harness has more than {} MB",
                        locks::MAX_BYTES >> 20
                    ))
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
        self.names_in(dir)
            .into_iter()
            .try_for_each(|name| self.take(&format!("{dir}/{name}"), place(&name)))
    }

    fn names_in(&self, dir: &str) -> Vec<String> {
        let root = self.project.join(dir);
        let is_content = |entry: &walkdir::DirEntry| {
            !files::is_tool_folder(entry.file_name())
                && !files::is_litter(&files::name_of(entry.path()))
        };
        let entries = walkdir::WalkDir::new(&root)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_content)
            .flatten();
        entries
            .filter(|entry| entry.file_type().is_file())
            .map(|entry| files::relative(entry.path(), &root).to_string_lossy().into_owned())
            .collect()
    }

    fn instructions(&mut self, places: &Places, usual: &str) -> Result<()> {
        let main = places.instructions_in(self.agent, &self.project);
        let mut more = Vec::new();
        if self.agent == Name::Cc || main.is_some_and(|name| name.ends_with("CLAUDE.md")) {
            more.extend(
                self.names_in(".claude/rules")
                    .into_iter()
                    .map(|name| format!(".claude/rules/{name}")),
            );
            more.extend(
                [".claude/CLAUDE.md", "CLAUDE.local.md"]
                    .into_iter()
                    .filter(|name| Some(*name) != main && self.project.join(name).is_file())
                    .map(str::to_owned),
            );
            for name in main.map(str::to_owned).into_iter().chain(more.clone()) {
                self.follow_imports(&name, MAX_IMPORT_DEPTH, &mut more);
            }
        }
        if self.agent == Name::Oc {
            more.extend(self.opencode_instructions());
        }
        more.retain(|name| Some(name.as_str()) != main);
        let read = |name: &str| files::read_text(&self.project.join(name));
        let mut text = main
            .map(read)
            .transpose()?
            .filter(|text| !text.trim().is_empty())
            .unwrap_or(usual.to_owned());
        // Only Claude Code follows imports and rules by itself, and from where the file lay.
        if self.agent == Name::Cc && main != Some(".claude/CLAUDE.md") {
            more.iter().try_for_each(|name| self.take(name, name.clone()))?;
        } else {
            more.iter().try_for_each(|name| {
                read(name).map(|rules| text = format!("{}\n\n{rules}", text.trim_end()))
            })?;
        }
        if text.len() > 256 << 10 {
            return Err(Error::fatal("this project's standing instructions have more than 256 KB")
                .hint("move most of them into skills"));
        }
        let from = main.unwrap_or(places.instructions[0]).to_owned();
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
                    self.left_out.push(format!("{word}: it may hold keys"))
                }
                Some(within) if !found.iter().any(|known| known == within) => {
                    found.push(within.to_owned());
                    self.follow_imports(within, depth - 1, found);
                }
                None if real.is_some() || word.starts_with('~') => {
                    self.left_out.push(format!("{word}: it lies outside the project"))
                }
                _ => {}
            }
        }
    }

    fn opencode_instructions(&self) -> Vec<String> {
        let config = files::read_json::<Value>(&self.project.join("opencode.json"))
            .ok()
            .flatten()
            .unwrap_or_default();
        let matches =
            items(&config["instructions"]).filter_map(Value::as_str).flat_map(|pattern| {
                let pattern = pattern.trim_start_matches("./");
                let glob = globset::GlobBuilder::new(pattern)
                    .literal_separator(true)
                    .build()
                    .map(|glob| glob.compile_matcher());
                self.names_in("")
                    .into_iter()
                    .filter(move |name| glob.as_ref().is_ok_and(|glob| glob.is_match(name)))
            });
        matches.collect()
    }

    /// Takes the hooks with the files that they run, and none of the other settings, which may hold keys.
    fn hooks(&mut self, from: &str, to: &str) -> Result<()> {
        let Some(settings) = files::read_json::<Value>(&self.project.join(from))?
            .filter(|_| !self.files.contains_key(to))
        else {
            return Ok(());
        };
        let others: Vec<_> = settings
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| key)
            .filter(|key| *key != "hooks" && !key.starts_with('$'))
            .collect();
        if !others.is_empty() {
            self.left_out.push(format!(
                "{from}, but for its hooks: {} are settings of the program",
                text::some_names(&others)
            ));
        }
        let Some(hooks) = settings["hooks"].as_object().filter(|hooks| !hooks.is_empty()) else {
            return Ok(());
        };
        self.files.insert(
            to.to_owned(),
            (from.to_owned(), format!("{:#}\n", json!({"hooks": hooks})).into()),
        );
        let commands = hooks
            .values()
            .flat_map(items)
            .flat_map(|entry| items(&entry["hooks"]))
            .filter_map(|hook| hook["command"].as_str());
        for word in commands.flat_map(|command| HOOK_WORD.captures_iter(command)) {
            let name = word[1].trim_start_matches("./");
            let is_installed = Path::new(name).iter().any(files::is_tool_folder);
            if !name.contains("..")
                && !is_installed
                && (name.contains('/') || name.ends_with(".py") || name.ends_with(".sh"))
                && self.project.join(name).is_file()
            {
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
        self.files
            .iter()
            .try_for_each(|(path, (_, content))| files::write(&dir.path().join(path), content))?;
        let locked: String = self
            .files
            .keys()
            .filter(|path| self.is_locked(path))
            .map(|path| format!("{path}\n"))
            .collect();
        files::write(
            &dir.path().join(locks::FILE),
            format!(
                "# The improver may not change these. Add any path, folder or pattern.\n{locked}"
            ),
        )?;
        let tree = Tree::load(dir.path(), self.agent.surface())?.tree;
        let imported_from =
            self.files.iter().map(|(path, (from, _))| (path.clone(), from.clone())).collect();
        let ancestry = Ancestry { imported_from, ..Ancestry::default() }.through(&tree);
        Ok((tree, ancestry))
    }
}
