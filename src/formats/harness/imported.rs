//! `harness2.imported`: what each file of a harness is, where the files keep the places that they have in a project.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::store::{FormatVersion, files};

pub const FILE: &str = "harness2.imported";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Imported {
    format_version: FormatVersion,
    /// The agent program that loads the files from these places.
    pub substrate: String,
    /// The files that go into every request. The first is the main one.
    pub always_on: Vec<String>,
    /// All the other files that the improver can edit.
    pub parts: BTreeMap<String, Part>,
    /// Each symbolic link by which the program finds a file, with its target from the top of the project.
    pub links: BTreeMap<String, String>,
    /// The folders in which the program looks for skills.
    pub skill_folders: Vec<String>,
    pub for_new: NewParts,
    /// The text, at the import, of each file that belongs to the repository and not to its agents, such as a README.
    /// A task in that repository gets the file of its own revision.
    pub of_repository: BTreeMap<String, String>,
}

/// Where the improver puts a part that it adds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewParts {
    pub skills: String,
    pub has_subagents: bool,
    /// The folder of `<name>.md` files. Without one, subagents go where they do in any harness.
    pub subagents: Option<String>,
    /// The file of hooks, or the folder of modules.
    pub plugins: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// A file of the skill with this name.
    Skill(String),
    /// The subagent with this name.
    Subagent(String),
    Plugin,
    /// A script that a skill or a hook runs.
    Helper,
    /// Instructions for one part of the project.
    Scoped,
    /// Text that is read on demand, such as a command or a skill's reference.
    Note,
}

impl Imported {
    /// Reads the record of the harness in `dir`, if that was imported.
    pub fn load(dir: &Path) -> Result<Option<Self>> {
        let Some(imported) = files::read_json::<Self>(&dir.join(FILE))? else { return Ok(None) };
        let is_plain = |path: &String| !path.is_empty() && files::is_plain(path);
        let NewParts { skills, subagents, plugins, .. } = &imported.for_new;
        let mut paths = (imported.always_on.iter().chain(imported.parts.keys()))
            .chain(imported.links.iter().flat_map(<[_; 2]>::from))
            .chain(imported.skill_folders.iter().chain([skills]).chain(subagents).chain(plugins));
        if imported.always_on.is_empty() || !paths.all(is_plain) {
            return Err(Error::fatal(format!("`{}` is damaged", dir.join(FILE).display()))
                .hint("import the project again"));
        }
        drop(paths);
        Ok(Some(imported))
    }

    pub fn new(substrate: &str) -> Self {
        Self { substrate: substrate.to_owned(), ..Self::default() }
    }

    /// The record as an agent may see it.
    pub fn without_texts(&self) -> Self {
        Self { of_repository: BTreeMap::new(), ..self.clone() }
    }

    /// Whether the project had this file.
    pub fn has(&self, path: &str) -> bool {
        self.parts.contains_key(path) || self.always_on.iter().any(|file| file == path)
    }

    /// Whether a file of the project lies within the folder `dir`.
    pub fn leads_to(&self, dir: &str) -> bool {
        self.parts.keys().chain(&self.always_on).any(|path| Path::new(path).starts_with(dir))
    }

    /// Makes one of the links in `dir`, unless something is in its place or its target is missing.
    pub fn link(&self, dir: &Path, name: &str) -> Result<()> {
        let (at, target) = (dir.join(name), dir.join(&self.links[name]));
        if at.symlink_metadata().is_ok() || !target.exists() {
            return Ok(());
        }
        files::link(&files::relative(&target, at.parent().unwrap_or(dir)), &at)
    }
}
