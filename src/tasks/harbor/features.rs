//! What a Harbor task asks of the machine.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::{Table, Value};

use crate::base::error::{Error, Result};
use crate::base::store::files;
use crate::base::text::{self, pattern};

pub const OFFLINE: &str = "no-network";
const ONLINE: &str = "public";

pattern!(REQUIRED, r"\A\$\{([^}:]+)\}\z");

/// The value at a dotted path.
pub fn at<'a>(config: &'a Table, path: &str) -> Option<&'a Value> {
    let mut keys = path.split('.');
    let top = config.get(keys.next()?)?;
    keys.try_fold(top, |value, key| value.get(key))
}

/// The string at a dotted path.
pub fn text_at<'a>(config: &'a Table, path: &str) -> Option<&'a str> {
    at(config, path)?.as_str()
}

/// The network mode of the environment, the agent or the verifier.
pub fn network(config: &Table, phase: &str) -> String {
    let stated = |table: &str| text_at(config, &format!("{table}.network_mode"));
    let is_cut_off =
        at(config, "environment.allow_internet").and_then(Value::as_bool) == Some(false);
    let usual = if is_cut_off { OFFLINE } else { ONLINE };
    stated(phase).or(stated("environment")).unwrap_or(usual).trim().to_lowercase()
}

/// The names of the features that a task uses and harness2 lacks.
pub fn unsupported(config: &Table, dir: &Path) -> Result<Vec<&'static str>> {
    let uses = |path: &str| {
        at(config, path).is_some_and(|value| {
            value.as_integer() != Some(0) && !value.as_array().is_some_and(Vec::is_empty)
        })
    };
    let is = |path: &str, word: &str| {
        text_at(config, path).is_some_and(|value| value.eq_ignore_ascii_case(word))
    };
    let modes = ["environment", "agent", "verifier"].map(|phase| network(config, phase));
    let is_separate = is("verifier.environment_mode", "separate") || uses("verifier.environment");
    let features = [
        ("several steps", uses("steps")),
        ("a separate verifier container", is_separate),
        ("sidecar containers", has_sidecars(dir)?),
        ("a network allowlist", modes.iter().any(|mode| mode != ONLINE && mode != OFFLINE)),
        ("a network mode for each phase", modes.iter().any(|mode| *mode != modes[0])),
        ("GPUs and TPUs", uses("environment.gpus") || uses("environment.tpu")),
        ("Windows containers", is("environment.os", "windows")),
        ("MCP servers", uses("environment.mcp_servers")),
        ("a task's own `skills_dir`", uses("environment.skills_dir")),
    ];
    Ok(features.into_iter().filter(|(_, is_used)| *is_used).map(|(name, _)| name).collect())
}

fn has_sidecars(dir: &Path) -> Result<bool> {
    #[derive(Deserialize)]
    struct Compose {
        services: Option<BTreeMap<String, IgnoredAny>>,
    }
    let path = dir.join("environment/docker-compose.yaml");
    if !path.exists() {
        return Ok(false);
    }
    let compose = serde_saphyr::from_str::<Option<Compose>>(&files::read_text(&path)?);
    let compose = compose.map_err(|error| {
        let why = text::one_line(&error.to_string());
        Error::fatal(format!("its docker-compose.yaml is not valid: {}", text::head(&why, 200)))
    })?;
    let services = compose.and_then(|compose| compose.services).unwrap_or_default();
    Ok(services.keys().any(|name| name != "main"))
}

/// The host's variables that a task names without a default.
pub fn required_variables(config: &Table) -> Vec<String> {
    let table = |path: &str| at(config, path)?.as_table();
    let tables = ["environment.env", "verifier.env"].into_iter().filter_map(table);
    let values = tables.flat_map(Table::values).filter_map(Value::as_str);
    values.filter_map(|value| Some(REQUIRED.captures(value)?[1].to_owned())).collect()
}
