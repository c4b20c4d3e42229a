//! An agent program with its model, and the one place that tells its outcome from a fault.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::FutureExt;
use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use super::command_conditions::CommandConditions;
use super::conditions::{Condition, Conditions};
use super::job::{STDERR, STREAM};
use super::reminder;
use crate::agent::Web;
use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::base::text;
use crate::formats::harness::{Component, Tree};
use crate::formats::trajectory::{
    FinalMetrics, Outcome, RunFacts, Source, Step, Trajectory, render,
};
use crate::gateway::Lease;
use crate::gateway::budget::Role;
use crate::gateway::model::without_draft;
use crate::gateway::model::{Effort, Endpoint};
use crate::runtime::container::Trial;
use crate::sandbox::{self, Ended, Exit, Offline, Program, View};
use crate::substrate::{Access, AgentLimits, Route, Session, Substrate};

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
pub struct AgentRequest<'a> {
    pub prompt: &'a str,
    pub harness: Option<&'a Tree>,
    /// Whether the work ends when the output limit cuts off a reply.
    pub stop_at_cutoff: bool,
    /// What the agent may read outside the workspace.
    pub shown: Vec<PathBuf>,
    pub views: Vec<View>,
    pub agent_limits: AgentLimits,
    /// The container to work in, in place of the attempt's workspace.
    pub trial: Option<&'a Trial<'a>>,
    /// The task's own deadline.
    pub deadline: Option<Duration>,
    pub offline: Option<Offline>,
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
    pub const TRAJECTORY: &str = super::job::TRAJECTORY;
    /// The solver's first request, and its model's raw replies.
    pub const EXCHANGE: &str = "exchange.json";
}

impl Worker {
    /// Hashes the program, model and effort.
    pub fn key(&self) -> Key {
        let key =
            Key::of([self.substrate.name().as_str(), self.route.name(), &self.effort.to_string()]);
        self.substrate.variant().into_iter().fold(key, Key::with)
    }

    /// The conditions of its job on a task, which may have its `own` deadline. The model's address and
    /// the caps are none of them: an address may change, and a cap only stops a job.
    pub fn conditions(&self, command: &CommandConditions, own: Option<Duration>) -> Conditions {
        let (program, model) = (&self.substrate, self.route.model());
        (command.of_agents.clone())
            .with(Condition::Deadline, [self.deadline_for(own).as_secs()])
            .with(Condition::Agent, [program.name().as_str()].into_iter().chain(program.variant()))
            .with(Condition::AgentVersion, [program.version()])
            .with(Condition::Model, [self.route.name()])
            .with(Condition::Effort, [self.effort])
            .with(Condition::ContextTokens, model.and_then(|model| model.context_tokens))
            .with(Condition::OutputTokens, model.and_then(|model| model.output_tokens))
    }

    /// The deadline that holds for a task, which may have its `own`.
    pub fn deadline_for(&self, own: Option<Duration>) -> Duration {
        own.filter(|_| !self.is_deadline_fixed).unwrap_or(self.deadline)
    }

