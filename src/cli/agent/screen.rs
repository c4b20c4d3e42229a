//! What the agent does, as the person sees it or as JSON lines.

use std::io::{self, IsTerminal, Write};

use serde_json::{Map, Value, json};

use crate::agent::event::{Ending, Event, Permission, Rest};
use crate::agent::session::{Session, Setup};
use crate::trajectory::{Outcome, Source, Step};
use crate::{console, text};

const GIST: usize = 160;

pub struct Screen {
    is_json: bool,
    /// Otherwise stdout gets the last reply alone.
    streams: bool,
    shows_thinking: bool,
    is_verbose: bool,
    /// What the unfinished line holds: reasoning (`true`) or the reply.
    open_line: Option<bool>,
    last_words: String,
}

/// The argument that says most about a call.
fn subject(arguments: &Map<String, Value>) -> String {
    let telling = ["command", "pattern", "path", "url", "query", "task", "name", "action"];
    let found = telling.iter().find_map(|name| arguments.get(*name)?.as_str());
    found.map_or_else(|| Value::from(arguments.clone()).to_string(), str::to_owned)
}

impl Screen {
    pub fn new(is_json: bool, streams: bool, shows_thinking: bool, is_verbose: bool) -> Self {
        Self {
            is_json,
            streams,
            shows_thinking,
            is_verbose,
            open_line: None,
            last_words: String::new(),
        }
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
            console::talk(format!(
                "{} in {}{mode}\n{resumed}Ctrl-C interrupts, Ctrl-D leaves, /help lists more.",
                setup.model.name,
                setup.site.dir().display()
            ));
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
        if is_reasoning {
            console::talk_on(text)
        } else {
            console::piece(text)
        }
        self.open_line = Some(is_reasoning);
    }

    fn gist(&self, text: &str) -> String {
        let line = text::one_line(text::head(text, GIST * 2));
        match text::head(&line, GIST) {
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
                self.talk(format!("  {who}{}", self.gist(&step.message)))
            }
            Event::Step { step } if step.source == Source::Agent => self.reply(&who, step),
            Event::ToolResult { result } if result.extra.is_error || self.is_verbose => {
                self.talk(format!("    {who}{}", self.gist(&result.content)));
            }
            _ => {}
        }
    }

    fn reply(&mut self, who: &str, step: Step) {
        self.end_line();
        if let Some(metrics) = step.metrics.filter(|_| self.is_verbose) {
            console::talk(format!(
                "  {who}({} tokens in, {} cached, {} out)",
                metrics.prompt_tokens, metrics.cached_tokens, metrics.completion_tokens
            ));
        }
        for call in step.tool_calls.iter().filter(|call| call.function_name != "finish") {
            let shown = if self.is_verbose {
                Value::from(call.arguments.clone()).to_string()
            } else {
                subject(&call.arguments)
            };
            console::talk(format!("  {who}{} {}", call.function_name, self.gist(&shown)));
        }
        if who.is_empty() {
            self.last_words = step.message;
        }
    }

    /// In full, since the person vouches for all of it.
    pub fn permission(&mut self, Permission { agent, call, findings }: &Permission) {
        let arguments = &call.fn_arguments;
        let shown = arguments["command"].as_str().filter(|_| call.fn_name == "run_command");
        let shown =
            shown.map_or_else(|| arguments.to_string(), str::to_owned).replace('\n', "\n    ");
        self.talk(format!(
            "{} asks to use {}:\n    {shown}",
            agent.as_deref().unwrap_or("The agent"),
            call.fn_name
        ));
        findings.iter().for_each(|finding| console::talk(format!("Guardrail {finding}")));
    }

    /// A fault is the caller's to show.
    pub fn break_off(&mut self) {
        self.end_line();
        if self.is_json {
            console::json_line(&json!({"type": "interrupted"}));
        }
    }

    pub fn rest(&mut self, rest: &Rest, is_last: bool) {
        self.end_line();
        if self.is_json {
            let mut line = match &rest.ending {
                Ok(Some(ending)) => {
                    json!({"type": if is_last { "end" } else { "pause" }, "outcome": ending.outcome, "reply": ending.reply})
                }
                Ok(None) => json!({"type": "interrupted"}),
                Err(fault) => json!({"type": "fault", "message": fault.message}),
            };
            (line["usage"], line["cost_usd"]) = (json!(rest.spend), json!(rest.spend.usd()));
            return console::json_line(&line);
        }
        match &rest.ending {
            Ok(Some(Ending { outcome: Outcome::Finished, reply }))
                if self.streams && *reply == self.last_words => {}
            Ok(Some(Ending { outcome: Outcome::Finished, reply })) if self.streams || is_last => {
                console::data(reply)
            }
            Ok(Some(Ending { outcome: Outcome::Finished, reply })) => console::talk(reply),
            Ok(Some(ending)) => console::talk(format!("The agent {}.", ending.outcome)),
            Ok(None) => console::talk("\nInterrupted."),
            Err(_) => {}
        }
    }
}
