//! The checks of a harness that need a program: its scripts compile, and the substrate loads it.
//! They cost nothing, but are jobs so that a resumed run sees the same findings.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::runner::Runner;
use crate::base::error::{Error, Result};
use crate::base::store::hash::Key;
use crate::base::store::layout::TaskScope;
use crate::base::{console, text};
use crate::formats::harness::Tree;
use crate::formats::trajectory::render::without_workspace;
use crate::runtime::{Attempt, Job, JobKind, Urgency};
use crate::sandbox::{self, Exit, Program};

const TIMEOUT: Duration = Duration::from_secs(60);
const COMPILE: &str = "\
import sys
for path in sys.argv[1:]:
    try:
        compile(open(path, 'rb').read(), path, 'exec')
    except Exception as error:
        print(f'`{path}` does not compile: {error}.')
";

#[derive(Serialize, Deserialize)]
struct Validation {
    problems: Vec<String>,
}

impl Runner<'_> {
    /// Refuses a harness that cannot load, since every comparison with it would be meaningless.
    pub async fn require_valid(&self, harness: &Tree, name: &str) -> Result<()> {
        match self.problems_of_seed(harness).await?.as_slice() {
            [] => Ok(()),
            // A project's own agent works with these flaws, so its harness is tested with them.
            problems if harness.surface.imported.is_some() => {
                problems.iter().for_each(|problem| console::warn(format!("in {name}: {problem}")));
                Ok(())
            }
            problems => Err(Error::fatal(format!("{name} is not valid: {}", problems.join(" ")))),
        }
    }

    pub async fn problems_of_seed(&self, seed: &Tree) -> Result<Vec<String>> {
        self.validate(&self.layout.scope("_seed"), "base", seed, true).await
    }

    /// Gives the problems of a harness. The agent program is started only if `may_load`.
    pub async fn validate(
        &self,
        scope: &TaskScope,
        label: impl Display,
        harness: &Tree,
        may_load: bool,
    ) -> Result<Vec<String>> {
        let scripts: Vec<_> = harness
            .files()
            .filter(|(path, text)| path.ends_with(".py") && !text.is_empty())
            .map(|(path, _)| path)
            .collect();
        let load_check = self.solver.substrate.load_check(harness).filter(|_| may_load);
        if scripts.is_empty() && load_check.is_none() {
            return Ok(Vec::new());
        }
        let key = Key::of([
            harness.fingerprint(),
            load_check.is_some().to_string(),
            self.python.is_some().to_string(),
        ]);
        let job = Job {
            urgency: Urgency::FIRST,
            expected: false,

            ..Job::new(scope, JobKind::Validation, format!("{label}.valid"), key)
        };
        let work = async |attempt: &Attempt| {
            let workspace = attempt.work.workspace();
            harness.install(&workspace)?;
            let mut problems = compile(self.python, attempt, &scripts).await?;
            if let Some(check) =
                load_check.filter(|_| problems.is_empty() || harness.surface.imported.is_some())
            {
                let (program, input) = check.start(harness, &attempt.work)?;
                let ended = attempt.run(program, &input, sandbox::after(TIMEOUT)).await?;
                problems.extend(check.problems(harness, &ended)?);
            }
            let workspace = workspace.to_string_lossy();
            let problems = problems.iter().map(|problem| without_workspace(problem, &workspace));
            Ok(Validation { problems: problems.collect() })
        };
        Ok(self.runtime.run(&job, work).await?.result.problems)
    }
}

async fn compile(
    python: Option<&Path>,
    attempt: &Attempt<'_>,
    scripts: &[&str],
) -> Result<Vec<String>> {
    if scripts.is_empty() {
        return Ok(Vec::new());
    }
    let Some(python) = python else {
        let scripts = text::some_names(scripts);
        return Ok(vec![format!("This machine has no Python, so remove {scripts}.")]);
    };
    let program = Program::new(python).args(["-I", "-c", COMPILE]).args(scripts);
    let ended = attempt.run(program, "", sandbox::after(TIMEOUT)).await?;
    match ended.exit {
        Exit::Code(0) => Ok(ended.stdout.lines().map(str::to_owned).collect()),
        exit => Err(Error::transient(format!(
            "Python {exit}: {}",
            text::one_line(text::tail(&ended.stderr, 300))
        ))),
    }
}
