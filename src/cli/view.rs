//! `harness2 view`

use std::net::Ipv4Addr;

use serde_json::json;
use tokio::net::TcpListener;

use super::exit::{self, Status};
use super::flags::Followed;
use crate::base::console;
use crate::base::error::{At, Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::Layout;
use crate::gateway::new_token;
use crate::method::config::{self, Config};
use crate::report::page::{Page, server};
use crate::report::{Query, demo};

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
    let token = new_token()?;
    let routes = server::routes(dir, token.clone(), move || {
        match files::read_json::<Config>(&records.join(config::FILE))? {
            Some(Config { identity, .. }) if identity.bench == Layout::DEMO => {
                demo::page(&Layout::for_demo(&runs.join(Layout::DEMO), identity), &modes, &settings)
            }
            Some(config) => {
                Query { modes: &modes, ..Query::of(&config, &settings) }.page(&settings)
            }
            None => Ok(Page::without_run(&records)?.with_mining(&settings.tasks_dir())),
        }
    })?;

    let port = args.port.unwrap_or(0);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.map_err(|error| {
        Error::fatal(format!("cannot listen on port {port}: {error}"))
            .hint("give another --port, or none")
    })?;
    let url = format!("http://{}/{token}/", listener.local_addr().at("127.0.0.1")?);
    exit::serve(listener, routes, || {
        if json {
            console::json_line(&json!({"url": url, "run": shown}))
        } else {
            console::data(&url)
        }
        console::talk(format!("Showing `{shown}` until Ctrl-C."));
    })
    .await?;
    Ok(Status::Success)
}
