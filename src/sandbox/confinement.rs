//! How the supervisor confines one job, and the sockets by which traffic leaves a closed network.

use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, UnixStream};

use super::environment::PROXIES;
use super::{Grants, platform};

/// A Unix socket beside the jobs' folders, which reaches across network namespaces.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum RelaySocket {
    Gateway,
    Proxy,
}

impl RelaySocket {
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Gateway => "gateway.sock",
            Self::Proxy => "proxy.sock",
        }
    }

    /// Passes every connection to a loopback port on to this socket in `sockets_dir`. Gives the port.
    pub async fn relay_from(self, port: u16, sockets_dir: &Path) -> io::Result<u16> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let (port, path) = (listener.local_addr()?.port(), sockets_dir.join(self.file_name()));
        tokio::spawn(async move {
            loop {
                // A lack of descriptors is temporary, and must not cut the job off from its model.
                let Ok((mut inside, _)) = listener.accept().await else {
                    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
                    continue;
                };
                let path = path.clone();
                tokio::spawn(async move {
                    inside.set_nodelay(true)?;
                    let mut outside = UnixStream::connect(path).await?;
                    tokio::io::copy_bidirectional(&mut inside, &mut outside).await
                });
            }
        });
        Ok(port)
    }
}

/// The folder of a sandbox's relay sockets, for whoever passes traffic to them.
#[derive(Clone)]
pub struct RelaySockets(pub(super) PathBuf);

impl RelaySockets {
    pub async fn connect(&self, socket: RelaySocket) -> io::Result<UnixStream> {
        platform::connect_in(&self.0, socket.file_name()).await
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Confinement {
    /// The files that the job may touch. `None` if it is not confined by Landlock.
    pub grants: Option<Grants>,
    pub own_devices: bool,
    pub closed: Option<ClosedNetwork>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct ClosedNetwork {
    /// Whether the job has a network namespace. If not, Landlock closes all ports but the gateway's and the proxy's.
    pub namespace: bool,
    pub gateway_port: u16,
    pub has_proxy: bool,
}

impl Confinement {
    /// Starts `command`, confined. The calling process must have one thread, and must be in the job's folder.
    pub async fn spawn(mut self, mut command: Command, sockets_dir: &Path) -> io::Result<Child> {
        let own_network = self.closed.is_some_and(|closed| closed.namespace);
        let views = self.grants.iter().flat_map(|grants| &grants.views);
        let mounts: Vec<_> =
            views.filter_map(|view| Some((&*view.of, view.mount_point.as_deref()?))).collect();
        if own_network || self.own_devices || !mounts.is_empty() {
            platform::enter(own_network, self.own_devices, &mounts)?;
        }
        let mut ports = Vec::from_iter(self.closed.map(|closed| closed.gateway_port));
        if own_network {
            RelaySocket::Gateway.relay_from(ports[0], sockets_dir).await?;
        }
        if self.closed.is_some_and(|closed| closed.has_proxy) {
            let port = RelaySocket::Proxy.relay_from(0, sockets_dir).await?;
            command.envs(PROXIES.map(|name| (name, format!("http://127.0.0.1:{port}"))));
            command.env("NODE_USE_ENV_PROXY", "1");
            ports.push(port);
        }
        let Some(grants) = &mut self.grants else { return command.spawn() };
        if self.own_devices {
            grants.write.extend(["/dev/shm", "/dev/pts", "/dev/ptmx"].map(PathBuf::from));
        }
        let by_port = self.closed.is_some() && !own_network;
        platform::spawn_confined(&mut command, grants, by_port.then_some(&ports))
    }
}
