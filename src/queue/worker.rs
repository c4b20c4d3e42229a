//! An agent program with its model, and the one place that tells its outcome from a fault.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::FutureExt;
use serde::{Deserialize, Serialize};

use super::job::{STDERR, STREAM};
use super::{Attempt, reminder};
use crate::agent::Web;
use crate::container::Trial;
use crate::error::{At, Error, Result};
use crate::gateway::Lease;
use crate::harness::{Component, Tree};
use crate::model::{Effort, Endpoint, Model};
use crate::sandbox::{self, Ended, Exit, Program, View};
use crate::store::files;
use crate::store::hash::Key;
use crate::substrate::{Access, Conduct, Session, Substrate};
use crate::text;
use crate::trajectory::{FinalMetrics, Outcome, RunFacts, Source, Step, Trajectory, render};

#[derive(Clone)]
pub enum Route {
    Gateway(Box<Model>),
    /// `provider/model`, reached by the program itself.
    SavedLogin(String),
}

impl Route {
    pub fn name(&self) -> &str {
        match self {
            Self::Gateway(model) => &model.name,
            Self::SavedLogin(name) => name,
        }
    }

    pub fn model(&self) -> Option<&Model> {
        match self {
            Self::Gateway(model) => Some(model),
            Self::SavedLogin(_) => None,
        }
    }
}

pub struct Worker {
    pub substrate: Box<dyn Substrate>,
    pub route: Route,
    pub effort: Effort,
    pub deadline: Duration,
    /// The user chose the deadline, so it also holds for a task that has its own.
    pub is_deadline_fixed: bool,
}

/// What an agent is to do.
#[derive(Default)]
pub struct Order<'a> {
    pub prompt: &'a str,
    pub harness: Option<&'a Tree>,
    /// A reply that the output limit cuts off ends the work.
    pub stop_at_cutoff: bool,
    /// What it may read outside the workspace.
    pub shown: Vec<PathBuf>,
    pub views: Vec<View>,
    pub conduct: Conduct,
    /// The container to work in, in place of the attempt's workspace.
    pub trial: Option<&'a Trial<'a>>,
    /// The task's own.
    pub deadline: Option<Duration>,
}

/// How one run of an agent went. Its trajectory is in the job's folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub outcome: Outcome,
    /// How the process ended, if that is what decided the outcome.
    pub detail: Option<String>,
    pub runner: String,
    pub model: String,
    pub reasoning_effort: Effort,
    pub timeout: u64,
    pub turn_count: usize,
    pub tool_calls: usize,
    pub reply: String,
}

impl Run {
    pub const TRAJECTORY: &str = "trajectory.json";
}

impl Worker {
    /// What of the worker a result depends on. An address or a deadline may change under a run.
    pub fn key(&self) -> Key {
        let key =
            Key::of([self.substrate.name().as_str(), self.route.name(), &self.effort.to_string()]);
        self.substrate.variant().into_iter().fold(key, Key::with)
    }

