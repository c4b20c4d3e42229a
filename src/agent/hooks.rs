//! Runs a harness's command hooks and reads what they decide.

use std::time::Duration;

use serde_json::{Value, json};

use super::runtime::{Runtime, Voice};
use super::shell::{self, Shell};
use crate::harness::hooks::{Event, Hook};
use crate::text;

const DEFAULT_TIMEOUT_SECONDS: u64 = 60;
const MAX_OUTPUT_BYTES: usize = 10_000;

#[derive(Default)]
pub struct Verdict {
    /// Why the action must not happen.
    pub block: Option<String>,
    /// A hook approved a call that a `block` rule held back.
    pub allow: bool,
    /// Text for the model.
    pub context: Vec<String>,
}

/// `names` are what the event's subject goes by, and `fields` are added to each hook's input.
pub async fn fire(voice: Voice<'_>, event: Event, names: &[&str], mut fields: Value) -> Verdict {
    fields["hook_event_name"] = json!(event);
    fields["cwd"] = json!(voice.runtime.workspace.dir().to_string_lossy());
    let mut verdict = Verdict::default();
    for hook in voice.runtime.kit.hooks.matching(event, names) {
        if let Err(why) = ask(voice.runtime, hook, event, &fields, &mut verdict).await {
            // The work goes on, and the improver gets to see that its hook is broken.
            voice.notice(format!("The {event:?} hook `{}` {why}", hook.command));
        }
    }
    verdict
}

async fn ask(
    runtime: &Runtime,
    hook: &Hook,
    event: Event,
    input: &Value,
    verdict: &mut Verdict,
) -> Result<(), String> {
    let not_started = |error| format!("could not start: {error}");
    let command =
        runtime.place.with_harness_paths(&hook.command, |_| true).await.map_err(not_started)?;
    let shell = Shell {
        start: shell::bash(Some(command), runtime.workspace.dir()),
        input: Some(input.to_string()),
        timeout: Duration::from_secs(hook.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS)),
        limit: MAX_OUTPUT_BYTES,
        merge: false,
    };
    let ran = shell.run(runtime).await.map_err(not_started)?;
    match ran.code {
        Some(0) => {}
        Some(2) => {
            verdict.block.get_or_insert_with(|| ran.stderr.trim().to_owned());
            return Ok(());
        }
        Some(code) => {
            return Err(format!(
                "failed with status {code}: {}",
                text::tail(ran.stderr.trim(), 500)
            ));
        }
        None => return Err("timed out".to_owned()),
    }
    let Ok(output @ Value::Object(_)) = serde_json::from_str(&ran.stdout) else {
        let speaks_plainly =
            matches!(event, Event::SessionStart | Event::SubagentStart | Event::UserPromptSubmit);
        verdict.context.extend(
            Some(ran.stdout.trim().to_owned()).filter(|text| speaks_plainly && !text.is_empty()),
        );
        return Ok(());
    };
    let specific = &output["hookSpecificOutput"];
    let decisions = [
        (&specific["permissionDecision"], &specific["permissionDecisionReason"]),
        (&specific["decision"]["behavior"], &specific["decision"]["message"]),
        (&output["decision"], &output["reason"]),
    ];
    for (decision, reason) in decisions {
        match decision.as_str() {
            Some("deny" | "block" | "ask") => {
                verdict.block.get_or_insert_with(|| reason.as_str().unwrap_or_default().to_owned());
            }
            Some("allow") => verdict.allow = true,
            _ => {}
        }
    }
    verdict.context.extend(specific["additionalContext"].as_str().map(str::to_owned));
    Ok(())
}
