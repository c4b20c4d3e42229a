//! The report as plain text.

use std::fmt::{self, Display, Formatter};

use super::{Comparison, Line, Picks, Report};
use crate::budget::Bill;
use crate::text::count;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.title)?;
        self.lines.iter().try_for_each(|line| write!(f, "\n{line}"))?;
        writeln!(f)?;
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
        let score = self.score.map_or("no score".to_owned(), |score| format!("score {score:.2}"));
        let mut head = vec![score, format!("{} graded", self.graded)];
        let remarks = [
            (self.ungraded, "ungraded"),
            (self.delivered_nothing, "delivered nothing"),
            (self.timed_out, "ran out of time"),
        ];
        head.extend(
            remarks
                .iter()
                .filter(|(number, _)| *number > 0)
                .map(|(number, what)| format!("{number} {what}")),
        );
        writeln!(f, "{} k={}: {}", self.mode, self.k, head.join(", "))?;
        match &self.against_base {
            Some(Comparison { tasks, base, refined, higher, same, lower }) => writeln!(
                f,
                "  against base  {base:.2} -> {refined:.2} on {}: {higher} higher, {same} the same, {lower} lower",
                count(*tasks, "shared task")
            )?,
            None => writeln!(
                f,
                "  against base  not known; `harness2 judge --bases` scores the base rollouts"
            )?,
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
        }
    }
}
