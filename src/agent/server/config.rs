//! The config that a client sends before it connects: a JSON object whose keys are flags of `harness2 agent`.

use std::io::Read;

use serde_json::{Deserializer, Map, Value};

use crate::base::error::{Error, Kind, Result};
use crate::base::store::files::MAX_TEXT_BYTES;

/// Gives the config as a command line. Reading ends at the closing brace, so `input` may stay open.
pub fn read(input: impl Read) -> Result<Vec<String>> {
    let first = Deserializer::from_reader(input.take(MAX_TEXT_BYTES)).into_iter().next();
    let config: Map<String, Value> =
        first.ok_or_else(|| invalid("there is none"))?.map_err(invalid)?;
    let mut args = Vec::new();
    for (key, value) in &config {
        let flag = format!("--{}", key.replace('_', "-"));
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            match value {
                Value::Null | Value::Bool(false) => {}
                Value::Bool(true) => args.push(flag.clone()),
                Value::String(text) => args.push(format!("{flag}={text}")),
                other => args.push(format!("{flag}={other}")),
            }
        }
    }
    Ok(args)
}

pub fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(Kind::Usage, format!("the config on stdin is not valid: {why}"))
        .hint(r#"write a JSON object whose keys are flags of `harness2 agent`, such as {"workspace": ["."], "read_only": true}"#)
}
