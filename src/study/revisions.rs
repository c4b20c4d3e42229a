//! A project's harness at two revisions.

use std::path::Path;

use super::harness::{Harness, Origin};
use crate::base::error::{At, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::formats::harness::{Tree, imported, locks};
use crate::project::committed::{Committed, changed_settings};
use crate::project::import::Import;
use crate::substrate::Name;

pub struct Revisions {
    pub head: Harness,
    pub base: Harness,
    /// The files that have changed and steer the agent, but that no evaluation can see.
    pub untested: Vec<String>,
}

impl Revisions {
    /// `present` is the harness of the working tree, which is the head unless one is named.
    pub fn of(
        (project, program): (&Path, Name),
        present: &Harness,
        (base, head): (&str, Option<&str>),
        settings: &Settings,
    ) -> Result<Self> {
        let project = files::resolve(&settings.expand(project));
        let at = |revision: &str| -> Result<Harness> {
            let copy = Committed::at(&project, revision)?;
            copy.add_ignored(&project, &present.tree)?;
            let own = [settings.runs_dir(), settings.tasks_dir(), settings.cache_dir()];
            let own = own.iter().filter_map(|dir| {
                Some(copy.dir.join(files::resolve(dir).strip_prefix(&project).ok()?))
            });
            let Import { tree, ancestry, .. } =
                Import::of(&copy.dir, Some(program), &Vec::from_iter(own))?;
            Ok(Harness { tree, origin: Origin::Revision(revision.to_owned()), ancestry })
        };
        let (names, base) = ((base, head), at(base).map_err(|error| error.about("--base"))?);
        let mut head = match head {
            Some(head) => at(head).map_err(|error| error.about("--head"))?,
            None => Harness {
                origin: Origin::Revision("the working tree".to_owned()),
                ..present.clone()
            },
        };
        head.tree = match loaded(&head.tree).eq(loaded(&base.tree))
            && links(&head.tree) == links(&base.tree)
        {
            true => base.tree.clone(),
            false => as_edit_of(&head.tree, &base.tree)?,
        };
        let mut untested = changed_settings(&project, names.0, names.1)?;
        untested.retain(|path| head.tree.get(path) == base.tree.get(path));
        Ok(Self { head, base, untested })
    }

    pub fn are_identical(&self) -> bool {
        self.head.tree == self.base.tree
    }
}

fn loaded(tree: &Tree) -> impl Iterator<Item = (&str, &[u8])> {
    tree.for_agent().filter(|(path, _)| *path != locks::FILE)
}

fn links(tree: &Tree) -> Vec<(&String, &String)> {
    tree.surface.imported.iter().flat_map(|record| &record.links).collect()
}

/// A task gets the repository's notes as its own revision has them, with a harness's edits merged in. So
/// that it sees a change to such a note, the change is recorded as an edit.
fn as_edit_of(head: &Tree, base: &Tree) -> Result<Tree> {
    let Some(mut record) = head.surface.imported.cloned() else { return Ok(head.clone()) };
    for (path, text) in &mut record.of_repository {
        base.get(path).unwrap_or_default().clone_into(text);
    }
    let dir = tempfile::tempdir().at(std::env::temp_dir())?;
    head.write(dir.path())?;
    files::write_json(&dir.path().join(imported::FILE), &record)?;
    Ok(Tree::load(dir.path(), head.surface)?.tree)
}
