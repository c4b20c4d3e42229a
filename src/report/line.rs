//! One line of a report: what the tasks of one k and one mode add up to.

use std::collections::BTreeMap;

use serde::Serialize;

use super::figures::Figures;
use super::stored_run::TaskScores;
use crate::base::store::layout::{Identity, Mode};
use crate::formats::trajectory::Outcome;
use crate::judge::Raw;
use crate::method::records::Refinement;

#[derive(Serialize)]
pub struct Line {
    pub(super) k: usize,
    pub(super) mode: Mode,
    #[serde(flatten)]
    pub(super) figures: Figures,
    pub(super) domains: BTreeMap<String, Figures>,
    pub(super) judge: Option<String>,
    /// How many criteria went in one call, if more than one did.
    pub(super) judge_batch: Option<usize>,
    pub(super) picks: Picks,
    pub(super) fell_back_stages: usize,
    pub(super) harnesses: BTreeMap<Refinement, usize>,
    pub(super) delivered_nothing: usize,
    pub(super) timed_out: usize,
    /// The command that judges this run, and no other.
    #[serde(skip)]
    pub(super) judge_command: String,
}

#[derive(Default, Serialize)]
pub(super) struct Picks {
    pub(super) finals: usize,
    pub(super) candidates: usize,
    pub(super) bases: usize,
}

impl Line {
    pub(super) fn new(identity: &Identity, mode: Mode, scored: &[TaskScores]) -> Self {
        let mut by_domain = BTreeMap::<_, Vec<_>>::new();
        scored
            .iter()
            .for_each(|scored| by_domain.entry(&scored.summary.domain).or_default().push(scored));
        let figures = |scored: &[&TaskScores]| Figures::of(&identity.bench, scored);
        let mut line = Self {
            k: identity.k,
            mode,
            figures: figures(&Vec::from_iter(scored)),
            domains: by_domain
                .into_iter()
                .map(|(domain, scored)| (domain.to_owned(), figures(&scored)))
                .collect(),
            judge: measurements(scored).find_map(|raw| raw.judge.clone()),
            judge_batch: measurements(scored).find_map(|raw| raw.judge_batch),
            picks: Picks::default(),
            fell_back_stages: 0,
            harnesses: BTreeMap::new(),
            delivered_nothing: 0,
            timed_out: 0,
            judge_command: format!("harness2 judge {}", identity.flags()),
        };
        for TaskScores { summary, .. } in scored {
            let record = &summary.modes[&mode];
            line.fell_back_stages += record.fell_back.len();
            if let Some(refinement) = record.refinement {
                *line.harnesses.entry(refinement).or_default() += 1;
            }
            let Some(answer) = summary.answer(mode) else { continue };
            match (answer.chosen_is_base, record.finals.contains(&answer.chosen_label)) {
                (true, _) => line.picks.bases += 1,
                (false, true) => line.picks.finals += 1,
                (false, false) => line.picks.candidates += 1,
            }
            line.delivered_nothing += usize::from(!answer.delivered);
            line.timed_out += usize::from(answer.outcome == Outcome::TimedOut);
        }
        line
    }
}

/// How each score was made, those of the other arms included.
pub(super) fn measurements<'a>(scored: &'a [TaskScores]) -> impl Iterator<Item = &'a Raw> {
    scored
        .iter()
        .flat_map(|scored| [&scored.refined, &scored.base, &scored.control, &scored.rival])
        .flat_map(|arm| &arm.answers)
        .map(|(score, _)| &score.raw)
}
