//! What guardrails, policies and hooks do before and after a tool call.

use std::path::{Path, PathBuf};

use genai::chat::ToolCall;
use serde_json::{Value, json};

use crate::agent::event::{Inquiry, Permission, Signal};
use crate::agent::guardrails::audit::{Decision, Entry};
use crate::agent::guardrails::{self, Finding, Origin};
use crate::agent::hooks::{self, HookDecision};
use crate::agent::state::{AgentHandle, SharedState};
use crate::agent::toolset::{Action, Output, Policy, TaskAction};
use crate::base::error::Result;
use crate::base::text;
use crate::formats::harness::guardrails::{Aspect, Severity, Subject};
use crate::formats::harness::hooks::Event;

const MAX_AUDITED_CHARS: usize = 4_000;

/// Judges a call before it runs. Gives remarks to add to the call's result, or the reason for refusing the call.
pub async fn before(
    agent: AgentHandle<'_>,
    call: &ToolCall,
    action: &Action,
) -> Result<Result<Vec<String>, String>> {
    let shared = agent.shared;
    let rules = &shared.harness.rules;
    let names = [call.fn_name.as_str(), equivalent_core_tool(action)];
    let findings = match rules.is_empty() {
        true => Vec::new(),
        false => rules.judge(&names, &subjects(shared, call, action)),
    };
    let decision = decide(agent, call, action, &findings).await;
    if let Some(session) = &shared.session {
        let subject = match action {
            Action::RunCommand { command, .. } => command.clone(),
            _ => action.path().map_or_else(|| call.fn_arguments.to_string(), str::to_owned),
        };
        let subject = text::cut(&shared.secrets.redact(subject), MAX_AUDITED_CHARS);
        let tool = &call.fn_name;
        let entry =
            Entry { agent: agent.subagent_id, tool, subject: &subject, decision, rules: &findings };
        session.audit.record(entry, &shared.secrets)?;
    }
    let why = match findings.first().filter(|finding| finding.severity > Severity::Warn) {
        Some(finding) => format!("Blocked by a guardrail {finding}"),
        None => "This tool needs approval.".to_owned(),
    };
    match decision {
        Decision::Denied => {
            return Ok(Err(format!("{why} The user said no. Do not try it another way.")));
        }
        Decision::Unanswered if shared.session.is_some() => {
            return Ok(Err(format!("{why} Nobody is there to approve it.")));
        }
        Decision::Unanswered | Decision::Blocked => return Ok(Err(why)),
        _ => {}
    }
    let decision = fire(agent, Event::PreToolUse, call, action, None).await;
    let warnings = findings.iter().map(|finding| format!("Guardrail warning {finding}"));
    Ok(match decision.block {
        Some(reason) => Err(format!("Blocked by a hook: {reason}")),
        None => Ok(warnings.chain(decision.context.into_iter().map(from_hook)).collect()),
    })
}

async fn decide(
    agent: AgentHandle<'_>,
    call: &ToolCall,
    action: &Action,
    findings: &[Finding],
) -> Decision {
    let shared = agent.shared;
    let is_asked_about = shared.tools.policy(&call.fn_name) == Policy::Ask;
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
        let decision = fire(agent, Event::PermissionRequest, call, action, None).await;
        if decision.allow && decision.block.is_none() {
            return Decision::ApprovedByHook;
        }
    }
    let agent = agent.subagent_id.map(str::to_owned);
    let permission = Permission { agent, call: call.clone(), findings: blocking };
    match &shared.session {
        Some(session) if session.auto_approve && !is_asked_about => Decision::AutoApproved,
        Some(session) if session.host_grants_permissions => {
            match shared.ask(|reply| Signal::Ask(Inquiry::Permission(permission, reply))).await {
                Some(true) => Decision::Approved,
                Some(false) => Decision::Denied,
                None => Decision::Unanswered,
            }
        }
        _ => Decision::Unanswered,
    }
}

