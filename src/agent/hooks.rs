//! Runs a harness's command hooks and reads what they decide.

use std::time::Duration;

use serde_json::{Value, json};

use super::process::{self, Invocation};
use super::state::{AgentHandle, SharedState};
use crate::base::text;
use crate::formats::harness::hooks::{Event, Hook};

const DEFAULT_TIMEOUT_SECONDS: u64 = 60;
const MAX_OUTPUT_BYTES: usize = 10_000;

#[derive(Default)]
pub struct HookDecision {
    /// Why the action must not happen.
    pub block: Option<String>,
    /// A hook approved a call that a `block` rule held back.
    pub allow: bool,
    /// Text for the model.
    pub context: Vec<String>,
}

/// Runs the hooks of `event` whose matcher fits one of `names`. `fields` are added to each hook's input.
pub async fn fire(
    agent: AgentHandle<'_>,
    event: Event,
    names: &[&str],
    mut fields: Value,
) -> HookDecision {
    fields["hook_event_name"] = json!(event);
    fields["cwd"] = json!(agent.shared.workspace.dir().to_string_lossy());
    let mut decision = HookDecision::default();
    for hook in agent.shared.harness.hooks.matching(event, names) {
        if let Err(why) = run(agent.shared, hook, event, &fields, &mut decision).await {
            // The work goes on, and the improver gets to see that its hook is broken.
            agent.notice(format!("The {event:?} hook `{}` {why}", hook.command));
        }
    }
    decision
}

async fn run(
    shared: &SharedState,
    hook: &Hook,
    event: Event,
    input: &Value,
    decision: &mut HookDecision,
) -> Result<(), String> {
    let not_started = |error| format!("could not start: {error}");
    let command =
        shared.executor.with_harness_paths(&hook.command, |_| true).await.map_err(not_started)?;
    let invocation = Invocation {
        start: process::bash(Some(command), shared.workspace.dir()),
        input: Some(input.to_string()),
        timeout: Duration::from_secs(hook.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS)),
        limit: MAX_OUTPUT_BYTES,
        merges_stderr: false,
    };
    let ended = invocation.run(&shared.executor).await.map_err(not_started)?;
    match ended.code {
        Some(0) => {}
        Some(2) => {
            decision.block.get_or_insert_with(|| ended.stderr.trim().to_owned());
            return Ok(());
        }
        Some(code) => {
            let stderr = text::tail(ended.stderr.trim(), 500);
            return Err(format!("failed with status {code}: {stderr}"));
        }
        None => return Err("timed out".to_owned()),
    }
    let Ok(output @ Value::Object(_)) = serde_json::from_str(&ended.stdout) else {
        let takes_plain_text =
            matches!(event, Event::SessionStart | Event::SubagentStart | Event::UserPromptSubmit);
        if takes_plain_text && !ended.stdout.trim().is_empty() {
            decision.context.push(ended.stdout.trim().to_owned());
        }
        return Ok(());
    };
    let specific = &output["hookSpecificOutput"];
    let answers = [
        (&specific["permissionDecision"], &specific["permissionDecisionReason"]),
        (&specific["decision"]["behavior"], &specific["decision"]["message"]),
        (&output["decision"], &output["reason"]),
    ];
    for (answer, reason) in answers {
        match answer.as_str() {
            Some("deny" | "block" | "ask") => {
                let reason = reason.as_str().unwrap_or_default();
                decision.block.get_or_insert_with(|| reason.to_owned());
            }
            Some("allow") => decision.allow = true,
            _ => {}
        }
    }
    decision.context.extend(specific["additionalContext"].as_str().map(str::to_owned));
    Ok(())
}
