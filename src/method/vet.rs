//! The checks of a tree that need a program: its scripts compile, and the substrate loads it.
//! They cost nothing, but are jobs so that a resumed run sees the same findings.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Lab;
use crate::error::{Error, Result};
use crate::harness::Tree;
use crate::queue::{Attempt, Job, JobKind};
use crate::sandbox::{self, Exit, Program};
use crate::store::hash::Key;
use crate::store::layout::Mode;
use crate::text;
use crate::trajectory::render::without_workspace;

const TIMEOUT: Duration = Duration::from_secs(60);
const COMPILE: &str = "\
import sys
for path in sys.argv[1:]:
    try:
        compile(open(path, 'rb').read(), path, 'exec')
    except Exception as error:
        print(f'`{path}` does not compile: {error}.')
";

/// Where in a run a tree is being checked.
pub struct Place<'a> {
    pub mode: Mode,
    pub task: &'a str,
    pub label: &'a str,
    pub priority: usize,
}

#[derive(Serialize, Deserialize)]
struct Findings {
    problems: Vec<String>,
}

/// Adds to the problems found so far. The substrate is asked only about a tree that has none.
pub async fn with_programs(
    lab: &Lab<'_>,
    place: &Place<'_>,
    tree: &Tree,
    mut problems: Vec<String>,
) -> Result<Vec<String>> {
    let scripts: Vec<_> =
        tree.files().map(|(path, _)| path).filter(|path| path.ends_with(".py")).collect();
    let load_check = lab.solver.substrate.load_check(tree).filter(|_| problems.is_empty());
    let should_load = load_check.is_some();
    if scripts.is_empty() && !should_load {
        return Ok(problems);
    }
    let key =
        Key::of([tree.fingerprint(), should_load.to_string(), lab.python.is_some().to_string()]);
    let job = Job::new(
        lab.layout,
        JobKind::Validation,
        place.mode,
        place.task,
        &format!("{}.valid", place.label),
        key,
    );
    let work = async |attempt: &Attempt| {
        let workspace = attempt.work.workspace();
        tree.write(&workspace)?;
        let mut problems = compile(lab, attempt, &scripts).await?;
        if let Some(check) = load_check.filter(|_| problems.is_empty()) {
            let (program, input) = check.start(tree, &attempt.work)?;
            problems = check
                .problems(tree, &attempt.run(program, &input, sandbox::after(TIMEOUT)).await?)?;
        }
        let workspace = workspace.to_string_lossy();
        Ok(Findings {
            problems: problems
                .iter()
                .map(|problem| without_workspace(problem, &workspace))
                .collect(),
        })
    };
    problems.extend(
        lab.queue
            .run(&Job { priority: place.priority, expected: false, ..job }, work)
            .await?
            .result
            .problems,
    );
    Ok(problems)
}

async fn compile(lab: &Lab<'_>, attempt: &Attempt<'_>, scripts: &[&str]) -> Result<Vec<String>> {
    let python = match (&lab.python, scripts) {
        (_, []) => return Ok(Vec::new()),
        (None, _) => {
            return Ok(vec![format!(
                "This machine has no Python, so remove {}.",
                text::some_names(scripts)
            )]);
        }
        (Some(python), _) => python,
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

/// A base that cannot load would make every comparison with it meaningless.
pub async fn vet_base(lab: &Lab<'_>, name: &str) -> Result<()> {
    let place = Place { mode: Mode::Parallel, task: "_seed", label: "base", priority: 0 };
    match with_programs(lab, &place, lab.base, Vec::new()).await?.as_slice() {
        [] => Ok(()),
        problems => Err(Error::fatal(format!("{name} is not valid: {}", problems.join(" ")))),
    }
}
