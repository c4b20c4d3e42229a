//! Runs one task afresh under one harness, and scores it.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;

use super::context::Study;
use super::harness::Harness;
use super::setup::{Setup, require_judges_price};
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::layout::Layout;
use crate::base::text;
use crate::formats::trajectory::Outcome;
use crate::gateway::budget::Bill;
use crate::gateway::model::Spend;
use crate::rollout::{Draw, LabelKind};
use crate::runtime::{Options, Run};
use crate::tasks::{Task, choice};

#[derive(Default, Serialize)]
pub struct ScoredRollout {
    pub task: String,
    /// From 0 to 100. A fault, or a task with neither check nor judge, gives `None`.
    pub score: Option<f64>,
    /// How the agent's work ended. `None` if a fault kept it from ending.
    pub outcome: Option<Outcome>,
    /// What the check or the judge said.
    pub reason: Option<String>,
    /// The fault that left it without a score.
    pub error: Option<String>,
    /// What the agent used for this rollout.
    pub usage: Spend,
    /// All that the command paid, with the judge and discarded attempts.
    pub bill: Bill,
    pub trajectory: Option<PathBuf>,
    pub output: Option<PathBuf>,
}

/// An error means that nothing could be tried, or that the command was stopped.
pub async fn run(
    setup: &Setup,
    harness: &Harness,
    id: &str,
    settings: &Settings,
    options: Options,
) -> Result<ScoredRollout> {
    let task = find_task(setup.bench.tasks(), id)?;
    require_judges_price(setup.judge.as_ref(), setup.bench.as_ref(), &options.caps)?;
    let name = format!("{}-{:08x}", Timestamp::now().strftime("%Y%m%dT%H%M%SZ"), fastrand::u32(..));
    let shared = Layout::new(&settings.runs_dir(), setup.identity()).for_evaluations(None);
    let layout = shared.for_single_rollout(&name);
    let study = Study::open(setup, &layout, settings, options).await?;
    // With the evaluations' jobs, a harness is validated once however often it is tried.
    study.within(&shared).rollouts().require_valid(&harness.tree, &harness.name(settings)).await?;

    let mut scored = ScoredRollout { task: task.id.clone(), ..ScoredRollout::default() };
    match run_and_score(&study, task, harness, &mut scored).await {
        Err(stop) if stop.ends_run() => return Err(stop),
        result => scored.error = result.err().map(|fault| fault.with_hint()),
    }
    Ok(ScoredRollout { bill: study.runtime.bill(), ..scored })
}

/// Fills in `scored` as far as it gets.
async fn run_and_score(
    study: &Study<'_>,
    task: &Task,
    harness: &Harness,
    scored: &mut ScoredRollout,
) -> Result<()> {
    let (rollouts, judge) = (study.rollouts(), study.judge());
    let draw = Draw::new(study.layout.scope(&task.id), LabelKind::Harness.numbered(1));
    study.runtime.progress().expect(1);
    let rollout = rollouts.run(&rollouts.freeze(task)?, &harness.tree, &draw).await?;
    scored.outcome = Some(rollout.result.run.outcome);
    scored.usage = rollout.usage;
    scored.trajectory = Some(rollout.dir.join(Run::TRAJECTORY));
    scored.output = Some(rollout.output());
    if judge.can_score(task) {
        let score = judge.score(task, &draw, &rollout).await?;
        scored.score = Some(100.0 * score.fraction());
        scored.reason = Some(score.raw.reason);
    }
    Ok(())
}

fn find_task<'t>(tasks: &'t [Task], typed: &str) -> Result<&'t Task> {
    let id = typed.trim().trim_end_matches('/');
    choice::find(tasks, id).ok_or_else(|| {
        let mut ids: Vec<_> = tasks.iter().map(|task| &task.id).collect();
        ids.sort_by_key(|known| (!known.ends_with(id), strsim::levenshtein(known, id)));
        Error::fatal(format!("there is no task `{id}`"))
            .hint(format!("the nearest are {}", text::some_names(&ids)))
    })
}
