//! Spots a user's command that failed because it lacked time, access, the network or a tool.

use std::path::Path;

use crate::base::text::{self, pattern};
use crate::sandbox::{Ended, Exit, Network, Sandbox};

pattern!(DENIED, r"(?i)permission denied|EACCES|read-only file system");
pattern!(PATH, r#"(?:^|[\s'"`‘=(])(/[^\s'"`’:,)]+)"#);
pattern!(
    OFFLINE,
    r"(?i)could not resolve host|name resolution|network is unreachable|\bENOTFOUND\b|EAI_AGAIN|ENETUNREACH|is blocked in this run"
);
pattern!(
    NO_TOOL,
    r"command not found|: not found$|: No module named \w|^error: rustup could not choose"
);

pub struct Diagnosis {
    /// The line of output that shows the cause.
    pub sign: String,
    pub advice: String,
}

/// `own` is the job's folder, within which the sandbox denies nothing.
pub fn of(ended: &Ended, sandbox: &Sandbox, own: &Path) -> Option<Diagnosis> {
    let Exit::Code(code) = ended.exit else {
        let advice = "make it end by itself, or raise `timeout` in task.toml".to_owned();
        return Some(Diagnosis { sign: format!("it {}", ended.exit), advice });
    };
    let lines = || ended.stderr.lines().chain(ended.stdout.lines()).filter(|_| code != 0);
    let found = |line: &str, advice: String| Diagnosis {
        sign: text::head(&text::one_line(line), 300).to_owned(),
        advice,
    };
    let denial = |line: &str| {
        let mut paths: Vec<_> = PATH.captures_iter(line).map(|found| found[1].to_owned()).collect();
        // A shell starts its message with its own name.
        paths.retain(|path| {
            !Path::new(path).starts_with(own) && !["/bin/bash", "/bin/sh"].contains(&&**path)
        });
        let path = text::shell_word(paths.last()?);
        Some(found(line, format!("add --allow-read {path}, or --allow-write if it writes there")))
    };
    let mut denials =
        lines().filter(|line| DENIED.is_match(line) && sandbox.terms.confines_files());
    let offline = || {
        let is_limited = sandbox.terms.policy.network != Network::Open;
        let line = lines().find(|line| is_limited && OFFLINE.is_match(line))?;
        let advice = match sandbox.terms.policy.network {
            Network::Model => "add --network public",
            _ => {
                "add --allow-host for a host of your own, or --network open for a program that uses no web proxy"
            }
        };
        Some(found(line, advice.to_owned()))
    };
    let no_tool = || {
        let cannot_run = matches!(code, 126 | 127).then(|| ended.stderr.trim());
        let line = lines().find(|line| NO_TOOL.is_match(line)).or(cannot_run)?;
        Some(found(line, "install it in `setup`; for a tool in your home, add --allow-read with its folder, and --pass-env with a variable that it needs".to_owned()))
    };
    denials.find_map(denial).or_else(offline).or_else(no_tool)
}
