//! The one port at which nodes reach the queue. A connection names its job's ticket and what it is for.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::base::error::{At, Error, Result};
use crate::base::store::lock::lock;
use crate::gateway;
use crate::sandbox::{RelaySocket, RelaySockets};

const HEADER_TIME: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: u64 = 256;

pub type Connection = BufReader<TcpStream>;

/// A connection's first line.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub ticket: String,
    /// `None` for the job's control connection, on which it reports.
    pub socket: Option<RelaySocket>,
}

/// By ticket: where the job's control connection goes, and a token that ends its other connections.
type Expected =
    Arc<Mutex<HashMap<String, (Option<oneshot::Sender<Connection>>, CancellationToken)>>>;

pub struct Hub {
    pub port: u16,
    expected: Expected,
    _open: DropGuard,
}

/// A job's right to connect. Dropping it ends the job's connections.
pub struct Ticket {
    pub secret: String,
    expected: Expected,
    _valid: DropGuard,
}

impl Hub {
    pub async fn open(port: u16, sockets: RelaySockets) -> Result<Self> {
        let bound = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
        let mut listener = bound.map_err(|error| {
            Error::fatal(format!("cannot listen for nodes on port {port}: {error}"))
                .hint("set another HARNESS2_SLURM_PORT")
        })?;
        let port = listener.local_addr().at("the nodes' port")?.port();
        let (expected, open) = (Expected::default(), CancellationToken::new());
        let for_streams = Arc::clone(&expected);
        tokio::spawn(open.clone().run_until_cancelled_owned(async move {
            loop {
                let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
                tokio::spawn(serve(stream, Arc::clone(&for_streams), sockets.clone()));
            }
        }));
        Ok(Self { port, expected, _open: open.drop_guard() })
    }

    pub fn expect(&self) -> Result<(Ticket, oneshot::Receiver<Connection>)> {
        let (sender, arrival) = oneshot::channel();
        let secret = gateway::new_token()?;
        let valid = CancellationToken::new();
        lock(&self.expected).insert(secret.clone(), (Some(sender), valid.clone()));
        let expected = Arc::clone(&self.expected);
        Ok((Ticket { secret, expected, _valid: valid.drop_guard() }, arrival))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        lock(&self.expected).remove(&self.secret);
    }
}

async fn serve(stream: TcpStream, expected: Expected, sockets: RelaySockets) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let (mut stream, mut text) = (BufReader::new(stream), String::new());
    let mut start = (&mut stream).take(MAX_HEADER_BYTES);
    tokio::time::timeout(HEADER_TIME, start.read_line(&mut text)).await.ok()?.ok()?;
    let Header { ticket, socket } = serde_json::from_str(&text).ok()?;
    let Some(socket) = socket else {
        return lock(&expected).get_mut(&ticket)?.0.take()?.send(stream).ok();
    };
    let valid = lock(&expected).get(&ticket)?.1.clone();
    let mut inside = sockets.connect(socket).await.ok()?;
    let copying = tokio::io::copy_bidirectional(&mut stream, &mut inside);
    valid.run_until_cancelled(copying).await?.ok().map(drop)
}
