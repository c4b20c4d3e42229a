//! The files that an import has taken so far, and what each of them is.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::folder::Folder;
use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::base::text::{self, pattern};
use crate::formats::harness::imported::{Imported, Part};
use crate::formats::harness::{MAX_FILE_BYTES, MAX_FILES, locks};
use crate::tasks::repository::AGENT_FILES;

/// The improver must have room to add files.
const MAX_EDITABLE: usize = MAX_FILES - 50;

pattern!(
    SECRET,
    r"(?i)(^|/)(\.env[^/]*|[^/]*\.(env|pem|key)|\.?(credentials|auth|secrets?)\.(json|ya?ml|toml))$"
);
pattern!(INSTRUCTIONS, r"(?i)(^|/)(AGENTS|CLAUDE)(\.\w+)?\.md$|^(MEMORY|TOOLS)\.md$|^sub_agents/");
pattern!(ABOUT_PROJECT, r"(?i)(^|/)(README|CHANGE|HISTORY|NEWS|RELEASE|ROADMAP|TODO)[^/]*$");

/// How the program uses a file.
#[derive(Clone, PartialEq)]
pub enum Use {
    AlwaysOn,
    Part(Part),
    /// It is passed on as it is.
    Carried,
}

pub struct File {
    pub content: Vec<u8>,
    pub is_locked: bool,
}

pub struct Collection {
    pub folder: Folder,
    pub imported: Imported,
    /// By their real paths in the project.
    pub files: BTreeMap<String, File>,
    /// What an agent may load but is not taken, each with the reason.
    pub left_out: BTreeMap<String, String>,
}

/// Whether a path lies in a folder, or has a name, that only agents use.
pub fn is_for_agents(path: &str) -> bool {
    INSTRUCTIONS.is_match(path) || path.split('/').any(|name| AGENT_FILES.contains(&name))
}

/// Whether a file tells of the project as it is today, and so may tell of a task's solution.
pub fn is_about_project(path: &str) -> bool {
    ABOUT_PROJECT.is_match(path)
        || ![".md", ".mdc", ".mdx", ".txt"].iter().any(|it| path.ends_with(it))
}

impl Collection {
    pub fn leave_out(&mut self, name: &str, why: impl Into<String>) {
        self.left_out.entry(name.to_owned()).or_insert(why.into());
    }

    pub fn text_of(&self, path: &str) -> Option<String> {
        text::decode_strictly(&self.files.get(path)?.content)
    }

    /// Takes the file that an agent finds at `path`. Gives its real path, unless it was taken before or cannot be.
    pub fn take(&mut self, path: &str, used_as: Use) -> Result<Option<String>> {
        let (whole, located) = (self.folder.dir.join(path), self.folder.locate(path));
        let (place, target) = (located.as_deref().unwrap_or(path), files::resolve(&whole));
        // Users keep notes and skills outside, to share them between projects.
        let is_shared = || {
            target.extension().is_some_and(|kind| kind == "md")
                || target.ancestors().take(4).any(|dir| dir.join("SKILL.md").is_file())
        };
        let size = whole.metadata().at(&whole)?.len();
        let refusal = match () {
            _ if self.files.contains_key(place) => return Ok(None),
            _ if SECRET.is_match(path) || SECRET.is_match(&target.to_string_lossy()) => {
                "it may hold keys"
            }
            _ if located.is_none() && !(is_shared() && self.folder.may_follow(&whole)) => {
                "it is a link that leads out of the project"
            }
            _ if size > MAX_FILE_BYTES && used_as == Use::AlwaysOn => {
                "standing instructions may have 256 KB in a file"
            }
            _ if size + self.bytes() > locks::MAX_BYTES => {
                "with it, the harness would have more than 20 MB"
            }
            _ => "",
        };
        if !refusal.is_empty() {
            self.leave_out(path, refusal);
            return Ok(None);
        }
        let content = fs::read(&whole).at(&whole)?;
        self.add(place, content, used_as, located.is_none()).map(|()| Some(place.to_owned()))
    }

    /// Takes a file that has the same place in every harness, and so needs no entry in the record.
    pub fn take_as_in_any_harness(&mut self, path: &str) -> Result<()> {
        if let Some(place) = self.take(path, Use::Carried)?.filter(|place| place == path) {
            self.files.entry(place).and_modify(|file| file.is_locked = false);
        }
        Ok(())
    }

    pub fn add(
        &mut self,
        place: &str,
        mut content: Vec<u8>,
        used_as: Use,
        mut is_locked: bool,
    ) -> Result<()> {
        let is_text = text::decode_strictly(&content).is_some();
        let is_loaded = matches!(
            used_as,
            Use::AlwaysOn | Use::Part(Part::Skill(_) | Part::Subagent(_) | Part::Scoped)
        );
        // An agent program reads such a file too, with its odd bytes replaced.
        if is_loaded && !is_text {
            (content, is_locked) = (text::decode(&content).replace('\0', "").into(), true);
        }
        let fits = (is_text || is_loaded)
            && content.len() as u64 <= MAX_FILE_BYTES
            && (is_loaded || self.imported.parts.len() < MAX_EDITABLE / 2);
        if self.imported.parts.len() + self.imported.always_on.len() >= MAX_EDITABLE && is_loaded {
            return Err(Error::fatal(format!("this project has more than {MAX_EDITABLE} files of instructions, skills and subagents"))
                .hint("import one part of it, by naming a subfolder"));
        }
        let is_repositorys = !is_for_agents(place)
            && matches!(used_as, Use::AlwaysOn | Use::Part(Part::Note | Part::Helper));
        if is_repositorys && !self.lies_in_skill(place) {
            if !fits {
                self.leave_out(
                    place,
                    "it is large or no text; a task in this repository has its own",
                );
                return Ok(());
            }
            self.imported.of_repository.insert(place.to_owned(), text::decode(&content));
            is_locked |= is_about_project(place) && used_as != Use::Part(Part::Helper);
        }
        match used_as {
            Use::AlwaysOn => self.imported.always_on.push(place.to_owned()),
            Use::Part(part) if fits => drop(self.imported.parts.insert(place.to_owned(), part)),
            _ => is_locked = true,
        }
        self.files.insert(place.to_owned(), File { content, is_locked });
        Ok(())
    }

    fn lies_in_skill(&self, place: &str) -> bool {
        let mut dirs = Path::new(place).ancestors().filter(|dir| !dir.as_os_str().is_empty());
        dirs.any(|dir| self.folder.dir.join(dir).join("SKILL.md").is_file())
    }

    fn bytes(&self) -> u64 {
        self.files.values().map(|file| file.content.len() as u64).sum()
    }
}
