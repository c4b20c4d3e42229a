//! Comparisons in columns.

use std::fmt::{self, Formatter};

use super::figures::Figures;
use super::verdict::p_of;
use crate::base::stats::Paired;
use crate::base::text::length;
use crate::gateway::model::dollars;
use crate::study::Comparison;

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
