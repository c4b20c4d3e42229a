//! The decision log: one JSON object a line, only ever appended to.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::error::{At, Result};

pub(super) struct DecisionLog(File);

impl DecisionLog {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = File::options().create(true).read(true).append(true).open(path).at(path)?;
        // A full disk may have left half a line, which must not spoil the next one.
        let mut last = [b'\n'];
        file.read_at(&mut last, file.metadata().at(path)?.len().saturating_sub(1)).at(path)?;
        if last != [b'\n'] {
            file.write_all(b"\n").at(path)?;
        }
        Ok(Self(file))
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
