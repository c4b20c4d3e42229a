//! Reads the score that a container task's own verifier gave when the rollout ran.

use serde_json::Value;

use super::score::{MAX_REASON, Metric, Score};
use crate::base::error::{Error, Result};
use crate::base::store::files;
use crate::base::text;
use crate::rollout::Rollout;
use crate::runtime::container::{Spec, VerifierResult};

pub fn score(spec: &Spec, rollout: &Rollout) -> Result<Score> {
    let grading: VerifierResult = files::read_json(&rollout.dir.join(VerifierResult::FILE))?
        .ok_or_else(|| Error::failed("it has no grading"))?;
    let scored = match grading.problem {
        Some(problem) => Err(problem),
        None if spec.verifier.is_some() => of_workbuddy(grading.score.as_deref()),
        None => of_rewards(&grading.rewards.unwrap_or_default(), &grading.output),
    };
    scored.map_err(|why| Error::failed(format!("the verifier gave no score: {why}")))
}

fn share(value: &Value) -> Option<f64> {
    value.as_f64().filter(|share| (0.0..=1.0).contains(share))
}

fn of_rewards(rewards: &Value, output: &str) -> Result<Score, String> {
    let only = rewards.as_object().filter(|all| all.len() == 1).and_then(|all| all.values().next());
    let reward = rewards.get("reward").or(only).and_then(share);
    let reward = reward.ok_or_else(|| {
        format!("{} holds no `reward` from 0 to 1", text::head(&rewards.to_string(), 200))
    })?;
    let reason = Some(text::tail(output.trim(), MAX_REASON)).filter(|said| !said.is_empty());
    let reason = reason.map_or_else(|| format!("reward {reward}"), str::to_owned);
    Ok(Score::new(reward, 1.0, Metric::Reward, reason))
}

fn of_workbuddy(file: Option<&str>) -> Result<Score, String> {
    let record: Value = serde_json::from_str(file.ok_or("it wrote no score.json")?)
        .map_err(|_| "its score.json is damaged")?;
    // WorkBuddy reports a failed judge with a reward of 0, which is not a real score.
    if record["test_status"] == "judge_error" {
        return Err("its judge failed".to_owned());
    }
    let total = record["tests_total"].as_f64().filter(|total| *total > 0.0);
    let counts = record["tests_passed"].as_f64().zip(total);
    let stated =
        ["reward", "overall", "test_pass_rate"].into_iter().find_map(|key| share(&record[key]));
    let raw = stated
        .or(counts.map(|(passed, total)| (passed / total).clamp(0.0, 1.0)))
        .ok_or("its score.json holds no score")?;
    let reason = counts.map_or_else(
        || format!("reward {raw}"),
        |(passed, total)| format!("{passed} of {total} checks passed"),
    );
    let mut score = Score::new((100.0 * raw).round_ties_even(), 100.0, Metric::Reward, reason);
    (score.all_pass, score.raw.raw_score) = (raw >= 1.0, Some(raw));
    Ok(score)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nearly_all_is_not_all() {
        let score = of_workbuddy(Some(r#"{"reward": 0.999}"#)).unwrap();
        assert_eq!((score.n_passed, score.all_pass), (100.0, false));
    }

    #[test]
    fn a_failed_judge_and_an_odd_reward_are_no_zero() {
        assert!(of_workbuddy(Some(r#"{"reward": 0, "test_status": "judge_error"}"#)).is_err());
        for rewards in [json!({"reward": 7}), json!({"a": 1, "b": 0}), json!(null)] {
            assert!(of_rewards(&rewards, "").is_err());
        }
        assert_eq!(of_rewards(&json!({"accuracy": 0.5}), "").unwrap().fraction(), 0.5);
    }
}
