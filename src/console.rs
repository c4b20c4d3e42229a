//! All output. Data goes to stdout and talk to stderr, and a closed pipe is no error.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar};

use crate::error::Error;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn data(line: impl Display) {
    BARS.suspend(|| writeln!(io::stdout(), "{}", printable(line)).ok());
}

/// Text that goes on where the last ended.
pub fn piece(text: &str) {
    write!(io::stdout(), "{}", printable(text)).and_then(|()| io::stdout().flush()).ok();
}

/// One line of a stream of events.
pub fn json_line(value: &impl serde::Serialize) {
    writeln!(
        io::stdout(),
        "{}",
        serde_json::to_string(value).expect("events have only string keys")
    )
    .ok();
}

pub fn json(value: &impl serde::Serialize) {
    let text = serde_json::to_string_pretty(value).expect("records have only string keys");
    BARS.suspend(|| writeln!(io::stdout(), "{text}").ok());
}

pub fn talk(line: impl Display) {
    BARS.suspend(|| writeln!(io::stderr(), "{}", printable(line)).ok());
}

/// Talk that goes on where the last ended.
pub fn talk_on(text: &str) {
    write!(io::stderr(), "{}", printable(text)).ok();
}

pub fn warn(line: impl Display) {
    talk(format_args!("warning: {line}"));
}

pub fn error(error: &Error) {
    talk(format_args!("error: {error}"));
    if let Some(hint) = &error.hint {
        talk(format_args!("hint: {hint}"));
    }
}

/// Asks for a yes on a terminal. A script has said it by giving the command.
pub fn confirm(question: &str) -> bool {
    if !io::IsTerminal::is_terminal(&io::stdin()) {
        return true;
    }
    write!(io::stderr(), "{question} [y/N] ").ok();
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

/// A bar that stays below all other output, and is hidden where stderr is no terminal.
pub fn bar() -> ProgressBar {
    BARS.add(ProgressBar::new(0))
}

/// Names and replies come from users and models, and a terminal would obey their escape codes.
fn printable(line: impl Display) -> String {
    line.to_string().replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}
