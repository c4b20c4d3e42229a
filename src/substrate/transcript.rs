//! What a program's stream and logs say, in terms that are the same for all programs.

use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::json::string;
use crate::base::text::pattern;
use crate::formats::trajectory::{
    Outcome, Source, Step, SubagentRef, ToolCall, ToolResult, Trajectory,
};
use crate::gateway::model::failure::{self, Failure};
use crate::gateway::model::{Spend, Tokens};

pattern!(STATUS, r"^(?:unexpected status |.*API Error: )?([45]\d\d)\b");
pattern!(AT_LIMIT, "(?i)reason: max_output_tokens|output token maximum");

#[derive(Default)]
pub struct Transcript {
    pub trajectory: Trajectory,
    /// `None` if the stream stops before its last event. An error is a fault that it reports.
    pub ending: Option<Result<Outcome>>,
    pub reply: String,
    /// The output limit cut off a reply, and the program may have gone on by itself.
    pub went_past_cutoff: bool,
    /// The program's own count, which is all there is under a saved login.
    pub spend: Spend,
    /// The last step is the agent's, and the same reply of the model may add to it.
    is_in_reply: bool,
}

impl Transcript {
    pub(super) fn new(agent: &str, version: &str) -> Self {
        Self { trajectory: Trajectory::new(agent, version), ..Self::default() }
    }

    /// Adds a step that is not the agent's.
    pub(super) fn add_step(&mut self, step: Step) {
        self.trajectory.push(step);
        self.is_in_reply = false;
    }

    pub(super) fn add_user(&mut self, message: impl Into<String>) {
        self.add_step(Step::said(Source::User, message));
    }

    pub(super) fn add_system(&mut self, message: impl Into<String>) {
        self.add_step(Step::said(Source::System, message));
    }

    /// The step that holds the model's present reply.
    fn reply_step(&mut self) -> &mut Step {
        if !std::mem::replace(&mut self.is_in_reply, true) {
            self.trajectory.push(Step::said(Source::Agent, ""));
            self.reply.clear();
        }
        self.trajectory.steps.last_mut().expect("a step was just added")
    }

    pub(super) fn add_text(&mut self, text: &str) {
        let message = &mut self.reply_step().message;
        *message += &format!("{}{text}", if message.is_empty() { "" } else { "\n" });
        self.reply = message.clone();
    }

    pub(super) fn add_reasoning(&mut self, text: &str) {
        if !text.is_empty() {
            *self.reply_step().reasoning_content.get_or_insert_default() += text;
        }
    }

    /// `arguments` may also be JSON within a string.
    pub(super) fn add_call(&mut self, id: &Value, name: &Value, arguments: &Value) {
        let parsed = arguments.as_str().and_then(|text| serde_json::from_str(text).ok());
        let arguments = parsed.unwrap_or_else(|| arguments.clone());
        self.reply_step().tool_calls.push(ToolCall::new(string(id), string(name), arguments));
    }

    pub(super) fn add_result(&mut self, id: &Value, content: String, is_error: bool) {
        self.trajectory.observe(ToolResult::new(string(id), content, is_error));
    }

    /// Ends one reply of the model's.
    pub(super) fn end_reply(&mut self, tokens: Option<Tokens>, usd: Option<f64>) {
        if let Some(tokens) = tokens.filter(|tokens| tokens.total() > 0) {
            self.reply_step().metrics = Some(tokens.into());
            self.spend = self.spend + Spend::of_call(tokens, usd);
        }
        self.is_in_reply = false;
    }

    /// The outcome of a program that says it is done.
    pub(super) fn finished(&self) -> Outcome {
        if self.reply.trim().is_empty() { Outcome::NoReply } else { Outcome::Finished }
    }

    /// Joins logs, each with its header. The main agent's is the one whose header lacks `parent_field`.
    /// Without such a log, the others are added to `empty`.
    pub(super) fn of_logs(mut logs: Vec<(Value, Self)>, parent_field: &str, empty: Self) -> Self {
        let main = logs.iter().position(|(header, _)| header[parent_field].is_null());
        let mut transcript = main.map_or(empty, |main| logs.remove(main).1);
        for (header, child) in logs {
            transcript.add_subagent(string(&header["id"]), child);
        }
        transcript
    }

    /// Puts a subagent's work under the call with this id. An id as long as a
    /// session's id is also looked for in the calls' results.
    pub(super) fn add_subagent(&mut self, id: &str, child: Self) {
        self.spend = self.spend + child.spend;
        let parent = &mut self.trajectory;
        if child.trajectory.steps.is_empty() {
            return;
        }
        let trajectory_id = format!("subagent-{}", parent.subagent_trajectories.len() + 1);
        let work = Trajectory { trajectory_id: Some(trajectory_id.clone()), ..child.trajectory };
        parent.subagent_trajectories.push(work);
        let reference = SubagentRef { trajectory_id };
        let observations = parent.steps.iter_mut().filter_map(|step| step.observation.as_mut());
        let mut results: Vec<_> = observations.flat_map(|seen| &mut seen.results).collect();
        // Some models use a call's id again, so the latest one is meant.
        let by_id = results.iter().rposition(|result| result.source_call_id == id);
        let place = by_id.or_else(|| {
            results.iter().position(|result| id.len() > 20 && result.content.contains(id))
        });
        match place.map(|place| results.swap_remove(place)) {
            Some(result) => result.subagent_trajectory_ref.push(reference),
            None => parent.observe(ToolResult {
                subagent_trajectory_ref: vec![reference],
                ..ToolResult::new(id, "The subagent was cut off.".to_owned(), true)
            }),
        }
    }
}

/// The JSON objects of a stream. Other lines, such as half a last one, are skipped.
pub(super) fn events<T: serde::de::DeserializeOwned>(stream: &str) -> impl Iterator<Item = T> {
    let objects = stream.split('\n').filter(|line| line.starts_with('{'));
    objects.filter_map(|line| serde_json::from_str(line).ok())
}

/// What a program's report of a failed model call amounts to. `hint` is shown if the key was refused.
pub fn after_failure(title: &str, status: Option<u64>, text: &str, hint: &str) -> Result<Outcome> {
    let stated = || STATUS.captures(text)?[1].parse().ok();
    let why = format!("{title}'s model call failed: {}", failure::gist(text));
    let status = status.and_then(|status| status.try_into().ok()).or_else(stated);
    match failure::classify(status, text) {
        _ if AT_LIMIT.is_match(text) => Ok(Outcome::OutputLimit),
        Failure::ContextFull => Ok(Outcome::ContextFull),
        Failure::Refused => Ok(Outcome::Refused),
        Failure::Key => Err(Error::fatal(why).hint(hint)),
        Failure::Quota | Failure::Account | Failure::NotFound => Err(Error::fatal(why)),
        Failure::RateLimit | Failure::Unavailable | Failure::BadRequest => {
            Err(Error::transient(why))
        }
    }
}
