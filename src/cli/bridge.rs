//! `harness2 bridge`

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

use super::exit::{self, Status};
use crate::base::error::{At, Error, Result};
use crate::base::settings::Settings;
use crate::base::store::{FormatVersion, files};
use crate::base::{console, text};
use crate::gateway::budget::{Budget, Caps};
use crate::gateway::model::Model;
use crate::gateway::{self, Gateway};

#[derive(clap::Args)]
pub struct Args {
    /// As provider/model [default: the solver's]
    #[arg(long)]
    model: Option<String>,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: IpAddr,
    /// 0 takes the port of last time, or a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
}

/// The port and the key are stored, so that the settings which were printed stay good.
#[derive(Serialize, Deserialize)]
struct Saved {
    #[serde(default)]
    format_version: FormatVersion,
    port: u16,
    key: String,
}

pub async fn bridge(args: &Args, settings: &Settings, json: bool) -> Result<Status> {
    let name = args
        .model
        .as_deref()
        .or(settings.get("HARNESS2_SOLVER_MODEL"))
        .or(settings.get("HARNESS2_CODEX_MODEL"));
    let name =
        name.ok_or_else(|| Error::fatal("no model is named").hint("give --model provider/model"))?;
    // A bare id means Vertex AI, as it does in the Python reference.
    let name = if name.contains('/') { name.to_owned() } else { format!("vertex/{name}") };
    let model = Model::resolve(&name, settings)?;

    let path = settings.dependencies_dir().join("codex/bridge.json");
    let saved = files::read_json::<Saved>(&path)?;
    let wanted =
        if args.port == 0 { saved.as_ref().map_or(0, |saved| saved.port) } else { args.port };
    let listener = TcpListener::bind((args.host, wanted)).await.map_err(|error| {
        Error::fatal(format!("cannot listen on port {wanted} of {}: {error}", args.host))
            .hint("stop what uses it, or give another --port")
    })?;
    let address = listener.local_addr().at("the bridge's port")?;
    let key = saved.map_or_else(gateway::new_token, |saved| Ok(saved.key))?;
    let saved = Saved { format_version: FormatVersion, port: address.port(), key: key.clone() };
    files::write_privately(&path, &saved)?;

    let dir = tempfile::tempdir().at(std::env::temp_dir())?;
    let budget = Budget::open(&dir.path().join("spend.jsonl"), Caps::default(), settings)?;
    let options =
        gateway::Options { search: None, ..gateway::Options::new(settings, &Default::default())? };
    let gateway = Gateway::start(options, Arc::clone(&budget), |_, _| {}).await?;

    let at = |host: &str| format!("http://{host}:{}/v1", address.port());
    let url =
        if args.host.is_unspecified() { at("127.0.0.1") } else { format!("http://{address}/v1") };
    let mut variables =
        vec![("BASE_URL", url), ("API_KEY", key.clone()), ("MODEL", model.id.clone())];
    variables
        .extend((!args.host.is_loopback()).then(|| ("CONTAINER_URL", at("host.docker.internal"))));
    let variables =
        variables.into_iter().map(|(name, value)| (format!("HARNESS2_CODEX_{name}"), value));
    let serving =
        format!("Serving `{}` as a Responses API until Ctrl-C. It has no cap.", model.name);
    exit::serve(listener, gateway::bridge::routes(gateway, model, key), || {
        if json {
            console::json(&variables.collect::<BTreeMap<_, _>>());
        } else {
            variables.for_each(|(name, value)| {
                console::data(format!("{name}={}", text::shell_word(&value)))
            });
        }
        console::talk(serving);
    })
    .await?;
    console::talk(format!("Spent: {}", budget.bill().total));
    Ok(Status::Success)
}
