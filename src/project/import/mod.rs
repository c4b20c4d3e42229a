//! Makes a harness of what an agent program loads from a project. Each file keeps its place.

mod collection;
mod config;
mod folder;
mod left_out;
mod mentions;
mod search;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use self::collection::{Collection, Use};
use self::folder::Folder;
use self::search::Search;
use super::record::Record;
use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::formats::harness::export::Ancestry;
use crate::formats::harness::imported::{self, Imported};
use crate::formats::harness::{Component, Plugins, Subagents, Tree, locks};
use crate::substrate::Name;
use crate::tasks::custom;

/// The agent programs that a project is set up for, the likeliest first.
pub fn agents_of(project: &Path) -> Vec<Name> {
    let rank = |agent: &Name| {
        let markers = agent.descriptor().project.markers.iter();
        markers.filter(|(_, path)| project.join(path).exists()).map(|(rank, _)| *rank).min()
    };
    Name::ALL.iter().copied().filter(|agent| rank(agent).is_some()).sorted_by_key(rank).collect()
}

pub struct Import {
    pub agent: Name,
    pub tree: Tree,
    pub ancestry: Ancestry,
    /// The other programs that the project is set up for.
    pub other_agents: Vec<Name>,
    /// What an agent may load but is not taken, each with the reason.
    pub left_out: Vec<String>,
    /// Whether the project has no standing instructions, so that the harness has the usual two sentences.
    pub lacks_instructions: bool,
}

impl Import {
    /// Reads what `agent` loads from `project`, or else the program that it is set up for. The folders in `skipped` are not the project's.
    pub fn of(project: &Path, agent: Option<Name>, skipped: &[PathBuf]) -> Result<Self> {
        let dir = project.canonicalize().ok().filter(|dir| dir.is_dir());
        let dir =
            dir.ok_or_else(|| Error::fatal(format!("`{}` is no folder", project.display())))?;
        let mut other_agents = agents_of(&dir);
        let agent = agent.or(other_agents.first().copied()).unwrap_or(Name::Native);
        other_agents.retain(|other| *other != agent);
        let (record, folder) = (Record::load(&dir)?, Folder { dir, links: BTreeMap::new() });
        let mut subfolders =
            folder.subfolders(&Vec::from_iter(skipped.iter().map(|dir| files::resolve(dir))));
        subfolders.retain(|dir| !collection::is_for_agents(dir));
        let imported = Imported::new(agent.as_str());
        let mut found =
            Collection { folder, imported, files: BTreeMap::new(), left_out: BTreeMap::new() };
        let lacks_instructions = collect(&mut found, agent, &subfolders, &record)?;
        let left_out = left_out::list(&found, agent, &subfolders);
        let ancestry = Ancestry {
            follows_applies: record.hashes().collect(),
            ..super::record::ancestry_of(&found.folder.dir)?
        };
        let tree = tree_of(found, agent)?;
        let ancestry =
            Ancestry { ancestors: vec![tree.texts()], imported_from: BTreeMap::new(), ..ancestry };
        Ok(Self { agent, tree, ancestry, other_agents, left_out, lacks_instructions })
    }

    /// The sentences that say which program was chosen, and what the harness lacks.
    pub fn notices(&self) -> Vec<String> {
        let others = self.other_agents.iter().map(|other| other.as_str()).join(", ");
        let choice = (!others.is_empty()).then(|| {
            format!("the project is also set up for {others}; {} was chosen, and --substrate names another", self.agent.as_str())
        });
        let usual = self.lacks_instructions.then(|| {
            format!(
                "the project has no instructions for {}, so the harness gets two plain sentences",
                self.agent.as_str()
            )
        });
        choice
            .into_iter()
            .chain(usual)
            .chain(self.left_out.iter().map(|it| format!("left out: {it}")))
            .collect()
    }
}

/// Takes all that the program loads. Gives whether the project lacks standing instructions.
fn collect(
    found: &mut Collection,
    agent: Name,
    subfolders: &[String],
    record: &Record,
) -> Result<bool> {
    let layout = &agent.descriptor().project;
    let mut search = Search { found, agent, layout };
    let configs = search.configs();
    let fallbacks = Vec::from_iter(
        configs.iter().flat_map(|(_, it)| it.strings("project_doc_fallback_filenames")),
    );
    search.instructions("", &fallbacks)?;
    let has_main = !search.found.imported.always_on.is_empty();
    search.parts("")?;
    search.plugins()?;
    configs.iter().try_for_each(|(path, config)| search.settings(path, config))?;
    for dir in subfolders {
        search.instructions(dir, &fallbacks)?;
        if layout.has_nested_parts {
            search.parts(dir)?;
        }
    }
    // A script that an earlier harness has added lies among the project's own.
    for path in record.applied.iter().flatten().map(|change| &change.path) {
        if agent.surface().component(path) == Some(Component::Script)
            && search.found.folder.dir.join(path).is_file()
        {
            search.found.take_as_in_any_harness(path)?;
        }
    }
    search.notes()?;

    let is_blank = |path: &String| found.text_of(path).is_none_or(|text| text.trim().is_empty());
    let lacks_instructions = found.imported.always_on.iter().all(is_blank);
    if !has_main {
        found.add(layout.usual_instructions(), Vec::new(), Use::AlwaysOn, false)?;
        found.imported.always_on.rotate_right(1);
    }
    let main = found.imported.always_on[0].clone();
    if !collection::is_about_project(&main) {
        found.imported.of_repository.remove(&main);
    }
    if lacks_instructions {
        found.files.entry(main).and_modify(|file| file.content = custom::SEED.into());
    }
    Ok(lacks_instructions)
}

/// Notes where new parts go: beside those that the project has, or else in the program's first place for them.
fn choose_places(found: &mut Collection, agent: Name) {
    let (layout, surface, folder) =
        (&agent.descriptor().project, agent.surface(), &mut found.folder);
    let mut first = |places: &[&str]| {
        let place =
            places.iter().find(|place| folder.dir.join(place).is_dir()).or(places.first())?;
        Some(folder.locate(place).unwrap_or((*place).to_owned()))
    };
    let new = &mut found.imported.for_new;
    new.skills = first(layout.skills).unwrap_or_default();
    new.has_subagents = !layout.subagents.is_empty() && surface.subagents != Subagents::None;
    let is_as_usual =
        layout.subagents.first() == Some(&"sub_agents") || !layout.has_markdown_subagents;
    new.subagents = first(layout.subagents).filter(|_| !is_as_usual);
    new.plugins = new.plugins.take().or_else(|| match surface.plugins {
        Plugins::Hooks(file) => Some(file.to_owned()),
        _ => first(layout.plugins),
    });
    found.imported.skill_folders.splice(..0, layout.skills.iter().map(|dir| (*dir).to_owned()));
}

fn tree_of(mut found: Collection, agent: Name) -> Result<Tree> {
    choose_places(&mut found, agent);
    let Collection { folder, mut imported, files: taken, .. } = found;
    imported.links = folder.links;
    let dir = tempfile::tempdir().at(std::env::temp_dir())?;
    let mut locked =
        "# The improver may not change these. Add any path, folder or pattern.\n".to_owned();
    for (path, file) in &taken {
        files::write(&dir.path().join(path), &file.content)?;
        if file.is_locked {
            locked += &format!("{path}\n");
        }
    }
    files::write(&dir.path().join(locks::FILE), locked)?;
    files::write_json(&dir.path().join(imported::FILE), &imported)?;
    Ok(Tree::load(dir.path(), agent.surface())?.tree)
}
