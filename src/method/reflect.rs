//! Reflection: what each edit was seen to do, and at most one lesson for the library.

use serde_json::json;

use super::evidence::WORKING_COPY;
use super::improver::{self, Request};
use super::library::Entry;
use super::prompts::{Facts, Role};
use super::records::Selection;
use super::replies;
use super::trial::{Candidate, Trial};
use crate::error::{Error, Result};
use crate::store::files;

/// Adds the lesson, its library entry and the reflector's cost to `selection`.
pub async fn reflect(
    trial: &Trial<'_>,
    candidates: &[Candidate],
    chosen: &Candidate,
    selection: &mut Selection,
) -> Result<()> {
    let (lab, guard) = (trial.case.lab, &trial.case.guard);
    let mut evidence = trial.evidence(lab.base, candidates)?;
    evidence.add_tree(WORKING_COPY, &chosen.stage.tree);
    evidence.add_tree("base_harness", lab.base);
    let adoption = json!({"chosen_label": chosen.label, "candidate_ids": selection.id_map, "reason": selection.why});
    evidence.add("adoption.json", &format!("{adoption:#}\n"));
    guard.check_evidence(&evidence).map_err(Error::failed)?;
    let dir = trial.dir().join("reflection").join(trial.tag());
    evidence.store(&dir)?;

    let request = Request {
        label: format!("experience.{}", trial.tag()),
        role: Role::Reflector,
        facts: Facts { chosen: chosen.label.clone(), ..trial.facts(candidates) },
        evidence: &evidence,
        editing: None,
        steps_left: 1,
        expected: true,
    };
    let mut calls = Vec::new();
    let reply = improver::consult(trial, request, &mut calls, |answer| Ok(answer.reply)).await?;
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
        let page = Entry::page(selection, &chosen.stage.tree, experience);
        if let Err(leak) = guard.check_text("the lesson", &page) {
            trial.forget(&calls, &leak)?;
            return Err(Error::failed(leak));
        }
        let entry = Entry::create(
            lab.layout,
            &selection.task_id,
            &chosen.stage.tree,
            &experience.cue,
            &page,
        )?;
        lab.queue.decide(
            "learned",
            json!({"job": chosen.rollout.run_id, "entry": entry.id, "lesson": experience.lesson}),
        );
        selection.library_entry = Some(entry.id);
    }
    Ok(())
}
