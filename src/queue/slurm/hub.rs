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

use crate::error::{At, Error, Result};
use crate::gateway;
use crate::sandbox::{Door, Doors};
use crate::store::lock::lock;

const GREETING_TIME: Duration = Duration::from_secs(30);
const MAX_GREETING_BYTES: u64 = 256;

pub type Line = BufReader<TcpStream>;

/// A connection's first line.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub ticket: String,
    /// `None` for the job's own line, on which it reports.
    pub door: Option<Door>,
}

type Expected = Arc<Mutex<HashMap<String, (Option<oneshot::Sender<Line>>, CancellationToken)>>>;

pub struct Hub {
    pub port: u16,
    expected: Expected,
    _open: DropGuard,
}

/// Dropping it ends the job's connections.
pub struct Ticket {
    pub secret: String,
    expected: Expected,
    _valid: DropGuard,
}

impl Hub {
    pub async fn open(port: u16, doors: Doors) -> Result<Self> {
        let mut listener =
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await.map_err(|error| {
                Error::fatal(format!("cannot listen for nodes on port {port}: {error}"))
                    .hint("set another HARNESS2_SLURM_PORT")
            })?;
        let (port, expected, open) = (
            listener.local_addr().at("the nodes' port")?.port(),
            Expected::default(),
            CancellationToken::new(),
        );
        let for_callers = Arc::clone(&expected);
        tokio::spawn(open.clone().run_until_cancelled_owned(async move {
            loop {
                let (caller, _) = axum::serve::Listener::accept(&mut listener).await;
                tokio::spawn(answer(caller, Arc::clone(&for_callers), doors.clone()));
            }
        }));
        Ok(Self { port, expected, _open: open.drop_guard() })
    }

    pub fn expect(&self) -> Result<(Ticket, oneshot::Receiver<Line>)> {
        let ((sender, arrival), secret, valid) =
            (oneshot::channel(), gateway::new_token()?, CancellationToken::new());
        lock(&self.expected).insert(secret.clone(), (Some(sender), valid.clone()));
        Ok((
            Ticket { secret, expected: Arc::clone(&self.expected), _valid: valid.drop_guard() },
            arrival,
        ))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        lock(&self.expected).remove(&self.secret);
    }
}

async fn answer(caller: TcpStream, expected: Expected, doors: Doors) -> Option<()> {
    caller.set_nodelay(true).ok()?;
    let (mut caller, mut text) = (BufReader::new(caller), String::new());
    tokio::time::timeout(
        GREETING_TIME,
        (&mut caller).take(MAX_GREETING_BYTES).read_line(&mut text),
    )
    .await
    .ok()?
    .ok()?;
    let Greeting { ticket, door } = serde_json::from_str(&text).ok()?;
    let Some(door) = door else {
        return lock(&expected).get_mut(&ticket)?.0.take()?.send(caller).ok();
    };
    let valid = lock(&expected).get(&ticket)?.1.clone();
    let mut inside = doors.connect(door).await.ok()?;
    valid
        .run_until_cancelled(tokio::io::copy_bidirectional(&mut caller, &mut inside))
        .await?
        .ok()
        .map(drop)
}
