//! Reflection: what each edit was seen to do, and at most one lesson for the library.

use serde_json::json;

use super::evidence::WORKING_COPY;
use super::improver::{self, Answer, Request};
use super::leaks::Leak;
use super::library::Entry;
use super::prompts::{Facts, Role};
use super::records::{Experience, Selection};
use super::select::Entrant;
use super::trial::{Candidate, Trial};
use super::{leaks, replies};
use crate::error::{Error, Result};
use crate::store::files;

/// Adds the lesson, its library entry and the reflector's cost to `selection`.
pub async fn reflect(
    trial: &Trial<'_>,
    candidates: &[Candidate],
    chosen: Entrant<'_>,
    selection: &mut Selection,
) -> Result<()> {
    let (lab, guard) = (trial.case.lab, &trial.case.guard);
    let mut evidence = trial.evidence(lab.base, candidates)?;
    evidence.add_tree(WORKING_COPY, chosen.tree);
    evidence.add_tree("base_harness", lab.base);
    let adoption = json!({"chosen_label": chosen.label(), "candidate_ids": selection.id_map, "reason": selection.why});
    evidence.add("adoption.json", &format!("{adoption:#}\n"));
    guard.check_evidence(&evidence).map_err(Error::failed)?;
    let dir = trial.dir().join("reflection").join(trial.tag());
    evidence.store(&dir)?;

    let request = Request {
        label: format!("experience.{}", trial.tag()),
        role: Role::Reflector,
        facts: Facts { chosen: chosen.label().to_owned(), ..trial.facts(candidates) },
        evidence: &evidence,
        editing: None,
        steps_left: 1,
        expected: true,
    };
    let mut calls = Vec::new();
    let read = async |answer: Answer| {
        let advice = replies::experience(&answer.reply).map(|found| [found.cue, found.lesson]);
        let leaks = find_leaks(trial, candidates, &advice.unwrap_or_default()).await?;
        let problems = leaks::tell(&leaks, &["cue", "lesson"]);
        Ok(if problems.is_empty() { Ok(answer.reply) } else { Err(problems.join(" ")) })
    };
    let reply = improver::consult(trial, request, &mut calls, read).await?;
    selection.usage = calls.iter().fold(selection.usage, |usage, call| usage + call.usage);
    selection.usd = selection.usage.usd();
    let reply = match reply {
        Ok(reply) => reply,
        Err(failure) => {
            selection.reflection_error = Some(failure);
            return Ok(());
        }
    };
    files::write(&dir.join("edits.md"), replies::edits(&reply) + "\n")?;
    selection.experience = replies::experience(&reply);
    if let Some(experience) = &selection.experience {
        let page = page(trial, candidates, chosen, selection, experience).await?;
        if let Err(leak) = guard.check_text("the lesson", &page) {
            trial.forget(&calls, &leak)?;
            return Err(Error::failed(leak));
        }
        let entry =
            Entry::create(lab.layout, &selection.task_id, chosen.tree, &experience.cue, &page)?;
        lab.queue.decide(
            "learned", &experience.lesson,
json!({"job": chosen.rollout.run_id, "entry": entry.id, "lesson": experience.lesson, "seen": experience.evidence}),
        );
        selection.library_entry = Some(entry.id);
    }
    Ok(())
}

/// The grounds of a lesson may well quote the task, so those lines are withheld and not sent back.
async fn page(
    trial: &Trial<'_>,
    candidates: &[Candidate],
    chosen: Entrant<'_>,
    selection: &Selection,
    experience: &Experience,
) -> Result<String> {
    let Experience { edits, evidence, confidence, .. } = experience;
    let grounds = [&selection.why, edits, evidence, confidence].map(String::clone);
    let found = find_leaks(trial, candidates, &grounds).await?;
    let [why, edits, evidence, confidence] = std::array::from_fn(|position| {
        let lines = grounds[position].split('\n').enumerate().map(|(number, line)| {
            let leaks =
                found.iter().any(|leak| leak.text == position && leak.lines.contains(&number));
            if leaks { "(withheld: this line has a fact of the task)" } else { line }
        });
        lines.collect::<Vec<_>>().join("\n")
    });
    let experience = Experience { edits, evidence, confidence, ..experience.clone() };
    Ok(Entry::page(&Selection { why, ..selection.clone() }, chosen.tree, &experience))
}

async fn find_leaks(
    trial: &Trial<'_>,
    candidates: &[Candidate],
    texts: &[String],
) -> Result<Vec<Leak>> {
    match trial.case.lab.is_guarded() {
        true => leaks::find(&trial.source(candidates), texts).await,
        false => Ok(Vec::new()),
    }
}
