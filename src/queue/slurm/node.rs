//! What `srun` starts on a node: it has a supervisor carry out the job's plan, and passes its traffic to the hub.

use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::serve::{Listener, ListenerExt};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::signal::unix::{SignalKind, signal};

use super::hub::Greeting;
use crate::error::{At, Error, Result};
use crate::sandbox::{self, Door, Exit, Kernel};
use crate::store::files;

pub const SUBCOMMAND: &str = "__node";
pub(super) const ERRAND: &str = "errand.json";
pub(super) const HEARTBEAT: Duration = Duration::from_secs(5);
/// Starts what a node says of the user's set-up, or of its own.
pub(super) const COMPLAINT: &str = "harness2 on a node: ";
const CONNECT_TIME: Duration = Duration::from_secs(30);
/// Slurm signals a job's processes one by one, so the agent may end, even with status 0, before we hear why.
const SIGNAL_DELAY: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
pub(super) struct Errand {
    pub ticket: String,
    pub host: Option<String>,
    pub hub_port: u16,
    /// Where the job expects the gateway.
    pub port: u16,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Arrived { node: String, kernel: Kernel },
    Alive,
    Ended(Exit),
    Failed(String),
}

/// Its argument is the job's folder.
pub async fn main() -> Result<()> {
    let dir = PathBuf::from(std::env::args_os().nth(2).unwrap_or_default());
    let complain = |words: String| Error::fatal(format!("{COMPLAINT}{words}"));
    let mut errand: Errand = files::read_json(&dir.join(ERRAND))?.ok_or_else(|| {
        complain(format!(
            "a node cannot see `{}`; set HARNESS2_SCRATCH to a folder on the shared file system",
            dir.display()
        ))
    })?;
    errand.host = errand.host.or(std::env::var("SLURM_LAUNCH_NODE_IPADDR").ok());
    let line = errand.dial(None).await.map_err(|error| {
        let address = format!("{}:{}", errand.host.as_deref().unwrap_or_default(), errand.hub_port);
        complain(format!("a node cannot reach this machine at {address} ({error}); set HARNESS2_SLURM_HOST and HARNESS2_SLURM_PORT"))
    })?;
    let (mut from, mut to) = line.into_split();
    let mut terminate = signal(SignalKind::terminate()).at("signals")?;
    let node = std::env::var("SLURMD_NODENAME").unwrap_or_default();
    send(&mut to, &Report::Arrived { node, kernel: Kernel::here()? }).await.at("the hub")?;
    from.read_u8().await.at("the hub")?;

    // The line closes when the job is to stop, and when the queue is gone.
    let work = carry_out(&dir, Arc::new(errand), async { drop(from.read_u8().await) });
    let work = async {
        let exit = work.await;
        if !matches!(exit, Ok(Exit::Lingered | Exit::Stopped)) {
            tokio::time::sleep(SIGNAL_DELAY).await;
        }
        exit
    };
    let heartbeat = async {
        while send(&mut to, &Report::Alive).await.is_ok() {
            tokio::time::sleep(HEARTBEAT).await;
        }
    };
    let report = tokio::select! {
        biased;
        _ = terminate.recv() => Report::Failed("Slurm ended the job, as at a preemption".to_owned()),
        exit = work => exit.map_or_else(|error| Report::Failed(error.message), Report::Ended),
        () = heartbeat => return Ok(()),
    };
    send(&mut to, &report).await.at("the hub")
}

async fn carry_out(
    dir: &Path,
    errand: Arc<Errand>,
    stop: impl Future<Output = ()>,
) -> Result<Exit> {
    // A socket cannot be reached through a shared file system, so the job's doors are here.
    let doors = tempfile::tempdir_in("/tmp").at("/tmp")?;
    for door in [Door::Gateway, Door::Proxy] {
        let listener = UnixListener::bind(doors.path().join(door.file_name())).at(doors.path())?;
        tokio::spawn(relay(listener, door, Arc::clone(&errand)));
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, errand.port))
        .await
        .at(format!("port {}", errand.port))?;
    tokio::spawn(relay(
        listener.tap_io(|connection| drop(connection.set_nodelay(true))),
        Door::Gateway,
        errand,
    ));
    sandbox::supervise(dir, Some(doors.path()), stop).await
}

async fn relay(mut listener: impl Listener, door: Door, errand: Arc<Errand>) {
    loop {
        let ((mut inside, _), errand) = (listener.accept().await, Arc::clone(&errand));
        tokio::spawn(async move {
            tokio::io::copy_bidirectional(&mut inside, &mut errand.dial(Some(door)).await?).await
        });
    }
}

async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    to.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
}

impl Errand {
    async fn dial(&self, door: Option<Door>) -> io::Result<TcpStream> {
        let connecting =
            TcpStream::connect((self.host.as_deref().unwrap_or_default(), self.hub_port));
        let mut hub = tokio::time::timeout(CONNECT_TIME, connecting).await??;
        hub.set_nodelay(true)?;
        send(&mut hub, &Greeting { ticket: self.ticket.clone(), door }).await.map(|()| hub)
    }
}
