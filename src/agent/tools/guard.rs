//! What guardrails, policies and hooks do before and after a tool call.

use std::path::Path;

use genai::chat::ToolCall;
use serde_json::{Value, json};

use super::tasks::Verb;
use super::{Action, Output, Policy};
use crate::agent::event::{Permission, Signal};
use crate::agent::guardrails::audit::{Decision, Entry};
use crate::agent::guardrails::{self, Finding, Origin};
use crate::agent::hooks::{self, Verdict};
use crate::agent::runtime::{Runtime, Voice};
use crate::error::Result;
use crate::harness::guardrails::{Aspect, Severity, Subject};
use crate::harness::hooks::Event;
use crate::text;

const MAX_AUDITED_CHARS: usize = 4_000;

/// Remarks to add to the call's result, or the reason for refusing the call.
pub async fn before(
    voice: Voice<'_>,
    call: &ToolCall,
    action: &Action,
) -> Result<Result<Vec<String>, String>> {
    let runtime = voice.runtime;
    let findings = match runtime.kit.rules.is_empty() {
        true => Vec::new(),
        false => runtime
            .kit
            .rules
            .judge(&[&call.fn_name, kin_of(action)], &subjects(runtime, call, action)),
    };
    let decision = decide(voice, call, action, &findings).await;
    if let Some(attended) = &runtime.attended {
        let subject = match action {
            Action::RunCommand { command, .. } => command.clone(),
            _ => action.path().map_or_else(|| call.fn_arguments.to_string(), str::to_owned),
        };
        let subject = text::cut(&runtime.secrets.redact(subject), MAX_AUDITED_CHARS);
        let entry = Entry {
            agent: voice.agent,
            tool: &call.fn_name,
            subject: &subject,
            decision,
            rules: &findings,
        };
        attended.audit.record(entry, &runtime.secrets)?;
    }
    let why = findings.first().filter(|finding| finding.severity > Severity::Warn);
    let why = why.map_or_else(
        || "This tool needs approval.".to_owned(),
        |finding| format!("Blocked by a guardrail {finding}"),
    );
    match decision {
        Decision::Denied => {
            return Ok(Err(format!("{why} The user said no. Do not try it another way.")));
        }
        Decision::Unanswered if runtime.attended.is_some() => {
            return Ok(Err(format!("{why} Nobody is there to approve it.")));
        }
        Decision::Unanswered | Decision::Blocked => return Ok(Err(why)),
        _ => {}
    }
    let verdict = fire(voice, Event::PreToolUse, call, action, None).await;
    let warnings = findings.iter().map(|finding| format!("Guardrail warning {finding}"));
    Ok(match verdict.block {
        Some(reason) => Err(format!("Blocked by a hook: {reason}")),
        None => Ok(warnings.chain(verdict.context.into_iter().map(from_hook)).collect()),
    })
}

async fn decide(
    voice: Voice<'_>,
    call: &ToolCall,
    action: &Action,
    findings: &[Finding],
) -> Decision {
    let runtime = voice.runtime;
    let is_asked_about = runtime.toolbox.policy(&call.fn_name) == Policy::Ask;
    let blocking: Vec<_> =
        findings.iter().filter(|finding| finding.severity > Severity::Warn).cloned().collect();
    match findings.first().map(|gravest| gravest.severity) {
        Some(Severity::BlockAlways) => return Decision::Blocked,
        Some(Severity::Warn) if !is_asked_about => return Decision::Warned,
        None if !is_asked_about => return Decision::Allowed,
        _ => {}
    }
    // A harness's hook may lift its own rules, and nobody else's.
    if !is_asked_about && blocking.iter().all(|finding| finding.origin == Origin::Harness) {
        let verdict = fire(voice, Event::PermissionRequest, call, action, None).await;
        if verdict.allow && verdict.block.is_none() {
            return Decision::ApprovedByHook;
        }
    }
    let permission = Permission {
        agent: voice.agent.map(str::to_owned),
        call: call.clone(),
        findings: blocking,
    };
    match &runtime.attended {
        Some(attended) if attended.auto_approve && !is_asked_about => Decision::AutoApproved,
        Some(attended) if attended.is_asked => {
            match runtime.ask(|reply| Signal::Permission(permission, reply)).await {
                Some(true) => Decision::Approved,
                Some(false) => Decision::Denied,
                None => Decision::Unanswered,
            }
        }
        _ => Decision::Unanswered,
    }
}

