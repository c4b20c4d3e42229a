//! The words of a verdict. The terminal, Markdown and the page all show these, and no others.

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use serde::Serialize;

use super::advice::Advice;
use super::cost;
use crate::base::stats::{Conclusion, LEAST_DIFFERING, Paired, betting};
use crate::base::text::{self, count, some_names};
use crate::study::evaluation::Side;
use crate::study::{Cause, Comparison, Measurement, Verdict};

#[derive(Default, Serialize)]
pub struct Statement {
    /// `None` where there is nothing to conclude from.
    pub conclusion: Option<Conclusion>,
    pub sentence: String,
    /// What was compared, and on which tasks.
    pub scope: String,
    pub figures: Vec<String>,
    pub caveats: Vec<String>,
    pub advice: Option<Advice>,
}

impl Statement {
    pub fn of(verdict: &Verdict) -> Self {
        let Some(measured) = verdict.measurement() else {
            let reason = verdict.stopped.as_deref().unwrap_or_default();
            let opening = if matches!(verdict.cause, Some(Cause::Identical | Cause::Untested)) {
                "Nothing was run"
            } else {
                "No new harness"
            };
            let (sentence, caveats) =
                (format!("{opening}: {reason}."), of_search(verdict).collect());
            return Self {
                conclusion: Some(Conclusion::Unclear),
                sentence,
                caveats,
                advice: Advice::of(verdict),
                ..Self::default()
            };
        };
        let Measurement { harness, against, repeats, .. } = measured;
        let (noun, tasks) = match measured.held_out {
            true => ("held-out task", "held-out tasks"),
            false => ("task", "tasks that are NOT held out, since a harness was made from them"),
        };
        let repeats = if *repeats > 1 { format!(", {repeats} times each") } else { String::new() };
        let [ours, theirs] =
            [("The harness", harness), (&against.name, against)].map(|(name, arm)| {
                let model = arm.model.as_ref().filter(|_| measured.has_two_models());
                model.map_or(name.to_owned(), |model| format!("{name} on {model}"))
            });
        let comparison = measured.comparison();
        let mut statement = Self::of_comparison(&comparison, [&ours, &theirs], noun);
        let more = of_margin(verdict).into_iter().chain(cost::headline(&comparison));
        statement.sentence = [statement.sentence].into_iter().chain(more).join(" ");
        statement.figures.extend(tests_of_claim(verdict, measured));
        statement.scope = format!("Under test: {}, on {tasks}{repeats}.", harness.name);
        let unsettled = measured.to_settle().filter(|_| verdict.claim.margin.is_none());
        statement.figures.extend(unsettled.map(|(tasks, points)| {
            let tasks = count(tasks, "more task");
            format!("about {tasks} would settle a difference of {points:.0} points")
        }));
        Self {
            caveats: caveats(measured, verdict.claim.is_of_revisions)
                .into_iter()
                .chain(of_search(verdict))
                .collect(),
            advice: Advice::of(verdict),
            ..statement
        }
    }

    /// `noun` names one of the tasks.
    pub fn of_comparison(comparison: &Comparison, [ours, theirs]: [&str; 2], noun: &str) -> Self {
        let Comparison { tasks, base, refined, paired, .. } = comparison;
        let finding = match paired.verdict {
            Conclusion::Better => "did better than",
            Conclusion::Worse => "did worse than",
            Conclusion::Unclear => "is not shown to differ from",
        };
        let tasks = count(*tasks, noun);
        Self {
            conclusion: Some(paired.verdict),
            sentence: format!(
                "{ours} {finding} {theirs} on {tasks}: {refined:.1} against {base:.1}."
            ),
            figures: comparison.in_lines(),
            ..Self::default()
        }
    }
}

impl Display for Statement {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", format!("{}\n{}", self.sentence, self.scope).trim_end())?;
        self.figures.iter().try_for_each(|line| write!(f, "\n  {line}"))?;
        self.caveats.iter().try_for_each(|caveat| write!(f, "\n{caveat}"))
    }
}

fn of_margin(verdict: &Verdict) -> Option<String> {
    let (points, is_shown) = verdict.claim.margin.zip(verdict.no_worse)?;
    Some(match is_shown {
        true => format!("It is no worse, within a margin of {points} points."),
        false => format!("A loss of {points} points is not ruled out."),
    })
}

fn tests_of_claim(verdict: &Verdict, measured: &Measurement) -> Vec<String> {
    let Some((points, p)) = verdict.claim.margin.zip(measured.p_no_worse) else {
        return Vec::new();
    };
    let shown = |is_shown: Option<bool>| if is_shown == Some(true) { "shown" } else { "not shown" };
    let mut lines = vec![match verdict.conclusion() {
        Conclusion::Better => "no worse: shown, since it is better".to_owned(),
        _ => {
            format!("no worse by {points} points: {}, p {}", shown(verdict.no_worse), p_in_words(p))
        }
    }];
    if verdict.no_worse == Some(false) && measured.paired.difference > -points {
        lines.push(cost::reach_of_margin(points, measured.tasks));
    }
    lines.push(match measured.p_cheaper {
        Some(_) if verdict.cheaper == Some(false) && measured.tasks < betting::TOO_FEW => format!(
            "cheaper on a typical task: not shown, which {} can seldom do",
            count(measured.tasks, "task")
        ),
        Some(p) => {
            format!("cheaper on a typical task: {}, p {}", shown(verdict.cheaper), p_in_words(p))
        }
        None => "cheaper: not known, since a model has no price".to_owned(),
    });
    lines
}

