//! What the scores of some tasks add up to.

use serde::Serialize;

use crate::judge::Score;

/// One task's score, and those of its base rollouts.
pub struct Marks<'a> {
    pub domain: &'a str,
    pub refined: Option<Score>,
    pub bases: Vec<&'a Score>,
}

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
    pub against_base: Option<Comparison>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_pass_against_base: Option<Comparison>,
}

/// On the tasks that have both a base score and a refined one.
#[derive(Serialize)]
pub struct Comparison {
    pub tasks: usize,
    pub base: f64,
    pub refined: f64,
    pub higher: usize,
    pub same: usize,
    pub lower: usize,
}

impl Figures {
    pub fn of(bench: &str, tasks: &[&Marks]) -> Self {
        let scores = || tasks.iter().filter_map(|task| task.refined.as_ref());
        let (graded, all_pass) = (scores().count(), |score: &Score| f64::from(score.all_pass));
        let total = |part: fn(&Score) -> f64| scores().map(part).sum::<f64>();
        let pooled = 100.0 * total(|score| score.n_passed) / total(|score| score.n_criteria);
        Self {
            graded,
            ungraded: tasks.len() - graded,
            score: percent(scores().map(Score::fraction)),
            all_pass: percent(scores().map(all_pass)).filter(|_| bench == "lab"),
            pooled: (bench == "jb" && graded > 0).then_some(pooled),
            against_base: Comparison::of(tasks, Score::fraction),
            all_pass_against_base: Comparison::of(tasks, all_pass).filter(|_| bench == "lab"),
        }
    }
}

impl Comparison {
    fn of(tasks: &[&Marks], measure: fn(&Score) -> f64) -> Option<Self> {
        const TIE: f64 = 1e-9;
        let pair = |task: &&Marks| {
            mean(task.bases.iter().copied().map(measure)).zip(task.refined.as_ref().map(measure))
        };
        let pairs: Vec<_> = tasks.iter().filter_map(pair).collect();
        let higher = pairs.iter().filter(|(base, refined)| refined - base > TIE).count();
        let lower = pairs.iter().filter(|(base, refined)| base - refined > TIE).count();
        Some(Self {
            tasks: pairs.len(),
            base: percent(pairs.iter().map(|pair| pair.0))?,
            refined: percent(pairs.iter().map(|pair| pair.1))?,
            higher,
            same: pairs.len() - higher - lower,
            lower,
        })
    }
}

pub fn percent(fractions: impl Iterator<Item = f64>) -> Option<f64> {
    mean(fractions).map(|mean| 100.0 * mean)
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0u32, 0.0), |(count, sum), value| (count + 1, sum + value));
    (count > 0).then(|| sum / f64::from(count))
}
