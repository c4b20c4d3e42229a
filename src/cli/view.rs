//! `harness2 view`

use std::net::Ipv4Addr;
use std::path::Path;

use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::Status;
use super::flags::Followed;
use super::report::Query;
use crate::console;
use crate::error::{At, Error, Result};
use crate::method::config::{self, Config};
use crate::report::Report;
use crate::report::page::{Page, server};
use crate::settings::Settings;
use crate::store::files;

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    followed: Followed,
}

pub async fn view(args: &Args, settings: Settings, json: bool) -> Result<Status> {
    let (runs, Followed { k, run }) = (settings.runs_dir(), &args.followed);
    let dir = match args.followed.status(&settings)? {
        Some((dir, _)) => dir,
        None => run.find(*k, &settings)?.1.run_dir(),
    };
    let (shown, records, modes) = (settings.show(&dir), dir.clone(), run.modes().to_vec());
    let routes = server::routes(dir, move || {
        match files::read_json::<Config>(&records.join(config::FILE))? {
            Some(config) => {
                Query { modes: &modes, ..Query::of(&config, &settings) }.page(&settings)
            }
            None => without_run(&runs, &records),
        }
    })?;

    let port = args.port.unwrap_or(0);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.map_err(|error| {
        Error::fatal(format!("cannot listen on port {port}: {error}"))
            .hint("give another --port, or none")
    })?;
    let url = format!("http://{}/", listener.local_addr().at("127.0.0.1")?);
    let mut terminate = signal(SignalKind::terminate()).at("signals")?;
    if json {
        console::json_line(&json!({"url": url, "run": shown}))
    } else {
        console::data(&url)
    }
    console::talk(format!("Showing `{shown}` until Ctrl-C."));
    tokio::select! {
        served = axum::serve(listener, routes) => served.at("127.0.0.1")?,
        _ = tokio::signal::ctrl_c() => {}
        _ = terminate.recv() => {}
    }
    Ok(Status::Success)
}

/// The latest evaluation in `dir`. A plan, or a command that has only begun, has its queue alone.
fn without_run(runs: &Path, dir: &Path) -> Result<Page> {
    let mut paths = files::list(dir)?;
    paths.retain(|path| files::is_plain_file(path) && crate::document::extension(path) == "json");
    paths.sort_by_key(|path| {
        std::cmp::Reverse(path.metadata().and_then(|file| file.modified()).ok())
    });
    let record = paths
        .iter()
        .filter_map(|path| files::read_json::<Value>(path).ok()?)
        .find(|record| record["pairs"].is_array());
    match record.zip(dir.ancestors().nth(3)) {
        Some((record, bench_root)) => Page::of_evaluation(record, bench_root.to_owned()),
        None => Page::new(runs, Report::default(), Vec::new(), &[]),
    }
}
