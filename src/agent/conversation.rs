//! The loop: ask the model, do what it calls for, and repeat until the work ends.

use std::sync::Arc;

use genai::chat::{ChatRequest, StopReason};
use serde_json::json;

use super::event::{Ending, Event};
use super::history::{History, Turn};
use super::hooks;
use super::inbox::Inbox;
use super::kit::Subagent;
use super::models::Line;
use super::runtime::{Runtime, Voice};
use crate::error::{Error, Kind, Result};
use crate::harness::hooks::Event as HookEvent;
use crate::model::client::{Part, Reply};
use crate::model::failure::Failure;
use crate::text::pattern;
use crate::trajectory::{self, Outcome, Source, Step};

const MAX_STEPS: usize = 200;
/// How often in a row an empty or cut-off reply is asked for again.
const MAX_NUDGES: usize = 2;
const MAX_STOP_BLOCKS: usize = 3;
/// The gateway sets the real bound and the pauses. This one only rules out an endless loop.
const MAX_CALL_ATTEMPTS: usize = 20;
/// A cautious guess for data and code.
const BYTES_PER_TOKEN: usize = 3;

pattern!(ABOUT_SIGHT, r"(?i)\b(images?|vision|multi-?modal)\b");

pub struct Identity {
    pub id: String,
    pub name: String,
    pub definition: Option<Subagent>,
}

pub struct Conversation {
    pub(super) runtime: Arc<Runtime>,
    /// `None` for the main agent.
    pub(super) subagent: Option<Identity>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) history: History,
    has_started: bool,
    pub(super) tally: Tally,
}

/// What is counted within one turn.
#[derive(Default)]
pub(super) struct Tally {
    nudges: usize,
    stop_blocks: usize,
    /// The last step's calls with their results, and how often they have come again.
    pub repeated: (String, usize),
}

impl Conversation {
    pub fn main(runtime: Arc<Runtime>, history: History) -> Self {
        let inbox = Arc::clone(&runtime.inbox);
        Self {
            runtime,
            subagent: None,
            inbox,
            history,
            has_started: false,
            tally: Tally::default(),
        }
    }

    pub fn of_subagent(runtime: Arc<Runtime>, identity: Identity) -> Self {
        Self {
            subagent: Some(identity),
            inbox: Arc::default(),
            ..Self::main(runtime, History::default())
        }
    }

