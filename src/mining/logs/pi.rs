//! Pi's logs.

use std::path::Path;

use serde_json::Value;

use super::json_lines;
use super::session::{self, Logs, Session, time_of};
use crate::base::json::{items, string, text_of};
use crate::base::settings::Settings;

pub(super) fn find(project: &Path, settings: &Settings) -> Logs {
    let home =
        settings.path("PI_CODING_AGENT_DIR").unwrap_or(settings.expand("~/.pi/agent".as_ref()));
    let place = settings.path("PI_CODING_AGENT_SESSION_DIR").unwrap_or(home.join("sessions"));
    json_lines::find((place, 2), (project, "/cwd"), read)
}

fn read(records: &[Value]) -> Option<Session> {
    let (about, entries) = records.split_first()?;
    let mut session =
        Session { program: "pi", id: string(&about["id"]).to_owned(), ..Session::default() };
    for entry in session::last_branch(&Vec::from_iter(entries), "id", &["parentId"]) {
        let (message, content) = (&entry["message"], &entry["message"]["content"]);
        match string(&message["role"]) {
            "user" => session.said(&text_of(content), time_of(entry)),
            "assistant" => {
                items(content).filter(|block| block["type"] == "toolCall").for_each(|call| {
                    session.called(&call["id"], &call["name"], call["arguments"].clone())
                })
            }
            "toolResult" if message["isError"] != true => {
                session.answered(&message["toolCallId"], &text_of(content))
            }
            _ => {}
        }
    }
    Some(session)
}
