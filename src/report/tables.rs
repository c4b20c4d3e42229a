//! Comparisons in words and in columns.

use std::fmt::{self, Display, Formatter};

use indicatif::HumanCount;

use super::figures::{Comparison, Cost, Figures};
use crate::model::dollars;
use crate::stats::{LEAST_DIFFERING, Paired, Verdict};
use crate::text::{count, length};

const COLUMNS: [&str; 9] = [
    "tasks",
    "base",
    "refined",
    "gain",
    "95% interval",
    "p",
    "win/tie/loss",
    "verdict",
    "a task costs",
];

impl Comparison {
    pub fn in_lines(&self) -> Vec<String> {
        let Self { tasks, base, refined, paired, base_cost, refined_cost, .. } = self;
        let Paired { difference, interval: [low, high], wins, ties, losses, verdict, .. } = *paired;
        let mut lines = vec![
            format!(
                "{verdict}: {base:.2} -> {refined:.2} on {}; {}, {}, {losses} {}",
                count(*tasks, "shared task"),
                count(wins, "win"),
                count(ties, "tie"),
                if losses == 1 { "loss" } else { "losses" }
            ),
            format!(
                "{difference:+.2} points, 95% interval {low:+.2} to {high:+.2}, p {}",
                p_of(paired)
            ),
        ];
        if base_cost.tokens + refined_cost.tokens > 0 {
            lines.push(format!("a task costs {base_cost} -> {refined_cost}"));
        }
        if wins + losses < LEAST_DIFFERING {
            lines.push(format!("a verdict takes at least {LEAST_DIFFERING} tasks that differ"));
        } else if verdict != Verdict::Unclear && (low..=high).contains(&0.0) {
            lines.push("the interval still holds 0: it allows for a rare large swing".to_owned());
        }
        lines
    }

    fn cells(&self) -> [String; COLUMNS.len()] {
        let Paired { difference, interval: [low, high], wins, ties, losses, verdict, .. } =
            self.paired;
        let cost = &self.refined_cost;
        [
            self.tasks.to_string(),
            format!("{:.2}", self.base),
            format!("{:.2}", self.refined),
            format!("{difference:+.2}"),
            format!("{low:+.1} to {high:+.1}"),
            p_of(&self.paired).replace("= ", ""),
            format!("{wins}/{ties}/{losses}"),
            verdict.to_string(),
            cost.usd.map_or_else(|| cost.to_string(), dollars),
        ]
    }
}

fn p_of(paired: &Paired) -> String {
    if paired.p < 0.0001 { "< 0.0001".to_owned() } else { format!("= {:.4}", paired.p) }
}

impl Display for Cost {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} tokens", HumanCount(self.tokens))?;
        self.usd.iter().try_for_each(|usd| write!(f, " ({})", dollars(*usd)))
    }
}

/// A row for each name. Those that have no comparison show their score.
pub fn write_table(
    f: &mut Formatter<'_>,
    rows: &[(String, &Figures, Option<&Comparison>)],
) -> fmt::Result {
    let name_width = rows.iter().map(|(name, ..)| length(name).min(40)).max().unwrap_or(0);
    let cells: Vec<_> =
        rows.iter().map(|(.., comparison)| comparison.map(Comparison::cells)).collect();
    let head = COLUMNS.map(str::to_owned);
    let aligned = |row: &[String; COLUMNS.len()]| {
        let width =
            |at: usize| cells.iter().flatten().chain([&head]).map(|row| row[at].len()).max();
        let padded =
            row.iter().enumerate().map(|(at, cell)| format!("{cell:>0$}", width(at).unwrap_or(0)));
        padded.collect::<Vec<_>>().join("  ")
    };
    if cells.iter().any(Option::is_some) {
        writeln!(f, "    {:name_width$}  {}", "", aligned(&head))?;
    }
    rows.iter().zip(&cells).try_for_each(|((name, figures, _), cells)| {
        let row = cells.as_ref().map_or_else(|| figures.to_string(), aligned);
        writeln!(f, "    {name:<name_width$}  {row}")
    })
}