/// The tool of a rollout whose rules hold for this action too.
fn kin_of(action: &Action) -> &'static str {
    match action {
        Action::MultiReplaceFileContent { .. } => "replace_file_content",
        Action::DeleteFile { .. } => "write_to_file",
        Action::ManageTask { .. } => "run_command",
        _ => "",
    }
}

fn subjects(runtime: &Runtime, call: &ToolCall, action: &Action) -> Vec<Subject> {
    let workspace = &runtime.workspace;
    match action {
        Action::RunCommand { command, shell, .. } => {
            let dir = shell.as_ref().and_then(|name| runtime.shells.dir(name));
            guardrails::subjects(command, dir.as_deref().unwrap_or(workspace.dir()), workspace)
        }
        // What reads it may be a shell, or anything else.
        Action::ManageTask { action: Verb::Input, text: Some(text), .. } => {
            let mut subjects = guardrails::subjects(text, workspace.dir(), workspace);
            subjects.retain(|subject| subject.aspect != Aspect::Unparsed);
            subjects
        }
        Action::ReadUrlContent { url, .. } => vec![Aspect::Url.of(url), Aspect::Text.of(url)],
        Action::Foreign => {
            let url = call.fn_arguments["url"].as_str().map(|url| Aspect::Url.of(url));
            url.into_iter().chain([Aspect::Text.of(call.fn_arguments.to_string())]).collect()
        }
        _ => action.path().map_or_else(Vec::new, |path| {
            of_path(runtime, path.as_ref(), action.changes_its_file())
        }),
    }
}

/// As it is spelt, and where its links lead.
fn of_path(runtime: &Runtime, path: &Path, is_written: bool) -> Vec<Subject> {
    let workspace = &runtime.workspace;
    let aspect = if is_written { Aspect::Write } else { Aspect::Read };
    // What the tool refuses anyway is not worth a question.
    if !workspace.holds(path, is_written) {
        return Vec::new();
    }
    let spellings = [path.to_owned()]
        .into_iter()
        .chain(workspace.bounds.as_ref().and_then(|_| workspace.real(path)));
    let seen =
        spellings.map(|path| workspace.as_rules_see(&path.to_string_lossy(), workspace.dir()));
    seen.flat_map(|path| [Aspect::Text.of(&path), aspect.of(path)]).collect()
}

/// A search must not show what reading the file would have had to ask for.
pub fn would_stop_reading(runtime: &Runtime, path: &Path) -> bool {
    let findings =
        runtime.kit.rules.judge(&["view_file", "grep_search"], &of_path(runtime, path, false));
    findings.iter().any(|finding| finding.severity > Severity::Warn)
}

pub async fn after(
    voice: Voice<'_>,
    call: &ToolCall,
    action: &Action,
    output: Output,
    remarks: Vec<String>,
) -> Output {
    let (Ok(content) | Err(content)) = &output;
    let verdict = fire(voice, Event::PostToolUse, call, action, Some(content)).await;
    let feedback = verdict.block.into_iter().chain(verdict.context).map(from_hook);
    let remarks: String =
        remarks.into_iter().chain(feedback).map(|remark| format!("\n{remark}")).collect();
    output.map(|content| content + &remarks).map_err(|content| content + &remarks)
}

fn from_hook(words: String) -> String {
    format!("A hook adds: {words}")
}

/// Hooks know each tool by the name that Codex and Claude Code use, so theirs work here unchanged.
async fn fire(
    voice: Voice<'_>,
    event: Event,
    call: &ToolCall,
    action: &Action,
    response: Option<&str>,
) -> Verdict {
    let common_name = match action {
        Action::RunCommand { .. } => "Bash",
        Action::ViewFile { .. } => "Read",
        Action::WriteToFile { .. } | Action::DeleteFile { .. } => "Write",
        Action::ReplaceFileContent { .. } | Action::MultiReplaceFileContent { .. } => "Edit",
        Action::ListDir { .. } => "LS",
        Action::GrepSearch { .. } => "Grep",
        Action::FindFile { .. } => "Glob",
        Action::InvokeSubagent { .. } => "Agent",
        Action::ReadUrlContent { .. } => "WebFetch",
        Action::SearchWeb { .. } => "WebSearch",
        _ => &call.fn_name,
    };
    let mut input = call.fn_arguments.clone();
    if let Some(path) = action.path() {
        (input["path"], input["file_path"]) = (json!(path), json!(path));
    }
    let mut fields =
        json!({"tool_name": common_name, "tool_input": input, "tool_use_id": call.call_id});
    if let Some(response) = response {
        fields["tool_response"] = Value::from(response);
    }
    hooks::fire(voice, event, &[common_name, &call.fn_name], fields).await
}
