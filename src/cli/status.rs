//! `harness2 status`

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use serde_json::json;

use super::exit::Status;
use super::flags::Followed;
use crate::base::console;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::report::status;
use crate::runtime::Decision;
use crate::runtime::status::{Snapshot, State};

const DECISIONS: usize = 8;
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Keep it up to date until the command has ended
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    followed: Followed,
}

pub async fn status(args: &Args, settings: &Settings, json: bool) -> Result<Status> {
    let (dir, mut snapshot) = args.followed.status(settings)?.ok_or_else(|| {
        Error::fatal(format!("no command has left a status in `{}`", settings.show(&settings.runs_dir())))
            .hint("start one with `harness2 --bench custom` or `harness2 work PLAN`, or set HARNESS2_RUNS_DIR")
    })?;
    loop {
        let decisions = Decision::latest(&dir, DECISIONS);
        if json {
            let mut record = json!(snapshot);
            (record["run"], record["decisions"]) = (json!(settings.show(&dir)), json!(decisions));
            if args.watch { console::json_line(&record) } else { console::json(&record) }
        } else {
            if args.watch && io::stdout().is_terminal() {
                io::stdout().write_all(b"\x1b[H\x1b[2J").ok();
            }
            console::data(status::render(&snapshot, &settings.show(&dir), &decisions));
        }
        if !args.watch {
            return Ok(Status::Success);
        }
        tokio::time::sleep(INTERVAL).await;
        match Snapshot::latest(std::slice::from_ref(&dir)) {
            Some((_, next)) if [snapshot.state, next.state].contains(&State::Running) => {
                snapshot = next
            }
            _ => return Ok(Status::Success),
        }
    }
}
