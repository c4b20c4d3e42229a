//! What is left to do of one task, after what earlier commands stored; and its summary.

use std::collections::BTreeMap;

use futures::future::{OptionFuture, join, join_all};

use super::candidate::Observed;
use super::library::{Earlier, Entry, View};
use super::mode_run::ModeRun;
use super::recipe::Ablation;
use super::records::{ModeRecord, RolloutRecord, Selection, Status, Summary};
use super::task_run::TaskRun;
use super::{control, refine};
use crate::base::console;
use crate::base::error::{Error, Result};
use crate::base::store::files;
use crate::base::store::hash::fingerprint_dir;
use crate::base::store::layout::{Layout, Mode};
use crate::rollout::Rollout;
use crate::tasks::kinship;

/// What a task may see of its domain's library, in each mode.
pub type Libraries<'s, 'a> = BTreeMap<Mode, Earlier<'s, 'a>>;

pub struct PendingTask<'a> {
    pub run: TaskRun<'a>,
    /// What an earlier command recorded for this same task, seed and conditions.
    earlier: Option<Summary>,
    /// The requested modes that have no intact answer yet.
    pub modes: Vec<Mode>,
    pub lacks_control: bool,
}

impl<'a> PendingTask<'a> {
    pub fn open(run: TaskRun<'a>) -> Self {
        let TaskRun { context, task, .. } = run;
        let again = |why: &str| console::talk(format!("{} runs again: {why}", task.id));
        let earlier = match files::read_json::<Summary>(&context.layout.summary(&task.id)) {
            Ok(Some(summary)) if summary.task_fingerprint != task.inputs.fingerprint => {
                Err("the task has changed".to_owned())
            }
            Ok(Some(summary)) if summary.base_fingerprint != context.seed.fingerprint() => {
                Err("the seed harness has changed".to_owned())
            }
            Ok(Some(summary)) => match context.changed_since(&summary, task) {
                Some(condition) => Err(format!("{condition} has changed")),
                None => Ok(Some(summary)),
            },
            read => read.map_err(|error| error.message),
        };
        let earlier = earlier.inspect_err(|why| again(why)).ok().flatten();
        let is_settled = |mode: &Mode| {
            let answer = earlier.as_ref().and_then(|summary| summary.answer(*mode));
            let intact = answer.map(|answer| check_intact(context.layout, answer));
            intact.is_some_and(|intact| intact.inspect_err(|damage| again(&damage.message)).is_ok())
        };
        let modes = context.modes.iter().copied().filter(|mode| !is_settled(mode)).collect();

        let control = earlier.as_ref().and_then(|summary| summary.control.as_ref());
        let lacks_control = context.has_control
            && control
                .is_none_or(|control| load_answer(context.layout, &control.selection).is_err());
        Self { run, earlier, modes, lacks_control }
    }

    pub fn is_finished(&self) -> bool {
        self.modes.is_empty() && !self.lacks_control
    }

    /// Base rollouts need nothing of earlier tasks, so they may run long before this task's turn.
    pub async fn base_rollouts(&self) -> Result<Vec<Observed>> {
        if self.is_finished() {
            return Ok(Vec::new());
        }
        self.run.context.runtime.admit(&self.run.task.id, self.run.followers).await;
        self.run.run_seed(1..=self.run.context.k(), self.run.chain_length() + 1).await
    }

