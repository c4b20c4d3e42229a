//! What the agent does, as the user sees it or as JSON lines.

use std::io::{self, IsTerminal, Write};

use serde_json::{Value, json};

use crate::agent::event::{Ending, Event, Permission, TurnEnd};
use crate::agent::main_argument;
use crate::agent::session::{Session, Setup};
use crate::base::{console, text};
use crate::formats::trajectory::{Outcome, Source, Step};

const MAX_SUMMARY_CHARS: usize = 160;

pub struct Screen {
    is_json: bool,
    /// Whether replies are printed as they come. Otherwise stdout gets only the last one.
    streams: bool,
    shows_thinking: bool,
    is_verbose: bool,
    /// What the unfinished line holds: reasoning (`true`) or the reply.
    open_line: Option<bool>,
    last_reply: String,
}

impl Screen {
    pub fn new(is_json: bool, streams: bool, shows_thinking: bool, is_verbose: bool) -> Self {
        let last_reply = String::new();
        Self { is_json, streams, shows_thinking, is_verbose, open_line: None, last_reply }
    }

    pub fn start(&self, session: &Session, setup: &Setup, is_resumed: bool) {
        if self.is_json {
            console::json_line(
                &json!({"type": "start", "conversation": session.id, "model": setup.model.name, "tools": session.tools}),
            );
        } else if self.streams {
            let mode = if setup.is_read_only { ", read-only" } else { "" };
            let resumed =
                if is_resumed { format!("Resumed {}. ", session.id) } else { String::new() };
            let place = format!("{} in {}{mode}", setup.model.name, setup.folders.dir().display());
            let keys = "Ctrl-C interrupts, Ctrl-D leaves, /help lists more.";
            console::talk(format!("{place}\n{resumed}{keys}"));
        }
    }

    /// Makes room for output where a line is being typed.
    pub fn clear_line(&self) {
        if io::stderr().is_terminal() {
            io::stderr().write_all(b"\r\x1b[K").ok();
        }
    }

    pub fn talk(&mut self, line: impl std::fmt::Display) {
        self.end_line();
        console::talk(line);
    }

    fn end_line(&mut self) {
        match self.open_line.take() {
            Some(true) => console::talk(""),
            Some(false) => console::data(""),
            None => {}
        }
    }

    fn piece(&mut self, text: &str, is_reasoning: bool) {
        if self.open_line != Some(is_reasoning) {
            self.end_line();
            console::talk_on(if is_reasoning { "thinking: " } else { "" });
        }
        let print = if is_reasoning { console::talk_on } else { console::piece };
        print(text);
        self.open_line = Some(is_reasoning);
    }

    fn summary(&self, text: &str) -> String {
        let line = text::one_line(text::head(text, MAX_SUMMARY_CHARS * 2));
        match text::head(&line, MAX_SUMMARY_CHARS) {
            _ if self.is_verbose => text.trim_end().to_owned(),
            head if head.len() < line.len() => format!("{head}…"),
            whole => whole.to_owned(),
        }
    }

    pub fn event(&mut self, agent: Option<&str>, event: Event) {
        if self.is_json {
            let mut line = serde_json::to_value(&event).unwrap_or_default();
            agent.into_iter().for_each(|agent| line["agent"] = json!(agent));
            return console::json_line(&line);
        }
        let who = agent.map(|agent| format!("[{agent}] ")).unwrap_or_default();
        match event {
            Event::Text { text } if self.streams && agent.is_none() => self.piece(&text, false),
            Event::Reasoning { text } if self.shows_thinking && agent.is_none() => {
                self.piece(&text, true)
            }
            Event::Step { step } if step.source == Source::System => {
                self.talk(format!("  {who}{}", self.summary(&step.message)))
            }
            Event::Step { step } if step.source == Source::Agent => {
                self.reply(&who, &step);
                if agent.is_none() {
                    self.last_reply = step.message;
                }
            }
            Event::ToolResult { result } if result.extra.is_error || self.is_verbose => {
                self.talk(format!("    {who}{}", self.summary(&result.content)));
            }
            _ => {}
        }
    }

    fn reply(&mut self, who: &str, step: &Step) {
        self.end_line();
        if let Some(metrics) = step.metrics.as_ref().filter(|_| self.is_verbose) {
            console::talk(format!(
                "  {who}({} tokens in, {} cached, {} out)",
                metrics.prompt_tokens, metrics.cached_tokens, metrics.completion_tokens
            ));
        }
        for call in step.tool_calls.iter().filter(|call| call.function_name != "finish") {
            let shown = match self.is_verbose {
                true => Value::from(call.arguments.clone()).to_string(),
                false => main_argument(&call.arguments),
            };
            console::talk(format!("  {who}{} {}", call.function_name, self.summary(&shown)));
        }
    }

    /// Shows the call in full, since the user approves all of it.
    pub fn permission(&mut self, Permission { agent, call, findings }: &Permission) {
        let arguments = &call.fn_arguments;
        let shown = arguments["command"].as_str().filter(|_| call.fn_name == "run_command");
        let shown =
            shown.map_or_else(|| arguments.to_string(), str::to_owned).replace('\n', "\n    ");
        let who = agent.as_deref().unwrap_or("The agent");
        self.talk(format!("{who} asks to use {}:\n    {shown}", call.fn_name));
        findings.iter().for_each(|finding| console::talk(format!("Guardrail {finding}")));
    }

    pub fn interrupted(&mut self) {
        self.end_line();
        if self.is_json {
            console::json_line(&json!({"type": "interrupted"}));
        }
    }

    /// Shows how a turn ended. A fault is left to the caller, except in JSON.
    pub fn turn_end(&mut self, end: &TurnEnd, is_last: bool) {
        self.end_line();
        if self.is_json {
            return console::json_line(&end.to_json(is_last));
        }
        match &end.ending {
            Ok(Some(Ending { outcome: Outcome::Finished, reply })) => match self.streams {
                true if *reply == self.last_reply => {}
                false if !is_last => console::talk(reply),
                _ => console::data(reply),
            },
            Ok(Some(ending)) => console::talk(format!("The agent {}.", ending.outcome)),
            Ok(None) => console::talk("\nInterrupted."),
            Err(_) => {}
        }
    }
}
