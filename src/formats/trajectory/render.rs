//! A trajectory as text for the improver or the page: one tagged entry for each event, every cut marked.

use std::path::Path;

use serde_json::{Map, Value};

use super::{Outcome, Source, Step, ToolResult, Trajectory};
use crate::base::text::cut;

const MAX_BLOCK: usize = 50_000;
const MAX_ARGUMENTS: usize = 2_000;
const MAX_ERROR: usize = 1_000;

/// Each event's tag and text, with a tool call's arguments as a person would write them.
pub fn for_people(trajectory: &Trajectory) -> Vec<(String, String)> {
    entries(trajectory, (in_plain_words, MAX_BLOCK))
}

/// How a call's arguments are shown, and the most characters that they get.
type Arguments = (fn(&Map<String, Value>) -> String, usize);

fn in_plain_words(arguments: &Map<String, Value>) -> String {
    if let Some(command) = ["command", "cmd"].iter().find_map(|name| arguments.get(*name)?.as_str())
    {
        return format!("$ {command}");
    }
    let line = |(name, value): (&String, &Value)| match value {
        Value::String(text) if text.contains('\n') => format!("{name}:\n{text}\n"),
        Value::String(text) => format!("{name}: {text}\n"),
        other => format!("{name}: {other}\n"),
    };
    arguments.iter().map(line).collect()
}

fn entries(trajectory: &Trajectory, arguments: Arguments) -> Vec<(String, String)> {
    let workspace = trajectory.extra.as_ref().map(|facts| facts.workspace.as_str());
    let mut renderer = Renderer { entries: Vec::new(), workspace, arguments };
    renderer.add_trajectory(trajectory);
    renderer.entries
}

pub fn render(trajectory: &Trajectory, limit: usize) -> String {
    let as_json: Arguments =
        (|arguments| Value::Object(arguments.clone()).to_string(), MAX_ARGUMENTS);
    let lines = entries(trajectory, as_json).into_iter().map(|(tag, text)| format!("{tag} {text}"));
    let mut text = cut(&Vec::from_iter(lines).join("\n"), limit);
    if text.is_empty() {
        text.push_str("(the agent produced no events)");
    }
    match trajectory.extra.as_ref().map(|facts| facts.outcome) {
        None | Some(Outcome::Finished) => text + "\n",
        Some(outcome) => format!("{text}\n[HARNESS] The run ended here: the agent {outcome}.\n"),
    }
}

/// Writes a job's paths relative to its workspace. The real ones differ in every run, and an
/// improver that saw them would copy them into the harness.
pub fn without_workspace(text: &str, workspace: &str) -> String {
    let text = text.replace(&format!("{workspace}/"), "").replace(workspace, ".");
    match Path::new(workspace).parent().and_then(Path::to_str) {
        Some(job_dir) if job_dir.len() > 1 => text.replace(job_dir, ".."),
        _ => text,
    }
}

struct Renderer<'a> {
    entries: Vec<(String, String)>,
    workspace: Option<&'a str>,
    arguments: Arguments,
}

impl Renderer<'_> {
    fn add(&mut self, tag: &str, text: &str, limit: usize) {
        let text = text.replace('\0', "");
        let text = self.workspace.map_or(text.clone(), |dir| without_workspace(&text, dir));
        self.entries.push((tag.to_owned(), cut(text.trim_end(), limit)));
    }

    fn add_trajectory(&mut self, trajectory: &Trajectory) {
        for step in &trajectory.steps {
            self.add_message(step);
            let results = step.observation.as_ref().map_or(&[][..], |seen| &seen.results);
            for call in &step.tool_calls {
                let (show, limit) = self.arguments;
                self.add(
                    &format!("[ACTION] {}:", call.function_name),
                    &show(&call.arguments),
                    limit,
                );
                let answers = |result: &&ToolResult| result.source_call_id == call.tool_call_id;
                for result in results.iter().filter(answers) {
                    self.add_result(result, trajectory);
                }
            }
        }
    }

    fn add_message(&mut self, step: &Step) {
        let reasoning = step.reasoning_content.as_deref().unwrap_or_default();
        if !reasoning.trim().is_empty() {
            self.add("[REASONING]", reasoning, MAX_BLOCK);
        }
        let (tag, limit) = match step.source {
            Source::User => ("[USER]", MAX_BLOCK),
            Source::Agent => ("[ASSISTANT]", MAX_BLOCK),
            Source::System if step.extra.is_error => ("[ERROR]", MAX_ERROR),
            Source::System => ("[HARNESS]", MAX_BLOCK),
        };
        if !step.message.trim().is_empty() {
            self.add(tag, &step.message, limit);
        }
    }

    fn add_result(&mut self, result: &ToolResult, parent: &Trajectory) {
        for child in &parent.subagent_trajectories {
            let mut ids = result.subagent_trajectory_ref.iter().map(|link| &link.trajectory_id);
            if ids.any(|id| Some(id) == child.trajectory_id.as_ref()) {
                self.add("[HARNESS]", &format!("Subagent {} starts.", child.agent.name), MAX_BLOCK);
                self.add_trajectory(child);
                self.add("[HARNESS]", &format!("Subagent {} ends.", child.agent.name), MAX_BLOCK);
            }
        }
        let tag = if result.extra.is_error { "[OBSERVATION ERROR]" } else { "[OBSERVATION]" };
        self.add(tag, &result.content, MAX_BLOCK);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::formats::trajectory::{RunFacts, ToolCall};

    fn with_observations(contents: &[String]) -> Trajectory {
        let mut trajectory = Trajectory::new("agent", "1");
        trajectory.extra =
            Some(RunFacts { outcome: Outcome::TimedOut, workspace: "/tmp/j/ws".into() });
        for content in contents {
            let call = ToolCall::new("c", "bash", json!({"command": "ls /tmp/j/ws/output"}));
            trajectory.push(Step { tool_calls: vec![call], ..Step::said(Source::Agent, "") });
            trajectory.observe(ToolResult::new("c", content.clone(), true));
        }
        trajectory
    }

    #[test]
    fn events_are_tagged_and_paths_are_relative() {
        assert_eq!(
            render(&with_observations(&["no\0 /tmp/j/home\n".into()]), 1000),
            "[ACTION] bash: {\"command\":\"ls output\"}\n[OBSERVATION ERROR] no ../home\n\
             [HARNESS] The run ended here: the agent ran out of time.\n"
        );
    }

    #[test]
    fn a_huge_trajectory_is_bounded_and_still_says_how_it_ended() {
        let text = render(&with_observations(&vec!["x".repeat(1_000_000); 5]), 120_000);
        assert!(text.len() < 121_000);
        assert_eq!(text.matches("…(+950000 chars — render truncation)").count(), 2);
        let end = "render truncation)\n[HARNESS] The run ended here: the agent ran out of time.\n";
        assert!(text.ends_with(end));
    }
}