    /// Runs the pending modes and stores the summary. An error means that the run has been stopped.
    pub async fn finish(
        &self,
        bases: Result<&[Observed]>,
        libraries: &Libraries<'_, '_>,
    ) -> Result<Summary> {
        let TaskRun { context, task, .. } = self.run;
        let mut summary = self.earlier.clone().unwrap_or_else(|| self.blank_summary());
        if self.is_finished() {
            return Ok(summary);
        }
        summary.used_check |= context.recipe.shows_check(task);
        if self.lacks_control {
            (summary.control, summary.control_error) = (None, None);
        }
        summary.selections.retain(|mode, _| !self.modes.contains(mode));
        summary.modes.retain(|mode, _| !self.modes.contains(mode));
        let bases = match bases {
            Ok(bases) => bases,
            Err(error) if error.ends_run() => return Err(error),
            Err(error) => {
                let message = format!("base rollout: {}", error.with_hint());
                let failed = |mode: &Mode| (*mode, self.failed_mode(*mode, &message));
                summary.modes.extend(self.modes.iter().map(failed));
                return self.store(Summary {
                    status: Status::BaseFailed,
                    control_error: self.lacks_control.then(|| message.clone()),
                    errors: vec![message],
                    ..summary
                });
            }
        };
        if self.earlier.is_none() {
            // An outdated summary must not stand beside the harnesses that are written now.
            files::remove(&context.layout.summary(&task.id))?;
        }
        summary.base = bases.iter().map(|base| RolloutRecord::of(base, context.layout)).collect();
        let modes =
            join_all(self.modes.iter().map(|mode| self.run_mode(*mode, bases, libraries[mode])));
        let control =
            OptionFuture::from(self.lacks_control.then(|| control::run(&self.run, bases)));
        let (results, control) = join(modes, control).await;

        let mut stop = None;
        match control.transpose() {
            Ok(control) => summary.control = control.or(summary.control),
            Err(error) if error.ends_run() => stop = Some(error),
            Err(error) => summary.control_error = Some(format!("control: {}", error.with_hint())),
        }
        for (&mode, result) in self.modes.iter().zip(results) {
            let (record, selection) = match result {
                Ok(finished) => finished,
                Err(error) if error.ends_run() => {
                    stop = Some(error);
                    continue;
                }
                Err(error) => (self.failed_mode(mode, &error.with_hint()), None),
            };
            summary.modes.insert(mode, record);
            summary.selections.extend(selection.map(|selection| (mode, selection)));
        }
        if summary.kin.is_empty() && !summary.selections.is_empty() {
            summary.kin = kinship::marks_in_background(task, context.rollouts.bench).await?;
        }
        let problem = |mode: &Mode| Some(format!("{}: {}", mode.tag(), summary.problem(*mode)?));
        let problems = summary.modes.keys().filter_map(problem);
        summary.errors = problems.chain(summary.control_error.clone()).collect();
        summary.status = if summary.errors.is_empty() { Status::Ok } else { Status::Partial };
        let summary = if summary.modes.is_empty() { summary } else { self.store(summary)? };
        stop.map_or(Ok(summary), Err)
    }

    async fn run_mode(
        &self,
        mode: Mode,
        bases: &[Observed],
        earlier: Earlier<'_, '_>,
    ) -> Result<(ModeRecord, Option<Selection>)> {
        let TaskRun { context, task, .. } = self.run;
        let scope = context.layout.scope_in(mode, &task.id);
        let basis = format!("{}-{}", task.inputs.fingerprint, context.seed.fingerprint());
        let open = || View::open(context.runtime, context.layout, &scope, task, basis, earlier);
        let library = context.recipe.has(Ablation::Library).then(open).transpose()?;
        files::rebuild_dir(&scope.seed_dir(), |dir| context.seed.write(dir))?;
        let run =
            ModeRun { context, task_run: &self.run, mode, scope, bases, library: library.as_ref() };
        let (record, selection) = refine::refine(&run).await?;
        if let Some(selection) = &selection {
            let path = run.scope.records.join(format!("selection/{}/selection.json", run.tag()));
            files::write_json(&path, selection)?;
        }
        library.into_iter().for_each(|library| library.close(earlier.catalog));
        Ok((record, selection))
    }

    fn failed_mode(&self, mode: Mode, error: &str) -> ModeRecord {
        let record = ModeRecord::new(mode, &self.run.task.id, self.run.context.k());
        ModeRecord { error: Some(error.to_owned()), errors: vec![error.to_owned()], ..record }
    }

    fn blank_summary(&self) -> Summary {
        let TaskRun { context, task, .. } = self.run;
        Summary {
            task_id: task.id.clone(),
            domain: task.domain.clone(),
            k: context.k(),
            seed: context.layout.identity.seed,
            task_fingerprint: task.inputs.fingerprint.clone(),
            base_fingerprint: context.seed.fingerprint(),
            ..Summary::default()
        }
    }

    fn store(&self, summary: Summary) -> Result<Summary> {
        let path = self.run.context.layout.summary(&self.run.task.id);
        files::write_json(&path, &summary).map(|()| summary)
    }
}

fn load_answer(layout: &Layout, answer: &Selection) -> Result<Rollout> {
    Rollout::load(&layout.root.join(&answer.chosen_run_dir))?
        .ok_or_else(|| Error::failed("its answer is gone"))
}

/// A stored answer is valid while its rollout, its harness and its library entry are as they were.
fn check_intact(layout: &Layout, answer: &Selection) -> Result<()> {
    load_answer(layout, answer)?;
    if fingerprint_dir(&answer.harness_dir(layout))? != answer.harness_fingerprint {
        return Err(Error::failed("its adopted harness has changed"));
    }
    answer.library_entry.iter().try_for_each(|id| Entry::load(layout, id).map(drop))
}
