//! What `srun` starts on a node: it has a supervisor carry out the job, and passes its traffic to the hub.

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

use super::hub::Header;
use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::sandbox::{self, Exit, Kernel, RelaySocket};

pub const SUBCOMMAND: &str = "__node";
pub(super) const CONFIG: &str = "node.json";
pub(super) const HEARTBEAT: Duration = Duration::from_secs(5);
/// Marks an error on a node's stderr as one of set-up, which another try would not mend.
pub(super) const SETUP_ERROR: &str = "harness2 on a node: ";
const CONNECT_TIME: Duration = Duration::from_secs(30);
/// Slurm signals a job's processes one by one, so the agent may end, even with status 0, before we hear why.
const SIGNAL_DELAY: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
pub(super) struct NodeConfig {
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

/// Runs a job on this node. The subcommand's argument is the job's folder.
pub async fn main() -> Result<()> {
    let dir = PathBuf::from(std::env::args_os().nth(2).unwrap_or_default());
    let setup_error = |words: String| Error::fatal(format!("{SETUP_ERROR}{words}"));
    let mut config: NodeConfig = files::read_json(&dir.join(CONFIG))?.ok_or_else(|| {
        let hint = "set HARNESS2_SCRATCH to a folder on the shared file system";
        setup_error(format!("a node cannot see `{}`; {hint}", dir.display()))
    })?;
    config.host = config.host.or(std::env::var("SLURM_LAUNCH_NODE_IPADDR").ok());
    let connection = config.connect(None).await.map_err(|error| {
        let address = format!("{}:{}", config.host.as_deref().unwrap_or_default(), config.hub_port);
        setup_error(format!("a node cannot reach this machine at {address} ({error}); set HARNESS2_SLURM_HOST and HARNESS2_SLURM_PORT"))
    })?;
    let (mut from, mut to) = connection.into_split();
    let mut terminate = signal(SignalKind::terminate()).at("signals")?;
    let node = std::env::var("SLURMD_NODENAME").unwrap_or_default();
    send(&mut to, &Report::Arrived { node, kernel: Kernel::here()? }).await.at("the hub")?;
    from.read_u8().await.at("the hub")?;

    // The connection closes when the job is to stop, and when the queue is gone.
    let work = async {
        let exit = execute(&dir, Arc::new(config), async { drop(from.read_u8().await) }).await;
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

async fn execute(
    dir: &Path,
    config: Arc<NodeConfig>,
    stop: impl Future<Output = ()>,
) -> Result<Exit> {
    // A socket cannot be reached through a shared file system, so the job's sockets are here.
    let sockets = tempfile::tempdir_in("/tmp").at("/tmp")?;
    for socket in [RelaySocket::Gateway, RelaySocket::Proxy] {
        let listener =
            UnixListener::bind(sockets.path().join(socket.file_name())).at(sockets.path())?;
        tokio::spawn(relay(listener, socket, Arc::clone(&config)));
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, config.port)).await;
    let listener = listener.at(format!("port {}", config.port))?;
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    tokio::spawn(relay(listener, RelaySocket::Gateway, config));
    sandbox::supervise(dir, Some(sockets.path()), stop).await
}

async fn relay(mut listener: impl Listener, socket: RelaySocket, config: Arc<NodeConfig>) {
    loop {
        let ((mut inside, _), config) = (listener.accept().await, Arc::clone(&config));
        tokio::spawn(async move {
            tokio::io::copy_bidirectional(&mut inside, &mut config.connect(Some(socket)).await?)
                .await
        });
    }
}

async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    to.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
}

impl NodeConfig {
    async fn connect(&self, socket: Option<RelaySocket>) -> io::Result<TcpStream> {
        let connecting =
            TcpStream::connect((self.host.as_deref().unwrap_or_default(), self.hub_port));
        let mut hub = tokio::time::timeout(CONNECT_TIME, connecting).await??;
        hub.set_nodelay(true)?;
        send(&mut hub, &Header { ticket: self.ticket.clone(), socket }).await.map(|()| hub)
    }
}
