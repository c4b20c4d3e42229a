//! The part of an agent program's settings that belongs to its harness.

use std::path::Path;

use serde_json::{Value, json};

use crate::base::error::{Error, Result};
use crate::base::store::files;
use crate::substrate::layout::ConfigFile;

pub struct Config {
    pub kept: Value,
    /// The names of the other settings. Their values may be keys.
    pub others: Vec<String>,
    is_toml: bool,
}

impl Config {
    pub fn read(project: &Path, file: &ConfigFile) -> Result<Self> {
        let (text, is_toml) =
            (files::read_text(&project.join(file.path))?, file.path.ends_with(".toml"));
        let mut all: Value =
            match is_toml {
                true => files::parse_toml(file.path, &text)?,
                false => jsonc_parser::parse_to_serde_value(&text, &Default::default()).map_err(
                    |error| Error::fatal(format!("line {} is no valid JSON", error.line_display())),
                )?,
            };
        let mut kept = json!({});
        for key in file.keys {
            let value = all.pointer_mut(&format!("/{}", key.replace('.', "/"))).map(Value::take);
            if let Some(value) = value.filter(|value| !is_blank(value)) {
                *key.split('.').fold(&mut kept, |table, name| &mut table[name]) = value;
            }
        }
        let others = all.as_object().into_iter().flatten();
        let others = others.filter(|(key, value)| !key.starts_with('$') && !is_blank(value));
        Ok(Self { kept, others: others.map(|(key, _)| key.clone()).collect(), is_toml })
    }

    /// The file with the kept settings alone. `None` if there are none.
    pub fn text(&self) -> Option<String> {
        match self.is_toml {
            _ if is_blank(&self.kept) => None,
            true => toml::to_string(&self.kept).ok(),
            false => Some(format!("{:#}\n", self.kept)),
        }
    }

    /// Every string within the setting `key`.
    pub fn strings(&self, key: &str) -> Vec<&str> {
        let (mut found, mut pending) = (Vec::new(), vec![&self.kept[key]]);
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => found.push(text.as_str()),
                Value::Array(items) => pending.extend(items.iter().rev()),
                Value::Object(fields) => pending.extend(fields.values().rev()),
                _ => {}
            }
        }
        found
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(|fields| fields.values().all(is_blank))
}
