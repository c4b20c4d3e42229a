//! The agent behind a WebSocket on loopback, for the program that started it.

pub mod config;
mod connection;
mod messages;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::WebSocketUpgrade;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::serve::ListenerExt;
use rustix::process::{Pid, getppid};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::protocol::{Address, MAX_MESSAGE_BYTES};
use super::session::Setup;
use crate::base::console;
use crate::base::error::{At, Result};
use crate::gateway;

const MAX_CONNECTIONS: u32 = 64;
const PARENT_POLL: Duration = Duration::from_millis(100);

struct Server {
    setup: Setup,
    address: Address,
    slots: Arc<Semaphore>,
    shutdown: CancellationToken,
}

/// Serves until `parent` is gone or `stop` resolves, and then ends every conversation in good order.
pub async fn serve(
    setup: Setup,
    parent: Option<Pid>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await.at("127.0.0.1")?;
    let address =
        Address { port: listener.local_addr().at("127.0.0.1")?.port(), key: gateway::new_token()? };
    console::json_line(&address);
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    let server = Arc::new(Server { setup, address, slots, shutdown: CancellationToken::new() });
    let for_route = Arc::clone(&server);
    let routes = Router::new()
        .route("/", any(async move |headers, upgrade| for_route.admit(&headers, upgrade)));
    let orphaned = async {
        while getppid() == parent {
            tokio::time::sleep(PARENT_POLL).await;
        }
    };
    tokio::select! {
        served = axum::serve(listener.tap_io(|connection| drop(connection.set_nodelay(true))), routes) => served.at("127.0.0.1")?,
        () = orphaned => {}
        () = stop => {}
    }
    server.shutdown.cancel();
    server.slots.acquire_many(MAX_CONNECTIONS).await.map(drop).ok();
    Ok(())
}

impl Server {
    fn admit(self: Arc<Self>, headers: &HeaderMap, upgrade: WebSocketUpgrade) -> Response {
        // Any web page may open a WebSocket to loopback. Some libraries name the server itself as their origin.
        let own =
            ["127.0.0.1", "localhost"].map(|host| format!("http://{host}:{}", self.address.port));
        if !headers.get_all("origin").iter().all(|origin| own.iter().any(|own| origin == own)) {
            return (StatusCode::FORBIDDEN, "web pages may not connect").into_response();
        }
        if !gateway::presents(headers, &self.address.key) {
            let advice = "send `Authorization: Bearer KEY`, with the key that the server printed";
            return (StatusCode::UNAUTHORIZED, advice).into_response();
        }
        let Ok(slot) = Arc::clone(&self.slots).try_acquire_owned() else {
            let reason = format!("{MAX_CONNECTIONS} conversations are open");
            return (StatusCode::SERVICE_UNAVAILABLE, reason).into_response();
        };
        let upgrade = upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);
        upgrade.on_upgrade(async move |socket| {
            connection::serve(socket, &self.setup, &self.shutdown).await;
            drop(slot);
        })
    }
}