fn caveats(measured: &Measurement, is_of_revisions: bool) -> Vec<String> {
    let Measurement { tasks, planned_tasks, compared_blind, left_out, .. } = measured;
    let mut caveats = Vec::new();
    if *compared_blind > 0 {
        caveats.push(format!(
            "{} had neither a check nor a judge. The improver compared their deliverables blind and in both \
             orders, so those scores are its preference: 100 for a win in both, 50 for neither.",
            count(*compared_blind, "task")
        ));
    }
    if measured.tasks_spared > 0 {
        caveats.push(format!(
            "The result was clear early, so {} did not count. The interval allows for that; the difference itself is likely to be a little large.",
            count(measured.tasks_spared, "more task")
        ));
    }
    if tasks < planned_tasks {
        caveats.push(format!(
            "Not counted, for lack of a score in both arms: {} of {}.",
            planned_tasks - tasks,
            count(*planned_tasks, "task")
        ));
    }
    for (side, name) in [(Side::Harness, "The harness"), (Side::Against, "Its rival")] {
        let tries = measured.one_sided.iter().filter(|tried| tried.unfinished == side);
        let tries = Vec::from_iter(tries.map(|tried| (tried.task.clone(), tried.reason.clone())));
        caveats.extend(by_reason(&tries).map(|(tasks, reasons)| {
            format!("{name} could not finish {tasks} that the other arm did: {reasons}.")
        }));
    }
    if let Some(latest) = measured.earlier_looks.last() {
        let kind = if measured.held_out { "held-out tasks" } else { "tasks" };
        let (claim, level) = match is_of_revisions {
            true => ("any result but `worse`", measured.one_sided_level()),
            false => ("this one", measured.paired.level),
        };
        caveats.push(format!(
            "These {kind} have been used before, for {}; the latest, on `{}`, shares {}. Each look is a \
             chance of a lucky result, so {claim} needs p < {level:.4}.",
            count(measured.earlier_looks.len(), "other verdict"),
            latest.harness,
            count(latest.tasks, "task")
        ));
    }
    if !left_out.is_empty() {
        caveats.push(format!(
            "Left out, as a harness was made from them or their group, or they repeat another task: {}.",
            some_names(left_out)
        ));
    }
    caveats
}

fn of_search(verdict: &Verdict) -> impl Iterator<Item = String> {
    let search = verdict.search.and_then(|search| super::climb::search(&search, &verdict.rounds));
    search.into_iter().chain(unrefined(verdict))
}

fn unrefined(verdict: &Verdict) -> Option<String> {
    let (tasks, reasons) = by_reason(&verdict.unrefined)?;
    Some(format!(
        "Faults kept {tasks} from being learned from, which the same command tries again: {reasons}."
    ))
}

/// The number of tasks among these faults, and the commonest reasons with their tasks. `None` for no fault.
fn by_reason(faults: &[(String, String)]) -> Option<(String, String)> {
    const MOST_REASONS: usize = 3;
    let tasks = faults.iter().map(|(task, _)| task).unique().count();
    let groups = faults.iter().unique().map(|(task, reason)| (reason, task)).into_group_map();
    let groups =
        groups.into_iter().sorted_by_key(|(reason, tasks)| (Reverse(tasks.len()), *reason));
    let more = if groups.len() > MOST_REASONS { "; and others" } else { "" };
    let mut reasons = groups.take(MOST_REASONS).map(|(reason, tasks)| {
        format!("{} ({})", text::head(&text::one_line(reason), 200), some_names(&tasks))
    });
    (tasks > 0).then(|| (count(tasks, "task"), reasons.join("; ") + more))
}

impl Comparison {
    pub fn in_lines(&self) -> Vec<String> {
        let Self { tasks, base, refined, paired, .. } = self;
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
        if let Some(p) = paired.p_with_losses {
            let tasks = count(paired.one_arm_only, "task");
            lines.push(format!(
                "only one arm could finish {tasks}; counted as losses for the arm that leads, p {}",
                p_in_words(p)
            ));
        }
        lines.extend(cost::lines(self));
        if wins + losses < LEAST_DIFFERING {
            lines.push(format!("a verdict takes at least {LEAST_DIFFERING} tasks that differ"));
        } else if verdict != Conclusion::Unclear && (low..=high).contains(&0.0) {
            lines.push("the interval still holds 0: it allows for a rare large swing".to_owned());
        }
        lines
    }
}

pub(super) fn p_of(paired: &Paired) -> String {
    p_in_words(paired.p)
}

fn p_in_words(p: f64) -> String {
    if p < 0.0001 { "< 0.0001".to_owned() } else { format!("= {p:.4}") }
}
