//! The prompts of the improver's roles, rendered from the templates in `prompts/`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::error::{Error, Result};
use crate::base::json::items;
use crate::base::store::files;
use crate::formats::harness::{Plugins, Surface};
use crate::substrate::Name;
use crate::tasks::{Profile, Task};

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/method/prompts");

/// The built-in templates by name: those in `prompts/`, and each agent program's note.
static BUILT_IN: LazyLock<BTreeMap<String, &str>> = LazyLock::new(|| {
    let files = TEMPLATES.files().chain(TEMPLATES.dirs().flat_map(Dir::files));
    let common =
        files.filter_map(|file| Some((file.path().display().to_string(), file.contents_utf8()?)));
    let note = |name: &Name| (format!("substrates/{}.md", name.as_str()), name.descriptor().note);
    common.chain(Name::ALL.iter().map(note)).collect()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    General,
    Domain,
    /// The one kind of proposer, when the split into general and domain is ablated.
    Sole,
    Composer,
    Selector,
    Reflector,
    Distiller,
    /// The roles of `improve`'s rounds. A proposer `may_use_code` unless it is the domain's.
    RoundProposer {
        may_use_code: bool,
    },
    RoundComposer,
    Shortener,
    CostCutter,
    Diagnoser,
}

const ROLES: [(Role, &str); 7] = [
    (Role::General, "propose_general.md"),
    (Role::Domain, "propose_domain.md"),
    (Role::Sole, "propose_any.md"),
    (Role::Composer, "compose.md"),
    (Role::Selector, "select.md"),
    (Role::Reflector, "reflect.md"),
    (Role::Distiller, "distill.md"),
];

impl Role {
    pub fn is_of_rounds(self) -> bool {
        ROLES.iter().all(|(role, _)| *role != self)
    }

    fn template(self) -> &'static str {
        match self {
            Self::RoundProposer { .. } => "rounds/propose.md",
            Self::RoundComposer => "rounds/compose.md",
            Self::Shortener => "rounds/shorten.md",
            Self::CostCutter => "rounds/cut_costs.md",
            Self::Diagnoser => "rounds/diagnose.md",
            _ => ROLES.iter().find(|(known, _)| *known == self).expect("all others are listed").1,
        }
    }
}

/// An environment for templates of plain text, in which a missing variable is an error.
pub fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the delimiters are the usual ones"));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment
}

/// What a prompt says of one call. The evidence holds the rest.
#[derive(Clone, Default, Serialize)]
pub struct Facts {
    pub k: usize,
    pub sequential: bool,
    /// Which of the k proposers or composers this is.
    pub number: usize,
    /// The round, which is 1 in parallel mode.
    pub round: usize,
    pub guarded: bool,
    pub guidance: Option<String>,
    pub has_checks: bool,
    pub lacks_composer: bool,
    pub has_source: bool,
    pub has_repository: bool,
    pub has_corrections: bool,
    /// The paths of the harness that may not be edited.
    pub locked: Vec<String>,
    pub always_on_cap: usize,
    /// The always-on files that the improver sees.
    pub always_on: Vec<&'static str>,
    pub has_documents: bool,
    pub bases: Vec<String>,
    pub pool: Vec<String>,
    /// The number of the library's entries that the role is shown.
    pub library: usize,
    pub always_on_length: usize,
    /// The most characters that the harness's files may have together.
    pub size_limit: Option<usize>,
    /// What was wrong with the last attempt.
    pub problems: Vec<String>,
    /// The last attempt's edits were not kept.
    pub restarted: bool,
    pub ids: Vec<String>,
    pub chosen: String,
    /// The cause that a round is aimed at, if a model has named it.
    pub cause: Option<String>,
    /// The causes that have been named so far.
    pub causes: Vec<String>,
    /// How many runs on other tasks the role is shown.
    pub related: usize,
    pub has_record: bool,
}

/// The user's templates, by file name. The built-in ones are used for the rest.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Templates(BTreeMap<String, String>);

impl Templates {
    pub fn load(dir: &Path) -> Result<Self> {
        let refuse = |problem: String| {
            Err(Error::fatal(problem)
                .hint("`harness2 init --prompts` writes the templates to start from"))
        };
        let mut templates = BTreeMap::new();
        for path in if dir.is_dir() { files::walk(dir)? } else { Vec::new() } {
            let (name, shown) = (path.to_string_lossy().to_lowercase(), dir.join(&path));
            let is_leftover = files::is_leftover(&files::name_of(&path));
            if name.starts_with('.') || name == "readme.md" || is_leftover {
                continue;
            }
            // The user's own partial templates start with `_`. Any other unknown name is a mistake.
            if !name.starts_with('_') && !BUILT_IN.contains_key(&name) {
                let known = ROLES.map(|(_, name)| name).join(", ");
                return refuse(format!("`{}` is none of the templates ({known})", shown.display()));
            }
            let text = files::read_text(&shown)?;
            if text.trim().is_empty() && !name.starts_with('_') {
                return refuse(format!("`{}` is empty", shown.display()));
            }
            templates.insert(name, text);
        }
        if templates.is_empty() {
            return refuse(format!("`{}` is no folder of templates", dir.display()));
        }
        Ok(Self(templates))
    }

