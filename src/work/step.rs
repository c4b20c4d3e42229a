//! One step: the agent works in a copy, the gate judges that work on the folder as it is by then, and it lands.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::changes::{self, Changes};
use super::landing::Landed;
use super::outcome::{GateResult, MAX_FEEDBACK};
use super::plan::Step;
use super::prompts::{self, FailedTry};
use super::runner::PlanRunner;
use crate::base::error::{Error, Result};
use crate::base::store::hash::Key;
use crate::base::store::{FormatVersion, blocking, files};
use crate::base::{console, text};
use crate::formats::trajectory::Outcome;
use crate::formats::trajectory::render::without_workspace;
use crate::rollout::{Draw, LabelKind};
use crate::runtime::{AgentRequest, Attempt, Done, Job, JobKind, Run, Urgency};
use crate::sandbox::{self, Exit};
use crate::tasks::repository::{self, AGENT_FILES};

const USUAL_RETRIES: u32 = 1;
/// Another step's change is not this one's fault, so conflicts do not use up its retries.
const MAX_CONFLICTS: u32 = 3;
const CONFLICT: &str = "its edits conflict with those of another step";

#[derive(Serialize, Deserialize)]
struct Work {
    #[serde(flatten)]
    run: Run,
    changes: Changes,
}

pub(super) struct Blockage {
    pub why: String,
    pub is_conflict: bool,
}

