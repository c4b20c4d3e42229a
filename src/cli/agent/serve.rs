//! `harness2 agent serve`

use std::io::{self, IsTerminal, Read};

use clap::Parser;
use serde_json::{Map, Value};
use tokio::signal::unix::{SignalKind, signal};

use super::{Flags, trust};
use crate::agent::server;
use crate::cli::Status;
use crate::error::{At, Error, Kind, Result};

use crate::store::files::MAX_TEXT_BYTES;
use crate::{console, text};

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Config {
    #[command(flatten)]
    flags: Flags,
}

pub async fn serve() -> Result<Status> {
    let parent = rustix::process::getppid();
    if io::stdin().is_terminal() {
        console::talk("Waiting for the config, a JSON object such as {}.");
    }
    let setup = read_config().and_then(|config| config.flags.setup(trust::settings()?));
    // The client is waiting for a line, and may not be reading stderr.
    let setup = setup.inspect_err(|error| {
        console::json_line(&serde_json::json!({"error": error.with_hint()}))
    })?;
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate()).at("signals")?,
        signal(SignalKind::interrupt()).at("signals")?,
    );
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    server::serve(setup, parent, stop).await.map(|()| Status::Success)
}

/// It ends at its closing brace, so stdin may stay open.
fn read_config() -> Result<Config> {
    let refuse = |why: &str| {
        Error::new(Kind::Usage, format!("the config on stdin is not valid: {why}"))
            .hint(r#"write a JSON object whose keys are flags of `harness2 agent`, such as {"workspace": ["."], "read_only": true}"#)
    };
    let mut values = serde_json::Deserializer::from_reader(io::stdin().lock().take(MAX_TEXT_BYTES))
        .into_iter::<Map<String, Value>>();
    let config = values
        .next()
        .ok_or_else(|| refuse("there is none"))?
        .map_err(|error| refuse(&error.to_string()))?;
    let args = config.iter().flat_map(|(key, value)| {
        let flag = format!("--{}", key.replace('_', "-"));
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        values.iter().filter_map(move |value| match value {
            Value::Null | Value::Bool(false) => None,
            Value::Bool(true) => Some(flag.clone()),
            Value::String(text) => Some(format!("{flag}={text}")),
            other => Some(format!("{flag}={other}")),
        })
    });
    Config::try_parse_from(args).map_err(|error| {
        let said = error.to_string();
        refuse(&text::one_line(
            said.trim_start_matches("error: ").split("Usage:").next().unwrap_or_default(),
        ))
    })
}
