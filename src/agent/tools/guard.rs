//! What a harness's guardrails and hooks do before and after a tool call.

use std::path::{Component, Path, PathBuf};

use genai::chat::ToolCall;
use serde_json::{Value, json};

use super::{Action, Output};
use crate::agent::hooks::{self, Verdict};
use crate::agent::kit::Kit;
use crate::harness::guardrails::Severity;
use crate::harness::hooks::Event;

/// Remarks to add to the call's result, or the reason for refusing the call.
pub async fn before(kit: &Kit, call: &ToolCall, action: &Action) -> Result<Vec<String>, String> {
    let subject = match action {
        Action::RunCommand { command, .. } => Some(command.clone()),
        _ => action.path().map(|path| plain_path(path, &kit.workspace)),
    };
    let mut remarks = Vec::new();
    if let Some(rule) =
        subject.and_then(|subject| kit.guardrails.broken_by(&call.fn_name, &subject))
    {
        // Nobody can be asked during a rollout, so only a hook can give the permission.
        let permitted = match rule.severity {
            Severity::Warn => true,
            Severity::Block => {
                let verdict = fire(kit, Event::PermissionRequest, call, action, None).await;
                verdict.allow && verdict.block.is_none()
            }
            Severity::BlockAlways => false,
        };
        if !permitted {
            return Err(format!("Blocked by a guardrail ({}): {}", rule.category, rule.reason));
        }
        remarks.push(format!("Guardrail warning ({}): {}", rule.category, rule.reason));
    }
    let verdict = fire(kit, Event::PreToolUse, call, action, None).await;
    match verdict.block {
        Some(reason) => Err(format!("Blocked by a hook: {reason}")),
        None => Ok(remarks.into_iter().chain(verdict.context.into_iter().map(from_hook)).collect()),
    }
}

pub async fn after(
    kit: &Kit,
    call: &ToolCall,
    action: &Action,
    output: Output,
    remarks: Vec<String>,
) -> Output {
    let (Ok(content) | Err(content)) = &output;
    let verdict = fire(kit, Event::PostToolUse, call, action, Some(content)).await;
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
    kit: &Kit,
    event: Event,
    call: &ToolCall,
    action: &Action,
    response: Option<&str>,
) -> Verdict {
    let common_name = match action {
        Action::RunCommand { .. } => "Bash",
        Action::ViewFile { .. } => "Read",
        Action::WriteToFile { .. } => "Write",
        Action::ReplaceFileContent { .. } => "Edit",
        Action::ListDir { .. } => "LS",
        Action::GrepSearch { .. } => "Grep",
        Action::FindFile { .. } => "Glob",
        Action::InvokeSubagent { .. } | Action::Finish { .. } => "Agent",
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
    hooks::fire(kit, event, &[common_name, &call.fn_name], fields).await
}

/// The path as a rule expects it: relative to the workspace, with no `.` or `..` to hide behind.
fn plain_path(path: &str, workspace: &Path) -> String {
    let mut plain = PathBuf::new();
    for component in workspace.join(path).components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain.strip_prefix(workspace).unwrap_or(&plain).display().to_string()
}
