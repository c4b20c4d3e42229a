//! What an evaluation adds up to.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::figures::{Comparison, Cost};
use crate::stats::{self, Paired, Verdict};
use crate::store::FormatVersion;
use crate::study::evaluation::{Evaluation, Pair, Sample};
use crate::text::{count, some_names};

#[derive(Serialize)]
pub struct Finding {
    format_version: FormatVersion,
    #[serde(flatten)]
    pub paired: Paired,
    held_out: bool,
    /// Those with a score in both arms.
    tasks: usize,
    planned_tasks: usize,
    repeats: usize,
    harness: Arm,
    against: Arm,
    /// How many tasks had neither check nor judge, and were compared blind.
    compared_blind: usize,
    /// On `unclear`: about how many more would settle it.
    more_tasks: Option<usize>,
    left_out: Vec<String>,
    unscored: Vec<(String, String)>,
    pairs: Vec<Pair>,
    #[serde(skip)]
    lines: Vec<String>,
}

#[derive(Serialize)]
struct Arm {
    name: String,
    score: f64,
    /// Of one rollout.
    cost: Cost,
}

impl Finding {
    /// `None` if no task has a score in both arms. `names` has the harness under test first.
    pub fn of(
        evaluation: Evaluation,
        sample: &Sample,
        names: [String; 2],
        repeats: usize,
    ) -> Option<Self> {
        let Evaluation { pairs, unscored, .. } = evaluation;
        let by_task = || pairs.chunk_by(|a, b| a.task == b.task);
        let mean = |repeats: &[Pair], arm: usize| {
            repeats.iter().map(|pair| pair.scores[arm]).sum::<f64>() / repeats.len() as f64
        };
        let means: Vec<_> = by_task().map(|repeats| (mean(repeats, 1), mean(repeats, 0))).collect();
        let cost = |arm: usize| Cost::of(pairs.iter().map(|pair| pair.usage[arm]));
        let comparison = Comparison::of_pairs(&means, cost(1), cost(0))?;
        let mut lines = comparison.in_lines();
        let differences: Vec<_> =
            means.iter().map(|(against, harness)| harness - against).collect();
        let more =
            (comparison.paired.verdict == Verdict::Unclear).then(|| stats::to_settle(&differences));
        lines.extend(more.map(|(tasks, points)| {
            format!(
                "about {} would settle a difference of {points:.0} points",
                count(tasks, "more task")
            )
        }));
        let [harness, against] = names;
        Some(Self {
            format_version: FormatVersion,
            held_out: sample.held_out,
            tasks: comparison.tasks,
            planned_tasks: sample.tasks.len(),
            repeats,
            harness: Arm {
                name: harness,
                score: comparison.refined,
                cost: comparison.refined_cost,
            },
            against: Arm { name: against, score: comparison.base, cost: comparison.base_cost },
            paired: comparison.paired,
            compared_blind: by_task().filter(|repeats| repeats[0].is_blind).count(),
            more_tasks: more.map(|(tasks, _)| tasks),
            left_out: sample.left_out.clone(),
            unscored,
            pairs,
            lines,
        })
    }

    pub fn has_gaps(&self) -> bool {
        !self.unscored.is_empty()
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let tasks = match self.held_out {
            true => "on held-out tasks",
            false => "on tasks that are NOT held out, since a harness was made from them",
        };
        let repeats =
            if self.repeats > 1 { format!(", {} times each", self.repeats) } else { String::new() };
        write!(
            f,
            "{} against {}, {tasks}{repeats}:\n  {}",
            self.harness.name,
            self.against.name,
            self.lines.join("\n  ")
        )?;
        if self.compared_blind > 0 {
            write!(
                f,
                "\n{} had neither a check nor a judge. The improver compared their deliverables blind and in both\n\
                 orders, so those scores are its preference: 100 for a win in both, 50 for neither.",
                count(self.compared_blind, "task")
            )?;
        }
        if self.tasks < self.planned_tasks {
            let missing = self.planned_tasks - self.tasks;
            write!(
                f,
                "\nNot counted, for lack of a score in both arms: {missing} of {}.",
                count(self.planned_tasks, "task")
            )?;
        }
        if !self.left_out.is_empty() {
            write!(
                f,
                "\nLeft out, as a harness was made from them or they repeat another task: {}.",
                some_names(&self.left_out)
            )?;
        }
        Ok(())
    }
}
