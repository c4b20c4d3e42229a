//! Makes one round's candidate by Propose–Probe–Compose, and screens it on the tasks that it is meant to mend.

use itertools::Itertools;

use super::allowance::Limits;
use super::ground::{Edit, Ground, Probe, each, unless_stopped};
use super::round::Decision;
use super::standing::Sample;
use super::state::{Aim, Target};
use crate::base::error::Result;
use crate::gateway::model::Spend;
use crate::rollout::{Label, LabelKind};

/// A candidate passes the screen with so many mended rollouts, and fails it with as many others.
const DECISIVE: usize = 2;

/// An edit that is worth a gate, with its rollouts on the round's tasks.
pub struct Candidate {
    pub harness: String,
    pub samples: Vec<(String, Sample)>,
}

pub struct Attempt {
    pub candidate: Result<Candidate, Decision>,
    pub notes: String,
    pub diff: String,
    pub also_failed: Vec<String>,
    pub rollouts: usize,
    pub usage: Spend,
}

struct Work<'a, G> {
    ground: &'a G,
    aim: &'a Aim,
    edits: Vec<Edit>,
    probes: Vec<Probe>,
    /// The edits that their probe or their screen has ruled out.
    failed: Vec<Edit>,
    rollouts: usize,
    usage: Spend,
    fault: Option<String>,
}

pub async fn make(ground: &impl Ground, aim: Aim, limits: &Limits) -> Result<Attempt> {
    let (edits, probes) = (Vec::new(), Vec::new());
    let mut work = Work {
        ground,
        aim: &aim,
        edits,
        probes,
        failed: Vec::new(),
        rollouts: 0,
        usage: Spend::default(),
        fault: None,
    };
    let found = match aim.cause {
        Some(_) => work.mend(limits.k).await?,
        None => work.shorten().await?,
    };
    let (candidate, edit) = match found {
        Some((candidate, edit)) => (Ok(candidate), Some(edit)),
        None => work.why_none(),
    };
    let (notes, diff) = edit
        .map_or((work.fault.unwrap_or_default(), String::new()), |edit| (edit.notes, edit.diff));
    let others = work.failed.iter().filter(|edit| edit.diff != diff);
    let also_failed = others.filter_map(|edit| edit.notes.lines().next()).map_into().collect();
    Ok(Attempt { candidate, notes, diff, also_failed, rollouts: work.rollouts, usage: work.usage })
}

