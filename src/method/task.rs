//! One task: what an earlier run left of it, its base rollouts, its modes, and its summary.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use futures::future::{OptionFuture, join, join_all};

use super::guard::Guard;
use super::library::{Earlier, Entry, View};
use super::recipe::Ablation;
use super::records::{ModeRecord, Selection, Status, Summary};
use super::rollout::Rollout;
use super::trial::{Trial, chain_length};
use super::{Lab, control, refine};
use crate::bench::{Inputs, Task};
use crate::console;
use crate::error::{Error, Result};
use crate::store::hash::fingerprint_dir;
use crate::store::layout::Mode;
use crate::store::{FormatVersion, files};

/// What a task may see of its domain's library, in each mode.
pub type Shelves<'s, 'a> = BTreeMap<Mode, Earlier<'s, 'a>>;

pub struct Case<'a> {
    pub lab: &'a Lab<'a>,
    pub task: &'a Task,
    pub inputs: &'a Inputs,
    pub guard: Guard<'a>,
    /// The length of the longest chain of tasks that waits for this one.
    pub followers: usize,
    /// What an earlier run recorded for this same task and seed.
    earlier: Option<Summary>,
    /// The requested modes that have no intact answer yet.
    pub pending: Vec<Mode>,
    pub lacks_control: bool,
    /// What the improver is shown of each rollout's check, by the rollout's folder.
    pub check_results: RefCell<BTreeMap<PathBuf, String>>,
}

impl<'a> Case<'a> {
    pub fn open(lab: &'a Lab<'a>, task: &'a Task, inputs: &'a Inputs, followers: usize) -> Self {
        let again = |why: &str| console::talk(format!("{} runs again: {why}", task.id));
        let earlier = match files::read_json::<Summary>(&lab.layout.summary(&task.id)) {
            Ok(Some(summary)) if summary.task_fingerprint != inputs.fingerprint => {
                Err("the task has changed".to_owned())
            }
            Ok(Some(summary)) if summary.base_fingerprint != lab.base.fingerprint() => {
                Err("the seed harness has changed".to_owned())
            }
            read => read.map_err(|error| error.message),
        };
        let earlier = earlier.inspect_err(|why| again(why)).ok().flatten();
        let is_settled = |mode: &Mode| {
            let answer = earlier.as_ref().and_then(|summary| summary.answer(*mode));
            answer.is_some_and(|answer| {
                check_intact(lab, answer).inspect_err(|damage| again(&damage.message)).is_ok()
            })
        };
        let pending = lab.modes.iter().copied().filter(|mode| !is_settled(mode)).collect();

        let control = earlier.as_ref().and_then(|summary| summary.control.as_ref());
        let lacks_control = lab.has_control
            && control.is_none_or(|control| load_answer(lab, &control.selection).is_err());
        Self { followers, earlier, pending, lacks_control, ..Self::bare(lab, task, inputs) }
    }

    /// For jobs outside the loop.
    pub fn bare(lab: &'a Lab<'a>, task: &'a Task, inputs: &'a Inputs) -> Self {
        Self {
            lab,
            task,
            inputs,
            guard: Guard::new(task, inputs, lab.base, lab.bench.answer_keys()),
            followers: 0,
            earlier: None,
            pending: Vec::new(),
            lacks_control: false,
            check_results: RefCell::default(),
        }
    }

    pub fn is_finished(&self) -> bool {
        self.pending.is_empty() && !self.lacks_control
    }

    fn chain_length(&self) -> usize {
        self.lab
            .modes
            .iter()
            .map(|mode| chain_length(*mode, self.lab.layout.identity.k))
            .max()
            .unwrap_or(0)
    }

    /// The length of the longest chain of jobs that starts with one of this task's.
    pub fn priority(&self, steps_left: usize) -> usize {
        self.followers * self.chain_length() + steps_left
    }

    /// They need nothing of earlier tasks, so they may run long before this task's turn.
    pub async fn base_rollouts(&self) -> Result<Vec<Rollout>> {
        if self.is_finished() {
            return Ok(Vec::new());
        }
        self.lab.queue.admit(&self.task.id, self.followers).await;
        self.roll_out_base(1..=self.lab.layout.identity.k, self.chain_length() + 1).await
    }