    /// Runs the agent in the attempt's workspace, which the caller has filled.
    pub async fn run(&self, attempt: &Attempt<'_>, request: AgentRequest<'_>) -> Result<Run> {
        let AgentRequest { prompt, harness, stop_at_cutoff, agent_limits, trial, .. } = request;
        let deadline = self.deadline_for(request.deadline);
        let work = trial.map_or(&attempt.work, |trial| &trial.work);
        let lease = self.route.model().map(|model| attempt.lease(model)).transpose()?;
        let lease = lease.as_ref();
        match lease {
            Some(lease) if stop_at_cutoff => lease.end_at_cutoff(),
            Some(_) => {}
            None => attempt.require_room()?,
        }
        attempt.is_offline.set(request.offline.is_some());
        lease.iter().filter(|_| request.offline.is_some()).for_each(|lease| lease.take_offline());
        let origin = format!("http://127.0.0.1:{}", attempt.port);
        let mut endpoint = lease.map(|lease| Endpoint { origin, ..lease.endpoint.clone() });
        if let Some((endpoint, model)) = endpoint.as_mut().zip(self.route.model()) {
            endpoint.context_tokens = attempt.served_context(model).await?.or(model.context_tokens);
        }
        let access =
            endpoint.as_ref().map_or(Access::SavedLogin(self.route.name()), Access::Gateway);
        let web = if agent_limits.uses_web { attempt.web() } else { Web::default() };
        let effort = self.effort;
        let session =
            Session { work, prompt, harness, access, effort, stop_at_cutoff, agent_limits, web };
        let (mut program, input) = self.substrate.launch(&session)?;
        program.grants.read.extend(request.shown);
        program.grants.views.extend(request.views);
        (program.is_heavy, program.offline) = (true, request.offline);
        let ended = if let Some(trial) = trial {
            let has_fault = || lease.and_then(Lease::fault).is_some();
            let stop = until_ended(lease, deadline);
            trial.run(program, &input, stop, attempt.abort(), has_fault).await
        } else {
            let reminders = agent_limits.reminders;
            self.run_with_reminders(attempt, lease, program, &input, reminders, deadline).await
        };
        match (lease, &ended) {
            (Some(lease), _) => attempt.record(lease),
            (None, Ok(ended)) => {
                attempt.charge_unmetered(self.route.name(), self.substrate.read(ended).spend)?
            }
            (None, Err(_)) => {}
        }
        let mut ended = attempt.unless_cut_short(ended)?;
        if let Some(model) = self.route.model() {
            ended.stdout = model.redact(&ended.stdout);
            ended.stderr = model.redact(&ended.stderr);
        }
        let transcript = self.substrate.read(&ended);
        lease.and_then(Lease::fault).map_or(Ok(()), Err)?;
        sandbox::require_within_ulimits(&ended, prompt)?;
        let has_plugin =
            harness.is_some_and(|tree| tree.paths_of(Component::Plugin).next().is_some());
        let may_blame_agent = attempt.crash_is_agents_fault() && attempt.spend().calls > 0;
        let outcome = match lease.and_then(Lease::ending) {
            Some(outcome) => outcome,
            None => outcome(&ended, transcript.ending, may_blame_agent, has_plugin)?,
        };
        if outcome == Outcome::TimedOut && lease.is_none() && attempt.spend().calls == 0 {
            let model = self.route.name();
            return Err(Error::failed(format!("`{model}` gave no answer before the deadline")));
        }
        let saw_cutoff = transcript.went_past_cutoff || lease.is_some_and(Lease::saw_cutoff);
        let outcome = if stop_at_cutoff && saw_cutoff { Outcome::OutputLimit } else { outcome };
        if outcome == Outcome::OutputLimit {
            lease.and_then(Lease::cutoff_fault).map_or(Ok(()), Err)?;
        }
        let detail = (outcome == Outcome::Killed).then(|| ended.exit.to_string());
        let trajectory = self.complete(transcript.trajectory, attempt, prompt, outcome);
        let path = attempt.dir().join(Run::TRAJECTORY);
        files::write(&path, serde_json::to_vec_pretty(&trajectory).at(&path)?)?;
        files::write(&attempt.dir().join(STREAM), &ended.stdout)?;
        files::write(&attempt.dir().join(STDERR), &ended.stderr)?;
        let workspace = attempt.work.workspace();
        if let Some(lease) = lease.filter(|_| attempt.job.role == Some(Role::Solver)) {
            let path = attempt.dir().join(Run::EXCHANGE);
            let text =
                attempt.sandbox().redact(serde_json::to_string(&lease.exchange()).at(&path)?);
            files::write(&path, render::without_workspace(&text, &workspace.to_string_lossy()))?;
        }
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
                &without_draft(&transcript.reply),
                &workspace.to_string_lossy(),
            ),
        })
    }

    /// Runs the program, and then its reminders, under one deadline.
    async fn run_with_reminders(
        &self,
        attempt: &Attempt<'_>,
        lease: Option<&Lease>,
        program: Program,
        input: &str,
        reminders: usize,
        deadline: Duration,
    ) -> Result<Ended> {
        let stop = until_ended(lease, deadline).shared();
        let (started, resumed) = (Instant::now(), self.substrate.resume(&program));
        let work = &attempt.work;
        let mut ended = attempt.launch(work, program, input, stop.clone()).await?;
        let mut calls_before = None;
        for resumed in resumed.iter().cycle().take(reminders) {
            let (transcript, workspace) = (self.substrate.read(&ended), attempt.work.workspace());
            let time_left = deadline.saturating_sub(attempt.worked_since(started));
            let has_exited = matches!(ended.exit, Exit::Code(_));
            if !has_exited || !reminder::is_due(&transcript, calls_before, time_left, &workspace) {
                break;
            }
            calls_before = Some(transcript.trajectory.tool_calls());
            let next = attempt.launch(work, resumed.clone(), reminder::TEXT, stop.clone()).await?;
            let own = self.substrate.read(&next);
            let has_crashed = next.exit != Exit::Stopped && !matches!(own.ending, Some(Ok(_)));
            if has_crashed || lease.and_then(Lease::fault).is_some() {
                // If the failed reminder changed nothing, the work before it is kept.
                let did_nothing = own.trajectory.tool_calls() <= calls_before.unwrap_or(0);
                if did_nothing && reminder::has_output(&workspace) {
                    lease.iter().for_each(|lease| lease.clear_faults());
                    break;
                }
                if has_crashed && lease.and_then(Lease::fault).is_none() {
                    let message = format!("the agent {} when it was reminded", next.exit);
                    return Err(Error::transient(message));
                }
            }
            let stdout = ended.stdout + &next.stdout;
            ended = Ended { stdout, stderr: ended.stderr + &next.stderr, ..next };
        }
        Ok(ended)
    }

    /// Adds to a trajectory what the program's own stream does not say.
    fn complete(
        &self,
        mut trajectory: Trajectory,
        attempt: &Attempt,
        prompt: &str,
        outcome: Outcome,
    ) -> Trajectory {
        // Some programs' streams leave out what they were asked.
        if trajectory.steps.iter().all(|step| step.source != Source::User) {
            let steps = std::mem::take(&mut trajectory.steps);
            trajectory.push(Step::said(Source::User, prompt));
            steps.into_iter().for_each(|step| trajectory.push(step));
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

async fn until_ended(lease: Option<&Lease>, deadline: Duration) {
    match lease {
        Some(lease) => lease.over(deadline).await,
        None => sandbox::after(deadline).await,
    }
}

/// A crash is a fault, and is retried. It counts as the agent's outcome only if it keeps recurring
/// while the model answers, and the agent's commands or its harness's plugin may have caused it.
fn outcome(
    ended: &Ended,
    ending: Option<Result<Outcome>>,
    may_blame_agent: bool,
    has_plugin: bool,
) -> Result<Outcome> {
    match (&ended.exit, ending) {
        (Exit::Stopped, _) => Ok(Outcome::TimedOut),
        (Exit::Flooded, _) => Ok(Outcome::Killed),
        (_, Some(ending)) => ending,
        (Exit::NotStarted(_), None) => Err(Error::fatal(format!("the agent {}", ended.exit))),
        (Exit::Signal(_), None) if may_blame_agent => Ok(Outcome::Killed),
        (_, None) if may_blame_agent && has_plugin => Ok(Outcome::Killed),
        (exit, None) => {
            let last_words = text::one_line(text::tail(&ended.stderr, 300));
            let message = format!("the agent {exit} in mid-work. {last_words}");
            Err(Error::transient(message.trim_end_matches([' ', '.'])))
        }
    }
}
