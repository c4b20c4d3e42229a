//! Why a command of the user's may have failed for want of something, rather than on its merits.

use std::path::Path;

use crate::sandbox::{Ended, Exit, Network, Sandbox};
use crate::text::{self, pattern};

pattern!(DENIED, r"(?i)permission denied|EACCES|read-only file system");
pattern!(PATH, r#"(?:^|[\s'"`‘=(])(/[^\s'"`’:,)]+)"#);
pattern!(
    OFFLINE,
    r"(?i)could not resolve host|name resolution|network is unreachable|ENOTFOUND|EAI_AGAIN|ENETUNREACH|is blocked in this run"
);
pattern!(
    NO_TOOL,
    r"command not found|: not found$|: No module named \w|^error: rustup could not choose"
);

pub struct Diagnosis {
    /// The line that shows it.
    pub sign: String,
    pub advice: String,
}

/// `own` is the job's folder, within which the sandbox denies nothing.
pub fn of(ended: &Ended, sandbox: &Sandbox, own: &Path) -> Option<Diagnosis> {
    let Exit::Code(code) = ended.exit else {
        return Some(Diagnosis {
            sign: format!("it {}", ended.exit),
            advice: "make it end by itself, or raise `timeout` in task.toml".to_owned(),
        });
    };
    let lines = || ended.stderr.lines().chain(ended.stdout.lines()).filter(|_| code != 0);
    let found = |line: &str, advice: String| Diagnosis {
        sign: text::head(&text::one_line(line), 300).to_owned(),
        advice,
    };
    let denial = lines()
        .filter(|line| DENIED.is_match(line) && sandbox.terms.confines_files())
        .find_map(|line| {
            let paths =
                PATH.captures_iter(line).map(|path| path.get(1).map_or("", |path| path.as_str()));
            // A shell starts its message with its own name.
            let path = text::shell_word(
                paths
                    .filter(|path| {
                        !Path::new(path).starts_with(own)
                            && !["/bin/bash", "/bin/sh"].contains(path)
                    })
                    .last()?,
            );
            Some(found(
                line,
                format!("add --allow-read {path}, or --allow-write if it writes there"),
            ))
        });
    let offline = || {
        let line = lines()
            .find(|line| OFFLINE.is_match(line) && sandbox.terms.policy.network != Network::Open)?;
        Some(found(line, "add --network open".to_owned()))
    };
    let no_tool = || {
        let line = lines()
            .find(|line| NO_TOOL.is_match(line))
            .or(matches!(code, 126 | 127).then(|| ended.stderr.trim()))?;
        Some(found(line, "install it in `setup`; for a tool in your home, add --allow-read with its folder, and --pass-env with a variable that it needs, such as RUSTUP_HOME".to_owned()))
    };
    denial.or_else(offline).or_else(no_tool)
}
