//! What the scores of some tasks add up to. A task counts once, however many seeds ran it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::stored_run::{Arm, TaskScores};
use crate::base::stats::mean;
use crate::judge::Score;
use crate::study::{ByUnit, Comparison, Costs, TaskResult, percent};

/// Each figure is out of 100.
#[derive(Serialize)]
pub struct Figures {
    pub graded: usize,
    pub ungraded: usize,
    /// The mean over graded tasks, each weighing the same. LAB calls it Partial.
    pub score: Option<f64>,
    /// On LAB: the share of graded tasks that met every criterion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_pass: Option<f64>,
    /// On JobBench: all weight earned over all weight, as its leaderboard has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pooled: Option<f64>,
    /// Tasks whose checks were used in refining. They are in no comparison.
    pub checks_seen: usize,
    pub against_base: Option<Comparison>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_pass_against_base: Option<Comparison>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against_control: Option<Comparison>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against_variant: Option<Comparison>,
}

/// What the refined answers are compared with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Against {
    Base,
    BaseOnAllPass,
    Control,
    Variant,
}

impl Against {
    /// `rival` is the name of the variant.
    pub fn in_words(self, rival: &str) -> String {
        match self {
            Self::Base => "against base".to_owned(),
            Self::BaseOnAllPass => "on All-pass".to_owned(),
            Self::Control => "against control".to_owned(),
            Self::Variant => format!("against {rival}"),
        }
    }
}

type Measure = fn(&Score) -> f64;

impl Figures {
    pub fn of(bench: &str, scored: &[&TaskScores]) -> Self {
        let mut by_task = BTreeMap::<_, Vec<_>>::new();
        for task in scored {
            by_task.entry(&task.summary.task_id).or_default().push(*task);
        }
        let tasks: Vec<_> = by_task.into_values().collect();
        let means = |measure: Measure| {
            tasks.iter().filter_map(move |seeds| {
                mean(seeds.iter().filter_map(|scored| mean_score(&scored.refined, measure)))
            })
        };
        let (graded, all_pass): (_, Measure) =
            (means(Score::fraction).count(), |score| f64::from(score.all_pass));
        let pooled = means(|score| score.n_passed).sum::<f64>()
            / means(|score| score.n_criteria).sum::<f64>();
        Self {
            graded,
            ungraded: tasks.len() - graded,
            score: percent(means(Score::fraction)),
            all_pass: percent(means(all_pass)).filter(|_| bench == "lab"),
            pooled: (bench == "jb" && graded > 0).then_some(100.0 * pooled),
            checks_seen: tasks.iter().filter(|seeds| saw_check(seeds)).count(),
            against_base: compare(&tasks, |scored| &scored.base, Score::fraction),
            all_pass_against_base: compare(&tasks, |scored| &scored.base, all_pass)
                .filter(|_| bench == "lab"),
            against_control: compare(&tasks, |scored| &scored.control, Score::fraction),
            against_variant: compare(&tasks, |scored| &scored.rival, Score::fraction),
        }
    }

    /// Each comparison that there is, with what it is against.
    pub fn comparisons(&self) -> impl Iterator<Item = (Against, &Comparison)> {
        let all = [
            (Against::Base, &self.against_base),
            (Against::BaseOnAllPass, &self.all_pass_against_base),
            (Against::Control, &self.against_control),
            (Against::Variant, &self.against_variant),
        ];
        all.into_iter().filter_map(|(name, comparison)| Some((name, comparison.as_ref()?)))
    }
}

fn saw_check(seeds: &[&TaskScores]) -> bool {
    seeds.iter().any(|scored| scored.saw_check)
}

fn compare(
    tasks: &[Vec<&TaskScores>],
    other: for<'m> fn(&'m TaskScores) -> &'m Arm,
    measure: Measure,
) -> Option<Comparison> {
    let (mut results, mut costs) = (Vec::new(), Vec::new());
    for seeds in tasks.iter().filter(|seeds| !saw_check(seeds)) {
        let arms = seeds.iter().map(|scored| [other(scored), &scored.refined]);
        let lacks_one = |[a, b]: [&Arm; 2]| a.has_failed && !b.answers.is_empty();
        let is_one_sided = arms.clone().any(|[a, b]| lacks_one([a, b]) || lacks_one([b, a]));
        let arms: Vec<_> =
            arms.filter(|arms| arms.iter().all(|arm| !arm.answers.is_empty())).collect();
        let side =
            |side: usize| mean(arms.iter().filter_map(|arms| mean_score(arms[side], measure)));
        results.push(TaskResult { scores: side(0).zip(side(1)), is_one_sided });
        let cost = |side: usize| {
            let answers = arms.iter().flat_map(|arms| &arms[side].answers);
            ByUnit::mean_of(answers.map(|(_, cost)| (*cost, None)))
        };
        costs.extend((!arms.is_empty()).then(|| [cost(1), cost(0)]));
    }
    Comparison::of_tasks(&results, Costs::of(&costs))
}

fn mean_score(arm: &Arm, measure: Measure) -> Option<f64> {
    mean(arm.answers.iter().map(|(score, _)| measure(score)))
}
