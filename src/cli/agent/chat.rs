//! Between the person and a session: requests, approvals, questions and interrupts.

use std::collections::VecDeque;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot::Sender;

use super::keyboard::{Keyboard, PROMPT, Typed};
use super::screen::Screen;
use crate::agent::event::{Permission, Question, Rest, Signal};
use crate::agent::session::{Session, Setup};
use crate::cli::Status;
use crate::console;
use crate::error::{At, Result};
use crate::model::Spend;
use crate::sandbox::Secrets;
use crate::store::files;
use crate::trajectory::Outcome;

const MAX_UNCLEAR: usize = 3;
const HELP: &str = "/cost   what this conversation has spent\n/tools  the tools that the model has\n/exit   leave; so does Ctrl-D\n\
A line that ends in \\ goes on in the next. Ctrl-C ends a turn and its subagents.";

/// What the person has yet to answer. Dropping it says no.
enum Asked {
    Permission(Permission, Sender<bool>),
    Question(Question, Sender<String>),
}

impl Asked {
    fn is_open(&self) -> bool {
        match self {
            Self::Permission(_, reply) => !reply.is_closed(),
            Self::Question(_, reply) => !reply.is_closed(),
        }
    }
}

struct Chat<'a> {
    session: Session,
    setup: &'a Setup,
    screen: Screen,
    /// Made when first needed, since one prompt may never need a terminal.
    keyboard: Option<Keyboard>,
    is_one_shot: bool,
    is_busy: bool,
    /// The first is on the screen.
    asked: VecDeque<Asked>,
    /// The line being typed was begun as the answer to the first. No other line may answer it.
    is_answering: bool,
    unclear: usize,
    draft: String,
    /// `None` until a turn has ended.
    spend: Option<Spend>,
}

/// With a `prompt` it ends when that is done.
pub async fn chat(
    session: Session,
    setup: &Setup,
    screen: Screen,
    prompt: Option<String>,
) -> Result<Status> {
    let is_one_shot = prompt.is_some();
    let mut chat = Chat {
        session,
        setup,
        screen,
        keyboard: None,
        is_one_shot,
        is_busy: false,
        asked: VecDeque::new(),
        is_answering: false,
        unclear: 0,
        draft: String::new(),
        spend: None,
    };
    let status = chat.run(prompt).await;
    let Chat { session, keyboard, spend, .. } = chat;
    let id = session.id.clone();
    drop(keyboard);
    session.close().await;
    if let Some(spend) = spend {
        console::talk(format!("Spent: {spend}. To go on, add --resume {id}"));
    }
    status
}

