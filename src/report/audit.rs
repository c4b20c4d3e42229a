//! The words of an audit.

use indicatif::HumanCount;
use itertools::Itertools;

use crate::base::text::{self, count, some_names};
use crate::study::audit::{Audit, ENOUGH_ROLLOUTS, Entry, Finding, Measure, Tally};

/// Each part on a line under its file, with its findings below it.
pub fn table(audit: &Audit) -> String {
    if audit.parts.is_empty() {
        return "There is nothing to audit: the agent loads no instructions, skills or hooks."
            .to_owned();
    }
    let files = audit.parts.chunk_by(|a, b| a.part.file == b.part.file).map(|entries| {
        let rows = entries.iter().map(|entry| {
            let part = &entry.part;
            let findings = findings(audit, entry).into_iter().map(|it| format!("\n{:10}{it}", ""));
            format!(
                "{:>8}  {} {}{}",
                HumanCount(part.tokens as u64).to_string(),
                part.kind,
                part.name,
                String::from_iter(findings)
            )
        });
        format!("{}\n{}", text::one_line(&entries[0].part.file), rows.format("\n"))
    });
    format!("  tokens  part\n{}\n\n{}", files.format("\n"), summary(audit).join("\n"))
}

pub fn findings(audit: &Audit, entry: &Entry) -> Vec<String> {
    let Tally { better_without, better_with, .. } = entry.tests.unwrap_or_default();
    let words = |finding: &Finding| match finding {
        Finding::Stale => {
            let lines = entry.stale.iter().map(|it| format!("`{}` (line {})", it.missing, it.line));
            format!("stale: there is no {}", lines.format(", no "))
        }
        Finding::Unused => format!(
            "unused: no tool call names it in {}",
            count(audit.stored_rollouts, "stored rollout")
        ),
        Finding::Harmful => format!(
            "harmful: the agent did better without it in {}, and better with it in {better_with}",
            count(better_without, "test")
        ),
        Finding::Helpful => format!(
            "helpful: the agent did better with it in {}, and better without it in {better_without}",
            count(better_with, "test")
        ),
    };
    entry.findings.iter().map(words).collect()
}

pub fn summary(audit: &Audit) -> Vec<String> {
    let sum =
        |of: fn(&Entry) -> usize| HumanCount(audit.parts.iter().map(of).sum::<usize>() as u64);
    let with =
        |finding: Finding| audit.parts.iter().filter(|it| it.findings.contains(&finding)).count();
    let kinds = [Finding::Stale, Finding::Unused, Finding::Harmful, Finding::Helpful];
    let found = kinds
        .into_iter()
        .filter(|it| with(*it) > 0)
        .map(|it| format!("{} {it}", with(it)))
        .join(", ");
    let mut lines = vec![format!(
        "{} with about {} tokens, of which {} are in every request. Findings: {}.",
        count(audit.parts.len(), "part"),
        sum(|it| it.part.tokens),
        sum(|it| it.part.always_loaded),
        if found.is_empty() { "none" } else { &found }
    )];
    if !audit.has_project {
        lines.push("Only paths to the harness's own files were checked. Add --project DIR to check the others.".to_owned());
    }
    if with(Finding::Unused) > 0 && audit.stored_rollouts < ENOUGH_ROLLOUTS {
        lines.push(format!("An unused part stays in the leaner harness until {ENOUGH_ROLLOUTS} rollouts have not used it."));
    }
    let Some(tested) = &audit.measured else {
        lines.push(
            "To learn which parts help or harm, add --measure, which pays for rollouts.".to_owned(),
        );
        return lines;
    };
    let open = audit.parts.iter().filter(|it| it.tests.is_some()).count()
        - with(Finding::Harmful)
        - with(Finding::Helpful);
    lines.push(format!(
        "Measured with {} on {}.",
        count(tested.rollouts, "rollout"),
        count(tested.tasks, "task")
    ));
    lines.extend((open > 0).then(|| {
        format!("No effect was shown for {}. That does not make them useless: an effect may be small, or show only on other tasks.", count(open, "part"))
    }));
    lines.extend(tested.unscored.values().next().map(|fault| {
        let tasks = some_names(&Vec::from_iter(tested.unscored.keys()));
        format!(
            "Faults left out tests on {tasks}, which the same command tries again: {}",
            text::one_line(fault)
        )
    }));
    lines.extend(
        tested
            .stopped
            .as_ref()
            .map(|_| "A cap ended the audit early, so it may have missed more.".to_owned()),
    );
    lines
}

/// `rollouts` is the most that the whole command takes.
pub fn plan(measure: &Measure, rollouts: usize) -> String {
    format!(
        "At most {} to test {} on {}, with {} held out for a verdict on the leaner harness.",
        count(rollouts, "rollout"),
        count(measure.tested.len(), "part"),
        count(measure.split.train.len(), "task"),
        measure.split.test.len()
    )
}
