//! What a program's stream and logs say, in terms that are the same for all programs.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::json::string;
use crate::model::failure::{self, Failure};
use crate::model::{Spend, Tokens};
use crate::text::pattern;
use crate::trajectory::{Outcome, Source, Step, SubagentRef, ToolCall, ToolResult, Trajectory};

pattern!(STATUS, r"^(?:unexpected status |.*API Error: )?([45]\d\d)\b");
pattern!(AT_LIMIT, "(?i)reason: max_output_tokens|output token maximum");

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
    is_speaking: bool,
}

impl Transcript {
    pub(super) fn new(agent: &str, version: &str) -> Self {
        let (trajectory, spend) = (Trajectory::new(agent, version), Spend::default());
        Self {
            trajectory,
            ending: None,
            reply: String::new(),
            went_past_cutoff: false,
            spend,
            is_speaking: false,
        }
    }

    /// Words that are not the agent's.
    pub(super) fn hears(&mut self, step: Step) {
        self.trajectory.push(step);
        self.is_speaking = false;
    }

    fn speech(&mut self) -> &mut Step {
        if !std::mem::replace(&mut self.is_speaking, true) {
            self.trajectory.push(Step::said(Source::Agent, ""));
            self.reply.clear();
        }
        self.trajectory.steps.last_mut().expect("a step was just added")
    }

    pub(super) fn says(&mut self, text: &str) {
        let message = &mut self.speech().message;
        *message += &format!("{}{text}", if message.is_empty() { "" } else { "\n" });
        self.reply = message.clone();
    }

    pub(super) fn thinks(&mut self, text: &str) {
        if !text.is_empty() {
            *self.speech().reasoning_content.get_or_insert_default() += text;
        }
    }

    /// `arguments` may also be JSON within a string.
    pub(super) fn calls(&mut self, id: &str, name: &str, arguments: &Value) {
        let parsed = arguments.as_str().and_then(|text| serde_json::from_str(text).ok());
        self.speech().tool_calls.push(ToolCall::new(
            id,
            name,
            parsed.unwrap_or_else(|| arguments.clone()),
        ));
    }

    pub(super) fn observes(&mut self, id: &str, content: String, is_error: bool) {
        self.trajectory.observe(ToolResult::new(id, content, is_error));
    }

    /// Ends one reply of the model's.
    pub(super) fn replied(&mut self, tokens: Option<Tokens>, usd: Option<f64>) {
        if let Some(tokens) = tokens.filter(|tokens| tokens.total() > 0) {
            self.speech().metrics = Some(tokens.into());
            self.spend = self.spend + Spend::of_call(tokens, usd);
        }
        self.is_speaking = false;
    }

    /// The outcome of a program that says it is done.
    pub(super) fn finished(&self) -> Outcome {
        if self.reply.trim().is_empty() { Outcome::NoReply } else { Outcome::Finished }
    }

    /// Joins logs, each with its header. The main agent's is the one whose header lacks `parent_field`.
    pub(super) fn of_family(
        mut logs: Vec<(Value, Self)>,
        parent_field: &str,
        agent: &str,
        version: &str,
    ) -> Self {
        let main = logs.iter().position(|(header, _)| header[parent_field].is_null());
        let mut transcript =
            main.map_or_else(|| Self::new(agent, version), |main| logs.remove(main).1);
        for (header, child) in logs {
            transcript.adopt(string(&header["id"]), child);
        }
        transcript
    }

    /// Files a subagent's work under the call that has `clue` as its id. A clue as long as a
    /// session's id is also looked for in the calls' results.
    pub(super) fn adopt(&mut self, clue: &str, child: Self) {
        self.spend = self.spend + child.spend;
        let parent = &mut self.trajectory;
        if child.trajectory.steps.is_empty() {
            return;
        }
        let trajectory_id = format!("subagent-{}", parent.subagent_trajectories.len() + 1);
        parent
            .subagent_trajectories
            .push(Trajectory { trajectory_id: Some(trajectory_id.clone()), ..child.trajectory });
        let reference = SubagentRef { trajectory_id };
        let observations = parent.steps.iter_mut().filter_map(|step| step.observation.as_mut());
        let mut results: Vec<_> = observations.flat_map(|seen| &mut seen.results).collect();
        // Some models use a call's id again, so the latest one is meant.
        let by_id = results.iter().rposition(|result| result.source_call_id == clue);
        let place = by_id.or_else(|| {
            results.iter().position(|result| clue.len() > 20 && result.content.contains(clue))
        });
        match place.map(|place| results.swap_remove(place)) {
            Some(result) => result.subagent_trajectory_ref.push(reference),
            None => parent.observe(ToolResult {
                subagent_trajectory_ref: vec![reference],
                ..ToolResult::new(clue, "The subagent was cut off.".to_owned(), true)
            }),
        }
    }
}

/// What a program's report of a failed model call amounts to.
pub(super) fn after_failure(
    title: &str,
    status: Option<u64>,
    message: &str,
    login_hint: &str,
) -> Result<Outcome> {
    let stated = || STATUS.captures(message)?[1].parse().ok();
    let why = format!("{title}'s model call failed: {}", failure::gist(message));
    match failure::classify(
        status.and_then(|status| status.try_into().ok()).or_else(stated),
        message,
    ) {
        _ if AT_LIMIT.is_match(message) => Ok(Outcome::OutputLimit),
        Failure::ContextFull => Ok(Outcome::ContextFull),
        Failure::Refused => Ok(Outcome::Refused),
        Failure::Key => Err(Error::fatal(why).hint(login_hint)),
        Failure::Quota | Failure::NotFound => Err(Error::fatal(why)),
        Failure::RateLimit | Failure::Unavailable | Failure::BadRequest => {
            Err(Error::transient(why))
        }
    }
}
