//! Which parts of a harness no stored rollout has used.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::store::files;
use crate::base::store::layout::{Layout, slug};
use crate::formats::harness::Tree;
use crate::formats::harness::parts::{Kind, Part};
use crate::formats::trajectory::Trajectory;
use crate::runtime::Run;
use crate::tasks::Task;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Usage {
    /// How many stored rollouts of exactly this harness were read.
    pub rollouts: usize,
    /// For each part, whether none of their tool calls names it.
    pub unused: Vec<bool>,
}

/// Reads no rollout of the `sealed` tasks.
pub fn of(tree: &Tree, parts: &[&Part], runs: &Path, sealed: &[&Task]) -> Usage {
    let sealed = BTreeSet::from_iter(sealed.iter().map(|task| slug(&task.id)));
    // A part that no tool call is needed for leaves no trace of its use.
    let mut unused = Vec::from_iter(parts.iter().map(|part| match part.kind {
        Kind::Skill | Kind::Subagent => true,
        Kind::Script => !parts.iter().any(|it| {
            [Kind::Hook, Kind::Script].contains(&it.kind)
                && it.file != part.file
                && it.text.contains(&part.name)
        }),
        _ => false,
    }));
    let (fingerprint, mut count) = (tree.fingerprint(), 0);
    let jobs = if unused.contains(&true) { Layout::all_jobs(runs) } else { Vec::new() };
    for job in jobs
        .iter()
        .filter(|job| job.parent().is_some_and(|task| !sealed.contains(&files::name_of(task))))
    {
        let result = files::read_json::<Value>(&job.join("result.json")).ok().flatten();
        // An agent that records no tool call may still have made some.
        if !result
            .is_some_and(|it| it["harness_fingerprint"] == *fingerprint && it["tool_calls"] != 0)
        {
            continue;
        }
        let Ok(Some(trajectory)) = files::read_json(&job.join(Run::TRAJECTORY)) else { continue };
        let calls = calls_of(&trajectory);
        unused
            .iter_mut()
            .zip(parts)
            .for_each(|(is, part)| *is = *is && !calls.contains(&part.name));
        count += 1;
    }
    Usage {
        rollouts: count,
        unused: unused.into_iter().map(|is_unused| is_unused && count > 0).collect(),
    }
}

fn calls_of(trajectory: &Trajectory) -> String {
    let own = trajectory.steps.iter().flat_map(|step| &step.tool_calls);
    let own = own.map(|call| json!([call.function_name, call.arguments]).to_string());
    own.chain(trajectory.subagent_trajectories.iter().map(calls_of)).collect()
}
