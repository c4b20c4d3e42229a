//! `harness2 bridge`

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use serde::{Deserialize, Serialize};
use serde_json::json;

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::Status;
use crate::budget::{Budget, Caps, Role};
use crate::error::{At, Error, Result};
use crate::gateway::{self, Gateway};
use crate::model::client::CallError;
use crate::model::failure::Failure;
use crate::model::{Model, Wire};
use crate::settings::Settings;
use crate::store::{FormatVersion, files};
use crate::translate::{self, Memory};
use crate::{console, text};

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

/// Kept, so that the settings which were printed stay good.
#[derive(Serialize, Deserialize)]
struct Saved {
    #[serde(default)]
    format_version: FormatVersion,
    port: u16,
    key: String,
}

struct Bridge {
    gateway: Gateway,
    model: Model,
    key: String,
    memory: Arc<Memory>,
}

pub async fn bridge(args: &Args, settings: &Settings, json: bool) -> Result<Status> {
    let name = args
        .model
        .as_deref()
        .or(settings.get("HARNESS2_SOLVER_MODEL"))
        .or(settings.get("HARNESS2_CODEX_MODEL"));
    let name =
        name.ok_or_else(|| Error::fatal("no model is named").hint("give --model provider/model"))?;
    // The reference's bridge serves Vertex AI alone, and takes a bare id.
    let model = Model::resolve(
        &if name.contains('/') { name.to_owned() } else { format!("vertex/{name}") },
        settings,
    )?;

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
    files::write_privately(
        &path,
        &Saved { format_version: FormatVersion, port: address.port(), key: key.clone() },
    )?;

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
    let mut terminate = signal(SignalKind::terminate()).at("signals")?;
    if json {
        console::json(&variables.collect::<std::collections::BTreeMap<_, _>>());
    } else {
        variables.for_each(|(name, value)| {
            console::data(format!("{name}={}", text::shell_word(&value)))
        });
    }
    console::talk(format!(
        "Serving `{}` as a Responses API until Ctrl-C. It has no cap.",
        model.name
    ));

    let bridge = Arc::new(Bridge { gateway, model, key, memory: Arc::default() });
    let answer = async move |headers: HeaderMap, body: Bytes| bridge.answer(&headers, &body).await;
    let routes = Router::new()
        .route("/v1/responses", post(answer))
        .layer(DefaultBodyLimit::max(gateway::MAX_REQUEST_BYTES));
    tokio::select! {
        served = axum::serve(listener, routes) => served.at("the bridge's port")?,
        _ = tokio::signal::ctrl_c() => {}
        _ = terminate.recv() => {}
    }
    console::talk(format!("Spent: {}", budget.bill().total));
    Ok(Status::Success)
}

impl Bridge {
    async fn answer(&self, headers: &HeaderMap, body: &[u8]) -> Response {
        let refuse = |status, message: &str| {
            (status, axum::Json(json!({"error": {"message": message}}))).into_response()
        };
        if !gateway::presents(headers, &self.key) {
            return refuse(StatusCode::UNAUTHORIZED, "use the key that the bridge printed");
        }
        let lease = match self.gateway.lease("bridge", Role::Solver, &self.model) {
            Ok(lease) => lease,
            Err(error) => return refuse(StatusCode::INTERNAL_SERVER_ERROR, &error.message),
        };
        let endpoint = lease.endpoint.clone();
        let explain = move |error: CallError| match lease.fault() {
            Some(fault) => {
                console::error(&fault);
                let failure = if fault.ends_run() { Failure::BadRequest } else { error.failure };
                CallError { failure, message: fault.with_hint(), ..error }
            }
            None => error,
        };
        translate::respond(Wire::Responses, body, endpoint, Arc::clone(&self.memory), explain).await
    }
}
