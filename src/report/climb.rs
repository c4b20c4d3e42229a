//! The words for `improve`'s split, its forecast and its rounds.

use std::time::Duration;

use indicatif::HumanCount;

use crate::base::stats;
use crate::base::text::{self, count};
use crate::gateway::model::dollars;
use crate::study::Search;
use crate::study::climb::{Decision, Round};
use crate::study::improve::Split;
use crate::study::improve::forecast::Forecast;

const MAX_EDIT: usize = 160;

pub fn split(split: &Split, margin: Option<f64>) -> String {
    let ((learn, gate), sealed) = (split.learn_and_gate(), split.test.len());
    let gate = if gate.is_empty() { String::new() } else { format!(" {} to gate on,", gate.len()) };
    format!(
        "{} to learn from,{gate} and {sealed} held out. {}",
        count(learn.len(), "task"),
        margin.map_or_else(
            || stats::reach(sealed),
            |points| super::cost::reach_of_margin(points, sealed)
        )
    )
}

pub fn forecast(forecast: &Forecast) -> String {
    let Forecast { jobs, usd, tokens, seconds, measured } = *forecast;
    let basis = match measured {
        0 => "This is a guess, as these models have run no job here yet".to_owned(),
        jobs => format!("This goes by {}", count(jobs, "stored job")),
    };
    format!(
        "It is likely to take at most {} and {}: about {}{} tokens, and {}.\n{basis}. Retries and a judge's calls come on top, and it ends sooner if rounds stop paying.",
        count(jobs.rollouts, "rollout"),
        count(jobs.improver_calls, "improver call"),
        usd.map(|usd| format!("{}, ", dollars(usd))).unwrap_or_default(),
        HumanCount(tokens),
        text::duration(Duration::from_secs_f64(seconds))
    )
}

pub fn round(round: &Round) -> String {
    let first_line = text::one_line(round.edit.trim().lines().next().unwrap_or_default());
    let edit = (!first_line.is_empty() && first_line != "KEEP_BASE")
        .then(|| format!("\n  edit: {}", text::head(&first_line, MAX_EDIT)));
    let gate = round.gate.map(|gate| {
        let tokens = gate.tokens.map(|tokens| tokens.map(HumanCount));
        let tokens =
            tokens.map(|[best, candidate]| format!("; tokens for a task: {best} -> {candidate}"));
        format!(
            "\n  gate: {:.0} -> {:.0} on {}{}",
            gate.best,
            gate.candidate,
            count(gate.tasks, "task"),
            tokens.unwrap_or_default()
        )
    });
    format!(
        "Round {}: {}{}{}\n  cost: {}, {}\n  {}",
        round.number,
        round.cause,
        edit.unwrap_or_default(),
        gate.unwrap_or_default(),
        count(round.rollouts, "rollout"),
        round.cost,
        round.decision
    )
}

/// How the search went, for the caveats of its verdict.
pub fn search(search: &Search, rounds: &[Round]) -> Option<String> {
    let kept = Vec::from_iter(rounds.iter().filter(|round| round.decision == Decision::Kept));
    let ended = search.ended.filter(|_| !rounds.is_empty())?;
    let gate = match search.gate {
        _ if kept.iter().any(|round| round.gate.is_none()) => {
            " Too few tasks or rollouts were left to gate every edit, so only the verdict has tested them all."
        }
        0 => " With so few tasks, edits were gated on the other tasks that were learned from.",
        _ => "",
    };
    Some(format!(
        "The search kept {} of {} in {}, and ended since {ended}.{gate}",
        kept.len(),
        count(rounds.len(), "round"),
        count(search.rollouts, "rollout")
    ))
}
