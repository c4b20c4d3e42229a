//! A work plan, and all that can be found wrong with it before anything runs.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;
use serde::Deserialize;

use crate::base::store::hash::Key;
use crate::base::text::{self, pattern};
use crate::formats::harness::Tree;
use crate::formats::harness::front_matter::yaml_problem;
use crate::gateway::budget::Seconds;
use crate::runtime::FailureMode;

pub const REVIEW: &str = "review";
const REVIEWER: &str = "reviewer";
const MAX_STEPS: usize = 1_000;

pattern!(ID, r"^[a-z0-9][a-z0-9_-]{0,63}$");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    goal: String,
    steps: Vec<Written>,
    review: Option<Written>,
    max_retries: Option<u32>,
    failure_mode: Option<String>,
    step_time: Option<String>,
    max_time: Option<String>,
}

/// A step as the YAML has it, before it is checked.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    id: String,
    task: String,
    role: Option<String>,
    #[serde(alias = "needs", alias = "dependencies")]
    depends_on: Option<Vec<String>>,
    priority: i32,
    gate: Option<String>,
    time: Option<String>,
}

pub struct Plan {
    pub goal: String,
    /// Sorted so that each step comes after those that it depends on.
    pub steps: Vec<Step>,
    pub review: Step,
    pub max_retries: Option<u32>,
    pub failure_mode: Option<FailureMode>,
    pub max_seconds: Option<f64>,
}

#[derive(Clone)]
pub struct Step {
    pub id: String,
    pub task: String,
    pub role: Option<String>,
    /// The steps that it depends on, as indices into `Plan::steps`.
    pub needs: Vec<usize>,
    pub gate: Option<String>,
    pub time: Option<Duration>,
    /// Its rank in the queue: by the highest priority that waits for it, then by the longest chain.
    pub priority: usize,
    /// A hash of its id, task, role and dependencies. A step is done once for each key.
    pub key: String,
}

fn parse_seconds(text: Option<&String>, name: &str) -> Result<Option<f64>, String> {
    let Some(text) = text else { return Ok(None) };
    let time = text.parse::<Seconds>().map_err(|why| format!("`{name}` is `{text}`: {why}"))?;
    Ok(Some(time.0))
}

fn normalise(name: &str) -> String {
    name.trim().to_lowercase()
}

impl Plan {
    /// Reads and checks a plan. An error says how to mend it.
    pub fn parse(yaml: &str, harness: &Tree) -> Result<Self, String> {
        let file: File = serde_saphyr::from_str(yaml).map_err(|error| {
            let problem = yaml_problem(&error);
            format!("{problem}; a plan has a list of `steps`, each with an `id` and a `task`")
        })?;
        let count = file.steps.len();
        if !(1..=MAX_STEPS).contains(&count) {
            return Err(format!(
                "a plan has from 1 to {MAX_STEPS} steps, and this one has {count}"
            ));
        }
        let roles = Vec::from_iter(harness.subagents().map(|(name, _)| name));
        let usual_time = parse_seconds(file.step_time.as_ref(), "step_time")?;
        let build = |written: &Written, id: String, needs: Vec<usize>, earlier: &[Step]| {
            let role = written.role.as_deref().map(normalise).filter(|role| !role.is_empty());
            if let Some(unknown) = role.as_ref().filter(|role| !roles.contains(&role.as_str())) {
                let known =
                    if roles.is_empty() { "none".to_owned() } else { text::some_names(&roles) };
                return Err(format!(
                    "the step `{id}` has the role `{unknown}`, which is no subagent of the harness; it has {known}"
                ));
            }
            let task = written.task.trim().to_owned();
            let before = needs.iter().map(|need| earlier[*need].key.as_str()).sorted();
            let own = Key::of([id.as_str(), &task, role.as_deref().unwrap_or_default()]);
            let key = before.fold(own, Key::with).finish();
            let gate = written.gate.as_deref().map(str::trim);
            let gate = gate.filter(|gate| !gate.is_empty()).map(str::to_owned);
            let seconds = parse_seconds(written.time.as_ref(), "time")?.or(usual_time);
            let time = seconds.map(Duration::from_secs_f64);
            Ok(Step { id, task, role, needs, gate, time, priority: 0, key })
        };

        let (mut steps, mut places, mut urgencies) = (Vec::new(), HashMap::new(), Vec::new());
        for written in in_order(&file.steps)? {
            let needs = written.needs().map(|need| places[&need]).collect();
            places.insert(normalise(&written.id), steps.len());
            steps.push(build(written, normalise(&written.id), needs, &steps)?);
            urgencies.push((written.priority, 1));
        }
        prioritise(&mut steps, urgencies);
        let mut review = file.review.unwrap_or_default();
        review.role =
            review.role.or_else(|| roles.contains(&REVIEWER).then(|| REVIEWER.to_owned()));
        let failure_mode = file
            .failure_mode
            .map(|mode| mode.parse().map_err(|why| format!("`failure_mode` is `{mode}`: {why}")));
        Ok(Self {
            goal: file.goal.trim().to_owned(),
            review: build(&review, REVIEW.to_owned(), Vec::new(), &[])?,
            steps,
            max_retries: file.max_retries,
            failure_mode: failure_mode.transpose()?,
            max_seconds: parse_seconds(file.max_time.as_ref(), "max_time")?,
        })
    }
}