    pub(super) fn voice(&self) -> Voice<'_> {
        Voice {
            runtime: &self.runtime,
            agent: self.subagent.as_ref().map(|identity| identity.id.as_str()),
        }
    }

    /// One turn, on a request or else on what the inbox holds. The future may be dropped at any point.
    pub async fn run(&mut self, request: Option<String>) -> Result<Ending> {
        self.history.answer_open_calls();
        self.tally = Tally::default();
        if let Some(request) = request {
            self.hear(request).await?;
        }
        let (system, mut line) = (self.system_prompt(), self.connect()?);
        for _ in 0..MAX_STEPS {
            self.read_inbox();
            self.save()?;
            let ending = match self.ask(&system, &mut line).await? {
                Ok(reply) => self.act_on(reply, &line).await?,
                Err(outcome) => Some(Ending::without_reply(outcome)),
            };
            if let Some(ending) = ending {
                return self.save().map(|()| ending);
            }
        }
        Ok(Ending::without_reply(Outcome::StepLimit))
    }

    fn connect(&self) -> Result<Line> {
        self.runtime.models.connect(self.voice().agent.unwrap_or("main"))
    }

    fn system_prompt(&self) -> String {
        let of_harness = match &self.subagent {
            None => self.runtime.kit.main_prompt(),
            Some(identity) => self.runtime.kit.subagent_prompt(identity.definition.as_ref()),
        };
        format!("{of_harness}\n\n{}", self.runtime.briefing()).trim_end().to_owned()
    }

    pub(super) fn save(&self) -> Result<()> {
        let attended = self
            .runtime
            .attended
            .as_ref()
            .filter(|_| self.subagent.is_none() && !self.history.is_empty());
        attended
            .map_or(Ok(()), |attended| attended.journal.save(&self.history, &self.runtime.secrets))
    }

    pub(super) fn say(&mut self, words: impl Into<String>) {
        self.history.answer_open_calls();
        let notice = Some(self.voice().notice(words));
        self.history.push(Turn { notice, ..Turn::default() });
    }

    pub(super) fn read_inbox(&mut self) {
        let messages = self.inbox.take_all();
        if !messages.is_empty() {
            self.say(messages.join("\n\n"));
        }
    }

    async fn hear(&mut self, request: String) -> Result<()> {
        let (voice, request) = (self.voice(), self.runtime.secrets.redact(request));
        voice.tell(Event::Step { step: Step::said(Source::User, &request) });
        let source = if self.history.is_empty() { "startup" } else { "resume" };
        let mut verdicts = Vec::new();
        match &self.subagent {
            _ if self.has_started => {}
            Some(Identity { name, .. }) => {
                verdicts.push(
                    hooks::fire(
                        voice,
                        HookEvent::SubagentStart,
                        &[name],
                        json!({"agent_type": name}),
                    )
                    .await,
                );
            }
            None => verdicts.push(
                hooks::fire(voice, HookEvent::SessionStart, &[source], json!({"source": source}))
                    .await,
            ),
        }
        if self.subagent.is_none() {
            let verdict =
                hooks::fire(voice, HookEvent::UserPromptSubmit, &[], json!({"prompt": request}))
                    .await;
            // In a rollout there is nobody to reword it.
            if let Some(reason) = verdict.block.as_ref().filter(|_| self.runtime.attended.is_some())
            {
                return Err(Error::failed(format!("a hook has blocked the request: {reason}")));
            }
            verdicts.push(verdict);
        }
        let additions = verdicts
            .into_iter()
            .flat_map(|verdict| verdict.context)
            .map(|words| voice.notice(words));
        let request = [request].into_iter().chain(additions).collect::<Vec<_>>().join("\n\n");
        self.history.add_request(request);
        self.has_started = true;
        Ok(())
    }

    /// The model's next reply, or the outcome that its absence amounts to.
    async fn ask(&mut self, system: &str, line: &mut Line) -> Result<Result<Reply, Outcome>> {
        let tools = self.runtime.toolbox.definitions(self.subagent.is_some());
        // Some servers drop the start of a long conversation in silence, so a known limit is kept to.
        if let Some(context) = line.endpoint.context_tokens {
            let fixed = system.len() + tools.iter().map(|tool| tool.size()).sum::<usize>();
            let room = (context as usize * BYTES_PER_TOKEN * 4 / 5).saturating_sub(fixed);
            if self.history.size() > room {
                self.compact(room * 2 / 3).await;
            }
        }
        let mut attempts = 0;
        loop {
            let request = ChatRequest::new(self.history.messages())
                .with_system(system)
                .with_tools(tools.clone());
            let voice = self.voice();
            let on_piece = |part, text: &str| match part {
                Part::Text => voice.tell(Event::Text { text: text.to_owned() }),
                Part::Reasoning => voice.tell(Event::Reasoning { text: text.to_owned() }),
            };
            let error = match line.client.stream(request, self.runtime.effort, on_piece).await {
                Ok(reply) => return Ok(Ok(reply)),
                Err(error) => error,
            };
            attempts += 1;
            match (error.failure, line.ending()) {
                (_, Some(outcome)) => return Ok(Err(outcome)),
                (Failure::ContextFull, _) if self.compact(self.history.size() / 2).await => {}
                (Failure::ContextFull, _) => return Ok(Err(Outcome::ContextFull)),
                (Failure::Refused, _) => return Ok(Err(Outcome::Refused)),
                (Failure::Unavailable, _) if attempts < MAX_CALL_ATTEMPTS && error.is_cut => {}
                _ => {
                    // Providers have no common way to say that a model cannot see.
                    let (is_rejected, fault) =
                        (error.failure == Failure::BadRequest, line.explain(error));
                    let may_be_blind = (is_rejected && fault.kind == Kind::Transient)
                        || ABOUT_SIGHT.is_match(&fault.message);
                    if !(may_be_blind && self.history.drop_pictures()) {
                        return Err(fault);
                    }
                    self.say("The pictures could not be sent: this model may have no sight. The user can name one that has in HARNESS2_VISION_MODEL.");
                    *line = self.connect()?;
                }
            }
        }
    }

    async fn compact(&mut self, target: usize) -> bool {
        let trigger = json!({"trigger": "auto"});
        hooks::fire(self.voice(), HookEvent::PreCompact, &["auto"], trigger.clone()).await;
        let gained = self.history.shrink(target);
        if gained {
            self.voice().notice("The context was full, so older results and turns were cut.");
            hooks::fire(self.voice(), HookEvent::PostCompact, &["auto"], trigger).await;
        }
        gained
    }

    async fn act_on(&mut self, mut reply: Reply, line: &Line) -> Result<Option<Ending>> {
        let cut_off = matches!(reply.stop, StopReason::MaxTokens(_));
        if cut_off {
            reply.calls.clear();
        }
        self.voice().tell(Event::Step { step: step_of(&reply) });
        if matches!(reply.stop, StopReason::ContentFilter(_)) {
            return Ok(Some(Ending::without_reply(Outcome::Refused)));
        }
        if cut_off {
            let words = "Your reply hit the output limit and was discarded. Do less in each step.";
            return Ok(match self.runtime.recover_from_cutoffs {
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
        self.tally.nudges = 0;
        self.history.push(Turn { reply: Some(reply.message), ..Turn::default() });
        if !reply.calls.is_empty() {
            return self.run_calls(&reply.calls, &reply.text, line).await;
        }
        let Some(objection) = self.objection_to_stopping(&reply.text).await else {
            return Ok(Some(Ending { outcome: Outcome::Finished, reply: reply.text }));
        };
        self.history.latest().notice = Some(self.voice().notice(objection));
        Ok(None)
    }

    fn nudge(&mut self, words: &str, otherwise: Outcome) -> Option<Ending> {
        self.tally.nudges += 1;
        if self.tally.nudges > MAX_NUDGES {
            return Some(Ending::without_reply(otherwise));
        }
        self.say(words);
        None
    }

    /// A Stop hook may send the agent back to work, but not for ever.
    pub(super) async fn objection_to_stopping(&mut self, last_words: &str) -> Option<String> {
        if self.tally.stop_blocks == MAX_STOP_BLOCKS {
            return None;
        }
        let mut fields = json!({"stop_hook_active": self.tally.stop_blocks > 0, "last_assistant_message": last_words});
        let verdict = match &self.subagent {
            None => hooks::fire(self.voice(), HookEvent::Stop, &[], fields).await,
            Some(Identity { name, .. }) => {
                fields["agent_type"] = json!(name);
                hooks::fire(self.voice(), HookEvent::SubagentStop, &[name], fields).await
            }
        };
        self.tally.stop_blocks += usize::from(verdict.block.is_some());
        verdict.block.map(|reason| format!("A hook says that the work is not finished: {reason}"))
    }
}

impl Ending {
    pub(super) fn without_reply(outcome: Outcome) -> Self {
        Self { outcome, reply: String::new() }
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
