//! Works out how a revision is set up and tested, from its manifests, its lock files and its CI.

mod compiled;
mod javascript;
mod project;
mod python;
mod runners;

use itertools::Itertools;

use self::project::{Commands, Project};
use super::revision::Revision;
use crate::base::text::shell_word;
use crate::formats::source::Language;
use crate::formats::test_results::Format;

/// What the user has said in place of what would be worked out.
#[derive(Clone, Default)]
pub struct Overrides {
    pub setup: Option<String>,
    pub test: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Suite {
    pub setup: Option<String>,
    pub test: String,
    /// `None` where the exit status must serve.
    pub results: Option<Format>,
}

/// The language that most of `paths` are in.
pub fn main_language(paths: &[&str]) -> Option<Language> {
    let counts = paths.iter().filter_map(|path| Language::of(path)).counts();
    counts
        .into_iter()
        .max_by_key(|(language, count)| (*count, *language))
        .map(|(language, _)| language)
}

impl Suite {
    /// For `revision`, where the `tests` are those that matter. `later` has them, if `revision` may not yet.
    pub fn of(
        revision: &Revision,
        (later, tests): (&Revision, &[&str]),
        overrides: &Overrides,
    ) -> Option<Self> {
        let language =
            main_language(tests).or_else(|| main_language(&Vec::from_iter(later.paths())));
        let given = overrides.test.as_deref();
        let found = language.and_then(|language| {
            let project = Project::around(revision, later, language, tests)?;
            let commands = match language {
                Language::Python => python::commands(&project, given),
                Language::JavaScript => javascript::commands(&project, given),
                Language::Rust => compiled::rust(&project, given),
                Language::Go => compiled::go(&project, given),
            };
            Some((project.dir, commands?))
        });
        let plain =
            || Some(Commands { setup: Vec::new(), variables: Vec::new(), test: given?.to_owned() });
        let (dir, commands) = found.or_else(|| Some((String::new(), plain()?)))?;
        let enter = (!dir.is_empty()).then(|| format!("cd {}", shell_word(&dir)));
        let setup =
            (!commands.setup.is_empty()).then(|| enter.iter().chain(&commands.setup).join(" && "));
        let (test, results) = runners::reporting(&commands.test);
        let export = (!commands.variables.is_empty())
            .then(|| format!("export {}", commands.variables.join(" ")));
        // The user's own command starts at the top of the repository.
        let leave = enter.as_ref().and(given).map(|_| "cd \"$OLDPWD\"".to_owned());
        Some(Self {
            setup: overrides.setup.clone().or(setup).filter(|setup| !setup.trim().is_empty()),
            test: [enter, export, leave, Some(test)].into_iter().flatten().join("; "),
            results,
        })
    }
}
