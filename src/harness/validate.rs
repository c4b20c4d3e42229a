//! The rules of a tree that need no program to check. Each problem says how to mend it.

use super::guardrails::Guardrails;
use super::hooks::Hooks;
use super::{Component, Plugins, Surface, Tree, front_matter};
use crate::text::{self, pattern};

const MAX_DESCRIPTION: usize = 1024;

pattern!(PORTABLE_NAME, "^[a-z0-9]+(-[a-z0-9]+)*$");
pattern!(SCRIPT_CALL, r#"\bpython3?\s+["']?(?:\./)?((?:[\w.-]+/)*scripts/[\w.-]+\.py)"#);
pattern!(HOOK_SCRIPT, r#"(?:^|[\s"'])(?:\./)?([\w.][\w./-]*\.(?:py|sh))\b"#);

/// What would keep a part of the tree from loading or working.
pub fn problems(tree: &Tree) -> Vec<String> {
    let mut problems = always_on_problems(tree);
    for (component, path, text) in tree.components() {
        let checked = match component {
            Component::Plugin if matches!(tree.surface.plugins, Plugins::Hooks(_)) => {
                check_hooks(tree, text)
            }
            _ => check_alone(tree.surface, component, text),
        };
        problems.extend(checked.err().map(|problem| format!("`{path}`: {problem}.")));
    }
    problems
}

fn check_alone(surface: &Surface, component: Component, text: &str) -> Result<(), String> {
    match component {
        Component::Skill(name) => check_skill(surface, name, text),
        Component::Subagent(_) => front_matter::parse(text).map(drop),
        Component::Guardrails => Guardrails::parse(text).map(drop),
        Component::Plugin if matches!(surface.plugins, Plugins::Hooks(_)) => {
            Hooks::parse(text).map(drop)
        }
        _ => Ok(()),
    }
}

/// Whether a file is a component that we understand well enough to validate an edit of.
pub fn is_editable(surface: &Surface, path: &str, content: &[u8]) -> bool {
    let text = text::decode_strictly(content)
        .filter(|_| content.len() as u64 <= super::tree::MAX_FILE_BYTES);
    surface
        .component(path)
        .zip(text)
        .is_some_and(|(component, text)| check_alone(surface, component, &text).is_ok())
}

/// Also what an editor must get right, but a user's own seed may leave as it is.
/// `is_at_hand` says whether the workspace has a script anyway.
pub fn problems_of_proposal(
    tree: &Tree,
    start: &Tree,
    is_at_hand: impl Fn(&str) -> bool,
) -> Vec<String> {
    let inherited = loose_ends(start, &is_at_hand);
    let mut problems = problems(tree);
    problems.extend(
        loose_ends(tree, &is_at_hand).into_iter().filter(|problem| !inherited.contains(problem)),
    );
    problems
}

fn always_on_problems(tree: &Tree) -> Vec<String> {
    let (text, surface) = (tree.always_on(), tree.surface);
    let (length, cap) = (text::length(&text), tree.always_on_cap());
    if text.trim().is_empty() {
        vec![format!(
            "`{}` is blank: the agent needs its standing instructions.",
            surface.always_on[0]
        )]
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

fn check_skill(surface: &Surface, folder: &str, text: &str) -> Result<(), String> {
    let (header, strict) = (front_matter::parse(text)?, surface.strict_skill_names);
    if strict && !(PORTABLE_NAME.is_match(folder) && folder.len() <= 64) {
        return Err("name the skill with at most 64 lower-case letters, digits and single hyphens"
            .to_owned());
    }
    if header.name.as_deref().map_or(strict, |name| name != folder) {
        return Err(format!("its header must have the line `name: {folder}`, as its folder does"));
    }
    if text::length(&header.description) > MAX_DESCRIPTION {
        return Err(format!("shorten its description to {MAX_DESCRIPTION} characters"));
    }
    Ok(())
}

/// Python exits with status 2 on a missing script, and to a hook that means "block this call".
fn check_hooks(tree: &Tree, text: &str) -> Result<(), String> {
    let hooks = Hooks::parse(text)?;
    let mut scripts = hooks.commands().flat_map(|command| HOOK_SCRIPT.captures_iter(command));
    match scripts.find(|script| !tree.has(&script[1])) {
        Some(script) => Err(format!(
            "a hook runs `{}`, which is not in the harness; put it in `scripts/`",
            &script[1]
        )),
        None => Ok(()),
    }
}

fn loose_ends(tree: &Tree, is_at_hand: &impl Fn(&str) -> bool) -> Vec<String> {
    let always_on = tree.always_on();
    let unnamed = tree
        .skills()
        .filter(|(name, ..)| !always_on.contains(name) && !tree.is_locked(tree.surface.cue_file));
    let mut problems: Vec<_> = unnamed
        .map(|(name, ..)| format!("The always-on text never names the skill `{name}`: add a line that says when to read it."))
        .collect();
    for (component, path, text) in tree.components() {
        if !matches!(component, Component::AlwaysOn | Component::Skill(_)) {
            continue;
        }
        for call in SCRIPT_CALL.captures_iter(text) {
            let script = &call[1];
            let is_provided = tree.surface.provided.contains(&script);
            let problem = format!(
                "`{path}` runs `{script}`, which is not in the harness: add it, or give its path from the top of the harness."
            );
            if !tree.has(script)
                && !is_provided
                && !problems.contains(&problem)
                && !is_at_hand(script)
            {
                problems.push(problem);
            }
        }
    }
    problems
}

/// Adds a line to the always-on text for each skill that it does not name, where there is room.
/// Those of the `seed` are left as its author had them.
pub fn announce_skills(tree: &Tree, seed: Option<&Tree>) -> Tree {
    let file = tree.surface.cue_file;
    let mut repaired = tree.clone();
    for (name, path, text) in tree.skills() {
        let Ok(header) = front_matter::parse(text) else { continue };
        if repaired.always_on().contains(name)
            || seed.is_some_and(|seed| seed.has(path) || seed.is_locked(file))
        {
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
    use crate::harness::NATIVE;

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
        assert_eq!(
            announce_skills(&base().with(SKILL, skill.to_owned()), None).get("AGENTS.md").unwrap(),
            format!(
                "Be brief.\n- Use when: totals differ: read the skill `totals` at `{SKILL}`.\n"
            )
        );
    }

    #[test]
    fn each_rule_says_how_to_mend_the_tree() {
        let hook = |event: &str, command: &str| {
            format!(
                r#"{{"hooks": {{"{event}": [{{"hooks": [{{"type": "command", "command": "{command}"}}]}}]}}}}"#
            )
        };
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
            (
                ".codex/hooks.json",
                &hook("Stop", "python3 .codex/guard.py"),
                "runs `.codex/guard.py`",
            ),
        ] {
            let found = problem(path, text);
            assert!(found.contains(expected), "{path}: {found}");
        }
    }

    #[test]
    fn an_editor_is_not_blamed_for_the_seeds_loose_ends() {
        let seed = base().with("TOOLS.md", "Run python scripts/mine.py".to_owned());
        assert!(
            problems_of_proposal(&seed.with("MEMORY.md", "New.".to_owned()), &seed, |_| false)
                .is_empty()
        );
    }
}
