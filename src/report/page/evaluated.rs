//! The tasks of a verdict: each with all its tries in both arms, and why they got their scores.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::records::Records;
use crate::base::stats::mean;
use crate::base::text;
use crate::formats::trajectory::Outcome;
use crate::study::Measurement;

/// The id of each task, with its line in the list of tasks.
pub fn rows(measured: &Measurement) -> Vec<(&str, Value)> {
    let setting = if measured.held_out { "held out" } else { "evaluated" };
    let scored = measured.pairs.chunk_by(|a, b| a.task == b.task).map(|tries| {
        let score = |arm: usize| mean(tries.iter().map(|pair| pair.scores[arm]));
        let remarks = [tries[0].is_blind.then(|| "compared blind".to_owned()), (tries.len() > 1).then(|| format!("{} tries", tries.len()))];
        let remark = Vec::from_iter(remarks.into_iter().flatten()).join(" · ");
        let (id, domain) = (&tries[0].task, &tries[0].domain);
        (id.as_str(), json!({"id": id, "domain": domain, "setting": setting, "base": score(1), "score": score(0), "remark": remark}))
    });
    let mut rows = Vec::from_iter(scored);
    for (id, _) in &measured.unscored {
        if rows.iter().all(|(other, _)| other != id) {
            rows.push((
                id,
                json!({"id": id, "setting": setting, "remark": "no score, after a fault"}),
            ));
        }
    }
    rows
}

/// The view of one task, and the folder of each rollout that it lists. The rival's is the first of each try.
pub fn task(
    records: &Records,
    root: &Path,
    measured: &Measurement,
    id: &str,
) -> (Value, Vec<PathBuf>) {
    #[derive(Deserialize)]
    struct Stored {
        outcome: Outcome,
    }
    let tries = Vec::from_iter(measured.pairs.iter().filter(|pair| pair.task == id));
    let (mut rollouts, mut dirs) = (Vec::new(), Vec::new());
    for (number, pair) in (1..).zip(&tries) {
        for (name, arm) in [("Before", 1), ("After", 0)] {
            let dir = root.join(&pair.rollouts[arm]);
            let stored = records.json::<Stored>(&dir.join("result.json"));
            let blind =
                pair.is_blind.then_some("The improver compared the two deliverables blind.");
            rollouts.push(json!({
                "label": if tries.len() > 1 { format!("{name}, try {number}") } else { name.to_owned() },
                "score": pair.scores[arm], "reason": pair.reasons[arm].as_deref().or(blind), "usage": pair.usage[arm],
                "outcome": stored.map(|it| it.outcome.to_string()),
            }));
            dirs.push(dir);
        }
    }
    let fault = measured.unscored.iter().find(|(other, _)| other == id);
    let problem = fault.map(|(_, fault)| {
        format!("A fault left a try without a score: {}", text::cut(fault, 2_000))
    });
    (json!({"rollouts": rollouts, "sides": [0, 1], "is_evaluated": true, "problem": problem}), dirs)
}
