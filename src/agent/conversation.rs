//! The loop: ask the model, do what it calls for, and repeat until the work ends.

use genai::chat::{ChatRequest, StopReason, ToolCall, ToolResponse};
use serde_json::json;

use super::event::Event;
use super::history::{History, Turn};
use super::tools::{self, Action, guard};
use super::{Runtime, hooks};
use crate::error::{Error, Result};
use crate::harness::hooks::Event as HookEvent;
use crate::model::client::Reply;
use crate::model::failure::Failure;
use crate::trajectory::{self, Outcome, Source, Step, ToolResult};

const MAX_STEPS: usize = 200;
/// How often in a row an empty or cut-off reply is asked for again.
const MAX_NUDGES: usize = 2;
const MAX_STOP_BLOCKS: usize = 3;
const REPEATS_BEFORE_WARNING: usize = 2;
const REPEATS_BEFORE_STOP: usize = 5;
/// The gateway sets the real bound and the pauses. This one only rules out an endless loop.
const MAX_CALL_ATTEMPTS: usize = 20;
/// A cautious guess for data and code.
const BYTES_PER_TOKEN: usize = 3;
const MAX_RESULT_CHARS: usize = 30_000;

pub struct Ending {
    pub outcome: Outcome,
    pub reply: String,
}

pub struct Conversation<'a> {
    runtime: &'a Runtime,
    /// `None` for the main agent.
    subagent: Option<String>,
    system: String,
    history: History,
    prompt: String,
    nudges: usize,
    stop_blocks: usize,
    /// The last turn's calls with their results, and how often they have come again.
    repeated: (String, usize),
}

impl<'a> Conversation<'a> {
    pub fn main(runtime: &'a Runtime) -> Self {
        Self::new(runtime, None, runtime.kit.main_prompt(), runtime.assignment.prompt.clone())
    }

    fn new(runtime: &'a Runtime, subagent: Option<String>, system: String, prompt: String) -> Self {
        let history = History::new(String::new());
        Self {
            runtime,
            subagent,
            system,
            history,
            prompt,
            nudges: 0,
            stop_blocks: 0,
            repeated: Default::default(),
        }
    }

