//! The decision log: one JSON object a line, only ever appended to. Each has a `type` and a `reason`,
//! and its other fields are the evidence.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::base::error::Result;
use crate::base::store::files;
use crate::base::text;

pub(super) const FILE: &str = "decisions.jsonl";
const TAIL_BYTES: u64 = 1 << 20;

pub(super) struct DecisionLog(File);

#[derive(Serialize, Deserialize)]
pub struct Decision {
    pub at: jiff::Timestamp,
    #[serde(rename = "type")]
    pub kind: String,
    pub job: Option<String>,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub evidence: Map<String, Value>,
}

impl DecisionLog {
    pub fn open(dir: &Path) -> Result<Self> {
        files::open_log(&dir.join(FILE)).map(Self)
    }

    pub fn record(&self, decision: &str, reason: &str, details: Value) {
        let mut line = json!({"at": format!("{:.3}", jiff::Timestamp::now()), "type": decision, "reason": reason});
        if let (Some(line), Value::Object(details)) = (line.as_object_mut(), details) {
            line.extend(details);
        }
        // A failure to log must not fail the job. The store reports a full disk.
        (&self.0).write_all(format!("{line}\n").as_bytes()).ok();
    }
}

impl Decision {
    /// The last `most` decisions of the run in `dir`, oldest first. Routine ones are dropped first.
    pub fn latest(dir: &Path, most: usize) -> Vec<Self> {
        let mut tail = Vec::new();
        let read = File::open(dir.join(FILE)).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            file.read_to_end(&mut tail)
        });
        let parse = |line: &str| {
            let mut fields: Map<String, Value> = serde_json::from_str(line).ok()?;
            let decision: Self = serde_json::from_value(fields.clone().into()).ok()?;
            fields.retain(|name, _| !["at", "type", "job", "reason"].contains(&name.as_str()));
            Some(Self { evidence: fields, ..decision })
        };
        let text = read.map(|_| text::decode(&tail)).unwrap_or_default();
        let mut latest: Vec<_> = text.lines().rev().filter_map(parse).enumerate().collect();
        latest.sort_by_key(|(_, decision)| {
            ["opened", "started", "finished", "placed"].contains(&decision.kind.as_str())
        });
        latest.truncate(most);
        latest.sort_by_key(|(age, _)| std::cmp::Reverse(*age));
        latest.into_iter().map(|(_, decision)| decision).collect()
    }
}
