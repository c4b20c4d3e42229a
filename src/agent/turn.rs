//! One turn: ask the model, run the tools that it calls, and repeat until the work ends.

use std::sync::Arc;

use futures::future::BoxFuture;
use genai::chat::{ChatRequest, ContentPart, StopReason, Tool, ToolCall, ToolResponse};
use serde_json::json;

use super::conversation::{Conversation, Identity};
use super::event::{Ending, Event};
use super::history::Exchange;
use super::hooks;
use super::models::ModelConnection;
use super::state::{AgentHandle, SharedState};
use super::tools::{self, CallContext};
use super::toolset::{Action, Output};
use crate::base::error::{Error, Kind, Result};
use crate::base::text::pattern;
use crate::formats::harness::hooks::Event as HookEvent;
use crate::formats::trajectory::{self, Outcome, Source, Step, ToolResult};
use crate::gateway::model::client::{CallError, Part, Reply};
use crate::gateway::model::failure::Failure;
use crate::gateway::model::without_draft;

const MAX_STEPS: usize = 200;
/// How often in a row an empty or cut-off reply is asked for again.
const MAX_UNUSABLE_REPLIES: usize = 2;
const MAX_STOP_BLOCKS: usize = 3;
/// The gateway limits and paces the attempts at a model call. This bound only rules out an endless loop.
const MAX_CALL_ATTEMPTS: usize = 20;
/// A low estimate, so that it also holds for data and code, which take more tokens than prose.
const BYTES_PER_TOKEN: usize = 3;
const REPEATS_BEFORE_WARNING: usize = 2;
const REPEATS_BEFORE_STOP: usize = 5;
const MAX_RESULT_CHARS: usize = 30_000;

pattern!(ABOUT_PICTURES, r"(?i)\b(images?|vision|multi-?modal)\b");

struct Turn<'a> {
    shared: &'a Arc<SharedState>,
    conversation: &'a mut Conversation,
    system_prompt: String,
    model: ModelConnection,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    unusable_replies: usize,
    stop_blocks: usize,
    /// The last step's calls with their results.
    last_calls: String,
    /// How many steps in a row have repeated `last_calls`.
    repeats: usize,
}

/// Runs a turn on `request`, or else on what the inbox holds. The future may be dropped at any point.
pub fn run<'a>(
    shared: &'a Arc<SharedState>,
    conversation: &'a mut Conversation,
    request: Option<String>,
) -> BoxFuture<'a, Result<Ending>> {
    Box::pin(async move {
        conversation.history.answer_open_calls();
        if let Some(request) = request {
            add_request(shared, conversation, request).await?;
        }
        let system_prompt = system_prompt(shared, conversation);
        let model = shared.models.connect(shared.agent(conversation).subagent_id)?;
        Turn { shared, conversation, system_prompt, model, counts: Counts::default() }.run().await
    })
}

fn system_prompt(shared: &SharedState, conversation: &Conversation) -> String {
    let mut prompt = match &conversation.subagent {
        None => shared.harness.main_prompt(),
        Some(identity) => shared.harness.subagent_prompt(&identity.persona),
    };
    if let Some(session) = &shared.session {
        prompt += &format!("\n\n{}\n\n{}", session.prompt_addition, session.knowledge.recall());
    }
    prompt.trim_end().to_owned()
}

/// Adds a request to the history, with the text that hooks add to it.
async fn add_request(
    shared: &Arc<SharedState>,
    conversation: &mut Conversation,
    request: String,
) -> Result<()> {
    let agent = shared.agent(conversation);
    let mut request = shared.secrets.redact(request);
    agent.emit(Event::Step { step: Step::said(Source::User, &request) });
    let mut additions = Vec::new();
    if !conversation.has_started {
        let source = if conversation.history.is_empty() { "startup" } else { "resume" };
        let (event, field, value) = match &conversation.subagent {
            Some(identity) => (HookEvent::SubagentStart, "agent_type", identity.name.as_str()),
            None => (HookEvent::SessionStart, "source", source),
        };
        additions = hooks::fire(agent, event, &[value], json!({field: value})).await.context;
    }
    if conversation.subagent.is_none() {
        let fields = json!({"prompt": request});
        let decision = hooks::fire(agent, HookEvent::UserPromptSubmit, &[], fields).await;
        // A rollout ignores the block, since nobody is there to reword the request.
        if let Some(reason) = decision.block.filter(|_| shared.session.is_some()) {
            return Err(Error::failed(format!("a hook has blocked the request: {reason}")));
        }
        additions.extend(decision.context);
    }
    for words in additions {
        request += &format!("\n\n{}", agent.notice(words));
    }
    conversation.history.add_request(request);
    conversation.has_started = true;
    Ok(())
}

