//! Names what a project has for its agents that an import has not taken.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::collection::Collection;
use super::search::is_config;
use crate::base::text;
use crate::formats::harness::imported::Part;
use crate::project::hooks::is_hooks_file;
use crate::substrate::Name;
use crate::tasks::repository::AGENT_FILES;

/// What agents that harness2 does not run would load.
const OF_OTHER_AGENTS: [&str; 8] = [
    ".cursor",
    ".cursorrules",
    ".windsurfrules",
    ".clinerules",
    "GEMINI.md",
    ".gemini",
    ".github/copilot-instructions.md",
    ".github/instructions",
];

/// Each entry has a path and the reason. Within an agent's folder, one entry stands for a whole subfolder.
pub fn list(found: &Collection, agent: Name, subfolders: &[String]) -> Vec<String> {
    let nested = subfolders
        .iter()
        .cartesian_product(["AGENTS.md", "CLAUDE.md", ".agents/skills", ".claude/skills"])
        .map(|(dir, name)| format!("{dir}/{name}"));
    let tops = AGENT_FILES.iter().chain(&OF_OTHER_AGENTS).map(|name| (*name).to_owned());
    let is_taken =
        |path: &String| found.files.contains_key(&found.folder.real(path).unwrap_or(path.clone()));
    let all = tops.chain(nested).flat_map(|place| found.folder.files_at(&place)).unique();
    let missing = all.filter(|path| {
        !is_taken(path) && !path.ends_with("/.gitignore") && !found.left_out.contains_key(path)
    });
    let group = |path: &String| match path.starts_with('.') {
        true => path.split('/').take(2).join("/"),
        false => {
            path.find("/skills/").map_or(&path[..], |at| &path[..at + "/skills".len()]).to_owned()
        }
    };
    let (mut entries, title): (BTreeMap<_, _>, _) =
        (found.left_out.clone(), agent.descriptor().help.replace("The ", "the "));
    let as_notes = found.imported.parts.iter().filter(|(_, part)| **part == Part::Note);
    let skills = Vec::from_iter(as_notes.filter_map(|(path, _)| path.strip_suffix("/SKILL.md")));
    if !skills.is_empty() {
        let why = format!(
            "{title} does not offer these as skills, so they are kept as notes; --substrate names another program"
        );
        entries.insert(text::some_names(&skills), why);
    }
    for (name, paths) in missing.into_group_map_by(group) {
        let why = match is_config(&name) && !is_hooks_file(&name) {
            true => "models, servers, permissions and keys are no part of a harness".to_owned(),
            false => {
                format!("{title} does not load it")
            }
        };
        match &paths[..] {
            [path] => entries.insert(path.clone(), why),
            _ => entries.insert(format!("{name} ({})", text::count(paths.len(), "file")), why),
        };
    }
    let top = found.folder.dir.ancestors().position(|dir| dir.join(".git").exists()).unwrap_or(0);
    for above in (1..=top).map(|levels| "../".repeat(levels)) {
        for name in agent.descriptor().project.instructions_in(&found.folder.dir.join(&above)) {
            entries.insert(
                format!("{above}{name}"),
                "it lies above this folder; name the top of the repository".to_owned(),
            );
        }
    }
    entries.iter().map(|(name, why)| format!("{name}: {why}")).collect()
}
