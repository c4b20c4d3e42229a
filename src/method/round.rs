//! The improver's work in one round of `improve`: naming the causes of failures, and editing the harness for one of them.

use super::agent_page;
use super::call::{CallLabel, StageLabel};
use super::candidate::{Candidate, Observed, Stage};
use super::context::RunContext;
use super::evidence::Evidence;
use super::improver::{Answer, Request};
use super::leaks::Source;
use super::prompts::{Facts, Role};
pub use super::replies::NamedCause;
use super::{replies, stage};
use crate::base::error::Result;
use crate::gateway::model::Spend;
use crate::rollout::{FrozenTask, Label, LabelKind};
use crate::runtime::Urgency;

/// A task, and a rollout on it that the improver is to read.
pub type Shown<'a> = (FrozenTask<'a>, Observed);

/// What one editor of a round is given. The harness to edit is the context's seed.
pub struct Brief<'a> {
    pub label: Label,
    pub cause: Option<&'a str>,
    /// The first is the one to mend, unless the round is to make the harness shorter or cheaper.
    pub runs: &'a [Shown<'a>],
    /// The proposers' edits, each with its probe.
    pub probes: Vec<(Label, Stage, Observed)>,
    /// The record of the earlier edits. It is empty in the first round.
    pub record: &'a str,
}

pub async fn edit(context: &RunContext<'_>, brief: Brief<'_>) -> Result<Stage> {
    let (start, improver, limits) = (context.seed, &context.improver, context.rollouts.limits());
    let role = match brief.label.kind {
        LabelKind::Cut => Role::Shortener,
        LabelKind::Saving => Role::CostCutter,
        LabelKind::Composition => Role::RoundComposer,
        kind => Role::RoundProposer { may_use_code: kind == LabelKind::General },
    };
    let has_lead = !matches!(role, Role::Shortener | Role::CostCutter);
    let (lead, related) = brief.runs.split_at(usize::from(has_lead));
    let pool = Vec::from_iter(brief.probes.into_iter().map(|(label, stage, rollout)| Candidate {
        label,
        stage,
        rollout,
    }));
    let (mut evidence, mut facts) = (Evidence::default(), improver.facts());
    for (task, rollout) in lead {
        (evidence, facts) =
            (Evidence::of_task(task, task.inputs.clone()), improver.facts_about(task));
        evidence.add_base(rollout, &limits)?;
        evidence.add_check(rollout.label(), rollout);
        improver.bench.corrections().iter().for_each(|text| evidence.add("corrections.md", text));
    }
    for (number, (task, rollout)) in (1..).zip(related) {
        evidence.add_run(&format!("related/{number}"), task, rollout, &limits)?;
        if role == Role::CostCutter {
            evidence.add(format!("related/{number}/tokens.md"), &agent_page::tokens(rollout));
        }
    }
    for candidate in &pool {
        evidence.add_candidate(candidate, start, &limits)?;
        evidence.add_check(candidate.label, &candidate.rollout);
        evidence.add(
            format!("pool/{}/replies.md", candidate.label),
            &agent_page::replies(&candidate.rollout)?,
        );
    }
    if let Some((_, rollout)) = brief.runs.first() {
        evidence.add("agent.md", &agent_page::of(rollout)?);
    }
    if !brief.record.is_empty() {
        evidence.add("edits.md", brief.record);
    }

    let guards = Vec::from_iter(brief.runs.iter().map(|(task, _)| improver.guard(task)));
    let mut sources =
        Vec::from_iter(brief.runs.iter().zip(&guards).map(|((task, rollout), guard)| Source {
            task,
            guard,
            rollouts: vec![rollout.clone()],
        }));
    sources
        .iter_mut()
        .take(1)
        .for_each(|lead| lead.rollouts.extend(pool.iter().map(|it| it.rollout.clone())));
    if let Some(leak) = guards
        .iter()
        .map(|guard| guard.check_evidence(&evidence).err())
        .collect::<Option<Vec<_>>>()
        .and_then(|mut all| all.pop())
    {
        return Ok(Stage { leaked: true, ..Stage::fallen_back(start, &leak, false, Vec::new()) });
    }
    let task = lead.first().map(|(task, _)| &**task);
    let spec = stage::Spec {
        scope: &context.layout.scope(task.map_or("_shorten", |task| &task.id)),
        label: StageLabel::Candidate(brief.label),
        role,
        task,
        facts: Facts {
            cause: brief.cause.map(str::to_owned),
            related: related.len(),
            pool: pool.iter().map(|candidate| candidate.label.to_string()).collect(),
            has_record: !brief.record.is_empty(),
            size_limit: (role == Role::Shortener).then(|| stage::size(start).saturating_sub(1)),
            ..facts
        },
        start,
        sources: &sources,
        library: None,
        urgency: Urgency::LAST_STEP,
    };
    stage::edit(context, spec, &evidence).await
}

/// A reply that names no cause is not asked for again, since failures can be grouped without one.
pub async fn diagnose(
    context: &RunContext<'_>,
    failures: &[Shown<'_>],
    known: Vec<String>,
) -> Result<(Vec<NamedCause>, Spend)> {
    let (improver, mut evidence) =
        (&context.improver, Evidence::default().with_working_copy(context.seed));
    for (number, (task, rollout)) in (1..).zip(failures) {
        evidence.add_run(
            &format!("failures/{number}"),
            task,
            rollout,
            &context.rollouts.limits(),
        )?;
    }
    evidence.add("agent.md", &agent_page::of(&failures[0].1)?);
    if failures.iter().all(|(task, _)| improver.guard(task).check_evidence(&evidence).is_err()) {
        return Ok(Default::default());
    }
    let request = Request {
        scope: &context.layout.scope("_causes"),
        label: CallLabel::Diagnose,
        role: Role::Diagnoser,
        task: None,
        facts: Facts {
            ids: (1..=failures.len()).map(|number| number.to_string()).collect(),
            has_checks: failures.iter().any(|(_, rollout)| rollout.check.is_some()),
            causes: known,
            ..improver.facts()
        },
        evidence: &evidence,
        editing: None,
        library: None,
        urgency: Urgency::FIRST,
    };
    let (mut calls, read) =
        (Vec::new(), async |answer: Answer| Ok(Ok(replies::causes(&answer.reply))));
    let causes = improver.consult(request, &mut calls, read).await?.unwrap_or_default();
    Ok((causes, calls.iter().map(|call| call.usage).sum()))
}