    pub async fn run(mut self) -> Result<Ending> {
        self.begin().await;
        for _ in 0..MAX_STEPS {
            let ending = match self.ask().await? {
                Ok(reply) => self.act_on(reply).await?,
                Err(outcome) => Some(Ending::without_reply(outcome)),
            };
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
        Ok(Ending::without_reply(Outcome::StepLimit))
    }

    async fn begin(&mut self) {
        let kit = &self.runtime.kit;
        record(Step::said(Source::User, &self.prompt));
        let verdicts = match &self.subagent {
            Some(name) => vec![
                hooks::fire(kit, HookEvent::SubagentStart, &[name], json!({"agent_type": name}))
                    .await,
            ],
            None => vec![
                hooks::fire(
                    kit,
                    HookEvent::SessionStart,
                    &["startup"],
                    json!({"source": "startup"}),
                )
                .await,
                hooks::fire(kit, HookEvent::UserPromptSubmit, &[], json!({"prompt": self.prompt}))
                    .await,
            ],
        };
        let additions = verdicts.into_iter().flat_map(|verdict| verdict.context).map(notice);
        self.history = History::new(
            [self.prompt.clone()].into_iter().chain(additions).collect::<Vec<_>>().join("\n\n"),
        );
    }

    /// The model's next reply, or the outcome that its absence amounts to.
    async fn ask(&mut self) -> Result<Result<Reply, Outcome>> {
        let tools = tools::definitions(self.subagent.is_none());
        // Some servers drop the start of a long conversation in silence, so a known limit is kept to.
        if let Some(context) = self.runtime.assignment.endpoint.context_tokens {
            let fixed = self.system.len() + tools.iter().map(|tool| tool.size()).sum::<usize>();
            let room = (context as usize * BYTES_PER_TOKEN * 4 / 5).saturating_sub(fixed);
            if self.history.size() > room {
                self.compact(room * 2 / 3).await;
            }
        }
        let mut attempts = 0;
        loop {
            let request = ChatRequest::new(self.history.messages())
                .with_system(&self.system)
                .with_tools(tools.clone());
            let error =
                match self.runtime.client.stream(request, self.runtime.assignment.effort).await {
                    Ok(reply) => return Ok(Ok(reply)),
                    Err(error) => error,
                };
            attempts += 1;
            match error.failure {
                Failure::ContextFull if self.compact(self.history.size() / 2).await => {}
                Failure::ContextFull => return Ok(Err(Outcome::ContextFull)),
                Failure::Refused => return Ok(Err(Outcome::Refused)),
                Failure::Unavailable if attempts < MAX_CALL_ATTEMPTS && error.is_cut => {}
                _ => return Err(Error::transient(error.message)),
            }
        }
    }

    async fn compact(&mut self, target: usize) -> bool {
        let (kit, trigger) = (&self.runtime.kit, json!({"trigger": "auto"}));
        hooks::fire(kit, HookEvent::PreCompact, &["auto"], trigger.clone()).await;
        let gained = self.history.shrink(target);
        if gained {
            notice("The context was full, so older results and turns were cut.".to_owned());
            hooks::fire(kit, HookEvent::PostCompact, &["auto"], trigger).await;
        }
        gained
    }

    async fn act_on(&mut self, mut reply: Reply) -> Result<Option<Ending>> {
        let cut_off = matches!(reply.stop, StopReason::MaxTokens(_));
        if cut_off {
            reply.calls.clear();
        }
        record(step_of(&reply));
        if matches!(reply.stop, StopReason::ContentFilter(_)) {
            return Ok(Some(Ending::without_reply(Outcome::Refused)));
        }
        if cut_off {
            let words = "Your reply hit the output limit and was discarded. Do less in each step.";
            return Ok(match self.runtime.assignment.recover_from_cutoffs {
                true => self.nudge(words, Outcome::OutputLimit),
                false => Some(Ending::without_reply(Outcome::OutputLimit)),
            });
        }
        if reply.calls.is_empty() && reply.text.trim().is_empty() {
            return Ok(self.nudge(
                "Your reply was empty or could not be read. Call a tool, or call finish.",
                Outcome::NoReply,
            ));
        }
        self.nudges = 0;
        if !reply.calls.is_empty() {
            return self.run_calls(reply).await;
        }
        let Some(objection) = self.objection_to_stopping(&reply.text).await else {
            return Ok(Some(Ending { outcome: Outcome::Finished, reply: reply.text }));
        };
        self.history.push(Turn {
            reply: Some(reply.message),
            notice: Some(notice(objection)),
            ..Turn::default()
        });
        Ok(None)
    }

    fn nudge(&mut self, words: &str, otherwise: Outcome) -> Option<Ending> {
        self.nudges += 1;
        if self.nudges > MAX_NUDGES {
            return Some(Ending::without_reply(otherwise));
        }
        self.history.push(Turn { notice: Some(notice(words.to_owned())), ..Turn::default() });
        None
    }

    async fn run_calls(&mut self, reply: Reply) -> Result<Option<Ending>> {
        let mut turn = Turn { reply: Some(reply.message), ..Turn::default() };
        let (mut signature, mut summary, mut any_failed) = (String::new(), None, false);
        for call in &reply.calls {
            let result = match Action::parse(call, self.subagent.is_none()) {
                Err(problem) => Err(problem),
                // It was planned before the model could see that failure.
                Ok(Action::Finish { .. }) if any_failed => {
                    Err("Not finished: an earlier call failed.".to_owned())
                }
                Ok(Action::Finish { summary: words }) => {
                    let words = words
                        .filter(|words| !words.trim().is_empty())
                        .unwrap_or_else(|| reply.text.clone());
                    let objection = self.objection_to_stopping(&words).await;
                    summary = objection.is_none().then_some(words);
                    objection.map_or_else(|| Ok("Finished.".to_owned()), Err)
                }
                Ok(action) => self.perform(call, action).await?,
            };
            any_failed |= result.is_err();
            let (is_error, Ok(content) | Err(content)) = (result.is_err(), result);
            signature += &format!("{} {} {content}\n", call.fn_name, call.fn_arguments);
            turn.results.push(ToolResponse::from_tool_call(
                call,
                if is_error { format!("Error: {content}") } else { content.clone() },
            ));
            Event::ToolResult { result: ToolResult::new(&call.call_id, content, is_error) }.emit();
        }
        if let Some(reply) = summary {
            return Ok(Some(Ending { outcome: Outcome::Finished, reply }));
        }
        let repeats = if self.repeated.0 == signature { self.repeated.1 + 1 } else { 0 };
        self.repeated = (signature, repeats);
        if repeats >= REPEATS_BEFORE_STOP {
            return Ok(Some(Ending::without_reply(Outcome::Stuck)));
        }
        let warning = "That call keeps giving the same result. Do something else, or call finish.";
        turn.notice = (repeats >= REPEATS_BEFORE_WARNING).then(|| notice(warning.to_owned()));
        self.history.push(turn);
        Ok(None)
    }

    /// Runs one tool between the harness's guardrails and hooks.
    async fn perform(&self, call: &ToolCall, action: Action) -> Result<tools::Output> {
        let kit = &self.runtime.kit;
        let remarks = match guard::before(kit, call, &action).await {
            Ok(remarks) => remarks,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let context = self.runtime.assignment.endpoint.context_tokens;
        let limit = context
            .map_or(MAX_RESULT_CHARS, |tokens| (tokens as usize / 2).clamp(1000, MAX_RESULT_CHARS));
        let output = match &action {
            Action::InvokeSubagent { name, task } => {
                self.delegate(call, name.as_deref(), task).await?
            }
            action => action.run(limit).await,
        };
        Ok(guard::after(kit, call, &action, output, remarks).await)
    }

    async fn delegate(
        &self,
        call: &ToolCall,
        name: Option<&str>,
        task: &str,
    ) -> Result<tools::Output> {
        let kit = &self.runtime.kit;
        let name = name.filter(|name| !name.is_empty());
        if let Some(unknown) = name.filter(|name| !kit.subagents.contains_key(*name)) {
            let known: String =
                kit.subagents.keys().map(|name| format!(", or use `{name}`")).collect();
            return Ok(Err(format!(
                "There is no subagent `{unknown}`. Leave out the name{known}."
            )));
        }
        let system = kit.subagent_prompt(name.and_then(|name| kit.subagents.get(name)));
        let name = name.unwrap_or("general").to_owned();
        Event::SubagentStart { name: name.clone(), call_id: call.call_id.clone() }.emit();
        let ending =
            Box::pin(Self::new(self.runtime, Some(name), system, task.to_owned()).run()).await?;
        Event::SubagentEnd.emit();
        Ok(match ending.outcome {
            Outcome::Finished => Ok(ending.reply),
            outcome => Err(format!("The subagent {outcome}.")),
        })
    }

    /// A Stop hook may send the agent back to work, but not for ever.
    async fn objection_to_stopping(&mut self, last_words: &str) -> Option<String> {
        if self.stop_blocks == MAX_STOP_BLOCKS {
            return None;
        }
        let mut fields =
            json!({"stop_hook_active": self.stop_blocks > 0, "last_assistant_message": last_words});
        let verdict = match &self.subagent {
            None => hooks::fire(&self.runtime.kit, HookEvent::Stop, &[], fields).await,
            Some(name) => {
                fields["agent_type"] = json!(name);
                hooks::fire(&self.runtime.kit, HookEvent::SubagentStop, &[name], fields).await
            }
        };
        self.stop_blocks += usize::from(verdict.block.is_some());
        verdict.block.map(|reason| format!("A hook says that the work is not finished: {reason}"))
    }
}

impl Ending {
    fn without_reply(outcome: Outcome) -> Self {
        Self { outcome, reply: String::new() }
    }
}

fn record(step: Step) {
    Event::Step { step }.emit();
}

/// Records words that the runtime, not the user, says to the model.
fn notice(words: String) -> String {
    record(Step::said(Source::System, &words));
    words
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
