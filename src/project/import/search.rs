//! Goes through the places that one agent program loads from, and takes what it finds there.

use std::collections::VecDeque;
use std::path::Path;

use itertools::Itertools;

use super::collection::{Collection, Use, is_about_project, is_for_agents};
use super::config::Config;
use super::folder::{joined, parent};
use super::mentions;
use crate::base::error::Result;
use crate::base::store::files;
use crate::base::text::{self, pattern};
use crate::formats::harness::hooks::Hooks;
use crate::formats::harness::imported::Part;
use crate::formats::harness::{Plugins, front_matter};
use crate::substrate::Name;
use crate::substrate::layout::{ConfigFile, ProjectLayout};

/// How deep `@` imports are followed, as in Claude Code.
const MAX_IMPORT_DEPTH: usize = 5;
const MAX_NOTES_IN_FOLDER: usize = 5;

pattern!(SCRIPT, r"\.(py|sh|bash|ps1|rb|[cm]?[jt]s)$");
pattern!(MODULE, r"^([^/]+|[^/]+/index)\.[jt]s$");
pattern!(
    NOTES_FOLDER,
    r"(?i)(^|/)((agents?|ai|claude|llm)[_-](docs|notes|rules|context)|\.?ai|rules|instructions)/"
);

pub struct Search<'a> {
    pub found: &'a mut Collection,
    pub agent: Name,
    pub layout: &'static ProjectLayout,
}

