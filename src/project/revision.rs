//! An imported harness as it is for a task at one revision of its repository, with no file from a later one.

use std::collections::HashSet;
use std::path::Path;

use super::merge::merge;
use crate::base::store::files;
use crate::base::text;
use crate::formats::harness::{Component, Tree};
use crate::tasks::repository::{AGENT_FILES, Repository};

/// `checkout` has the files of the task's revision.
pub fn at_revision(tree: &Tree, repository: &Repository, checkout: &Path) -> Tree {
    let Some(imported) = tree.surface.imported else { return tree.clone() };
    let mut then = tree
        .without(|path| subfolder_of(tree, path).is_some_and(|dir| !checkout.join(dir).is_dir()));
    for (path, at_import) in &imported.of_repository {
        let is_there = files::is_within(checkout, path);
        // A hook cannot do without its script, and a file that this repository has never had is the harness's own.
        let is_later = || {
            tree.surface.component(path) != Some(Component::SkillScript)
                && repository.has_today(path)
        };
        if let Some(ours) = tree.get(path).filter(|_| is_there || is_later()) {
            let theirs = is_there.then(|| files::read_text(&checkout.join(path)).ok()).flatten();
            let text = with_edits(path, at_import, ours, theirs.as_deref().unwrap_or_default());
            // A file that is no text at this revision takes no edit, and stays as the revision has it.
            then = if text.is_empty() || is_there && theirs.is_none() {
                then.without(|other| other == path)
            } else {
                then.with(path, text)
            };
        }
    }
    then
}

/// The subfolder of the project that a file is about, if it is about one.
fn subfolder_of<'a>(tree: &Tree, path: &'a str) -> Option<&'a Path> {
    let is_agents = |part: &&Path| {
        part.file_name().is_some_and(|name| AGENT_FILES.iter().any(|it| name == *it))
    };
    let agents_entry = Path::new(path).ancestors().filter(is_agents).last();
    agents_entry
        .or((tree.surface.component(path) == Some(Component::Scoped)).then_some(path.as_ref()))?
        .parent()
}

/// The revision's text, with the improver's edits to today's. Where those do not fit, only its new lines are added.
fn with_edits(path: &str, at_import: &str, ours: &str, theirs: &str) -> String {
    let [base, current, wanted] = [at_import, theirs, ours].map(|text| Some(text.as_bytes()));
    if let Ok(Some(merged)) = merge(path, base, current, wanted) {
        return text::decode(&merged);
    }
    let known = HashSet::<_>::from_iter(at_import.lines());
    let new = ours.lines().filter(|line| !known.contains(line));
    theirs.lines().chain(new).map(|line| format!("{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_reaches_an_older_revision_and_no_later_line_does() {
        let today = "one\ntwo\nthree\nlater\n";
        for (ours, theirs, expected) in [
            (today, "one\n", "one\n"),
            ("ONE\ntwo\nthree\nlater\n", "one\ntwo\nthree\n", "ONE\ntwo\nthree\n"),
            ("one\ntwo\nnew\nlater\n", "one\ntwo\nthree\n", "one\ntwo\nthree\nnew\n"),
            ("one\ntwo\nthree\nlater\nnew\n", "", "new\n"),
        ] {
            assert_eq!(with_edits("a.md", today, ours, theirs), expected);
        }
    }
}
