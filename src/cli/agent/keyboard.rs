//! Lines from the user, with editing and history. Reading blocks, so a thread does it.

use std::io;
use std::path::PathBuf;
use std::sync::mpsc;

use rustix::termios::{self, OptionalActions, QueueSelector, Termios};
use rustyline::config::{Behavior, Config};
use rustyline::error::ReadlineError;
use rustyline::{DefaultEditor, ExternalPrinter};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::base::error::{Error, Result};
use crate::base::store::files;
use crate::sandbox::Secrets;

pub enum Typed {
    Line(String),
    /// Ctrl-C.
    Interrupt,
    /// Ctrl-D, or the terminal is gone.
    End,
}

pub enum Prompt {
    Request,
    /// An answer to the agent, asked for with this text. It is not kept in the history.
    Answer(&'static str),
}

pub struct Keyboard {
    prompts: mpsc::Sender<Prompt>,
    lines: UnboundedReceiver<Typed>,
    /// A line is being typed. That cannot be called off, so the next prompt has to wait for it.
    is_reading: bool,
    printer: Option<Box<dyn ExternalPrinter + Send>>,
    modes: Option<Termios>,
}

impl Keyboard {
    /// Requests are kept in `history`, for the up arrow.
    pub fn new(history: PathBuf, secrets: Secrets) -> Result<Self> {
        files::create_parent(&history)?;
        // The editor writes to the terminal, since stdout may be a file or a pipe that takes the reply.
        let config = Config::builder().behavior(Behavior::PreferTerm).build();
        let mut editor = DefaultEditor::with_config(config)
            .map_err(|error| Error::fatal(format!("cannot use the terminal: {error}")))?;
        editor.load_history(&history).ok();
        let printer = editor.create_external_printer().ok().map(|printer| Box::new(printer) as _);
        let ((prompts, asked), (sender, lines)) = (mpsc::channel(), unbounded_channel());
        std::thread::spawn(move || {
            for prompt in asked {
                let text = if let Prompt::Answer(text) = prompt { text } else { "> " };
                let typed = match editor.readline(text) {
                    Ok(line) => Typed::Line(line),
                    Err(ReadlineError::Interrupted) => Typed::Interrupt,
                    Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                        Typed::Line(String::new())
                    }
                    Err(_) => Typed::End,
                };
                if let (Prompt::Request, Typed::Line(line)) = (prompt, &typed) {
                    let added = editor.add_history_entry(secrets.redact(line.clone()));
                    added.and_then(|_| editor.append_history(&history)).ok();
                }
                sender.send(typed).ok();
            }
        });
        let modes = termios::tcgetattr(io::stdin()).ok();
        Ok(Self { prompts, lines, is_reading: false, printer, modes })
    }

    pub fn is_reading(&self) -> bool {
        self.is_reading
    }

    /// Starts to read a line, or shows again the one that is being typed.
    pub fn prompt(&mut self, prompt: Prompt) {
        if !self.is_reading {
            self.is_reading = self.prompts.send(prompt).is_ok();
        } else if let Some(printer) = &mut self.printer {
            printer.print(String::new()).ok();
        }
    }

    /// What was typed before a question was shown is no answer to it.
    pub fn discard_typed(&self) {
        termios::tcflush(io::stdin(), QueueSelector::IFlush).ok();
    }

    pub async fn typed(&mut self) -> Typed {
        let typed = self.lines.recv().await.unwrap_or(Typed::End);
        self.is_reading = false;
        typed
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        if let Some(modes) = self.modes.as_ref().filter(|_| self.is_reading) {
            termios::tcsetattr(io::stdin(), OptionalActions::Now, modes).ok();
            // The editor has turned on bracketed paste.
            io::Write::write_all(&mut io::stderr(), b"\x1b[?2004l\n").ok();
        }
    }
}