impl Search<'_> {
    /// The files of settings that the project has. One that cannot be read is named.
    pub fn configs(&mut self) -> Vec<(&'static str, Config)> {
        let mut configs = Vec::new();
        for file @ ConfigFile { path, .. } in self.layout.config_files {
            match self.exists(path).then(|| Config::read(&self.found.folder.dir, file)) {
                Some(Ok(config)) => configs.push((*path, config)),
                Some(Err(error)) => self.found.leave_out(path, error.message),
                None => {}
            }
        }
        configs
    }

    /// Takes the instructions of `dir`, which is empty for the top. `fallbacks` are further names for them.
    pub fn instructions(&mut self, dir: &str, fallbacks: &[&str]) -> Result<()> {
        let mut names: Vec<&str> = self.layout.instructions_in(&self.found.folder.dir.join(dir));
        if names.is_empty() {
            names.extend(
                fallbacks.iter().find(|name| joined(dir, name).is_some_and(|it| self.exists(&it))),
            );
        }
        let used_as = if dir.is_empty() { Use::AlwaysOn } else { Use::Part(Part::Scoped) };
        for path in names.iter().filter_map(|name| joined(dir, name)) {
            self.with_imports(&path, used_as.clone(), MAX_IMPORT_DEPTH)?;
        }
        Ok(())
    }

    /// Takes the rules, skills, subagents and extras of `dir`.
    pub fn parts(&mut self, dir: &str) -> Result<()> {
        let within = |places: &'static [&str]| {
            Vec::from_iter(places.iter().filter_map(|it| joined(dir, it)))
        };
        for path in
            self.files_at(&within(self.layout.rules)).iter().filter(|it| it.ends_with(".md"))
        {
            let is_scoped =
                !dir.is_empty() || front_matter::field(&self.read(path), "paths").is_some();
            let used_as = if is_scoped { Use::Part(Part::Scoped) } else { Use::AlwaysOn };
            self.with_imports(path, used_as, MAX_IMPORT_DEPTH)?;
        }
        within(self.layout.skills).iter().try_for_each(|skills| self.skills(skills))?;
        within(self.layout.subagents).iter().try_for_each(|subagents| self.subagents(subagents))?;
        for path in self.files_at(&within(self.layout.extras)) {
            match self.agent.surface().guardrails == Some(&path) {
                true => self.found.take_as_in_any_harness(&path)?,
                false => drop(self.found.take(&path, on_demand(&path))?),
            }
        }
        Ok(())
    }

    fn with_imports(&mut self, path: &str, used_as: Use, depth: usize) -> Result<()> {
        if self.found.take(path, used_as.clone())?.is_none()
            || !self.layout.follows_imports
            || depth == 0
        {
            return Ok(());
        }
        let used_as = if used_as == Use::AlwaysOn { used_as } else { Use::Part(Part::Note) };
        let real = self.found.folder.real(path).unwrap_or(path.to_owned());
        for word in mentions::imports(&self.read(path)) {
            let beside = [&real, path].into_iter().filter_map(|file| joined(parent(file), &word));
            match Vec::from_iter(beside)
                .into_iter()
                .find(|it| self.found.folder.dir.join(it).is_file())
            {
                Some(within) => self.with_imports(&within, used_as.clone(), depth - 1)?,
                None if word.starts_with("~/")
                    || self.found.folder.dir.join(parent(path)).join(&word).is_file() =>
                {
                    self.found.leave_out(&word, "it lies outside the project");
                }
                None => {}
            }
        }
        Ok(())
    }

    fn skills(&mut self, dir: &str) -> Result<()> {
        for path in self.found.folder.files_at(dir) {
            let name = path.strip_suffix("/SKILL.md").map(|skill| files::name_of(skill.as_ref()));
            self.found
                .take(&path, name.map_or(on_demand(&path), |name| Use::Part(Part::Skill(name))))?;
        }
        Ok(())
    }

    fn subagents(&mut self, dir: &str) -> Result<()> {
        for path in self.found.folder.files_at(dir) {
            let (text, within) = (self.read(&path), path.get(dir.len() + 1..).unwrap_or_default());
            let stem = within.strip_suffix("/AGENT.md").or(within.strip_suffix(".md"));
            let stem =
                stem.filter(|_| text.starts_with("---") && self.layout.has_markdown_subagents);
            let name = stem.map(|stem| front_matter::read(&text).name.unwrap_or(stem.to_owned()));
            self.found.take(
                &path,
                name.map_or(on_demand(&path), |name| Use::Part(Part::Subagent(name))),
            )?;
        }
        Ok(())
    }

    /// Takes the modules in the program's folders of plugins.
    pub fn plugins(&mut self) -> Result<()> {
        let has_modules = matches!(self.agent.surface().plugins, Plugins::Modules(_));
        self.layout.plugins.iter().filter(|_| has_modules).try_for_each(|dir| self.modules(dir))
    }

    fn modules(&mut self, place: &str) -> Result<()> {
        for path in self.found.folder.files_at(place) {
            let is_plugin =
                path.get(place.len() + 1..).is_none_or(|within| MODULE.is_match(within));
            self.found
                .take(&path, if is_plugin { Use::Part(Part::Plugin) } else { on_demand(&path) })?;
        }
        Ok(())
    }

    /// Takes the settings that belong to the harness, and the files that they name.
    pub fn settings(&mut self, path: &str, config: &Config) -> Result<()> {
        let is_hooks_file = self.layout.plugins.contains(&path);
        if is_hooks_file && self.found.imported.for_new.plugins.is_some() {
            self.found.leave_out(path, "the hooks of another file are taken");
            return Ok(());
        }
        if !config.others.is_empty() {
            let (others, part) = (
                text::some_names(&config.others),
                if config.text().is_some() { "of its settings, " } else { "" },
            );
            self.found.leave_out(
                path,
                format!(
                    "{part}{others}: models, servers, permissions and keys are no part of a harness"
                ),
            );
        }
        let (Some(text), Some(place)) = (config.text(), self.found.folder.locate(path)) else {
            return Ok(());
        };
        if is_hooks_file {
            self.found.imported.for_new.plugins = Some(place.clone());
            let unknown = Some(Hooks::parse_known(&text).1)
                .filter(|it| self.agent == Name::Native && !it.is_empty());
            if let Some(events) = unknown {
                self.found.leave_out(
                    &format!("{path}, hooks on {}", text::some_names(&events)),
                    "the built-in agent cannot run them",
                );
            }
        }
        self.found.add(
            &place,
            text.into(),
            if is_hooks_file { Use::Part(Part::Plugin) } else { Use::Carried },
            false,
        )?;
        self.named_in(path, config)
    }

    fn named_in(&mut self, path: &str, config: &Config) -> Result<()> {
        for pattern in config.strings("instructions") {
            let matches = self.found.folder.matching(pattern);
            if matches.is_empty() {
                self.found.leave_out(
                    pattern,
                    format!("{path} names it, and it is no file of the project"),
                );
            }
            matches.iter().try_for_each(|file| self.found.take(file, Use::AlwaysOn).map(drop))?;
        }
        let named = |search: &Self, key| {
            Vec::from_iter(
                config.strings(key).into_iter().filter_map(|it| search.resolve(path, it)),
            )
        };
        for file in named(self, "model_instructions_file") {
            self.found.take(&file, Use::AlwaysOn)?;
        }
        for dir in named(self, "skills") {
            self.skills(&dir)?;
            self.found.imported.skill_folders.push(dir);
        }
        named(self, "extensions").iter().try_for_each(|place| self.modules(place))?;
        for file in self.files_at(&named(self, "prompts")) {
            self.found.take(&file, Use::Part(Part::Note))?;
        }
        // The program cannot do without a prompt, a role or a script that its settings name.
        let strings =
            ["hooks", "agent", "agents", "mode", "command"].map(|key| config.strings(key)).concat();
        let words = strings
            .into_iter()
            .flat_map(mentions::in_command)
            .filter_map(|word| self.resolve(path, &word));
        for file in Vec::from_iter(words) {
            let is_installed = Path::new(&file).iter().any(files::is_tool_folder);
            let is_needed = is_for_agents(&file)
                || file.contains('/')
                || SCRIPT.is_match(&file)
                || file.ends_with(".md");
            if is_needed && !is_installed && self.found.folder.dir.join(&file).is_file() {
                self.found.take(&file, Use::Part(Part::Helper))?;
            }
        }
        Ok(())
    }

    /// Takes the notes that the files so far point to, and those that these point to.
    pub fn notes(&mut self) -> Result<()> {
        let mut unread = VecDeque::from_iter(self.found.files.keys().cloned());
        while let Some(from) = unread.pop_front() {
            let wanted = self.pointed_to_by(&from);
            for path in
                wanted.iter().filter(|path| !is_config(path) && !path.contains("/worktrees/"))
            {
                unread.extend(self.found.take(path, on_demand(path))?);
            }
        }
        self.lock_manuals();
        Ok(())
    }

    /// The notes, and the parts of scripts, that a file of the harness names.
    fn pointed_to_by(&self, from: &str) -> Vec<String> {
        let (imported, text) = (&self.found.imported, self.found.text_of(from).unwrap_or_default());
        let (part, is_own) = (imported.parts.get(from), !imported.of_repository.contains_key(from));
        let is_instructions = is_own
            && (part == Some(&Part::Scoped) || imported.always_on.iter().any(|it| it == from));
        let is_code = matches!(part, Some(Part::Helper | Part::Plugin)) && SCRIPT.is_match(from);
        let imports = if is_own && self.layout.follows_imports {
            mentions::imports(&text)
        } else {
            Vec::new()
        };
        // JavaScript names a module without its ending.
        let endings: &[&str] = if is_code { &["", ".ts", ".js"] } else { &[""] };
        let words = mentions::paths(&text)
            .cartesian_product(endings)
            .map(|(word, ending)| format!("{word}{ending}"));
        let mut wanted = Vec::new();
        for word in words.chain(mentions::links(&text)) {
            let Some(path) = self.resolve(from, &word) else { continue };
            let is_note = !is_about_project(&path)
                && (is_instructions || imports.contains(&word) || NOTES_FOLDER.is_match(&path));
            let is_part_of_script =
                is_code && SCRIPT.is_match(&path) && parent(&path) == parent(from);
            let is_file = self.found.folder.dir.join(&path).is_file();
            if is_for_agents(&path) && (is_file || path.contains('/'))
                || is_file && (is_note || is_part_of_script)
            {
                wanted.extend(self.found.folder.files_at(&path));
            }
        }
        wanted
    }

    /// Many notes in one of the repository's own folders are its manual, which tells of features that tasks may ask for.
    fn lock_manuals(&mut self) {
        let imported = &self.found.imported;
        let notes = imported
            .of_repository
            .keys()
            .filter(|it| imported.parts.contains_key(*it) && !NOTES_FOLDER.is_match(it));
        let by_folder = notes.into_group_map_by(|path| path.split_once('/').map(|(top, _)| top));
        for path in
            by_folder.into_values().filter(|notes| notes.len() > MAX_NOTES_IN_FOLDER).flatten()
        {
            self.found.files.entry(path.clone()).and_modify(|file| file.is_locked = true);
        }
    }

    /// The file or folder that `word` means in the file `from`: beside it, or else from the top.
    fn resolve(&self, from: &str, word: &str) -> Option<String> {
        // A script writes `$(dirname "$0")/lib.sh`.
        let mut places = [parent(from), ""]
            .into_iter()
            .filter_map(|dir| joined(dir, word.trim_start_matches('/')));
        places.find(|path| !path.is_empty() && self.exists(path))
    }

    fn files_at(&self, places: &[String]) -> Vec<String> {
        places.iter().flat_map(|place| self.found.folder.files_at(place)).collect()
    }

    fn exists(&self, path: &str) -> bool {
        self.found.folder.dir.join(path).exists()
    }

    fn read(&self, path: &str) -> String {
        files::read_text(&self.found.folder.dir.join(path)).unwrap_or_default()
    }
}

fn on_demand(path: &str) -> Use {
    Use::Part(if SCRIPT.is_match(path) { Part::Helper } else { Part::Note })
}

/// Whether a path is some program's file of settings, which may hold keys.
pub fn is_config(path: &str) -> bool {
    let mut known = Name::ALL.iter().flat_map(|name| name.descriptor().project.config_files);
    Path::new(path).ends_with(".mcp.json") || known.any(|file| Path::new(path).ends_with(file.path))
}