/// The tool of a rollout whose rules hold for this action too.
fn equivalent_core_tool(action: &Action) -> &'static str {
    match action {
        Action::MultiReplaceFileContent { .. } => "replace_file_content",
        Action::DeleteFile { .. } => "write_to_file",
        Action::ManageTask { .. } => "run_command",
        _ => "",
    }
}

fn subjects(shared: &SharedState, call: &ToolCall, action: &Action) -> Vec<Subject> {
    let workspace = &shared.workspace;
    match action {
        Action::RunCommand { command, shell, .. } => {
            let dir = shell.as_ref().and_then(|name| shared.shells.dir(name));
            guardrails::subjects(command, dir.as_deref().unwrap_or(workspace.dir()), workspace)
        }
        // A task's input may go to a shell, but need not be shell code.
        Action::ManageTask { action: TaskAction::Input, text: Some(text), .. } => {
            let mut subjects = guardrails::subjects(text, workspace.dir(), workspace);
            subjects.retain(|subject| subject.aspect != Aspect::Unparsed);
            subjects
        }
        Action::ReadUrlContent { url, .. } => vec![Aspect::Url.of(url), Aspect::Text.of(url)],
        Action::HostOrMcpTool => {
            let url = call.fn_arguments["url"].as_str().map(|url| Aspect::Url.of(url));
            url.into_iter().chain([Aspect::Text.of(call.fn_arguments.to_string())]).collect()
        }
        _ => action.path().map_or_else(Vec::new, |path| {
            of_path(shared, path.as_ref(), action.changes_its_file())
        }),
    }
}

/// The subjects of a path: as it is spelt, and where its links lead.
fn of_path(shared: &SharedState, path: &Path, is_written: bool) -> Vec<Subject> {
    let workspace = &shared.workspace;
    let aspect = if is_written { Aspect::Write } else { Aspect::Read };
    // The user is not asked about a path that the tool will refuse anyway.
    if !workspace.holds(path, is_written) {
        return Vec::new();
    }
    // A rollout has no bounds, and its links out of the workspace lead to the task's own inputs.
    let is_judged =
        |real: &PathBuf| workspace.bounds.is_some() || real.starts_with(workspace.dir());
    let real = workspace.real(path).filter(is_judged);
    let spellings = [path.to_owned()].into_iter().chain(real);
    let seen =
        spellings.map(|path| workspace.path_for_rules(&path.to_string_lossy(), workspace.dir()));
    seen.flat_map(|path| [Aspect::Text.of(&path), aspect.of(path)]).collect()
}

/// Whether a rule blocks reading the file, so that a search must not show its lines either.
pub fn blocks_reading(shared: &SharedState, path: &Path) -> bool {
    let findings =
        shared.harness.rules.judge(&["view_file", "grep_search"], &of_path(shared, path, false));
    findings.iter().any(|finding| finding.severity > Severity::Warn)
}

pub async fn after(
    agent: AgentHandle<'_>,
    call: &ToolCall,
    action: &Action,
    output: Output,
    remarks: Vec<String>,
) -> Output {
    let (Ok(content) | Err(content)) = &output;
    let decision = fire(agent, Event::PostToolUse, call, action, Some(content)).await;
    let feedback = decision.block.into_iter().chain(decision.context).map(from_hook);
    let remarks: String =
        remarks.into_iter().chain(feedback).map(|remark| format!("\n{remark}")).collect();
    output.map(|content| content + &remarks).map_err(|content| content + &remarks)
}

fn from_hook(words: String) -> String {
    format!("A hook adds: {words}")
}

/// Hooks know each tool by the name that Codex and Claude Code use, so theirs work here unchanged.
async fn fire(
    agent: AgentHandle<'_>,
    event: Event,
    call: &ToolCall,
    action: &Action,
    response: Option<&str>,
) -> HookDecision {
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
    hooks::fire(agent, event, &[common_name, &call.fn_name], fields).await
}
