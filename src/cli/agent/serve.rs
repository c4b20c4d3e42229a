//! `harness2 agent serve`

use std::io::{self, IsTerminal};

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use super::flags::Flags;
use crate::agent::server::{self, config};
use crate::base::error::{At, Result};
use crate::base::{console, text};
use crate::cli::exit::Status;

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
    let setup = read_config().and_then(|config| config.flags.setup());
    // The client is waiting for a line, and may not be reading stderr.
    let setup = setup.inspect_err(|error| {
        console::json_line(&serde_json::json!({"error": error.with_hint()}))
    })?;
    let mut terminate = signal(SignalKind::terminate()).at("signals")?;
    let mut interrupt = signal(SignalKind::interrupt()).at("signals")?;
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    server::serve(setup, parent, stop).await.map(|()| Status::Success)
}

fn read_config() -> Result<Config> {
    Config::try_parse_from(config::read(io::stdin().lock())?).map_err(|error| {
        let said = error.to_string();
        let problem = said.trim_start_matches("error: ").split("Usage:").next();
        config::invalid(text::one_line(problem.unwrap_or_default()))
    })
}