impl<G: Ground> Work<'_, G> {
    async fn mend(&mut self, k: usize) -> Result<Option<(Candidate, Edit)>> {
        let numbers = (1..=k).map(|number| (self.aim.number - 1) * k + number);
        let proposers = numbers.flat_map(|number| {
            [LabelKind::General, LabelKind::Domain].map(|kind| kind.numbered(number))
        });
        self.edit_and_probe(proposers.collect()).await?;
        if !self.probes.is_empty() {
            self.edit_and_probe(vec![LabelKind::Composition.numbered(self.aim.number)]).await?;
        }
        // Of equals the shortest goes first: it costs least, and has the least that could do harm.
        let lead = &self.aim.targets[0].standing;
        let (hopeful, failed): (Vec<_>, Vec<_>) =
            self.probes.iter().rev().cloned().partition(|probe| lead.is_mended_by(&probe.sample));
        self.failed.extend(failed.into_iter().map(|probe| probe.edit));
        let hopeful = hopeful.into_iter().sorted_by(|a, b| {
            b.sample.score.total_cmp(&a.sample.score).then(a.edit.size.cmp(&b.edit.size))
        });
        for (place, probe) in hopeful.enumerate() {
            if place > 0 && self.aim.rollouts < self.rollouts + DECISIVE {
                break;
            }
            if let Some(candidate) = self.screen(&probe).await? {
                return Ok(Some((candidate, probe.edit)));
            }
            self.failed.extend(self.fault.is_none().then_some(probe.edit));
        }
        Ok(None)
    }

    /// Each harness that is new gets one rollout.
    async fn edit_and_probe(&mut self, labels: Vec<Label>) -> Result<()> {
        let (ground, Target { task, standing }) = (self.ground, &self.aim.targets[0]);
        let edits =
            each(labels.into_iter().map(|label| ground.edit(self.aim, label, &self.probes)))
                .await?;
        let edits =
            Vec::from_iter(edits.into_iter().filter_map(|edit| self.keep(edit, |edit| edit.usage)));
        let is_new =
            |harness: &String| self.probes.iter().all(|probe| probe.sample.harness != *harness);
        let new = edits
            .iter()
            .filter_map(|edit| Some((edit, edit.harness.as_ref().ok().filter(|it| is_new(it))?)));
        let new = Vec::from_iter(new.unique_by(|(_, harness)| *harness));
        let samples =
            each(new.iter().map(|(edit, harness)| {
                ground.run(task, harness, edit.label, Some(&standing.latest))
            }))
            .await?;
        self.rollouts += samples.len();
        for ((edit, _), sample) in new.into_iter().zip(samples) {
            let sample = self.keep(sample, |sample| sample.usage);
            self.probes.extend(sample.map(|sample| Probe { edit: edit.clone(), sample }));
        }
        self.edits.extend(edits);
        Ok(())
    }

    /// Runs the edit afresh, as its probe was chosen for having passed: on the same task, on another of its cause, and in
    /// case of doubt on the first again.
    async fn screen(&mut self, probe: &Probe) -> Result<Option<Candidate>> {
        let (aim, harness) = (self.aim, &probe.sample.harness);
        let (lead, mut tries) = (&aim.targets[0], [0, 0]);
        let mut samples = vec![(lead.task.clone(), probe.sample.clone())];
        for batch in [vec![lead, aim.targets.get(1).unwrap_or(lead)], vec![lead]] {
            let batch = &batch[..batch.len().min(aim.rollouts.saturating_sub(self.rollouts))];
            if tries.contains(&DECISIVE) {
                break;
            }
            let draws = (1..).map(|number| {
                LabelKind::Screen.numbered(10 * aim.number + samples.len() + number - 1)
            });
            let runs = batch.iter().zip(draws).map(|(target, draw)| {
                self.ground.run(&target.task, harness, draw, Some(&target.standing.latest))
            });
            let results = each(runs).await?;
            self.rollouts += results.len();
            for (target, sample) in batch.iter().zip(results) {
                let Some(sample) = self.keep(sample, |sample| sample.usage) else {
                    return Ok(None);
                };
                tries[usize::from(target.standing.is_mended_by(&sample))] += 1;
                samples.push((target.task.clone(), sample));
            }
        }
        let [failed, mended] = tries;
        Ok((mended >= failed).then(|| Candidate { harness: harness.clone(), samples }))
    }

    /// The gate screens a shorter harness.
    async fn shorten(&mut self) -> Result<Option<(Candidate, Edit)>> {
        let edit = unless_stopped(
            self.ground.edit(self.aim, LabelKind::Cut.numbered(self.aim.number), &[]).await,
        )?;
        let edit = self.keep(edit, |edit| edit.usage);
        self.edits.extend(edit.clone());
        Ok(edit.and_then(|edit| {
            Some((Candidate { harness: edit.harness.clone().ok()?, samples: Vec::new() }, edit))
        }))
    }

    /// Counts what a result has cost, or notes its fault.
    fn keep<T>(&mut self, result: Result<T, String>, usage: impl Fn(&T) -> Spend) -> Option<T> {
        let value = result.map_err(|fault| self.fault = Some(fault)).ok()?;
        self.usage = self.usage + usage(&value);
        Some(value)
    }

    /// Why no candidate came of it, with the edit that shows that.
    fn why_none(&self) -> (Result<Candidate, Decision>, Option<Edit>) {
        let with =
            |decision: Decision| self.edits.iter().find(|edit| edit.harness == Err(decision));
        let flawed = [Decision::Leaked, Decision::Invalid, Decision::NoEdit]
            .into_iter()
            .find_map(|it| Some((it, with(it)?)));
        match (&self.fault, self.probes.last(), flawed) {
            (None, Some(probe), _) => (Err(Decision::NotMended), Some(probe.edit.clone())),
            (None, None, Some((decision, edit))) => (Err(decision), Some(edit.clone())),
            _ => (Err(Decision::Fault), None),
        }
    }
}