    /// Writes the built-in templates that `dir` lacks, and counts them.
    pub fn write_built_in(dir: &Path) -> Result<usize> {
        // `improve` takes no templates of the user's.
        let own = BUILT_IN.iter().filter(|(name, _)| !name.starts_with("rounds/"));
        let missing = own.filter(|(name, _)| dir.join(name).symlink_metadata().is_err());
        missing.map(|(name, text)| files::write(&dir.join(name), text).map(|()| 1)).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Renders every role, so that a mistake in a template is found before anything is paid for.
    pub fn check(&self, profile: &Profile, task: &Task, surface: &Surface) -> Result<()> {
        let some = vec!["x".to_owned()];
        let full = Facts {
            k: 2,
            round: 2,
            sequential: true,
            guarded: true,
            has_source: true,
            has_checks: true,
            library: 1,
            pool: some.clone(),
            problems: some,
            ..Facts::default()
        };
        for facts in [Facts::default(), full] {
            for (role, _) in ROLES {
                self.render(role, profile, task, surface, &facts)?;
            }
        }
        Ok(())
    }

    pub fn render(
        &self,
        role: Role,
        profile: &Profile,
        task: &Task,
        surface: &Surface,
        facts: &Facts,
    ) -> Result<String> {
        let mut context = json!(facts);
        context["profile"] = json!(profile);
        let mut topics = [&task.domain].into_iter().chain(&task.work_type);
        context["lens"] = json!(topics.find_map(|name| profile.lenses.get(name)));
        context["surface"] = json!({
            "name": surface.name,
            "skills_dir": surface.skills_dir,
            "subagents": surface.subagent_path(),
            "cue_file": surface.cue_file,
            "has_plugins": surface.plugins != Plugins::None,
            "hooks_file": if let Plugins::Hooks(file) = surface.plugins { file } else { "" },
            "always_on_cap": facts.always_on_cap,
            "is_imported": surface.imported.is_some(),
        });
        context["may_use_code"] =
            json!(!matches!(role, Role::Domain | Role::RoundProposer { may_use_code: false }));
        context["proposers"] = json!(if role == Role::Sole { 2 * facts.k } else { facts.k });
        let hints = [(Role::Domain, "general_hints"), (Role::General, "domain_hints")];
        let hints = hints.iter().filter(|(other, _)| role != *other);
        context["hints"] =
            hints.flat_map(|(_, name)| items(&context["profile"][name])).cloned().collect();
        context["diff_base"] =
            json!(if role == Role::Reflector { "the base" } else { "the one that you start from" });
        self.fill(role.template(), &context).map_err(|error| {
            let mut cause: &dyn std::error::Error = &error;
            while let Some(source) = cause.source() {
                cause = source;
            }
            Error::fatal(format!("a prompt template is not valid: {cause}"))
        })
    }

    fn fill(&self, template: &str, context: &Value) -> Result<String, minijinja::Error> {
        let mut environment = environment();
        let own = self.0.clone();
        environment.set_loader(move |name| {
            let ours = BUILT_IN.get(name).copied();
            Ok(own.get(&name.to_lowercase()).cloned().or(ours.map(str::to_owned)))
        });
        environment.get_template(template)?.render(Serde(context))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompt(role: Role, pack: &str, substrate: Name, facts: &Facts) -> String {
        let profile = include_str!("../../benchmarks/custom/profile.toml").replace("adapt", pack)
            + "general_hints = ['G-HINT']\ndomain_hints = ['D-HINT']\nyardstick = 'YARDSTICK'\n\
               lead_criterion = 'LEAD'\nselection_checks = ['CHECK']\nlenses = {tax = 'LENS'}";
        let task = Task { domain: "tax".into(), ..Task::default() };
        Templates::default()
            .render(role, &Profile::parse(&profile).unwrap(), &task, substrate.surface(), facts)
            .unwrap()
    }

    fn facts(k: usize, sequential: bool, round: usize) -> Facts {
        Facts {
            k,
            sequential,
            round,
            number: round,
            bases: vec!["base1".into()],
            size_limit: Some(1),
            ..Facts::default()
        }
    }

    #[test]
    fn every_variant_renders_with_the_ground_rules_and_lists_only_what_exists() {
        for (role, pack, substrate) in ROLES.into_iter().flat_map(|(role, _)| {
            Name::ALL.iter().flat_map(move |name| ["adapt", "tts"].map(|pack| (role, pack, *name)))
        }) {
            for facts in [
                facts(1, false, 1),
                facts(3, false, 1),
                facts(3, true, 1),
                facts(3, true, 3),
                Facts {
                    guarded: true,
                    has_checks: true,
                    guidance: Some("Be brief.".into()),
                    ..facts(1, false, 1)
                },
            ] {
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
        for (role, _) in ROLES {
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
        assert!(has(Role::Domain, "adapt", Name::Native, "D-HINT"));
        assert!(!has(Role::Domain, "adapt", Name::Native, "**Script**"));
        assert!(has(Role::General, "adapt", Name::Pi, ".pi/extensions"));
        assert!(!has(Role::General, "adapt", Name::Cmd, "sub_agents"));
        assert!(!has(Role::General, "adapt", Name::Cmd, "plugin"));
        assert!(has(Role::Composer, "tts", Name::Pi, "nothing specific"));
        assert!(!has(Role::Composer, "tts", Name::Pi, "Local to this task"));
        assert!(has(Role::Composer, "adapt", Name::Pi, "last round"));
        assert!(has(Role::Selector, "adapt", Name::Pi, "1. LEAD"));
    }
}
