//! Claude Code's logs.

use std::path::Path;

use serde_json::Value;

use super::json_lines;
use super::session::{self, Logs, Session, time_of};
use crate::base::json::{items, string, text_of};
use crate::base::settings::Settings;

pub(super) fn find(project: &Path, settings: &Settings) -> Logs {
    let home = settings.path("CLAUDE_CONFIG_DIR").unwrap_or(settings.expand("~/.claude".as_ref()));
    // Subagents' logs lie deeper.
    json_lines::find((home.join("projects"), 2), (project, "/cwd"), read)
}

fn read(records: &[Value]) -> Option<Session> {
    let own = records.iter().filter(|it| it["uuid"].is_string() && it["isSidechain"] != true);
    let own = Vec::from_iter(own);
    let mut session = Session { program: "claude", ..Session::default() };
    for record in session::last_branch(&own, "uuid", &["parentUuid", "logicalParentUuid"]) {
        session.id = string(&record["sessionId"]).to_owned();
        let content = &record["message"]["content"];
        let is_typed = record["type"] == "user"
            && record["isMeta"] != true
            && record["isCompactSummary"] != true;
        if record["attachment"]["type"] == "queued_command" {
            session.said(&text_of(&record["attachment"]["prompt"]), time_of(record));
        } else if is_typed {
            // An editor puts its own tagged blocks beside the user's words.
            let blocks = items(content).filter_map(|block| block["text"].as_str());
            let typed =
                content.as_str().into_iter().chain(blocks.filter(|text| !text.starts_with('<')));
            session.said(&Vec::from_iter(typed).join("\n"), time_of(record));
        }
        for block in items(content).filter(|block| block["type"] == "tool_use") {
            session.called(&block["id"], &block["name"], block["input"].clone());
        }
    }
    // The results of calls that ran side by side are on branches of their own.
    for block in own.iter().flat_map(|record| items(&record["message"]["content"])) {
        if block["type"] == "tool_result" && block["is_error"] != true {
            session.answered(&block["tool_use_id"], &text_of(&block["content"]));
        }
    }
    Some(session)
}