impl Written {
    fn needs(&self) -> impl Iterator<Item = String> {
        self.depends_on.iter().flatten().map(|need| normalise(need))
    }
}

/// Checks the steps, and keeps their order except that each follows those that it depends on.
fn in_order(steps: &[Written]) -> Result<Vec<&Written>, String> {
    let mut by_id = HashMap::new();
    for (place, step) in steps.iter().enumerate() {
        let id = normalise(&step.id);
        if !ID.is_match(&id) {
            let rule = "at most 64 letters, digits, hyphens and underscores";
            return Err(format!("step {} needs an `id` of {rule}", place + 1));
        } else if id == REVIEW {
            return Err("the id `review` is that of the last step, which every plan has; describe it under `review:` beside `steps:`".to_owned());
        } else if step.task.trim().is_empty() {
            return Err(format!("the step `{id}` has no `task`"));
        } else if by_id.insert(id.clone(), place).is_some() {
            return Err(format!("two steps have the id `{id}`"));
        }
    }
    let place_of = |step: &Written, need: String| {
        by_id.get(&need).copied().ok_or_else(|| {
            format!("the step `{}` depends on `{need}`, which is no step", normalise(&step.id))
        })
    };
    let needs_of = |step: &Written| step.needs().map(|need| place_of(step, need)).collect();
    let needs = steps.iter().map(needs_of).collect::<Result<Vec<Vec<usize>>, String>>()?;
    let (mut ordered, mut is_placed) = (Vec::new(), vec![false; steps.len()]);
    for start in 0..steps.len() {
        let mut path = Vec::from_iter((!is_placed[start]).then_some(start));
        while let Some(&step) = path.last() {
            let Some(&need) = needs[step].iter().find(|need| !is_placed[**need]) else {
                is_placed[step] = true;
                ordered.extend(path.pop().map(|step| &steps[step]));
                continue;
            };
            if let Some(first) = path.iter().position(|step| *step == need) {
                let cycle = path[first..].iter().chain([&need]);
                let cycle = cycle.map(|step| normalise(&steps[*step].id)).join(" -> ");
                return Err(format!("these steps wait for each other: {}", text::cut(&cycle, 500)));
            }
            path.push(need);
        }
    }
    Ok(ordered)
}

/// `urgencies` has each step's own priority, and the length of its chain.
fn prioritise(steps: &mut [Step], mut urgencies: Vec<(i32, usize)>) {
    for (place, step) in steps.iter().enumerate().rev() {
        let (priority, chain) = urgencies[place];
        for &need in &step.needs {
            urgencies[need] = urgencies[need].max((priority, chain + 1));
        }
    }
    let ranked = urgencies.iter().copied().sorted().collect_vec();
    for (step, urgency) in steps.iter_mut().zip(urgencies) {
        step.priority = ranked.partition_point(|other| *other < urgency);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::harness::NATIVE;

    fn parse(steps: &str) -> Result<Plan, String> {
        let harness =
            Tree::new(&NATIVE, [("sub_agents/coder/AGENT.md", "---\ndescription: Codes.\n---\n")]);
        Plan::parse(&format!("step_time: 90\nsteps: [{steps}]"), &harness)
    }

    #[test]
    fn what_an_urgent_step_waits_for_is_urgent() {
        let plan = parse("{id: C, task: t, needs: [b], priority: 5}, {id: 1, task: t, priority: 2}, {id: b, task: t, role: Coder}, {id: d, task: t, gate: true}").unwrap();
        let ranked: Vec<_> =
            plan.steps.iter().map(|step| (step.id.as_str(), step.priority)).collect();
        assert_eq!(ranked, [("b", 3), ("c", 2), ("1", 1), ("d", 0)]);
    }

    #[test]
    fn a_plan_that_cannot_work_says_why() {
        for (steps, words) in [
            (
                "{id: x, task: t, needs: [a]}, {id: a, task: t, needs: [b]}, {id: b, task: t, needs: [a]}",
                ": a -> b -> a",
            ),
            ("{id: a, task: t, needs: [a]}", "a -> a"),
            ("{id: a, task: t, needs: [z]}", "`z`, which is no step"),
            ("{id: a, task: t, role: codr}", "it has `coder`"),
            ("{id: a, task: t}, {id: A, task: t}", "two steps"),
            ("{id: a}", "no `task`"),
            ("{id: ../a, task: t}", "needs an `id`"),
            ("{id: a, task: t, gates: x}", "gates"),
            ("{id: a, task: t, time: soon}", "`time` is `soon`"),
            ("", "from 1 to"),
        ] {
            let problem = parse(steps).err().unwrap();
            assert!(problem.contains(words), "{problem}");
        }
    }
}
