//! The decision log: one JSON object a line, only ever appended to.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use crate::error::Result;
use crate::store::files;

pub(super) struct DecisionLog(File);

impl DecisionLog {
    pub fn open(path: &Path) -> Result<Self> {
        files::open_log(path).map(Self)
    }

    pub fn record(&self, decision: &str, details: Value) {
        let mut line = json!({"at": format!("{:.3}", jiff::Timestamp::now()), "type": decision});
        if let (Some(line), Value::Object(details)) = (line.as_object_mut(), details) {
            line.extend(details);
        }
        // A line that cannot be written must not cost a result. The store reports a full disk.
        (&self.0).write_all(format!("{line}\n").as_bytes()).ok();
    }
}
