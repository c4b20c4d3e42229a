//! `guardrail_audit.jsonl`: one line for each decision on a call, written before the call runs.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Finding;
use crate::base::error::{At, Result};
use crate::base::store::{FormatVersion, files};
use crate::sandbox::Secrets;

const FILE: &str = "guardrail_audit.jsonl";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allowed,
    Warned,
    Approved,
    AutoApproved,
    ApprovedByHook,
    /// The user said no.
    Denied,
    /// There was nobody to ask.
    Unanswered,
    Blocked,
}

#[derive(Serialize)]
pub struct Entry<'a> {
    pub agent: Option<&'a str>,
    pub tool: &'a str,
    pub subject: &'a str,
    pub decision: Decision,
    pub rules: &'a [Finding],
}

#[derive(Serialize)]
struct Line<'a> {
    format_version: FormatVersion,
    at: String,
    conversation: &'a str,
    #[serde(flatten)]
    entry: Entry<'a>,
}

pub struct Audit {
    path: PathBuf,
    conversation: String,
}

impl Audit {
    pub fn new(data_dir: &Path, conversation: &str) -> Self {
        Self { path: data_dir.join(FILE), conversation: conversation.to_owned() }
    }

    pub fn record(&self, entry: Entry, secrets: &Secrets) -> Result<()> {
        let at = format!("{:.3}", jiff::Timestamp::now());
        let line =
            Line { format_version: FormatVersion, at, conversation: &self.conversation, entry };
        let line = serde_json::to_string(&line).at(&self.path)?;
        files::append_line(&self.path, &secrets.redact(line))
    }
}
