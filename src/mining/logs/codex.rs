//! Codex's logs.

use std::path::Path;

use serde_json::Value;

use super::json_lines;
use super::session::{Logs, Session, time_of};
use crate::base::json::{count, string, text_of};
use crate::base::settings::Settings;

pub(super) fn find(project: &Path, settings: &Settings) -> Logs {
    let home = settings.path("CODEX_HOME").unwrap_or(settings.expand("~/.codex".as_ref()));
    let [(place, active), (_, archived)] = ["sessions", "archived_sessions"]
        .map(|dir| json_lines::find((home.join(dir), 4), (project, "/payload/cwd"), read));
    (place, active.into_iter().chain(archived).collect())
}

fn read(records: &[Value]) -> Option<Session> {
    let about = &records.iter().find(|record| record["type"] == "session_meta")?["payload"];
    if !about["parent_thread_id"].is_null() || !about["source"]["subagent"].is_null() {
        return None;
    }
    let mut session = Session {
        program: "codex",
        id: string(&about["id"]).to_owned(),
        commit: about["git"]["commit_hash"].as_str().map(str::to_owned),
        ..Session::default()
    };
    // Some versions log each request in both forms.
    let has_plain = records.iter().any(|record| record["payload"]["type"] == "user_message");
    for record in records {
        let (event, at) = (&record["payload"], time_of(record));
        match string(&event["type"]) {
            "user_message" => session.said(string(&event["message"]), at),
            "item_completed" if event["item"]["type"] == "UserMessage" && !has_plain => {
                session.said(&text_of(&event["item"]["content"]), at);
            }
            "thread_rolled_back" => {
                let undone = count(&event["num_turns"]) as usize;
                session.requests.truncate(session.requests.len().saturating_sub(undone));
            }
            "function_call" | "custom_tool_call" => {
                let input = serde_json::from_str(string(&event["arguments"]));
                session.called(
                    &event["call_id"],
                    &event["name"],
                    input.unwrap_or(event["input"].clone()),
                );
            }
            "function_call_output" => {
                let said = text_of(&event["output"]);
                if let Some((_, output)) =
                    said.split_once("Output:\n").filter(|(head, _)| has_succeeded(head))
                {
                    session.answered(&event["call_id"], output);
                }
            }
            _ => {}
        }
    }
    Some(session)
}

fn has_succeeded(heading: &str) -> bool {
    heading.lines().any(|line| ["Process exited with code 0", "Exit code: 0"].contains(&line))
}
