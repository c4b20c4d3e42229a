//! The rules of a tree that need no program to check. Each problem says how to mend it.

use super::file_check::check_file;
pub use super::file_check::is_editable;
use super::hooks::Hooks;
use super::{Component, Plugins, Tree, front_matter};
use crate::base::text::{self, pattern};

pattern!(SCRIPT_CALL, r#"\bpython3?\s+["']?(?:\./)?((?:[\w.-]+/)*scripts/[\w.-]+\.py)"#);
pattern!(HOOK_SCRIPT, r#"(?:^|[\s"'])(?:\./)?([\w.][\w./-]*\.(?:py|sh))\b"#);

/// What would keep a part of the tree from loading or working. An imported file is held only to its program's rules.
pub fn problems(tree: &Tree) -> Vec<String> {
    let own = tree.files().filter(|(path, _)| !tree.surface.was_imported(path));
    always_on_problems(tree)
        .into_iter()
        .chain(own.filter_map(|(path, _)| problem_of(tree, path)))
        .collect()
}

fn problem_of(tree: &Tree, path: &str) -> Option<String> {
    let checked = match (tree.surface.component(path)?, tree.get(path)?) {
        (Component::Plugin, text) if matches!(tree.surface.plugins, Plugins::Hooks(_)) => {
            check_hooks(tree, text)
        }
        (component, text) => check_file(tree.surface, component, text),
    };
    checked.err().map(|problem| format!("`{path}`: {problem}."))
}

/// [`problems`], and the missing references and the flaws in imported files that `tree` has but `start` does not.
/// `is_in_workspace` says whether the workspace has a script anyway.
pub fn problems_of_proposal(
    tree: &Tree,
    start: &Tree,
    is_in_workspace: impl Fn(&str) -> bool,
) -> Vec<String> {
    let inherited = reference_problems(start, &is_in_workspace);
    let own = reference_problems(tree, &is_in_workspace).into_iter();
    let mut problems = problems(tree);
    let was_sound =
        |path: &&str| tree.surface.was_imported(path) && problem_of(start, path).is_none();
    problems.extend(
        tree.files()
            .map(|(path, _)| path)
            .filter(was_sound)
            .filter_map(|path| problem_of(tree, path)),
    );
    problems.extend(own.filter(|problem| !inherited.contains(problem)));
    problems
}

fn always_on_problems(tree: &Tree) -> Vec<String> {
    let (text, surface) = (tree.always_on(), tree.surface);
    let (length, cap) = (text::length(&text), tree.always_on_cap());
    if text.trim().is_empty() {
        let file = surface.always_on[0];
        vec![format!("`{file}` is blank: the agent needs its standing instructions.")]
    } else if length > cap {
        vec![format!(
            "The always-on text ({}) has {length} characters, over the limit of {cap}: cut at least {}, \
             or move procedures into skills.",
            surface.always_on.join(", "),
            length - cap
        )]
    } else {
        let lost = surface.must_mention.iter().filter(|words| !text.contains(**words));
        lost.map(|words| format!("The always-on text must still tell the agent of `{words}`."))
            .collect()
    }
}

/// Parses the hooks and requires their scripts. Python exits with 2 at a missing one, which blocks the call.
fn check_hooks(tree: &Tree, text: &str) -> Result<(), String> {
    let hooks = Hooks::parse(text)?;
    let mut scripts = hooks.commands().flat_map(|command| HOOK_SCRIPT.captures_iter(command));
    let Some(missing) = scripts.find(|script| !tree.has(&script[1])) else { return Ok(()) };
    Err(format!("a hook runs `{}`, which is not in the harness; put it in `scripts/`", &missing[1]))
}

/// The skills that the always-on text never names, and the scripts that are run but missing.
fn reference_problems(tree: &Tree, is_in_workspace: &impl Fn(&str) -> bool) -> Vec<String> {
    let always_on = tree.always_on();
    let can_name = !tree.is_locked(tree.surface.cue_file);
    let unnamed = tree.skills().filter(|(name, ..)| can_name && !always_on.contains(name));
    let mut problems: Vec<_> = unnamed
        .map(|(name, ..)| format!("The always-on text never names the skill `{name}`: add a line that says when to read it."))
        .collect();
    for (component, path, text) in tree.components() {
        if !matches!(component, Component::AlwaysOn | Component::Skill(_)) {
            continue;
        }
        for call in SCRIPT_CALL.captures_iter(text) {
            let script = &call[1];
            let exists = tree.has(script) || tree.surface.provided.contains(&script);
            let problem = format!(
                "`{path}` runs `{script}`, which is not in the harness: add it, or give its path from the top of the harness."
            );
            if !exists && !problems.contains(&problem) && !is_in_workspace(script) {
                problems.push(problem);
            }
        }
    }
    problems
}

/// Adds a line to the always-on text for each skill that it does not name, as far as its limit allows.
/// The skills of `seed` are left as its author had them.
pub fn announce_skills(tree: &Tree, seed: Option<&Tree>) -> Tree {
    let file = tree.surface.cue_file;
    let mut repaired = tree.clone();
    for (name, path, text) in tree.skills() {
        let Ok(header) = front_matter::parse(text) else { continue };
        let is_authors = seed.is_some_and(|seed| seed.has(path) || seed.is_locked(file));
        if is_authors || repaired.always_on().contains(name) {
            continue;
        }
        let before = repaired.get(file).unwrap_or_default().trim_end();
        let condition = header.description.trim_end_matches('.');
        let longer = repaired
            .with(file, format!("{before}\n- {condition}: read the skill `{name}` at `{path}`.\n"));
        if text::length(&longer.always_on()) <= tree.always_on_cap() {
            repaired = longer;
        }
    }
    repaired
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::harness::NATIVE;

    const SKILL: &str = ".agents/skills/totals/SKILL.md";

    fn base() -> Tree {
        Tree::new(&NATIVE, [("AGENTS.md", "Be brief.\n")])
    }

    fn problem(path: &str, text: &str) -> String {
        let tree = announce_skills(&base().with(path, text.to_owned()), None);
        problems_of_proposal(&tree, &base(), |_| false).join("\n")
    }

    #[test]
    fn a_sound_skill_passes_and_is_announced() {
        let skill =
            "---\nname: totals\ndescription: \"Use when: totals differ.\"\n---\nAdd them up.";
        assert_eq!(problem(SKILL, skill), "");
        let tree = announce_skills(&base().with(SKILL, skill.to_owned()), None);
        let line = format!("- Use when: totals differ: read the skill `totals` at `{SKILL}`.");
        assert_eq!(tree.get("AGENTS.md").unwrap(), format!("Be brief.\n{line}\n"));
    }

    #[test]
    fn each_rule_says_how_to_mend_the_tree() {
        let hook = |event: &str, command: &str| {
            format!(
                r#"{{"hooks": {{"{event}": [{{"hooks": [{{"type": "command", "command": "{command}"}}]}}]}}}}"#
            )
        };
        let without_script = hook("Stop", "python3 .codex/guard.py");
        for (path, text, expected) in [
            ("AGENTS.md", " \n", "is blank"),
            ("MEMORY.md", &"é".repeat(12_000), "cut at least 14"),
            (SKILL, "no header", "between two `---` lines"),
            (SKILL, "---\ndescription: Use when: totals differ\n---\n", "double quotes"),
            (SKILL, "---\nname: totals\n---\n", "add a `description:`"),
            (SKILL, "---\nname: sums\ndescription: d\n---\n", "`name: totals`"),
            ("TOOLS.md", "Run `python scripts/sum.py`.", "runs `scripts/sum.py`, which is not in"),
            ("sub_agents/reader/AGENT.md", "---\nname: reader\n---\n", "add a `description:`"),
            ("guardrails.yaml", "rules: 3", "must be a `rules:` list"),
            (".codex/hooks.json", r#"{"hooks": {}}"#, "is empty"),
            (".codex/hooks.json", &hook("BeforeTool", "true"), "PreToolUse"),
            (".codex/hooks.json", &hook("Stop", " "), "and a command"),
            (".codex/hooks.json", &without_script, "runs `.codex/guard.py`"),
        ] {
            let found = problem(path, text);
            assert!(found.contains(expected), "{path}: {found}");
        }
    }

    #[test]
    fn an_editor_is_not_blamed_for_the_seeds_loose_ends() {
        let seed = base().with("TOOLS.md", "Run python scripts/mine.py".to_owned());
        let edited = seed.with("MEMORY.md", "New.".to_owned());
        assert!(problems_of_proposal(&edited, &seed, |_| false).is_empty());
    }
}
