//! The words for what a task costs, and for a margin.

use std::fmt::{self, Display, Formatter};

use indicatif::HumanCount;

use crate::base::stats::amounts::Ratio;
use crate::base::stats::margin;
use crate::base::text::count;
use crate::gateway::model::dollars;
use crate::study::{Comparison, Cost};

/// A smaller change in cost stays out of a verdict's first line.
const NOTABLE: f64 = 0.05;

/// One line for each kind of cost that is known, with the rival's first.
pub fn lines(comparison: &Comparison) -> Vec<String> {
    let Comparison { base_cost, refined_cost, cost_ratio, .. } = comparison;
    let arms = [base_cost, refined_cost];
    let tokens = arms.map(|cost| (Some(cost.tokens as f64), cost.interval.tokens));
    let usd = arms.map(|cost| (cost.usd, cost.interval.usd));
    let seconds = arms.map(|cost| (cost.seconds, cost.interval.seconds));
    [
        line("tokens", tokens, cost_ratio.tokens, |it| HumanCount(it as u64).to_string()),
        line("dollars", usd, cost_ratio.usd, dollars),
        line("seconds", seconds, cost_ratio.seconds, |it| format!("{it:.1}")),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Each arm has its mean and the interval of that.
fn line(
    unit: &str,
    arms: [(Option<f64>, Option<[f64; 2]>); 2],
    ratio: Option<Ratio>,
    show: fn(f64) -> String,
) -> Option<String> {
    let [theirs, ours] = arms.map(|arm| match arm {
        (Some(mean), Some([low, high])) => {
            format!("{} ({} to {})", show(mean), show(low), show(high))
        }
        (mean, _) => mean.map_or("unknown".to_owned(), show),
    });
    let ratio = ratio.map(|Ratio { times, interval }| {
        let interval = interval.map(|[low, high]| format!(" (95% interval {low:.2} to {high:.2})"));
        format!(", {times:.2} times{}", interval.unwrap_or_default())
    });
    let is_known = arms.iter().any(|(mean, _)| mean.is_some_and(|mean| mean > 0.0));
    is_known.then(|| format!("{unit} for a task: {theirs} -> {ours}{}", ratio.unwrap_or_default()))
}

/// The sentence that stands beside the verdict, if the cost has changed.
pub fn headline(comparison: &Comparison) -> Option<String> {
    let ratios = comparison.cost_ratio;
    let (ratio, unit) = ratios.usd.zip(Some("dollars")).or(ratios.tokens.zip(Some("tokens")))?;
    let digits = if ratio.times < 1.5 { 2 } else { 1 };
    ((ratio.times - 1.0).abs() >= NOTABLE)
        .then(|| format!("A task took {:.digits$} times the {unit}.", ratio.times))
}

/// What a margin takes, beside the number of tasks that there are.
pub fn reach_of_margin(points: f64, tasks: usize) -> String {
    let margin::Needed { at_least, likely } = margin::tasks_for(points);
    let advice =
        if tasks < at_least { " These are too few: add tasks, or widen --margin." } else { "" };
    format!(
        "Ruling out a loss of {points} points takes {} if all are ties, and about {likely} if a fifth differ by chance.{advice}",
        count(at_least, "task")
    )
}

impl Display for Cost {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} tokens", HumanCount(self.tokens))?;
        self.usd.iter().try_for_each(|usd| write!(f, " ({})", dollars(*usd)))
    }
}
