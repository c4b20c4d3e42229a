//! One step: the agent works in a copy, the gate judges that work on the folder as it is by then, and it lands.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Crew;
use super::changes::{self, Changes};
use super::landing::Landed;
use super::plan::Step;
use super::prompts::{self, Setback};
use crate::budget::Role;
use crate::error::{Error, Result};
use crate::queue::{Attempt, Done, Job, JobKind, Order, Run};
use crate::repository::{self, AGENT_FILES};
use crate::sandbox::{self, Exit};
use crate::store::hash::Key;
use crate::store::layout::Mode;
use crate::store::{FormatVersion, blocking, files};
use crate::trajectory::Outcome;
use crate::trajectory::render::without_workspace;
use crate::{console, text};

const USUAL_RETRIES: u32 = 1;
/// Another step's change is not this one's fault, so these come on top of its retries.
const MAX_CONFLICTS: u32 = 3;
const MAX_FEEDBACK: usize = 10_000;
const CONFLICT: &str = "its edits conflict with those of another step";

#[derive(Serialize, Deserialize)]
struct Work {
    #[serde(flatten)]
    run: Run,
    changes: Changes,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum Verdict {
    Passed,
    Failed {
        why: String,
        output: String,
    },
    /// With this step's edits that no longer fit.
    Conflict {
        output: String,
    },
}

impl Verdict {
    fn conflict(edits: &[String]) -> Self {
        Self::Conflict { output: text::cut(&edits.join("\n"), MAX_FEEDBACK) }
    }
}

pub(super) struct Blockage {
    pub why: String,
    pub is_conflict: bool,
}

impl Crew<'_> {
    /// `before` is what the agent is told of other steps.
    pub(super) async fn carry_out(
        &self,
        step: &Step,
        before: &[prompts::Earlier<'_>],
    ) -> Result<Result<Landed, Blockage>> {
        let (mut earlier, mut failures, mut conflicts) = (None, 0, 0);
        loop {
            let number = failures + conflicts + 1;
            let work = self.work(step, number, before, earlier.as_ref()).await?;
            // One at a time, so that each gate has seen the very files that it lets in.
            let _turn = self.gate_line.lock().await;
            let mut judged = self.judge(step, number, &work).await?;
            if judged.cached && matches!(judged.result, Verdict::Passed) {
                self.queue
                    .set_aside(&judged.dir, "the folder may have changed since the gate passed")?;
                judged = self.judge(step, number, &work).await?;
            }
            let verdict = match &judged.result {
                Verdict::Passed => match self.land(step, number, &work).await? {
                    Ok(landed) => return Ok(Ok(landed)),
                    Err(conflict) => self
                        .queue
                        .set_aside(&judged.dir, "the folder changed after the gate")
                        .map(|()| conflict)?,
                },
                verdict => verdict.clone(),
            };
            let why = match &verdict {
                Verdict::Failed { why, .. } => why.as_str(),
                _ => CONFLICT,
            };
            let is_conflict = !matches!(verdict, Verdict::Failed { .. });
            *if is_conflict { &mut conflicts } else { &mut failures } += 1;
            if failures > self.retries.or(USUAL_RETRIES) || conflicts > MAX_CONFLICTS {
                warn_of_left_out(step, &work.result.changes);
                // A gate is free, and the user may mend what it lacked.
                self.queue.set_aside(&judged.dir, "the next command runs this gate again")?;
                let last_words = if let Verdict::Failed { output, .. } = &verdict {
                    text::one_line(text::tail(output.trim(), 300))
                } else {
                    String::new()
                };
                let tries = if number == 1 { "try" } else { "tries" };
                let why =
                    format!("{why}, after {number} {tries}. {last_words}").trim_end().to_owned();
                return Ok(Err(Blockage { why, is_conflict }));
            }
            self.queue.decide(
                "sent_back",
                why,
                json!({"job": work.run_id, "folder": self.layout.relative(&judged.dir)}),
            );
            console::talk(format!("{}: {why}; it goes back to the agent", step.id));
            earlier = Some((work, verdict));
        }
    }

    /// Copies the folder while no step is landing in it. Gives what the job must be allowed to read.
    pub(super) async fn copy_to(&self, copies: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let (_steady, folder) = (self.steady.read().await, self.folder.clone());
        blocking(move || folder.copy_to(&copies)).await
    }

    /// The key leaves out the folder's contents, which change under a plan as its other steps land.
    /// That goes for a harness among them too.
    async fn work(
        &self,
        step: &Step,
        number: u32,
        before: &[prompts::Earlier<'_>],
        earlier: Option<&(Done<Work>, Verdict)>,
    ) -> Result<Done<Work>> {
        let harness = (!self.folder.holds_harness).then(|| self.harness.fingerprint());
        let key = harness.into_iter().fold(self.worker.key(), Key::with).with(&step.key);
        let key = earlier.iter().fold(key, |key, (work, _)| key.with(&work.fingerprint));
        let job = Job {
            role: Some(Role::Solver),
            priority: step.priority,
            expected: number == 1,
            ..Job::new(
                self.layout,
                JobKind::Rollout,
                Mode::Parallel,
                &step.id,
                &format!("try{number}"),
                key,
            )
        };
        let work = async |attempt: &Attempt| {
            let copies = [attempt.work.path().join("before"), attempt.work.workspace()];
            let shown = self.copy_to(copies.to_vec()).await?;
            let replaced = self.furnish(&copies)?;
            let setback = earlier.map(|(work, verdict)| take_up(work, verdict, &copies[1]));
            let prompt =
                prompts::step(self.plan, step, self.harness, before, setback.transpose()?)?;
            let order = Order {
                prompt: &prompt,
                harness: Some(self.harness),
                shown,
                deadline: step.time,
                ..Order::default()
            };
            let run = self.worker.run(attempt, order).await?;
            let (folder, job) = (self.folder.clone(), attempt.dir().to_owned());
            let taking = blocking(move || {
                // Agent programs leave settings of their own in these places.
                let is_foreign = |path: &str| {
                    AGENT_FILES.contains(&path.split('/').next().unwrap_or(path))
                        && !copies[0].join(path).exists()
                };
                Changes::take(
                    &folder,
                    [&copies[0], &copies[1]],
                    |path| !is_foreign(path) && !replaced.iter().any(|ours| ours == path),
                    &job,
                )
            });
            Ok(Work { run, changes: taking.await? })
        };
        self.queue.run(&job, work).await
    }

    /// Puts the harness into the copies. Gives the paths at which that hides what the folder has, or lacks.
    fn furnish(&self, copies: &[PathBuf; 2]) -> Result<Vec<String>> {
        let differs = |(path, content): &(&str, &[u8])| {
            let own = Some(copies[0].join(path))
                .filter(|own| files::is_plain_file(own))
                .and_then(|own| std::fs::read(own).ok());
            !content.is_empty() && own.is_none_or(|own| text::decode(&own) != text::decode(content))
        };
        // The folder's own harness is as the steps so far have left it.
        let is_folders_own = |path: &str| {
            let is_deleted =
                self.own_files.contains(&path) && copies[0].join(path).symlink_metadata().is_err();
            self.folder.holds_harness && (is_deleted || files::is_within(&copies[0], path))
        };
        let replaced: Vec<_> = self
            .harness
            .contents()
            .filter(|(path, _)| !is_folders_own(path))
            .filter(differs)
            .collect();
        for (copy, (path, content)) in
            copies.iter().flat_map(|copy| replaced.iter().map(move |file| (copy, file)))
        {
            files::clear_way(copy, path.as_ref())?;
            files::write_runnable(&copy.join(path), content)?;
        }
        Ok(replaced.into_iter().map(|(path, _)| path.to_owned()).collect())
    }

    async fn judge(&self, step: &Step, number: u32, work: &Done<Work>) -> Result<Done<Verdict>> {
        let key = Key::of([
            &files::name_of(&work.dir),
            &work.fingerprint,
            step.gate.as_deref().unwrap_or_default(),
        ]);
        let job = Job {
            priority: usize::MAX,
            expected: false,
            ..Job::new(
                self.layout,
                JobKind::Verdict,
                Mode::Parallel,
                &step.id,
                &format!("gate{number}"),
                key,
            )
        };
        let judge = async |attempt: &Attempt| {
            let (copy, Work { run, changes }) = (attempt.work.workspace(), &work.result);
            // Only a gate can vouch for unfinished work, and it may well pass with no work at all.
            if run.outcome != Outcome::Finished && (step.gate.is_none() || changes.paths.is_empty())
            {
                let why = format!("the agent {}", run.outcome);
                return Ok(Verdict::Failed { why, output: String::new() });
            }
            let Some(gate) = &step.gate else {
                let conflicts = changes.fit(&work.dir, &self.folder.dir)?.1;
                return Ok(if conflicts.is_empty() {
                    Verdict::Passed
                } else {
                    Verdict::conflict(&conflicts)
                });
            };
            let shown = self.copy_to(vec![copy.clone()]).await?;
            let (edits, conflicts) = changes.fit(&work.dir, &copy)?;
            if !conflicts.is_empty() {
                return Ok(Verdict::conflict(&conflicts));
            }
            changes::apply(&edits, &changes.folders, &copy)?;
            let time: Duration = step
                .time
                .filter(|_| !self.worker.is_deadline_fixed)
                .unwrap_or(self.worker.deadline);
            // In one stream, so that the end of the output is what came last.
            let gate = repository::shell(&format!("exec 2>&1; {gate}")).reading(shown).heavy();
            let ended = attempt.run(gate, "", sandbox::after(time)).await?;
            let output = without_workspace(
                text::tail(&(ended.stdout + &ended.stderr), MAX_FEEDBACK),
                &copy.to_string_lossy(),
            );
            match ended.exit {
                Exit::Code(0) => Ok(Verdict::Passed),
                Exit::NotStarted(_) => Err(Error::failed(format!("the gate {}", ended.exit))),
                exit => Ok(Verdict::Failed { why: format!("the gate {exit}"), output }),
            }
        };
        self.queue.run(&job, judge).await
    }

    async fn land(
        &self,
        step: &Step,
        tries: u32,
        work: &Done<Work>,
    ) -> Result<Result<Landed, Verdict>> {
        let (_alone, Work { run, changes }) = (self.steady.write().await, &work.result);
        let (edits, conflicts) = changes.fit(&work.dir, &self.folder.dir)?;
        if !conflicts.is_empty() {
            return Ok(Err(Verdict::conflict(&conflicts)));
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
        let reason = if step.gate.is_some() {
            "its gate passed"
        } else {
            "the agent finished, and it has no gate"
        };
        self.queue.decide("landed", reason, json!({"job": work.run_id, "files": edits.len(), "folder": self.layout.relative(&work.dir)}));
        Ok(Ok(landed))
    }
}

/// Brings the last try's changes into `copy`, which other steps may have landed in since.
fn take_up<'a>(work: &'a Done<Work>, verdict: &'a Verdict, copy: &Path) -> Result<Setback<'a>> {
    let changes = &work.result.changes;
    let (edits, conflicts) = changes.fit(&work.dir, copy)?;
    changes::apply(&edits, &changes.folders, copy)?;
    let unfit = text::cut(&conflicts.join("\n"), MAX_FEEDBACK);
    Ok(Setback { verdict, left_out: &changes.left_out, unfit })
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