impl Turn<'_> {
    async fn run(mut self) -> Result<Ending> {
        for _ in 0..MAX_STEPS {
            self.shared.deliver_messages(self.conversation);
            self.shared.save(self.conversation)?;
            let ending = match self.ask_model().await? {
                Ok(reply) => self.act_on(reply).await?,
                Err(outcome) => Some(Ending::without_reply(outcome)),
            };
            if let Some(ending) = ending {
                return self.shared.save(self.conversation).map(|()| ending);
            }
        }
        Ok(Ending::without_reply(Outcome::StepLimit))
    }

    fn agent(&self) -> AgentHandle<'_> {
        self.shared.agent(self.conversation)
    }

    /// Gives the model's next reply, or the outcome with which the turn ends for lack of one.
    async fn ask_model(&mut self) -> Result<Result<Reply, Outcome>> {
        let tools = self.shared.tools.definitions(self.conversation.subagent.is_some());
        // Some servers silently drop the start of a long conversation, so it is kept within a known limit.
        if let Some(context) = self.model.endpoint.context() {
            let fixed = self.system_prompt.len() + tools.iter().map(Tool::size).sum::<usize>();
            let available = (context as usize * BYTES_PER_TOKEN * 4 / 5).saturating_sub(fixed);
            if self.conversation.history.size() > available {
                self.compact(available * 2 / 3).await;
            }
        }
        let mut attempts = 0;
        loop {
            let request = ChatRequest::new(self.conversation.history.messages())
                .with_system(&self.system_prompt)
                .with_tools(tools.clone());
            let agent = self.agent();
            let on_piece = |part, text: &str| match part {
                Part::Text => agent.emit(Event::Text { text: text.to_owned() }),
                Part::Reasoning => agent.emit(Event::Reasoning { text: text.to_owned() }),
            };
            let streaming = self.model.client.stream(request, self.shared.effort, on_piece);
            let error = match streaming.await {
                Ok(reply) => return Ok(Ok(reply)),
                Err(error) => error,
            };
            attempts += 1;
            if let Some(outcome) = self.model.ending() {
                return Ok(Err(outcome));
            }
            match error.failure {
                Failure::ContextFull
                    if self.compact(self.conversation.history.size() / 2).await => {}
                Failure::ContextFull => return Ok(Err(Outcome::ContextFull)),
                Failure::Refused => return Ok(Err(Outcome::Refused)),
                Failure::Unavailable if attempts < MAX_CALL_ATTEMPTS && error.is_cut => {}
                _ => self.drop_pictures_after(error)?,
            }
        }
    }

    /// Prepares another attempt without pictures, if they may be why the call failed. Else gives the fault.
    fn drop_pictures_after(&mut self, error: CallError) -> Result<()> {
        // Providers have no common way to say that a model takes no pictures.
        let is_rejected = error.failure == Failure::BadRequest;
        let fault = self.model.explain(error);
        let may_be_about_pictures = (is_rejected && fault.kind == Kind::Transient)
            || ABOUT_PICTURES.is_match(&fault.message);
        if !(may_be_about_pictures && self.conversation.history.drop_pictures()) {
            return Err(fault);
        }
        self.shared.add_notice(self.conversation, "The pictures could not be sent: this model may have no sight. The user can name one that has in HARNESS2_VISION_MODEL.");
        self.model = self.shared.models.connect(self.agent().subagent_id)?;
        Ok(())
    }

    /// Shrinks the history towards `target` bytes. Says whether it got smaller.
    async fn compact(&mut self, target: usize) -> bool {
        let trigger = json!({"trigger": "auto"});
        hooks::fire(self.agent(), HookEvent::PreCompact, &["auto"], trigger.clone()).await;
        let has_shrunk = self.conversation.history.shrink(target);
        if has_shrunk {
            self.agent().notice("The context was full, so older results and turns were cut.");
            hooks::fire(self.agent(), HookEvent::PostCompact, &["auto"], trigger).await;
        }
        has_shrunk
    }

    /// Gives `None` if the turn goes on.
    async fn act_on(&mut self, mut reply: Reply) -> Result<Option<Ending>> {
        let cut_off = matches!(reply.stop, StopReason::MaxTokens(_));
        if cut_off {
            reply.calls.clear();
        }
        self.agent().emit(Event::Step { step: step_of(&reply) });
        if matches!(reply.stop, StopReason::ContentFilter(_)) {
            return Ok(Some(Ending::without_reply(Outcome::Refused)));
        }
        if cut_off {
            let words = "Your reply hit the output limit and was discarded. Do less in each step.";
            return Ok(match self.shared.recover_from_cutoffs {
                true => self.ask_again(words, Outcome::OutputLimit),
                false => Some(Ending::without_reply(Outcome::OutputLimit)),
            });
        }
        if reply.calls.is_empty() && reply.text.trim().is_empty() {
            let words = "Your reply was empty or could not be read. Call a tool, or call finish.";
            return Ok(self.ask_again(words, Outcome::NoReply));
        }
        self.counts.unusable_replies = 0;
        let exchange = Exchange { reply: Some(reply.message), ..Exchange::default() };
        self.conversation.history.push(exchange);
        if !reply.calls.is_empty() {
            return self.run_calls(&reply.calls, &reply.text).await;
        }
        let Some(objection) = self.stop_hook_refusal(&reply.text).await else {
            return Ok(Some(Ending {
                outcome: Outcome::Finished,
                reply: without_draft(&reply.text),
            }));
        };
        self.conversation.history.latest().notice = Some(self.agent().notice(objection));
        Ok(None)
    }

    fn ask_again(&mut self, words: &str, otherwise: Outcome) -> Option<Ending> {
        self.counts.unusable_replies += 1;
        if self.counts.unusable_replies > MAX_UNUSABLE_REPLIES {
            return Some(Ending::without_reply(otherwise));
        }
        self.shared.add_notice(self.conversation, words);
        None
    }

    /// Runs the calls of the history's latest reply. `text` is what that reply said besides.
    async fn run_calls(&mut self, calls: &[ToolCall], text: &str) -> Result<Option<Ending>> {
        let (mut signature, mut summary, mut any_failed) = (String::new(), None, false);
        for call in calls {
            self.shared.save(self.conversation)?;
            let result = match self.shared.tools.parse(call, self.conversation.subagent.is_some()) {
                Err(problem) => Err(problem),
                // The model wrote this call before it could see that the earlier one failed.
                Ok(Action::Finish { .. }) if any_failed => {
                    Err("Not finished: an earlier call failed.".to_owned())
                }
                Ok(Action::Finish { summary: words }) => {
                    let words = words.filter(|words| !words.trim().is_empty());
                    let words = words.unwrap_or_else(|| text.to_owned());
                    let objection = self.stop_hook_refusal(&words).await;
                    summary = objection.is_none().then_some(words);
                    objection.map_or_else(|| Ok("Finished.".to_owned()), Err)
                }
                Ok(action) => self.run_tool(call, &action).await?,
            };
            any_failed |= result.is_err();
            let (is_error, Ok(content) | Err(content)) = (result.is_err(), result);
            let content = self.shared.secrets.redact(content);
            signature += &format!("{} {} {content}\n", call.fn_name, call.fn_arguments);
            let told = if is_error { format!("Error: {content}") } else { content.clone() };
            let response = ToolResponse::from_tool_call(call, told);
            self.conversation.history.latest().results.push(response);
            let result = ToolResult::new(&call.call_id, content, is_error);
            self.agent().emit(Event::ToolResult { result });
        }
        if let Some(reply) = summary {
            return Ok(Some(Ending { outcome: Outcome::Finished, reply }));
        }
        let repeats = if self.counts.last_calls == signature { self.counts.repeats + 1 } else { 0 };
        self.counts = Counts { last_calls: signature, repeats, ..self.counts };
        if repeats >= REPEATS_BEFORE_STOP {
            return Ok(Some(Ending::without_reply(Outcome::Stuck)));
        }
        let warning = "That call keeps giving the same result. Do something else, or call finish.";
        self.conversation.history.latest().notice =
            (repeats >= REPEATS_BEFORE_WARNING).then(|| self.agent().notice(warning));
        Ok(None)
    }

    async fn run_tool(&mut self, call: &ToolCall, action: &Action) -> Result<Output> {
        let limit_within = |tokens| (tokens as usize / 2).clamp(1000, MAX_RESULT_CHARS);
        let mut context = CallContext {
            shared: self.shared,
            subagent_id: self.agent().subagent_id,
            inbox: &self.conversation.inbox,
            model: &self.model,
            run_turn: run,
            call,
            limit: self.model.endpoint.context().map_or(MAX_RESULT_CHARS, limit_within),
            pictures: Vec::new(),
        };
        let output = tools::run(action, &mut context).await?;
        for picture in context.pictures {
            let part = ContentPart::from_binary_base64(picture.media_type, picture.base64, None);
            self.conversation.history.add_picture(part);
        }
        Ok(output)
    }

    /// A Stop hook may send the agent back to work, but not for ever.
    async fn stop_hook_refusal(&mut self, last_words: &str) -> Option<String> {
        if self.counts.stop_blocks == MAX_STOP_BLOCKS {
            return None;
        }
        let mut fields = json!({"stop_hook_active": self.counts.stop_blocks > 0, "last_assistant_message": last_words});
        let decision = match &self.conversation.subagent {
            None => hooks::fire(self.agent(), HookEvent::Stop, &[], fields).await,
            Some(Identity { name, .. }) => {
                fields["agent_type"] = json!(name);
                hooks::fire(self.agent(), HookEvent::SubagentStop, &[name], fields).await
            }
        };
        self.counts.stop_blocks += usize::from(decision.block.is_some());
        decision.block.map(|reason| format!("A hook says that the work is not finished: {reason}"))
    }
}

fn step_of(reply: &Reply) -> Step {
    let calls = reply.calls.iter().map(|call| {
        trajectory::ToolCall::new(&call.call_id, &call.fn_name, call.fn_arguments.clone())
    });
    Step {
        reasoning_content: reply.reasoning.clone(),
        tool_calls: calls.collect(),
        metrics: reply.usage.as_ref().map(|_| reply.tokens().into()),
        ..Step::said(Source::Agent, &reply.text)
    }
}
