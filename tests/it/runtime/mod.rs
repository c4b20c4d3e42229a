//! `harness2 agent`: in a terminal, for one prompt, as a server and through the SDK.

mod background;
mod guardrails;
mod mcp;
mod sdk;
mod server;
mod terminal;
mod tools;

use serde_json::{Value, json};

use crate::support::project::Ran;
use crate::support::*;

fn call(tool: &'static str, arguments: Value) -> Reply {
    Reply::call(tool, arguments)
}

/// Does what the latest message says, as `run COMMAND` or `call TOOL JSON`, and repeats anything else.
fn obedient(request: &Request) -> Reply {
    let latest = request.latest();
    match latest.split_once(' ') {
        Some(("run", command)) => call("run_command", json!({"command": command})),
        Some(("call", rest)) => {
            let (tool, arguments) = rest.split_once(' ').unwrap();
            Reply::Call(tool.to_owned().leak(), arguments.to_owned())
        }
        _ if latest == "hang" => Reply::Silence,
        _ => Reply::say(format!("Heard: {latest}")),
    }
}

fn project() -> Project {
    Project::empty("native", obedient)
}

/// Has the agent make the calls in turn, and expects each result to hold its text.
#[track_caller]
fn does(project: &Project, flags: &str, steps: &[(Reply, &str)]) -> Ran {
    let moves: Vec<_> = steps.iter().map(|(reply, _)| reply.clone()).collect();
    project.model.switch_to(move |request| match request.prompt.as_str() {
        "Go." => moves.get(request.results.len()).cloned().unwrap_or(Reply::say("All done.")),
        _ => obedient(request),
    });
    let ran = project.harness2(&format!("agent -p Go. {flags}")).ok();
    let last =
        project.model.requests().into_iter().rfind(|request| request.prompt == "Go.").unwrap();
    assert_eq!(last.results.len(), steps.len(), "{}", ran.stderr);
    last.results.iter().zip(steps).for_each(|(result, (_, text))| assert_has(result, text));
    ran
}

fn audit(project: &Project) -> Vec<Value> {
    let log = project.read("../home/.local/share/harness2/agent/guardrail_audit.jsonl");
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn decisions(project: &Project) -> Vec<String> {
    audit(project).iter().map(|entry| entry["decision"].as_str().unwrap().to_owned()).collect()
}