impl Chat<'_> {
    async fn run(&mut self, prompt: Option<String>) -> Result<Status> {
        let listen = |kind| signal(kind).at("signals");
        let (mut interrupt, mut terminate, mut hangup) = (
            listen(SignalKind::interrupt())?,
            listen(SignalKind::terminate())?,
            listen(SignalKind::hangup())?,
        );
        match prompt {
            Some(prompt) => self.say(prompt),
            None => self.prompt()?,
        }
        loop {
            let keyboard = self.keyboard.as_mut().filter(|keyboard| keyboard.is_reading());
            let typed = futures::future::OptionFuture::from(keyboard.map(Keyboard::typed));
            let status = tokio::select! {
                           signal = self.session.signals.recv() => match signal {
                               Some(signal) => self.on_signal(signal)?,
                               None => Some(Status::Capped),
                           },
                           Some(typed) = typed => self.on_typed(typed)?,
                           _ = interrupt.recv() => self.on_typed(Typed::Interrupt)?,
                           _ = terminate.recv() => Some(self.break_off()),
            _ = hangup.recv() => Some(self.break_off()),
                       };
            if let Some(status) = status {
                return Ok(status);
            }
        }
    }

    fn break_off(&mut self) -> Status {
        self.screen.break_off();
        Status::Interrupted
    }

    fn say(&mut self, request: String) {
        self.is_busy = true;
        self.session.say(request);
    }

    fn keyboard(&mut self) -> Result<&mut Keyboard> {
        let keyboard = match self.keyboard.take() {
            Some(keyboard) => keyboard,
            None => {
                let history = self.setup.site.project_dir().join("history");
                files::create_parent(&history)?;
                Keyboard::new(history, Secrets::of(&self.setup.settings))?
            }
        };
        Ok(self.keyboard.insert(keyboard))
    }

    /// Shows what is to be typed next, if anything.
    fn prompt(&mut self) -> Result<()> {
        self.is_answering &= self.asked.front().is_some_and(Asked::is_open);
        self.asked.retain(Asked::is_open);
        if !self.asked.is_empty() && self.keyboard()?.is_reading() {
            if !self.is_answering {
                self.screen.talk(
                    "The agent has to ask you something. End this line with Enter to see it.",
                );
            }
            return self.keyboard().map(|keyboard| keyboard.prompt(PROMPT));
        }
        let prompt = match self.asked.front() {
            None if self.is_busy || self.is_one_shot => return Ok(()),
            None => return self.keyboard().map(|keyboard| keyboard.prompt(PROMPT)),
            Some(Asked::Permission(..)) if self.unclear > 0 => "Type y or n: ",
            Some(Asked::Permission(permission, _)) => {
                self.screen.permission(permission);
                "Allow? [y/N] "
            }
            Some(Asked::Question(Question { question, options }, _)) => {
                self.screen.talk(question);
                options.iter().enumerate().for_each(|(index, option)| {
                    console::talk(format!("  {}. {option}", index + 1))
                });
                "A number, or your own words: "
            }
        };
        let is_first = self.unclear == 0;
        self.is_answering = true;
        let keyboard = self.keyboard()?;
        if is_first {
            keyboard.discard_typed();
        }
        keyboard.prompt(prompt);
        Ok(())
    }

    fn ask(&mut self, asked: Asked) -> Result<()> {
        self.asked.push_back(asked);
        if self.asked.len() == 1 { self.prompt() } else { Ok(()) }
    }

    fn on_signal(&mut self, signal: Signal) -> Result<Option<Status>> {
        match signal {
            Signal::Event { agent, event } => self.screen.event(agent.as_deref(), event),
            Signal::Remark(words) => self.screen.talk(words),
            Signal::Permission(permission, reply) => {
                self.ask(Asked::Permission(permission, reply))?
            }
            Signal::Question(question, reply) => self.ask(Asked::Question(question, reply))?,
            Signal::HostCall(..) => {}
            Signal::Busy { is_woken } => {
                self.is_busy = true;
                if is_woken && !self.is_one_shot {
                    self.screen.clear_line();
                }
            }
            Signal::Idle(rest) => return self.on_rest(rest),
        }
        Ok(None)
    }

    fn on_rest(&mut self, rest: Rest) -> Result<Option<Status>> {
        let status = match &rest.ending {
            Ok(Some(ending)) if ending.outcome == Outcome::Finished => Status::Success,
            Ok(None) => Status::Interrupted,
            Err(fault) if fault.is_capped() => Status::Capped,
            Ok(Some(_)) | Err(_) => Status::Failure,
        };
        let is_last = self.is_one_shot && !(rest.is_waiting && status == Status::Success);
        self.screen.rest(&rest, is_last);
        match rest.ending {
            Err(cap) if status == Status::Capped => {
                console::talk(format!("Stopped at the budget: {cap}. Resume it with a higher cap."))
            }
            Err(fault) => console::error(&fault),
            Ok(_) => {}
        }
        (self.is_busy, self.spend, self.unclear) = (false, Some(rest.spend), 0);
        if is_last { Ok(Some(status)) } else { self.prompt().map(|()| None) }
    }

    fn on_typed(&mut self, typed: Typed) -> Result<Option<Status>> {
        let unclear = std::mem::take(&mut self.unclear);
        let is_answer = std::mem::take(&mut self.is_answering);
        match (typed, self.asked.pop_front_if(|_| is_answer)) {
            (Typed::Interrupt, _) if self.is_one_shot && !self.is_busy => {
                return Ok(Some(self.break_off()));
            }
            (Typed::Interrupt, asked) => {
                self.draft.clear();
                self.session.cancel();
                // It stays open until the cancel has come, so that the model is not told of a refusal.
                self.asked.extend(asked.filter(|_| self.is_busy));
                if self.is_busy {
                    return Ok(None);
                }
                self.asked.clear();
            }
            (Typed::End, None) if !self.is_one_shot => return Ok(Some(Status::Success)),
            (Typed::End, _) => {}
            (Typed::Line(line), Some(Asked::Permission(permission, reply))) => {
                match line.trim().to_lowercase().as_str() {
                    "y" | "yes" => {
                        reply.send(true).ok();
                    }
                    answer if ["", "n", "no"].contains(&answer) || unclear + 1 == MAX_UNCLEAR => {
                        reply.send(false).ok();
                    }
                    _ => {
                        self.unclear = unclear + 1;
                        self.asked.push_front(Asked::Permission(permission, reply));
                    }
                }
            }
            (Typed::Line(line), Some(Asked::Question(question, reply))) => {
                let chosen = line
                    .trim()
                    .parse::<usize>()
                    .ok()
                    .and_then(|number| question.options.get(number.checked_sub(1)?));
                reply.send(chosen.cloned().unwrap_or(line)).ok();
            }
            (Typed::Line(line), None) if ["/exit", "/quit"].contains(&line.trim()) => {
                return Ok(Some(Status::Success));
            }
            (Typed::Line(_), None) if self.is_one_shot => {}
            (Typed::Line(line), None) => self.on_line(&line),
        }
        self.prompt().map(|()| None)
    }

    fn on_line(&mut self, line: &str) {
        let is_command = |word: &str| {
            word.strip_prefix('/').is_some_and(|name| name.chars().all(char::is_alphabetic))
        };
        match (line.trim(), line.strip_suffix('\\')) {
            (_, Some(start)) => self.draft += &format!("{start}\n"),
            ("/cost", _) => console::talk(self.spend.map_or_else(
                || "Nothing yet in this session.".to_owned(),
                |spend| spend.to_string(),
            )),
            ("/tools", _) => console::talk(self.session.tools.join(", ")),
            (word, _) if is_command(word) => console::talk(HELP),
            ("", _) if self.draft.trim().is_empty() => {}
            _ => {
                let request = std::mem::take(&mut self.draft) + line;
                self.say(request);
            }
        }
    }
}
