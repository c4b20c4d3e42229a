//! What the scores of some tasks add up to. A task counts once, however many seeds ran it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::marks::{Arm, Marks};
use crate::judge::Score;
use crate::model::Spend;
use crate::stats::{Paired, mean};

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

/// On the tasks that have a score in both arms. `base` is whichever arm the answers are held against.
#[derive(Serialize)]
pub struct Comparison {
    pub tasks: usize,
    pub base: f64,
    pub refined: f64,
    #[serde(flatten)]
    pub paired: Paired,
    pub base_cost: Cost,
    pub refined_cost: Cost,
    // The wins, ties and losses under the names that programs may read them by.
    higher: usize,
    same: usize,
    lower: usize,
}

/// Of one answer, on average.
#[derive(Serialize)]
pub struct Cost {
    pub usd: Option<f64>,
    pub tokens: u64,
}

type Measure = fn(&Score) -> f64;

impl Figures {
    pub fn of(bench: &str, marks: &[&Marks]) -> Self {
        let mut by_task = BTreeMap::<_, Vec<_>>::new();
        marks
            .iter()
            .for_each(|marks| by_task.entry(&marks.summary.task_id).or_default().push(*marks));
        let tasks: Vec<_> = by_task.into_values().collect();
        let means = |measure: Measure| {
            tasks.iter().filter_map(move |seeds| {
                mean(seeds.iter().filter_map(|marks| mean_score(&marks.refined, measure)))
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
            against_base: Comparison::of(&tasks, |marks| &marks.base, Score::fraction),
            all_pass_against_base: Comparison::of(&tasks, |marks| &marks.base, all_pass)
                .filter(|_| bench == "lab"),
            against_control: Comparison::of(&tasks, |marks| &marks.control, Score::fraction),
            against_variant: Comparison::of(&tasks, |marks| &marks.rival, Score::fraction),
        }
    }

    /// Each with what it is against.
    pub fn comparisons(&self) -> impl Iterator<Item = (&'static str, &Comparison)> {
        let all = [
            ("base", &self.against_base),
            ("base-all-pass", &self.all_pass_against_base),
            ("control", &self.against_control),
            ("variant", &self.against_variant),
        ];
        all.into_iter().filter_map(|(name, comparison)| Some((name, comparison.as_ref()?)))
    }
}

fn saw_check(seeds: &[&Marks]) -> bool {
    seeds.iter().any(|marks| marks.saw_check)
}

impl Comparison {
    fn of(
        tasks: &[Vec<&Marks>],
        other: for<'m> fn(&'m Marks) -> &'m Arm,
        measure: Measure,
    ) -> Option<Self> {
        let (mut pairs, mut shared) = (Vec::new(), Vec::new());
        for seeds in tasks.iter().filter(|seeds| !saw_check(seeds)) {
            let arms = seeds.iter().map(|marks| [other(marks), &marks.refined]);
            let arms: Vec<_> = arms.filter(|arms| arms.iter().all(|arm| !arm.is_empty())).collect();
            let side =
                |side: usize| mean(arms.iter().filter_map(|arms| mean_score(arms[side], measure)));
            pairs.extend(side(0).zip(side(1)));
            shared.extend(arms);
        }

        let cost = |side: usize| {
            Cost::of(shared.iter().flat_map(|arms| arms[side]).map(|(_, cost)| *cost))
        };
        Self::of_pairs(&pairs, cost(0), cost(1))
    }

    /// Each pair is one task's scores, the base's first.
    pub fn of_pairs(pairs: &[(f64, f64)], base_cost: Cost, refined_cost: Cost) -> Option<Self> {
        let paired =
            Paired::of(&Vec::from_iter(pairs.iter().map(|(base, refined)| refined - base)))?;
        Some(Self {
            tasks: pairs.len(),
            base: percent(pairs.iter().map(|pair| pair.0))?,
            refined: percent(pairs.iter().map(|pair| pair.1))?,
            base_cost,
            refined_cost,
            higher: paired.wins,
            same: paired.ties,
            lower: paired.losses,
            paired,
        })
    }
}

impl Cost {
    pub fn of(answers: impl Iterator<Item = Spend> + Clone) -> Self {
        let (count, total) = (answers.clone().count().max(1), answers.sum::<Spend>());
        Self {
            usd: total.usd().map(|usd| usd / count as f64),
            tokens: total.tokens.total() / count as u64,
        }
    }
}

fn mean_score(arm: &Arm, measure: Measure) -> Option<f64> {
    mean(arm.iter().map(|(score, _)| measure(score)))
}

pub fn percent(fractions: impl Iterator<Item = f64>) -> Option<f64> {
    mean(fractions).map(|mean| 100.0 * mean)
}
