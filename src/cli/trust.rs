//! `harness2 trust`

use std::io::IsTerminal;

use serde_json::json;

use super::exit::Status;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::{console, text};

#[derive(clap::Args)]
pub struct Args {
    /// Take back all that you have accepted in this folder
    #[arg(long)]
    revoke: bool,
    /// Accept them without being asked, as is needed where there is no terminal
    #[arg(long)]
    yes: bool,
}

pub fn trust(args: &Args, json: bool) -> Result<Status> {
    if args.revoke {
        Settings::revoke_accepted()?;
        console::result(
            json,
            &json!({"accepted": []}),
            "Nothing is accepted in this folder any more.",
        );
        return Ok(Status::Success);
    }
    let settings = Settings::without_stored_keys()?;
    let held = settings.held_lines();
    if held.is_empty() {
        console::result(json, &json!({"accepted": []}), "No setting waits to be accepted.");
        return Ok(Status::Success);
    }
    console::say(json, format!("These came with the repository:\n  {}", held.join("\n  ")));
    if !(args.yes || std::io::stdin().is_terminal() && console::confirm("Accept them?")) {
        console::result(
            json,
            &json!({"accepted": []}),
            "Nothing was accepted. To accept them, answer on a terminal or add --yes.",
        );
        return Ok(Status::Failure);
    }
    settings.accept_held()?;
    let words = format!(
        "Accepted {} for this folder. A changed one is asked about again.",
        text::count(held.len(), "setting")
    );
    console::result(json, &json!({"accepted": held}), words);
    Ok(Status::Success)
}
