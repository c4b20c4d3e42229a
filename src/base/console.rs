//! All output. Data goes to stdout and talk to stderr, and a closed pipe is no error.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar};

use crate::base::error::Error;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn data(line: impl Display) {
    BARS.suspend(|| writeln!(io::stdout(), "{}", printable(line)).ok());
}

/// Prints a line of a command's result. Where stdout is kept for JSON, the line goes to stderr.
pub fn say(is_json: bool, line: impl Display) {
    if is_json { talk(line) } else { data(line) }
}

/// Prints a command's whole result, as JSON or in words.
pub fn result(is_json: bool, record: &impl serde::Serialize, words: impl Display) {
    if is_json { json(record) } else { data(words) }
}

/// Writes to stdout without ending the line.
pub fn piece(text: &str) {
    write!(io::stdout(), "{}", printable(text)).and_then(|()| io::stdout().flush()).ok();
}

/// Prints one event of a stream, on one line.
pub fn json_line(value: &impl serde::Serialize) {
    let line = serde_json::to_string(value).expect("events have only string keys");
    writeln!(io::stdout(), "{line}").ok();
}

pub fn json(value: &impl serde::Serialize) {
    let text = serde_json::to_string_pretty(value).expect("records have only string keys");
    BARS.suspend(|| writeln!(io::stdout(), "{text}").ok());
}

pub fn talk(line: impl Display) {
    BARS.suspend(|| writeln!(io::stderr(), "{}", printable(line)).ok());
}

/// Writes to stderr without ending the line.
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

/// Asks for a yes on a terminal. Without a terminal there is nobody to ask, and the answer is yes.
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
