//! One task's way from the base to the adopted harness: each edit, and what came of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::{Value, json};
use similar::TextDiff;

use super::records::Records;
use crate::base::store::files;
use crate::base::store::layout::Mode;
use crate::base::text::{self, pattern};
use crate::formats::harness::{Component, Tree};
use crate::method::recipe::composer;
use crate::method::records::{RolloutRecord, StageRecord, Summary};
use crate::report::Run;
use crate::rollout::{Label, LabelKind};

const MAX_BRIEF: usize = 20_000;

pattern!(FIELD, r"(?i)^[\s>*-]*(component|candidates|change|observed|verdict)[*\s]*:\**\s*(.*)$");

/// What the reflector saw one change do, by the names of its lines.
type Effect = BTreeMap<String, String>;

/// The view of one refined task, and the folder of each rollout that it lists.
pub fn of(
    records: &Records,
    run: &Run,
    summary: &Summary,
    mode: Mode,
    chars: usize,
) -> (Value, Vec<PathBuf>) {
    let (record, answer) = (&summary.modes[&mode], summary.selections.get(&mode));
    let scope = run.layout.scope_in(mode, &summary.task_id);
    let rollouts: Vec<_> = summary.base.iter().chain(record.rollouts()).collect();
    let place_of = |label: Label| rollouts.iter().position(|rollout| rollout.label == label);
    let tree = |dir: PathBuf| records.tree(&dir, run.config.substrate().ok()?.surface());
    let reflection = scope.records.join(format!("reflection/{}{}/edits.md", mode.tag(), summary.k));
    let effects = effects(&records.text(&reflection).unwrap_or_default());
    let chars = chars / (record.stages.len() + 2);

    let stages = record.stages.iter().enumerate().map(|(position, stage)| {
        let round = if mode == Mode::Sequential { position / 3 + 1 } else { 1 };
        let from = if round == 1 { scope.seed_dir() } else { scope.harness_dir(composer(mode, round - 1)) };
        let mut own: Vec<_> = effects.iter().filter(|effect| names(effect, &stage.label.to_string())).collect();
        let edits = tree(from.clone()).zip(tree(scope.harness_dir(stage.label))).map(|(old, new)| edits(&old, &new, &mut own, chars));
        json!({
            "label": stage.label, "role": role_of(stage), "is_final": record.finals.contains(&stage.label), "round": round, "from": files::name_of(&from),
            "notes": text::cut(&stage.notes, chars), "fell_back": stage.fell_back, "rollout": place_of(stage.rollout.label),
            "edits": edits, "other_effects": own,
        })
    });
    let describe = |rollout: &&RolloutRecord| {
        let score = run.score_of(mode, &rollout.run_dir);
        json!({
            "label": rollout.label, "outcome": rollout.outcome.to_string(), "delivered": rollout.delivered, "usage": rollout.usage,
            "score": score.as_ref().map(|score| score.fraction()), "reason": score.map(|score| text::cut(&score.raw.reason, 1_000)),
        })
    };
    let chosen = summary.answer(mode).and_then(|answer| place_of(answer.chosen_label));
    let adopted = summary
        .answer(mode)
        .filter(|answer| !answer.chosen_is_base)
        .and_then(|answer| tree(scope.seed_dir()).zip(tree(answer.harness_dir(&run.layout))));
    let brief = record.stages.first().and_then(|stage| {
        records.text(&scope.records.join(format!("context/{}/task.md", stage.label)))
    });
    let task = json!({
        "brief": brief.map(|brief| text::cut(&brief, MAX_BRIEF.min(chars))),
        "problem": summary.problem(mode),
        "bases": summary.base.len(),
        "stages": Vec::from_iter(stages),
        "rollouts": Vec::from_iter(rollouts.iter().map(describe)),
        "sides": [0, chosen.filter(|chosen| *chosen > 0).unwrap_or(rollouts.len().saturating_sub(1))],
        "selection": answer.filter(|answer| answer.ok).map(|answer| json!({"chosen": answer.chosen_label, "why": answer.why, "letters": answer.id_map, "votes": answer.votes})),
        "adopted": adopted.filter(|_| mode == Mode::Sequential).map(|(base, adopted)| edits(&base, &adopted, &mut Vec::new(), chars)),
        "lesson": answer.and_then(|answer| answer.experience.as_ref()).map(|lesson| json!({"cue": lesson.cue, "lesson": lesson.lesson, "evidence": lesson.evidence, "confidence": lesson.confidence})),
    });
    (task, rollouts.iter().map(|rollout| run.layout.root.join(&rollout.run_dir)).collect())
}

fn role_of(stage: &StageRecord) -> &'static str {
    match stage.label.kind {
        LabelKind::General => "general proposer",
        LabelKind::Domain => "domain proposer",
        LabelKind::Sole => "proposer",
        _ => "composer",
    }
}

fn component_of(tree: &Tree, path: &str) -> &'static str {
    let name = path.to_lowercase();
    match tree.surface.component(path) {
        Some(Component::AlwaysOn) if name.contains("memory") => "memory",
        Some(Component::AlwaysOn) if name.contains("tool") => "tool guidance",
        Some(Component::AlwaysOn | Component::Guardrails) if name.contains("guardrails") => {
            "guardrails"
        }
        Some(Component::Subagent(_)) => "subagent",
        Some(Component::Skill(_) | Component::SkillScript) => "skill",
        Some(Component::Note) => "memory",
        Some(Component::Script) => "script",
        Some(Component::Plugin) => "plugin",
        _ => "system prompt",
    }
}

/// Each file that differs, with those of `effects` that are about it. They are taken out of the list.
fn edits(old: &Tree, new: &Tree, effects: &mut Vec<&Effect>, chars: usize) -> Vec<Value> {
    let paths: BTreeSet<_> = old
        .files()
        .chain(new.files())
        .map(|(path, _)| path)
        .filter(|path| old.get(path) != new.get(path))
        .collect();
    let edit = |path: &&str| {
        let [before, after] = [old, new].map(|tree| tree.get(path).unwrap_or_default());
        let diff = TextDiff::from_lines(before, after).unified_diff().to_string();
        let component = component_of(new, path);
        let short = path.trim_end_matches("/SKILL.md").trim_end_matches("/AGENT.md");
        let name = short.rsplit('/').next().unwrap_or(short).to_lowercase();
        let is_about = |effect: &mut &Effect| {
            effect
                .get("component")
                .map(|said| said.to_lowercase())
                .is_some_and(|said| said.contains(&name) || said == component)
        };
        json!({"path": path, "component": component, "diff": text::cut(&diff, chars / paths.len()), "effects": Vec::from_iter(effects.extract_if(.., is_about))})
    };
    paths.iter().map(edit).collect()
}

fn names(effect: &Effect, label: &str) -> bool {
    effect.get("candidates").is_none_or(|labels| {
        labels
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| word.eq_ignore_ascii_case(label) || word == "all")
    })
}

fn effects(written: &str) -> Vec<Effect> {
    let (mut effects, mut open) = (Vec::<Effect>::new(), String::new());
    for line in written.lines().filter(|line| !line.trim().is_empty()) {
        let (field, words) = FIELD.captures(line).map_or((None, line.trim().to_owned()), |found| {
            (Some(found[1].to_lowercase()), found[2].trim().to_owned())
        });
        if field.as_deref() == Some("component") {
            effects.push(Effect::new());
        }
        open = field.unwrap_or(open);
        if let Some(effect) = effects.last_mut() {
            effect
                .entry(open.clone())
                .and_modify(|said| *said += &format!(" {words}"))
                .or_insert(words);
        }
    }
    effects
}
