//! The report as plain text.

use std::fmt::{self, Display, Formatter};

use super::figures::{Comparison, Figures};
use super::{Line, Picks, Report};
use crate::budget::Bill;
use crate::text::{count, length};

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.title)?;
        self.lines.iter().try_for_each(|line| write!(f, "\n{line}"))?;
        writeln!(f)?;
        if self.lines.iter().any(|line| line.figures.pooled.is_some()) {
            writeln!(
                f,
                "The mean weighs every task the same, as the paper does. The pooled figure is all weight earned\nover all weight, as JobBench's leaderboard has it."
            )?;
        }
        if self.lines.iter().any(|line| line.figures.all_pass.is_some()) {
            writeln!(
                f,
                "Partial is the mean share of criteria met. All-pass is the share of tasks that met them all."
            )?;
        }
        if let Some(gap) = self.noise_floor {
            writeln!(
                f,
                "Noise floor: {gap:.2} points. At k=1 both modes are one procedure, so their gap is chance."
            )?;
        }
        write_bill(f, &self.bill)?;
        write!(
            f,
            "These scores are for the tasks that were refined, each with 4k rollouts. They are not tested\n\
             for significance, and say nothing of tasks that the harness has not seen."
        )
    }
}

fn write_bill(f: &mut Formatter<'_>, bill: &Bill) -> fmt::Result {
    writeln!(f, "The bill, discarded attempts included:")?;
    let roles =
        bill.by_role.iter().map(|(role, usage)| (format!("{role:?}").to_lowercase(), usage));
    for (name, usage) in roles.chain([("total".to_owned(), &bill.total)]) {
        writeln!(f, "  {name:<10}{:>12}  {usage}", count(usage.calls as usize, "call"))?;
    }
    if bill.unmetered_calls > 0 {
        let calls = count(bill.unmetered_calls as usize, "call");
        writeln!(
            f,
            "  The usage of {calls} never arrived whole. Against a cap, each counts at its worst case."
        )?;
    }
    writeln!(f)
}

impl Display for Line {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut head = vec![self.figures.to_string()];
        let remarks =
            [(self.delivered_nothing, "delivered nothing"), (self.timed_out, "ran out of time")];
        head.extend(
            remarks
                .iter()
                .filter(|(number, _)| *number > 0)
                .map(|(number, what)| format!("{number} {what}")),
        );
        writeln!(f, "{} k={}: {}", self.mode, self.k, head.join(", "))?;
        match (&self.figures.against_base, &self.figures.all_pass_against_base) {
            (Some(partial), Some(all_pass)) => writeln!(
                f,
                "  against base  Partial {partial}\n                All-pass {all_pass}"
            )?,
            (Some(comparison), None) => writeln!(f, "  against base  {comparison}")?,
            (None, _) => writeln!(
                f,
                "  against base  not known; `harness2 judge --bases` scores the base rollouts"
            )?,
        }
        if let Some(judge) = &self.judge {
            let batch = self.judge_batch.map(|size| {
                format!(", with --judge-batch {size}, which is not the official measure")
            });
            writeln!(f, "  judge         {judge}{}", batch.unwrap_or_default())?;
        }
        if !self.harnesses.is_empty() {
            let harnesses: Vec<_> =
                self.harnesses.iter().map(|(what, number)| format!("{number} {what}")).collect();
            writeln!(f, "  harnesses     {}", harnesses.join(", "))?;
        }
        let Picks { finals, candidates, bases } = self.picks;
        write!(
            f,
            "  picks         {}, {}, {}",
            count(finals, "final"),
            count(candidates, "candidate"),
            count(bases, "base")
        )?;
        match self.fell_back_stages {
            0 => writeln!(f),
            stages => writeln!(f, "; {} fell back", count(stages, "stage")),
        }?;
        if self.domains.len() > 1 {
            writeln!(f, "  by domain")?;
            let width = self.domains.keys().map(|name| length(name).min(40)).max().unwrap_or(0);
            for (name, figures) in &self.domains {
                let shared = figures.against_base.as_ref().map(
                    |Comparison { tasks, base, refined, .. }| {
                        format!("; base {base:.2} -> {refined:.2} on {tasks}")
                    },
                );
                writeln!(f, "    {name:<width$}  {figures}{}", shared.unwrap_or_default())?;
            }
        }
        Ok(())
    }
}

impl Display for Figures {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match (self.score, self.all_pass, self.pooled) {
            (None, ..) => write!(f, "no score"),
            (Some(partial), Some(all_pass), _) => {
                write!(f, "Partial {partial:.2}, All-pass {all_pass:.2}")
            }
            (Some(mean), _, Some(pooled)) => write!(f, "mean {mean:.2}, pooled {pooled:.2}"),
            (Some(score), ..) => write!(f, "score {score:.2}"),
        }?;
        write!(f, ", {} graded", self.graded)?;
        if self.ungraded > 0 { write!(f, ", {} ungraded", self.ungraded) } else { Ok(()) }
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { tasks, base, refined, higher, same, lower } = self;
        let tasks = count(*tasks, "shared task");
        write!(
            f,
            "{base:.2} -> {refined:.2} on {tasks}: {higher} higher, {same} the same, {lower} lower"
        )
    }
}
