//! OpenCode's database of sessions.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags};
use serde_json::Value;

use super::session::{self, Logs, Session};
use crate::base::error::Error;
use crate::base::json::string;
use crate::base::settings::Settings;
use crate::base::store::files;

const SESSIONS: &str = "SELECT id, directory, project_id FROM session WHERE parent_id IS NULL";
const PARTS: &str = "SELECT message.data, part.data FROM part JOIN message ON part.message_id = message.id \
    WHERE message.session_id = ? ORDER BY message.time_created, message.id, part.id";

pub(super) fn find(project: &Path, settings: &Settings) -> Logs {
    let data = settings.path("XDG_DATA_HOME").unwrap_or(settings.expand("~/.local/share".as_ref()));
    let home = data.join("opencode");
    let path = home.join(settings.get("OPENCODE_DB").unwrap_or("opencode.db"));
    let sessions = match path.exists().then(|| read(&path, project, &home)) {
        None => Vec::new(),
        Some(Ok(sessions)) => sessions.into_iter().map(Ok).collect(),
        Some(Err(error)) => vec![Err(Error::failed(error.to_string()))],
    };
    (path.clone(), sessions.into_iter().map(|session| (path.clone(), session)).collect())
}

fn read(path: &Path, project: &Path, home: &Path) -> rusqlite::Result<Vec<Session>> {
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let (mut all, mut parts) = (database.prepare(SESSIONS)?, database.prepare(PARTS)?);
    let mut sessions = Vec::new();
    for row in all.query_map([], |row| <(String, String, String)>::try_from(row))? {
        let (id, dir, project_id) = row?;
        if !session::is_in(project, dir.as_ref()) {
            continue;
        }
        let stores = files::folders(&home.join("snapshot").join(project_id)).unwrap_or_default();
        let mut session =
            Session { program: "opencode", id, dir: dir.into(), ..Session::default() };
        for row in parts.query_map([session.id.clone()], |row| <(String, String)>::try_from(row))? {
            let [message, part] =
                <[String; 2]>::from(row?).map(|it| serde_json::from_str(&it).unwrap_or_default());
            add(&mut session, &message, &part, &stores);
        }
        sessions.push(session);
    }
    Ok(sessions)
}

fn add(session: &mut Session, message: &Value, part: &Value, stores: &[PathBuf]) {
    match string(&part["type"]) {
        "text"
            if message["role"] == "user"
                && part["synthetic"] != true
                && part["ignored"] != true =>
        {
            let at = message["time"]["created"]
                .as_i64()
                .and_then(|it| Timestamp::from_millisecond(it).ok());
            session.said(string(&part["text"]), at);
        }
        "tool" => {
            session.called(&part["callID"], &part["tool"], part["state"]["input"].clone());
            if part["state"]["status"] == "completed" {
                session.answered(&part["callID"], string(&part["state"]["output"]));
            }
        }
        "step-start" if session.snapshot.is_none() && session.calls.is_empty() => {
            let objects = stores.iter().map(|store| store.join("objects")).collect();
            session.snapshot = part["snapshot"].as_str().map(|tree| (objects, tree.to_owned()));
        }
        _ => {}
    }
}
