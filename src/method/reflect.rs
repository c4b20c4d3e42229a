//! Reflection: what each edit was seen to do, and at most one lesson for the library.

use itertools::Itertools;
use serde_json::json;

use super::call::CallLabel;
use super::candidate::Candidate;
use super::evidence::WORKING_COPY;
use super::improver::{Answer, Request};
use super::leaks::{self, Leak};
use super::library::Entry;
use super::mode_run::ModeRun;
use super::prompts::{Facts, Role};
use super::records::{Experience, Selection};
use super::replies;
use super::select::Entrant;
use super::task_run::TaskRun;
use crate::base::error::{Error, Result};
use crate::base::store::files;

const WITHHELD: &str = "(withheld: this line has a fact of the task)";

/// Adds the lesson, its library entry and the reflector's cost to `selection`.
pub async fn reflect(
    run: &ModeRun<'_>,
    candidates: &[Candidate],
    chosen: Entrant<'_>,
    selection: &mut Selection,
) -> Result<()> {
    let TaskRun { context, task, guard, .. } = run.task_run;
    let mut evidence = run.evidence(context.seed, candidates)?;
    evidence.add_tree(WORKING_COPY, chosen.tree);
    evidence.add_tree("base_harness", context.seed);
    let adoption = json!({"chosen_label": chosen.label(), "candidate_ids": selection.id_map, "reason": selection.why});
    evidence.add("adoption.json", &format!("{adoption:#}\n"));
    guard.check_evidence(&evidence).map_err(Error::failed)?;
    let dir = run.scope.records.join("reflection").join(run.tag());
    evidence.store(&dir)?;

    let request = Request {
        scope: &run.scope,
        label: CallLabel::Reflect { mode: run.mode, k: context.k() },
        role: Role::Reflector,
        task: Some(task),
        facts: Facts { chosen: chosen.label().to_string(), ..run.facts(candidates) },
        evidence: &evidence,
        editing: None,
        library: None,
        urgency: run.task_run.urgency(1),
    };
    let find_leaks = async |texts: &[String]| match context.is_guarded() {
        true => leaks::find(context, &run.source(candidates), texts).await,
        false => Ok(Vec::new()),
    };
    let mut calls = Vec::new();
    let read = async |answer: Answer| {
        let advice = replies::experience(&answer.reply).map(|found| [found.cue, found.lesson]);
        let leaks = find_leaks(advice.unwrap_or_default().as_slice()).await?;
        let problems = leaks::describe(&leaks, &["cue", "lesson"]);
        Ok(if problems.is_empty() { Ok(answer.reply) } else { Err(problems.join(" ")) })
    };
    let reply = context.improver.consult(request, &mut calls, read).await?;
    selection.usage = calls.iter().fold(selection.usage, |usage, call| usage + call.usage);
    selection.usd = selection.usage.usd();
    selection.reflection_error = reply.as_ref().err().cloned();
    let Ok(reply) = reply else { return Ok(()) };
    files::write(&dir.join("edits.md"), replies::edits(&reply) + "\n")?;
    selection.experience = replies::experience(&reply);
    if let Some(experience) = &selection.experience {
        let Experience { edits, evidence, confidence, .. } = experience;
        let reasons = [&selection.why, edits, evidence, confidence].map(String::clone);
        let found = find_leaks(reasons.as_slice()).await?;
        let [why, edits, evidence, confidence] = withhold(&reasons, &found);
        let shown = Experience { edits, evidence, confidence, ..experience.clone() };
        let page = Entry::page(&Selection { why, ..selection.clone() }, chosen.tree, &shown);
        if let Err(leak) = guard.check_text("the lesson", &page) {
            context.improver.forget(&calls, &leak)?;
            return Err(Error::failed(leak));
        }
        let entry =
            Entry::create(context.layout, &selection.task_id, chosen.tree, &experience.cue, &page)?;
        let details = json!({"job": chosen.rollout.run_id, "entry": entry.id, "lesson": experience.lesson, "seen": experience.evidence});
        context.runtime.log_decision("learned", &experience.lesson, details);
        selection.library_entry = Some(entry.id);
    }
    Ok(())
}

/// Replaces each line that has a leak. A lesson's reasons may quote the task without being rejected.
fn withhold(texts: &[String; 4], found: &[Leak]) -> [String; 4] {
    std::array::from_fn(|position| {
        let mut lines = texts[position].split('\n').enumerate().map(|(number, line)| {
            let is_here = |leak: &Leak| leak.text == position && leak.lines.contains(&number);
            if found.iter().any(is_here) { WITHHELD } else { line }
        });
        lines.join("\n")
    })
}
