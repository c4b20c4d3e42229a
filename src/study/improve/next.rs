//! `improve --next`: a further run that goes on from the last adopted harness, with the record of its edits.

use super::record::Record;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::{Identity, Layout};
use crate::formats::harness::export::Learned;
use crate::study::climb::{Decision, Round};
use crate::study::harness::Harness;
use crate::study::history;
use crate::study::setup::Setup;
use crate::study::verdict::Verdict;
use crate::tasks::kinship::Kinship;

pub struct Next {
    pub layout: Layout,
    /// The harness to begin with, unless that is the user's own seed.
    pub seed: Option<Harness>,
    pub earlier: Vec<Round>,
    /// The tasks that may not be sealed: those of every earlier verdict, and those that were learned from.
    pub used: Learned,
}

impl Next {
    /// The first run, which follows none.
    pub fn first(layout: Layout) -> Self {
        Self { layout, seed: None, earlier: Vec::new(), used: Learned::default() }
    }

    /// The run after the last one that has a verdict. Until the tasks change, it is the same run again.
    pub fn after(first: &Layout, setup: &Setup, settings: &Settings) -> Result<Self> {
        let layout = |number: usize| {
            let name = first.identity.variant.as_deref().unwrap_or("improve");
            let variant = if number == 1 {
                first.identity.variant.clone()
            } else {
                Some(format!("{name}.{number}"))
            };
            Layout::new(&settings.runs_dir(), Identity { variant, ..first.identity.clone() })
        };
        // A seed that has all the lessons of a harness is that harness as the user has applied it, and maybe edited since.
        let has_lessons = |of: &Learned| {
            of.tasks.keys().all(|task| setup.seed.ancestry.learned.tasks.contains_key(task))
        };
        let (mut finished, tasks) = (Vec::new(), Kinship::of(setup.bench.as_ref())?.fingerprint());
        for (number, layout) in (1..).map(|number| (number, layout(number))) {
            let (verdict, record) =
                (files::read_json::<Verdict>(&layout.verdict())?, Record::load(&layout)?);
            let is_applied = |record: &Record| {
                record.climb.seed != setup.seed.tree.fingerprint() && has_lessons(&record.learned)
            };
            let is_this_one = number > 1
                && record.as_ref().is_some_and(|it| it.tasks == tasks && !is_applied(it));
            let Some(verdict) = verdict.filter(|_| !is_this_one) else { break };
            finished.push((layout, verdict, record.unwrap_or_default()));
        }
        if finished.is_empty() {
            return Err(Error::fatal("there is no finished `improve` to go on from")
                .hint("run it without --next first"));
        }
        let mut next = Self::first(layout(finished.len() + 1));
        next.used = history::seen(&next.layout, Some(&next.layout.run_dir()));
        for (layout, verdict, record) in finished {
            next.used.add(record.learned);
            let adopted = verdict.measurement().filter(|_| verdict.recommended);
            next.earlier.extend(verdict.rounds.iter().cloned().map(|round| match round.decision {
                Decision::Kept if adopted.is_none() => {
                    Round { decision: Decision::Unproven, ..round }
                }
                _ => round,
            }));
            if let Some(measured) = adopted {
                let own = measured
                    .look
                    .as_ref()
                    .map(|look| layout.run_dir().join("distilled").join(&look.harnesses[0]));
                let dir = own.unwrap_or(measured.harness.name.clone().into());
                next.seed =
                    Some(Harness::load("--next", &dir, setup.solver.substrate.name(), settings)?);
            }
        }
        next.seed.take_if(|adopted| has_lessons(&adopted.ancestry.learned));
        Ok(next)
    }
}