    /// Runs the agent in the attempt's workspace, which the caller has filled.
    pub async fn run(&self, attempt: &Attempt<'_>, order: Order<'_>) -> Result<Run> {
        let Order { prompt, harness, stop_at_cutoff, shown, views, conduct, trial, deadline } =
            order;
        let deadline = deadline.filter(|_| !self.is_deadline_fixed).unwrap_or(self.deadline);
        let work = trial.map_or(&attempt.work, |trial| &trial.work);
        let lease = self.route.model().map(|model| attempt.lease(model)).transpose()?;
        match &lease {
            Some(lease) if stop_at_cutoff => lease.end_at_cutoff(),
            Some(_) => {}
            None => attempt.require_room()?,
        }
        let origin = format!("http://127.0.0.1:{}", attempt.port);
        let endpoint = lease.as_ref().map(|lease| Endpoint { origin, ..lease.endpoint.clone() });
        let access =
            endpoint.as_ref().map_or(Access::SavedLogin(self.route.name()), Access::Gateway);
        let web = if conduct.uses_web { attempt.web() } else { Web::default() };
        let session = Session {
            work,
            prompt,
            harness,
            access,
            effort: self.effort,
            stop_at_cutoff,
            conduct,
            web,
        };
        let (mut program, input) = self.substrate.launch(&session)?;
        program.grants.read.extend(shown);
        program.grants.views.extend(views);
        program.is_heavy = true;
        let ended = match trial {
            Some(trial) => {
                let is_void = || lease.as_ref().and_then(Lease::fault).is_some();
                trial
                    .run(program, &input, over(lease.as_ref(), deadline), attempt.cut(), is_void)
                    .await
            }
            None => {
                self.converse(
                    attempt,
                    lease.as_ref(),
                    program,
                    &input,
                    (conduct.reminders, deadline),
                )
                .await
            }
        };
        match (&lease, &ended) {
            (Some(lease), _) => attempt.charge(lease.spend()),
            (None, Ok(ended)) => {
                attempt.charge_unmetered(self.route.name(), self.substrate.read(ended).spend)?
            }
            (None, Err(_)) => {}
        }
        let mut ended = attempt.unless_cut_short(ended)?;
        if let Some(model) = self.route.model() {
            (ended.stdout, ended.stderr) =
                (model.redact(&ended.stdout), model.redact(&ended.stderr));
        }
        let transcript = self.substrate.read(&ended);
        lease.as_ref().and_then(Lease::fault).map_or(Ok(()), Err)?;

        let has_plugin =
            harness.is_some_and(|tree| tree.paths_of(Component::Plugin).next().is_some());
        let last_chance = attempt.is_telling() && attempt.spend().calls > 0;
        let outcome = match lease.as_ref().and_then(Lease::ending) {
            Some(outcome) => outcome,
            None => outcome(&ended, transcript.ending, last_chance, has_plugin)?,
        };
        if outcome == Outcome::TimedOut && lease.is_none() && attempt.spend().calls == 0 {
            return Err(Error::failed(format!(
                "`{}` gave no answer before the deadline",
                self.route.name()
            )));
        }
        let saw_cutoff =
            transcript.went_past_cutoff || lease.as_ref().is_some_and(Lease::saw_cutoff);
        let is_cut_off = stop_at_cutoff && saw_cutoff;
        let outcome = if is_cut_off { Outcome::OutputLimit } else { outcome };
        if outcome == Outcome::OutputLimit {
            lease.as_ref().and_then(Lease::cutoff_fault).map_or(Ok(()), Err)?;
        }
        let detail = (outcome == Outcome::Killed).then(|| ended.exit.to_string());
        let trajectory = self.complete(transcript.trajectory, attempt, prompt, outcome);
        let path = attempt.dir().join(Run::TRAJECTORY);
        files::write(&path, serde_json::to_vec_pretty(&trajectory).at(&path)?)?;
        files::write(&attempt.dir().join(STREAM), &ended.stdout)?;
        files::write(&attempt.dir().join(STDERR), &ended.stderr)?;
        Ok(Run {
            outcome,
            detail,
            runner: self.substrate.name().as_str().to_owned(),
            model: self.route.name().to_owned(),
            reasoning_effort: self.effort,
            timeout: deadline.as_secs(),
            turn_count: trajectory.steps.iter().filter(|step| step.source == Source::Agent).count(),
            tool_calls: trajectory.tool_calls(),
            reply: render::without_workspace(
                &transcript.reply,
                &attempt.work.workspace().to_string_lossy(),
            ),
        })
    }

