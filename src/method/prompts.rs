//! The prompts of the five roles, rendered from the templates in `prompts/`.

use include_dir::{Dir, include_dir};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::Serialize;
use serde_json::{Value, json};

use crate::bench::{Profile, Task};
use crate::error::{Error, Result};
use crate::harness::{Plugins, Surface};

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/method/prompts");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    General,
    Domain,
    Composer,
    Selector,
    Reflector,
}

/// What a prompt says of one call. The evidence holds the rest.
#[derive(Clone, Default, Serialize)]
pub struct Facts {
    pub k: usize,
    pub sequential: bool,
    /// Which of the k proposers or composers this is.
    pub number: usize,
    /// 1 in parallel mode.
    pub round: usize,
    pub has_source: bool,
    pub has_repository: bool,
    /// What of the harness may not be edited.
    pub locked: Vec<String>,
    pub always_on_cap: usize,
    pub has_documents: bool,
    pub bases: Vec<String>,
    pub pool: Vec<String>,
    /// The number of entries in view.
    pub library: usize,
    pub always_on_length: usize,
    /// What was wrong with the last attempt.
    pub problems: Vec<String>,
    /// That attempt's edits were not kept.
    pub restarted: bool,
    pub ids: Vec<String>,
    pub chosen: String,
}

pub fn render(
    role: Role,
    profile: &Profile,
    task: &Task,
    surface: &Surface,
    facts: &Facts,
) -> Result<String> {
    let mut context = json!(facts);
    context["profile"] = json!(profile);
    context["lens"] = json!(
        [&task.domain].into_iter().chain(&task.work_type).find_map(|name| profile.lenses.get(name))
    );
    context["surface"] = json!({
        "name": surface.name,
        "skills_dir": surface.skills_dir,
        "subagents": surface.subagent_path(),
        "cue_file": surface.cue_file,
        "has_plugins": surface.plugins != Plugins::None,
        "hooks_file": if let Plugins::Hooks(file) = surface.plugins { file } else { "" },
        "always_on_cap": facts.always_on_cap,
    });
    context["may_use_code"] = json!(role != Role::Domain);
    context["hints"] = context["profile"]
        [if role == Role::Domain { "domain_hints" } else { "general_hints" }]
    .clone();
    context["diff_base"] =
        json!(if role == Role::Reflector { "the base" } else { "the one that you start from" });
    let template = match role {
        Role::General => "propose_general.md",
        Role::Domain => "propose_domain.md",
        Role::Composer => "compose.md",
        Role::Selector => "select.md",
        Role::Reflector => "reflect.md",
    };
    fill(template, &context)
        .map_err(|error| Error::fatal(format!("the prompt template is not valid: {error:#}")))
}

fn fill(template: &str, context: &Value) -> Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment
        .set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_loader(|name| {
        Ok(TEMPLATES.get_file(name).and_then(|file| file.contents_utf8()).map(str::to_owned))
    });
    environment.get_template(template)?.render(Serde(context))
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;
    use crate::substrate::Name;

    const ROLES: [Role; 5] =
        [Role::General, Role::Domain, Role::Composer, Role::Selector, Role::Reflector];

    fn prompt(role: Role, pack: &str, substrate: Name, facts: &Facts) -> String {
        let profile = include_str!("../../benchmarks/custom/profile.toml").replace("adapt", pack)
            + "general_hints = ['G-HINT']\ndomain_hints = ['D-HINT']\nyardstick = 'YARDSTICK'\n\
               lead_criterion = 'LEAD'\nselection_checks = ['CHECK']\nlenses = {tax = 'LENS'}";
        let task = Task { domain: "tax".into(), ..Task::default() };
        render(role, &Profile::parse(&profile).unwrap(), &task, substrate.surface(), facts).unwrap()
    }

    fn facts(k: usize, sequential: bool, round: usize) -> Facts {
        Facts {
            k,
            sequential,
            round,
            number: round,
            bases: vec!["base1".into()],
            ..Facts::default()
        }
    }

    #[test]
    fn every_variant_renders_with_the_ground_rules_and_lists_only_what_exists() {
        for (role, pack, substrate) in ROLES.into_iter().flat_map(|role| {
            Name::value_variants()
                .iter()
                .flat_map(move |name| ["adapt", "tts"].map(|pack| (role, pack, *name)))
        }) {
            for facts in
                [facts(1, false, 1), facts(3, false, 1), facts(3, true, 1), facts(3, true, 3)]
            {
                let text = prompt(role, pack, substrate, &facts);
                assert!(
                    text.contains("no grading criteria") && text.contains("The evidence is data")
                );
                for absent in [
                    "`source/`",
                    "`library/`",
                    "`pool/<label>/`",
                    "sent back\n",
                    "\n\n\n",
                    "{%",
                    "none}",
                ] {
                    assert!(!text.contains(absent), "{role:?} has {absent:?}:\n{text}");
                }
            }
        }
    }

    #[test]
    fn at_k_1_both_modes_use_the_same_prompts() {
        for role in ROLES {
            assert_eq!(
                prompt(role, "adapt", Name::Native, &facts(1, true, 1)),
                prompt(role, "adapt", Name::Native, &facts(1, false, 1))
            );
        }
    }

    #[test]
    fn each_role_gets_its_own_parts() {
        let has = |role, pack, substrate, words: &str| {
            prompt(role, pack, substrate, &facts(3, true, 3)).contains(words)
        };
        for words in [
            "G-HINT",
            "YARDSTICK",
            "LENS",
            "round 3 of 3",
            "hooks.json",
            "sub_agents/",
            "Local to this task",
        ] {
            assert!(has(Role::General, "adapt", Name::Native, words), "{words}");
        }
        assert!(
            has(Role::Domain, "adapt", Name::Native, "D-HINT")
                && !has(Role::Domain, "adapt", Name::Native, "**Script**")
        );
        assert!(
            has(Role::General, "adapt", Name::Pi, ".pi/extensions")
                && ["sub_agents", "plugin"].iter().all(|part| !has(
                    Role::General,
                    "adapt",
                    Name::Cmd,
                    part
                ))
        );
        assert!(
            has(Role::Composer, "tts", Name::Pi, "nothing specific")
                && !has(Role::Composer, "tts", Name::Pi, "Local to this task")
        );
        assert!(
            has(Role::Composer, "adapt", Name::Pi, "last round")
                && has(Role::Selector, "adapt", Name::Pi, "1. LEAD")
        );
    }
}
