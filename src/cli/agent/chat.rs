//! Passes requests, approvals, questions and interrupts between the user and a session.

use std::collections::VecDeque;

use tokio::signal::unix::{SignalKind, signal};

use super::keyboard::{Keyboard, Prompt, Typed};
use super::screen::Screen;
use crate::agent::event::{Inquiry, Question, Signal, TurnEnd};
use crate::agent::session::{Session, Setup};
use crate::base::console;
use crate::base::error::{At, Result};
use crate::cli::exit::Status;
use crate::formats::trajectory::Outcome;
use crate::gateway::model::Spend;
use crate::sandbox::Secrets;

const MAX_UNCLEAR_ANSWERS: usize = 3;
const HELP: &str = "/cost   what this conversation has spent\n/tools  the tools that the model has\n/exit   leave; so does Ctrl-D\n\
A line that ends in \\ goes on in the next. Ctrl-C ends a turn and its subagents.";

struct Chat<'a> {
    session: Session,
    setup: &'a Setup,
    screen: Screen,
    /// The keyboard is opened when first needed, since `--prompt` may never need a terminal.
    keyboard: Option<Keyboard>,
    is_one_shot: bool,
    is_busy: bool,
    /// What the user has yet to answer. The first is on the screen.
    asked: VecDeque<Inquiry>,
    /// The line being typed was begun as the answer to the first of `asked`. No other line may answer it.
    is_answering: bool,
    /// How many answers in a row were neither yes nor no.
    unclear: usize,
    draft: String,
    /// What the conversation has spent. `None` until a turn has ended.
    spend: Option<Spend>,
}

/// Runs the session until the user leaves, or with a `prompt` until that is done.
pub async fn chat(
    session: Session,
    setup: &Setup,
    screen: Screen,
    prompt: Option<String>,
) -> Result<Status> {
    let mut chat = Chat {
        session,
        setup,
        screen,
        keyboard: None,
        is_one_shot: prompt.is_some(),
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
        let mut interrupt = listen(SignalKind::interrupt())?;
        let mut terminate = listen(SignalKind::terminate())?;
        let mut hangup = listen(SignalKind::hangup())?;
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
                _ = terminate.recv() => Some(self.interrupted()),
                _ = hangup.recv() => Some(self.interrupted()),
            };
            if let Some(status) = status {
                return Ok(status);
            }
        }
    }

    fn interrupted(&mut self) -> Status {
        self.screen.interrupted();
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
                let history = self.setup.folders.project_dir().join("history");
                Keyboard::new(history, Secrets::of(&self.setup.settings))?
            }
        };
        Ok(self.keyboard.insert(keyboard))
    }

    /// Shows what is to be typed next, if anything.
    fn prompt(&mut self) -> Result<()> {
        self.is_answering &= self.asked.front().is_some_and(Inquiry::is_open);
        self.asked.retain(Inquiry::is_open);
        if !self.asked.is_empty() && self.keyboard()?.is_reading() {
            if !self.is_answering {
                let note =
                    "The agent has to ask you something. End this line with Enter to see it.";
                self.screen.talk(note);
            }
            return self.keyboard().map(|keyboard| keyboard.prompt(Prompt::Request));
        }
        let prompt = match self.asked.front() {
            None if self.is_busy || self.is_one_shot => return Ok(()),
            None => return self.keyboard().map(|keyboard| keyboard.prompt(Prompt::Request)),
            Some(Inquiry::Permission(..)) if self.unclear > 0 => "Type y or n: ",
            Some(Inquiry::Permission(permission, _)) => {
                self.screen.permission(permission);
                "Allow? [y/N] "
            }
            Some(Inquiry::Question(Question { question, options }, _)) => {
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
        keyboard.prompt(Prompt::Answer(prompt));
        Ok(())
    }

    fn on_signal(&mut self, signal: Signal) -> Result<Option<Status>> {
        match signal {
            Signal::Event { agent, event } => self.screen.event(agent.as_deref(), event),
            Signal::ProviderNotice(words) => self.screen.talk(words),
            Signal::Ask(inquiry) => {
                self.asked.push_back(inquiry);
                if self.asked.len() == 1 {
                    self.prompt()?;
                }
            }
            Signal::HostCall(..) => {}
            Signal::TurnStarted { is_woken } => {
                self.is_busy = true;
                if is_woken && !self.is_one_shot {
                    self.screen.clear_line();
                }
            }
            Signal::TurnEnded(end) => return self.on_turn_end(end),
        }
        Ok(None)
    }

    fn on_turn_end(&mut self, end: TurnEnd) -> Result<Option<Status>> {
        let status = match &end.ending {
            Ok(Some(ending)) if ending.outcome == Outcome::Finished => Status::Success,
            Ok(None) => Status::Interrupted,
            Err(fault) if fault.is_capped() => Status::Capped,
            Ok(Some(_)) | Err(_) => Status::Failure,
        };
        let is_last = self.is_one_shot && !(end.is_waiting && status == Status::Success);
        self.screen.turn_end(&end, is_last);
        match end.ending {
            Err(cap) if status == Status::Capped => {
                console::talk(format!("Stopped at the budget: {cap}. Resume it with a higher cap."))
            }
            Err(fault) => console::error(&fault),
            Ok(_) => {}
        }
        (self.is_busy, self.spend, self.unclear) = (false, Some(end.spend), 0);
        if is_last { Ok(Some(status)) } else { self.prompt().map(|()| None) }
    }

    fn on_typed(&mut self, typed: Typed) -> Result<Option<Status>> {
        let unclear = std::mem::take(&mut self.unclear);
        let is_answer = std::mem::take(&mut self.is_answering);
        match (typed, self.asked.pop_front_if(|_| is_answer)) {
            (Typed::Interrupt, _) if self.is_one_shot && !self.is_busy => {
                return Ok(Some(self.interrupted()));
            }
            (Typed::Interrupt, asked) => {
                self.draft.clear();
                self.session.cancel();
                // The inquiry stays open until the cancel has come, so that the model is not told of a refusal.
                self.asked.extend(asked.filter(|_| self.is_busy));
                if self.is_busy {
                    return Ok(None);
                }
                self.asked.clear();
            }
            (Typed::End, None) if !self.is_one_shot => return Ok(Some(Status::Success)),
            (Typed::End, _) => {}
            (Typed::Line(line), Some(Inquiry::Permission(permission, reply))) => {
                let answer = line.trim().to_lowercase();
                let is_yes = ["y", "yes"].contains(&answer.as_str());
                let is_no = ["", "n", "no"].contains(&answer.as_str());
                if is_yes || is_no || unclear + 1 == MAX_UNCLEAR_ANSWERS {
                    reply.send(is_yes).ok();
                } else {
                    self.unclear = unclear + 1;
                    self.asked.push_front(Inquiry::Permission(permission, reply));
                }
            }
            (Typed::Line(line), Some(Inquiry::Question(question, reply))) => {
                let number = line.trim().parse::<usize>().ok();
                let chosen = number.and_then(|number| question.options.get(number.checked_sub(1)?));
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
            ("/cost", _) => match self.spend {
                Some(spend) => console::talk(spend),
                None => console::talk("Nothing yet in this session."),
            },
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
