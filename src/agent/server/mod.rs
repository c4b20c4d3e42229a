//! The agent behind a WebSocket on loopback, for the program that started it.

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
use crate::error::{At, Result};
use crate::{console, gateway};

const MAX_CONNECTIONS: u32 = 64;
const PARENT_POLL: Duration = Duration::from_millis(100);

struct Server {
    setup: Setup,
    address: Address,
    room: Arc<Semaphore>,
    ending: CancellationToken,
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
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    let server = Arc::new(Server { setup, address, room, ending: CancellationToken::new() });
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
    server.ending.cancel();
    server.room.acquire_many(MAX_CONNECTIONS).await.map(drop).ok();
    Ok(())
}

impl Server {
    fn admit(self: Arc<Self>, headers: &HeaderMap, upgrade: WebSocketUpgrade) -> Response {
        // Any web page may open a WebSocket to loopback. Some libraries name the server itself as their origin.
        let is_own = |origin: &_| {
            ["127.0.0.1", "localhost"]
                .iter()
                .any(|host| *origin == format!("http://{host}:{}", self.address.port))
        };
        if !headers.get_all("origin").iter().all(is_own) {
            return (StatusCode::FORBIDDEN, "web pages may not connect").into_response();
        }
        if !gateway::presents(headers, &self.address.key) {
            return (
                StatusCode::UNAUTHORIZED,
                "send `Authorization: Bearer KEY`, with the key that the server printed",
            )
                .into_response();
        }
        let Ok(seat) = Arc::clone(&self.room).try_acquire_owned() else {
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                format!("{MAX_CONNECTIONS} conversations are open"),
            )
                .into_response();
        };
        upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES).on_upgrade(
            async move |socket| {
                connection::converse(socket, &self.setup, &self.ending).await;
                drop(seat);
            },
        )
    }
}
