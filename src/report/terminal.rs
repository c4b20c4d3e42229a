//! The report as plain text.

use std::fmt::{self, Display, Formatter};

use super::figures::Figures;
use super::line::{Line, Picks};
use super::tables::write_table;
use super::totals::Report;
use crate::base::text::count;
use crate::gateway::budget::Bill;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.title)?;
        if !self.flags.is_empty() {
            writeln!(f, "Run with {}", self.flags.join(", "))?;
        }
        let rival = self.against.as_deref().unwrap_or_default();
        self.lines.iter().try_for_each(|line| writeln!(f).and_then(|()| line.write(f, rival)))?;
        if self.lines.iter().any(|line| line.k != self.lines[0].k) {
            writeln!(f, "\nScaling, against base:")?;
            let rows = self.lines.iter().map(|Line { mode, k, figures, .. }| {
                (format!("{mode} k={k}"), figures, figures.against_base.as_ref())
            });
            write_table(f, &Vec::from_iter(rows))?;
        }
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
        if self.lines.iter().any(|line| line.figures.against_control.is_some()) {
            writeln!(
                f,
                "The control is the selector's pick among as many base rollouts as the method has. A gain over the\n\
                 base that is none over the control may come from more tries alone."
            )?;
        } else if self.lines.iter().any(|line| line.figures.against_base.is_some()) {
            writeln!(
                f,
                "The base had one try, and the method several. `run --control` adds a rival that has as many."
            )?;
        }
        write!(
            f,
            "These scores are for the tasks that were refined, and say nothing of tasks that the harness has not seen."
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

impl Line {
    fn write(&self, f: &mut Formatter<'_>, rival: &str) -> fmt::Result {
        let mut head = vec![self.figures.to_string()];
        let remarks =
            [(self.delivered_nothing, "delivered nothing"), (self.timed_out, "ran out of time")];
        for (number, what) in remarks.iter().filter(|(number, _)| *number > 0) {
            head.push(format!("{number} {what}"));
        }
        writeln!(f, "{} k={}: {}", self.mode, self.k, head.join(", "))?;
        self.write_comparisons(f, rival)?;
        if let Some(judge) = &self.judge {
            let batch = self.judge_batch.map(|size| {
                format!(", with --judge-batch {size}, which is not the official measure")
            });
            writeln!(f, "  judge            {judge}{}", batch.unwrap_or_default())?;
        }
        if !self.harnesses.is_empty() {
            let harnesses: Vec<_> =
                self.harnesses.iter().map(|(what, number)| format!("{number} {what}")).collect();
            writeln!(f, "  harnesses        {}", harnesses.join(", "))?;
        }
        let Picks { finals, candidates, bases } = self.picks;
        write!(
            f,
            "  picks            {}, {}, {}",
            count(finals, "final"),
            count(candidates, "candidate"),
            count(bases, "base")
        )?;
        match self.fell_back_stages {
            0 => writeln!(f),
            stages => writeln!(f, "; {} fell back", count(stages, "stage")),
        }?;
        if self.domains.len() > 1 {
            self.write_domains(f, rival)?;
        }
        Ok(())
    }

    fn write_comparisons(&self, f: &mut Formatter<'_>, rival: &str) -> fmt::Result {
        let Figures { checks_seen, graded, .. } = self.figures;
        if checks_seen > 0 {
            let tasks = count(checks_seen, "task");
            writeln!(
                f,
                "  --use-checks     no gain is claimed on {tasks} whose checks were used in refining"
            )?;
        }
        if self.figures.against_base.is_none() && checks_seen < graded {
            writeln!(
                f,
                "  against base     not known; to score the base rollouts: {} --bases",
                self.judge_command
            )?;
        }
        self.figures.comparisons().try_for_each(|(against, comparison)| {
            let lines = comparison.in_lines().join("\n                   ");
            writeln!(f, "  {:<15}  {lines}", against.in_words(rival))
        })
    }

    fn write_domains(&self, f: &mut Formatter<'_>, rival: &str) -> fmt::Result {
        let mut kinds: Vec<_> =
            self.figures.comparisons().map(|(against, _)| Some(against)).collect();
        // A table of the scores alone is added where no other table has them all.
        let is_whole = self
            .figures
            .against_base
            .as_ref()
            .is_some_and(|shared| shared.tasks == self.figures.graded + self.figures.ungraded);
        if !is_whole || self.figures.pooled.or(self.figures.all_pass).is_some() {
            kinds.insert(0, None);
        }
        kinds.into_iter().try_for_each(|kind| {
            let against = kind.map(|against| format!(", {}", against.in_words(rival)));
            writeln!(f, "  by domain{}", against.unwrap_or_default())?;
            let rows = self.domains.iter().map(|(name, figures)| {
                let found = figures.comparisons().find(|(against, _)| Some(*against) == kind);
                (name.clone(), figures, found.map(|(_, comparison)| comparison))
            });
            write_table(f, &Vec::from_iter(rows))
        })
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