    /// Runs the program, and then its reminders, under one deadline.
    async fn converse(
        &self,
        attempt: &Attempt<'_>,
        lease: Option<&Lease>,
        program: Program,
        input: &str,
        (reminders, deadline): (usize, Duration),
    ) -> Result<Ended> {
        let stop = over(lease, deadline).shared();
        let (started, resumed) = (Instant::now(), self.substrate.resume(&program));
        let mut ended = attempt.run_for_as_long_as_allowed(program, input, stop.clone()).await?;
        let mut calls_before = None;
        for resumed in resumed.iter().cycle().take(reminders) {
            let (transcript, workspace) = (self.substrate.read(&ended), attempt.work.workspace());
            let time_left = deadline.saturating_sub(attempt.worked_since(started));
            if !matches!(ended.exit, Exit::Code(_))
                || !reminder::is_due(&transcript, calls_before, time_left, &workspace)
            {
                break;
            }
            calls_before = Some(transcript.trajectory.tool_calls());
            let next = attempt
                .run_for_as_long_as_allowed(resumed.clone(), reminder::TEXT, stop.clone())
                .await?;
            let own = self.substrate.read(&next);
            let has_crashed = next.exit != Exit::Stopped && !matches!(own.ending, Some(Ok(_)));
            if has_crashed || lease.and_then(Lease::fault).is_some() {
                // A reminder that did nothing must not cost the work before it.
                if own.trajectory.tool_calls() <= calls_before.unwrap_or(0)
                    && reminder::has_output(&workspace)
                {
                    lease.iter().for_each(|lease| lease.forgive());
                    break;
                }
                if has_crashed && lease.and_then(Lease::fault).is_none() {
                    return Err(Error::transient(format!(
                        "the agent {} when it was reminded",
                        next.exit
                    )));
                }
            }
            ended = Ended {
                stdout: ended.stdout + &next.stdout,
                stderr: ended.stderr + &next.stderr,
                ..next
            };
        }
        Ok(ended)
    }

    fn complete(
        &self,
        mut trajectory: Trajectory,
        attempt: &Attempt,
        prompt: &str,
        outcome: Outcome,
    ) -> Trajectory {
        // Some programs' streams leave out what they were asked.
        if trajectory.steps.iter().all(|step| step.source != Source::User) {
            let steps = [Step::said(Source::User, prompt)]
                .into_iter()
                .chain(std::mem::take(&mut trajectory.steps));
            steps.for_each(|step| trajectory.push(step));
        }
        let spend = attempt.spend();
        trajectory.session_id = Some(attempt.job.run_id.clone());
        trajectory.agent.model_name = Some(self.route.name().to_owned());
        trajectory.extra =
            Some(RunFacts { outcome, workspace: attempt.work.workspace().display().to_string() });
        trajectory.final_metrics = Some(FinalMetrics {
            total_prompt_tokens: spend.tokens.input,
            total_completion_tokens: spend.tokens.output,
            total_cached_tokens: spend.tokens.cached,
            total_cost_usd: spend.usd(),
            total_steps: trajectory.steps.len(),
        });
        trajectory
    }
}

async fn over(lease: Option<&Lease>, deadline: Duration) {
    match lease {
        Some(lease) => lease.over(deadline).await,
        None => sandbox::after(deadline).await,
    }
}

/// A crash is a fault, and is retried. Only if it comes again on the last attempt, with the model
/// answering, and the agent's own commands or its harness's plugin can have caused it, is it evidence.
fn outcome(
    ended: &Ended,
    ending: Option<Result<Outcome>>,
    last_chance: bool,
    has_plugin: bool,
) -> Result<Outcome> {
    match (&ended.exit, ending) {
        (Exit::Stopped, _) => Ok(Outcome::TimedOut),
        (Exit::Flooded, _) => Ok(Outcome::Killed),
        (_, Some(ending)) => ending,
        (Exit::NotStarted(_), None) => Err(Error::fatal(format!("the agent {}", ended.exit))),
        (Exit::Signal(_), None) if last_chance => Ok(Outcome::Killed),
        (_, None) if last_chance && has_plugin => Ok(Outcome::Killed),
        (exit, None) => {
            let last_words = text::one_line(text::tail(&ended.stderr, 300));
            Err(Error::transient(
                format!("the agent {exit} in mid-work. {last_words}")
                    .trim_end_matches([' ', '.'])
                    .to_owned(),
            ))
        }
    }
}