impl PlanRunner<'_> {
    /// `before` is what the agent is told of other steps.
    pub(super) async fn execute(
        &self,
        step: &Step,
        before: &[prompts::Earlier<'_>],
    ) -> Result<Result<Landed, Blockage>> {
        let (mut earlier, mut failures, mut conflicts) = (None, 0, 0);
        loop {
            let number = failures + conflicts + 1;
            let work = self.work(step, number, before, earlier.as_ref()).await?;
            // One at a time, so that each gate has seen the very files that it lets in.
            let _turn = self.gate_lock.lock().await;
            let mut gate = self.run_gate(step, number, &work).await?;
            if gate.cached && matches!(gate.result, GateResult::Passed) {
                let reason = "the folder may have changed since the gate passed";
                self.runtime.set_aside(&gate.dir, reason)?;
                gate = self.run_gate(step, number, &work).await?;
            }
            let result = match &gate.result {
                GateResult::Passed => match self.land(step, number, &work).await? {
                    Ok(landed) => return Ok(Ok(landed)),
                    Err(conflict) => {
                        self.runtime.set_aside(&gate.dir, "the folder changed after the gate")?;
                        conflict
                    }
                },
                result => result.clone(),
            };
            let (why, output) = match &result {
                GateResult::Failed { why, output } => (why.as_str(), output.as_str()),
                _ => (CONFLICT, ""),
            };
            let is_conflict = !matches!(result, GateResult::Failed { .. });
            *if is_conflict { &mut conflicts } else { &mut failures } += 1;
            if failures > self.runtime.retries().or(USUAL_RETRIES) || conflicts > MAX_CONFLICTS {
                warn_of_left_out(step, &work.result.changes);
                // The gate's result is not kept: it is free to rerun, and the user may mend its cause.
                self.runtime.set_aside(&gate.dir, "the next command runs this gate again")?;
                let last_words = text::one_line(text::tail(output.trim(), 300));
                let tries = if number == 1 { "try" } else { "tries" };
                let why =
                    format!("{why}, after {number} {tries}. {last_words}").trim_end().to_owned();
                return Ok(Err(Blockage { why, is_conflict }));
            }
            let evidence = json!({"job": work.run_id, "folder": self.layout.relative(&gate.dir)});
            self.runtime.log_decision("sent_back", why, evidence);
            console::talk(format!("{}: {why}; it goes back to the agent", step.id));
            earlier = Some((work, result));
        }
    }

    /// Copies the folder while no step is landing in it. Gives what the job must be allowed to read.
    async fn copy_to(&self, copies: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let (_reading, folder) = (self.folder_lock.read().await, self.folder.clone());
        blocking(move || folder.copy_to(&copies)).await
    }

    /// Has the agent make one try. The job's key leaves out the folder's contents, and a harness
    /// among them, since they change as other steps land.
    async fn work(
        &self,
        step: &Step,
        number: u32,
        before: &[prompts::Earlier<'_>],
        earlier: Option<&(Done<Work>, GateResult)>,
    ) -> Result<Done<Work>> {
        let harness = (!self.folder.holds_harness).then(|| self.harness.fingerprint());
        let key = harness.into_iter().fold(self.worker.key(), Key::with).with(&step.key);
        let key = earlier.iter().fold(key, |key, (work, _)| key.with(&work.fingerprint));
        let draw = Draw {
            urgency: Urgency { priority: step.priority, steps_left: 0 },
            expected: number == 1,
            ..Draw::new(self.layout.scope(&step.id), LabelKind::Try.numbered(number as usize))
        };
        let work = async |attempt: &Attempt| {
            let copies = [attempt.work.path().join("before"), attempt.work.workspace()];
            let shown = self.copy_to(copies.to_vec()).await?;
            let replaced = self.add_harness(&copies)?;
            let setback = earlier.map(|(work, result)| reapply(work, result, &copies[1]));
            let prompt =
                prompts::step(self.plan, step, self.harness, before, setback.transpose()?)?;
            let request = AgentRequest {
                prompt: &prompt,
                harness: Some(self.harness),
                shown,
                deadline: step.time,
                ..AgentRequest::default()
            };
            let run = self.worker.run(attempt, request).await?;
            let (folder, job) = (self.folder.clone(), attempt.dir().to_owned());
            let taking = blocking(move || {
                // Agent programs leave settings of their own in these places.
                let is_foreign = |path: &str| {
                    AGENT_FILES.contains(&path.split('/').next().unwrap_or(path))
                        && !copies[0].join(path).exists()
                };
                let is_kept =
                    |path: &str| !is_foreign(path) && !replaced.iter().any(|ours| ours == path);
                Changes::take(&folder, [&copies[0], &copies[1]], is_kept, &job)
            });
            Ok(Work { run, changes: taking.await? })
        };
        let conditions = self.worker.conditions(&self.runtime.conditions, step.time);
        self.runtime.run(&self.runtime.conditions.impose(conditions, draw.job(key)), work).await
    }

    /// Puts the harness into the copies. Gives the paths at which they now differ from the folder.
    fn add_harness(&self, copies: &[PathBuf; 2]) -> Result<Vec<String>> {
        let differs = |(path, content): &(&str, &[u8])| {
            let own = copies[0].join(path);
            let own = files::is_plain_file(&own).then(|| std::fs::read(&own).ok()).flatten();
            !content.is_empty() && own.is_none_or(|own| text::decode(&own) != text::decode(content))
        };
        // A harness that lives in the folder stays as the earlier steps have left it.
        let is_folders_own = |path: &str| {
            let is_deleted =
                self.own_files.contains(&path) && copies[0].join(path).symlink_metadata().is_err();
            self.folder.holds_harness && (is_deleted || files::is_within(&copies[0], path))
        };
        let foreign = self.harness.for_agent().filter(|(path, _)| !is_folders_own(path));
        let replaced: Vec<_> = foreign.filter(differs).collect();
        for (copy, (path, content)) in copies.iter().cartesian_product(&replaced) {
            files::clear_way(copy, path.as_ref())?;
            files::write_runnable(&copy.join(path), content)?;
        }
        if let Some(imported) = self.harness.surface.imported {
            let mut links = copies.iter().cartesian_product(imported.links.keys());
            links.try_for_each(|(copy, name)| imported.link(copy, name))?;
        }
        Ok(replaced.into_iter().map(|(path, _)| path.to_owned()).collect())
    }

    async fn run_gate(
        &self,
        step: &Step,
        number: u32,
        work: &Done<Work>,
    ) -> Result<Done<GateResult>> {
        let command = step.gate.as_deref().unwrap_or_default();
        let key = Key::of([files::name_of(&work.dir).as_str(), &work.fingerprint, command]);
        let job = Job {
            urgency: Urgency::FIRST,
            expected: false,
            ..Job::new(&self.layout.scope(&step.id), JobKind::Verdict, format!("gate{number}"), key)
        };
        let judge = async |attempt: &Attempt| {
            let (copy, Work { run, changes }) = (attempt.work.workspace(), &work.result);
            // Only a gate can vouch for unfinished work, and it may well pass with no work at all.
            if run.outcome != Outcome::Finished && (step.gate.is_none() || changes.paths.is_empty())
            {
                let why = format!("the agent {}", run.outcome);
                return Ok(GateResult::Failed { why, output: String::new() });
            }
            let Some(gate) = &step.gate else {
                let conflicts = changes.fit(&work.dir, &self.folder.dir)?.1;
                return Ok(GateResult::of_conflicts(&conflicts).unwrap_or(GateResult::Passed));
            };
            let shown = self.copy_to(vec![copy.clone()]).await?;
            let (edits, conflicts) = changes.fit(&work.dir, &copy)?;
            if let Some(conflict) = GateResult::of_conflicts(&conflicts) {
                return Ok(conflict);
            }
            changes::apply(&edits, &changes.folders, &copy)?;
            let time = self.worker.deadline_for(step.time);
            // Stderr joins stdout, so that the end of the output is what came last.
            let gate = repository::shell(&format!("exec 2>&1; {gate}")).reading(shown).heavy();
            let ended = attempt.run(gate, "", sandbox::after(time)).await?;
            let output = ended.stdout + &ended.stderr;
            let output =
                without_workspace(text::tail(&output, MAX_FEEDBACK), &copy.to_string_lossy());
            match ended.exit {
                Exit::Code(0) => Ok(GateResult::Passed),
                Exit::NotStarted(_) => Err(Error::failed(format!("the gate {}", ended.exit))),
                exit => Ok(GateResult::Failed { why: format!("the gate {exit}"), output }),
            }
        };
        self.runtime.run(&job, judge).await
    }

    async fn land(
        &self,
        step: &Step,
        tries: u32,
        work: &Done<Work>,
    ) -> Result<Result<Landed, GateResult>> {
        let (_alone, Work { run, changes }) = (self.folder_lock.write().await, &work.result);
        let (edits, conflicts) = changes.fit(&work.dir, &self.folder.dir)?;
        if let Some(conflict) = GateResult::of_conflicts(&conflicts) {
            return Ok(Err(conflict));
        }
        warn_of_left_out(step, changes);
        let landed = Landed {
            format_version: FormatVersion,
            id: step.id.clone(),
            key: step.key.clone(),
            tries,
            files: changes.paths.clone(),
            reply: run.reply.clone(),
        };
        self.landings.land(&landed, &edits, &changes.folders)?;
        let reason = match step.gate {
            Some(_) => "its gate passed",
            None => "the agent finished, and it has no gate",
        };
        self.runtime.log_decision("landed", reason, json!({"job": work.run_id, "files": edits.len(), "folder": self.layout.relative(&work.dir)}));
        Ok(Ok(landed))
    }
}

/// Brings the last try's changes into `copy`, which other steps may have landed in since.
fn reapply<'a>(work: &'a Done<Work>, gate: &'a GateResult, copy: &Path) -> Result<FailedTry<'a>> {
    let changes = &work.result.changes;
    let (edits, conflicts) = changes.fit(&work.dir, copy)?;
    changes::apply(&edits, &changes.folders, copy)?;
    let unfit = text::cut(&conflicts.join("\n"), MAX_FEEDBACK);
    Ok(FailedTry { verdict: gate, left_out: &changes.left_out, unfit })
}

fn warn_of_left_out(step: &Step, changes: &Changes) {
    if !changes.left_out.is_empty() {
        console::warn(format!(
            "{}: links, packages, private files, the plan and the agent's own files do not land: {}",
            step.id,
            text::some_names(&changes.left_out)
        ));
    }
}
