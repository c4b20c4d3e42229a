//! The tool calls of one reply, each between the guardrails and the hooks.

use genai::chat::{ContentPart, ToolCall, ToolResponse};

use super::conversation::Conversation;
use super::event::{Ending, Event};
use super::models::Line;
use super::tools::{Action, Context, Output, guard};
use crate::error::Result;
use crate::trajectory::{Outcome, ToolResult};

const REPEATS_BEFORE_WARNING: usize = 2;
const REPEATS_BEFORE_STOP: usize = 5;
const MAX_RESULT_CHARS: usize = 30_000;

impl Conversation {
    /// The reply that made the calls is the history's latest turn. `text` is what it said besides.
    pub(super) async fn run_calls(
        &mut self,
        calls: &[ToolCall],
        text: &str,
        line: &Line,
    ) -> Result<Option<Ending>> {
        let (mut signature, mut summary, mut any_failed) = (String::new(), None, false);
        for call in calls {
            self.save()?;
            let result = match self.runtime.toolbox.parse(call, self.subagent.is_some()) {
                Err(problem) => Err(problem),
                // It was planned before the model could see that failure.
                Ok(Action::Finish { .. }) if any_failed => {
                    Err("Not finished: an earlier call failed.".to_owned())
                }
                Ok(Action::Finish { summary: words }) => {
                    let words = words
                        .filter(|words| !words.trim().is_empty())
                        .unwrap_or_else(|| text.to_owned());
                    let objection = self.objection_to_stopping(&words).await;
                    summary = objection.is_none().then_some(words);
                    objection.map_or_else(|| Ok("Finished.".to_owned()), Err)
                }
                Ok(action) => self.perform(call, action, line).await?,
            };
            any_failed |= result.is_err();
            let (is_error, Ok(content) | Err(content)) = (result.is_err(), result);
            let content = self.runtime.secrets.redact(content);
            signature += &format!("{} {} {content}\n", call.fn_name, call.fn_arguments);
            let told = if is_error { format!("Error: {content}") } else { content.clone() };
            self.history.latest().results.push(ToolResponse::from_tool_call(call, told));
            self.voice().tell(Event::ToolResult {
                result: ToolResult::new(&call.call_id, content, is_error),
            });
        }
        if let Some(reply) = summary {
            return Ok(Some(Ending { outcome: Outcome::Finished, reply }));
        }
        let repeats =
            if self.tally.repeated.0 == signature { self.tally.repeated.1 + 1 } else { 0 };
        self.tally.repeated = (signature, repeats);
        if repeats >= REPEATS_BEFORE_STOP {
            return Ok(Some(Ending::without_reply(Outcome::Stuck)));
        }
        let warning = "That call keeps giving the same result. Do something else, or call finish.";
        self.history.latest().notice =
            (repeats >= REPEATS_BEFORE_WARNING).then(|| self.voice().notice(warning));
        Ok(None)
    }

    async fn perform(&mut self, call: &ToolCall, action: Action, line: &Line) -> Result<Output> {
        let voice = self.voice();
        let remarks = match guard::before(voice, call, &action).await? {
            Ok(remarks) => remarks,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let context = line.endpoint.context_tokens;
        let limit = context
            .map_or(MAX_RESULT_CHARS, |tokens| (tokens as usize / 2).clamp(1000, MAX_RESULT_CHARS));
        let mut context = Context {
            runtime: &self.runtime,
            agent: voice.agent,
            inbox: &self.inbox,
            line,
            call,
            limit,
            pictures: Vec::new(),
        };
        let output = action.run(&mut context).await?;
        let output = guard::after(voice, call, &action, output, remarks).await;
        for picture in context.pictures {
            self.history.add_picture(ContentPart::from_binary_base64(
                picture.media_type,
                picture.base64,
                None,
            ));
        }
        Ok(output)
    }
}