    /// Runs the pending modes and stores the summary. An error means that the run has been stopped.
    pub async fn finish(
        &self,
        bases: Result<&[Rollout]>,
        shelves: &Shelves<'_, '_>,
    ) -> Result<Summary> {
        let mut summary = self.earlier.clone().unwrap_or_else(|| self.blank_summary());
        if self.is_finished() {
            return Ok(summary);
        }
        summary.used_check |= self.uses_check();
        if self.lacks_control {
            (summary.control, summary.control_error) = (None, None);
        }
        summary.selections.retain(|mode, _| !self.pending.contains(mode));
        summary.modes.retain(|mode, _| !self.pending.contains(mode));
        let bases = match bases {
            Ok(bases) => bases,
            Err(error) if error.ends_run() => return Err(error),
            Err(error) => {
                let message = format!("base rollout: {}", error.with_hint());
                summary.modes.extend(
                    self.pending.iter().map(|mode| (*mode, self.failed_mode(*mode, &message))),
                );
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
            files::remove(&self.lab.layout.summary(&self.task.id))?;
        }
        summary.base = bases.iter().map(|base| self.record_of(base)).collect();
        let modes = join_all(self.pending.iter().map(|mode| self.run_mode(*mode, bases, shelves)));
        let control = OptionFuture::from(self.lacks_control.then(|| control::run(self, bases)));
        let (results, control) = join(modes, control).await;

        let mut stop = None;
        match control.transpose() {
            Ok(control) => summary.control = control.or(summary.control),
            Err(error) if error.ends_run() => stop = Some(error),
            Err(error) => summary.control_error = Some(format!("control: {}", error.with_hint())),
        }
        for (&mode, result) in self.pending.iter().zip(results) {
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
        let problems = summary
            .modes
            .keys()
            .filter_map(|mode| Some(format!("{}: {}", mode.tag(), summary.problem(*mode)?)));
        summary.errors = problems.chain(summary.control_error.clone()).collect();
        summary.status = if summary.errors.is_empty() { Status::Ok } else { Status::Partial };
        let summary = if summary.modes.is_empty() { summary } else { self.store(summary)? };
        stop.map_or(Ok(summary), Err)
    }

    async fn run_mode(
        &self,
        mode: Mode,
        bases: &[Rollout],
        shelves: &Shelves<'_, '_>,
    ) -> Result<(ModeRecord, Option<Selection>)> {
        let (layout, base) = (self.lab.layout, self.lab.base);
        let basis = format!("{}-{}", self.inputs.fingerprint, base.fingerprint());
        let earlier = shelves[&mode];
        let view = match self.lab.recipe.has(Ablation::Library) {
            true => View::open(self.lab, mode, self.task, basis, earlier)?,
            false => View::none(),
        };
        files::rebuild_dir(&layout.harness_dir(mode, &self.task.id, "base"), |dir| {
            base.write(dir)
        })?;
        let trial = Trial { case: self, mode, bases, view: &view };
        let (record, selection) = refine::refine(&trial).await?;
        if let Some(selection) = &selection {
            files::write_json(
                &trial.dir().join("selection").join(trial.tag()).join("selection.json"),
                selection,
            )?;
        }
        view.close(earlier.shelf);
        Ok((record, selection))
    }

    fn failed_mode(&self, mode: Mode, error: &str) -> ModeRecord {
        let record = ModeRecord::new(mode, &self.task.id, self.lab.layout.identity.k);
        ModeRecord { error: Some(error.to_owned()), errors: vec![error.to_owned()], ..record }
    }

    fn blank_summary(&self) -> Summary {
        Summary {
            format_version: FormatVersion,
            task_id: self.task.id.clone(),
            domain: self.task.domain.clone(),
            k: self.lab.layout.identity.k,
            seed: self.lab.layout.identity.seed,
            status: Status::Partial,
            task_fingerprint: self.inputs.fingerprint.clone(),
            base_fingerprint: self.lab.base.fingerprint(),
            base: Vec::new(),
            modes: BTreeMap::new(),
            selections: BTreeMap::new(),
            errors: Vec::new(),
            used_check: false,
            control: None,
            control_error: None,
        }
    }

    fn store(&self, summary: Summary) -> Result<Summary> {
        files::write_json(&self.lab.layout.summary(&self.task.id), &summary).map(|()| summary)
    }
}

fn load_answer(lab: &Lab, answer: &Selection) -> Result<Rollout> {
    Rollout::load(&lab.layout.root.join(&answer.chosen_run_dir))?
        .ok_or_else(|| Error::failed("its answer is gone"))
}

/// An answer stands while its rollout, its harness and its library entry are as they were.
fn check_intact(lab: &Lab, answer: &Selection) -> Result<()> {
    load_answer(lab, answer)?;
    if fingerprint_dir(&answer.harness_dir(lab.layout))? != answer.harness_fingerprint {
        return Err(Error::failed("its adopted harness has changed"));
    }
    answer.library_entry.iter().try_for_each(|id| Entry::load(lab.layout, id).map(drop))
}
