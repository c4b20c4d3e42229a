//! The sockets by which traffic leaves a closed network.

use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, UnixStream};

use super::{AllowedHost, platform};

/// A Unix socket beside the jobs' folders, which reaches across network namespaces.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum RelaySocket {
    Gateway,
    Proxy,
}

/// The line of JSON that starts a connection to the proxy. The supervisor writes it, so a job cannot forge it.
#[derive(Serialize, Deserialize)]
pub enum Greeting {
    /// A request to a web proxy follows, from a job that may reach these hosts as well as the public web.
    Request(Vec<AllowedHost>),
    /// What follows is meant for this port of the user's own loopback.
    LocalPort(u16),
}

impl RelaySocket {
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Gateway => "gateway.sock",
            Self::Proxy => "proxy.sock",
        }
    }
}

pub async fn relay_to_gateway(port: u16, sockets_dir: &Path) -> io::Result<u16> {
    relay(port, sockets_dir.join(RelaySocket::Gateway.file_name()), String::new()).await
}

pub async fn relay_to_proxy(port: u16, sockets_dir: &Path, greeting: &Greeting) -> io::Result<u16> {
    let line = serde_json::to_string(greeting)? + "\n";
    relay(port, sockets_dir.join(RelaySocket::Proxy.file_name()), line).await
}

/// Passes every connection to a loopback port on to `socket`, after `opening`. Gives the port.
async fn relay(port: u16, socket: PathBuf, opening: String) -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let (port, route) = (listener.local_addr()?.port(), Arc::new((socket, opening)));
    tokio::spawn(async move {
        loop {
            // A lack of descriptors is temporary, and must not cut the job off from its model.
            let Ok((mut inside, _)) = listener.accept().await else {
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
                continue;
            };
            let route = Arc::clone(&route);
            tokio::spawn(async move {
                let (socket, opening) = &*route;
                inside.set_nodelay(true)?;
                let mut outside = UnixStream::connect(socket).await?;
                outside.write_all(opening.as_bytes()).await?;
                tokio::io::copy_bidirectional(&mut inside, &mut outside).await
            });
        }
    });
    Ok(port)
}

/// The folder of a sandbox's relay sockets, for whoever passes traffic to them.
#[derive(Clone)]
pub struct RelaySockets(pub(super) PathBuf);

impl RelaySockets {
    pub async fn connect(&self, socket: RelaySocket) -> io::Result<UnixStream> {
        platform::connect_in(&self.0, socket.file_name()).await
    }
}
