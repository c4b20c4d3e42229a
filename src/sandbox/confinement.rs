//! How the supervisor confines one job.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde::{Deserialize, Serialize};

use super::environment::PROXIES;
use super::relay::{Greeting, relay_to_gateway, relay_to_proxy};
use super::restrictions::Restrictions;
use super::{AllowedHost, platform, servers};

#[derive(Serialize, Deserialize)]
pub(super) struct Confinement {
    pub restrictions: Restrictions,
    pub gateway_port: u16,
    /// `None` if the run has no web proxy.
    pub web: Option<Web>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Web {
    pub allowed_hosts: Vec<AllowedHost>,
    /// The ports of the user's loopback among those hosts.
    pub local_ports: Vec<u16>,
    /// If false, the job reaches those ports alone.
    pub has_proxy: bool,
}

impl Web {
    /// A relay accepts every connection, so a port with no server gets none: a check must find it refused.
    /// An interactive job gets one for each named port all the same.
    pub fn with(allowed_hosts: Vec<AllowedHost>, is_interactive: bool) -> Self {
        let mut local_ports = Vec::new();
        for allowed in allowed_hosts.iter().filter(|allowed| allowed.is_this_machine()) {
            let is_meant = |port: &u16| allowed.port.is_none_or(|only| only == *port);
            local_ports.extend(servers::listening_ports().filter(is_meant));
            local_ports.extend(allowed.port.filter(|_| is_interactive));
        }
        Self { allowed_hosts, local_ports, has_proxy: true }
    }
}

impl Confinement {
    /// Starts `command`, confined. The calling process must have one thread, and must be in the job's folder.
    pub async fn spawn(mut self, mut command: Command, sockets_dir: &Path) -> io::Result<Child> {
        platform::enter(&self.restrictions)?;
        self.open_ports(&mut command, sockets_dir).await?;
        let restrictions = &mut self.restrictions;
        // A cluster's node may have an older kernel than the machine that planned the job.
        restrictions.landlock = restrictions.landlock.min(platform::probe_landlock());
        if restrictions.has_own_devices() {
            restrictions.grants.write.push("/dev/ptmx".into());
            if restrictions.has_own_mounts {
                restrictions.grants.write.extend(["/dev/shm", "/dev/pts"].map(PathBuf::from));
            } else {
                std::fs::create_dir_all(&restrictions.shared_memory)?;
            }
        }
        platform::spawn_confined(&mut command, restrictions)
    }

    async fn open_ports(&mut self, command: &mut Command, sockets_dir: &Path) -> io::Result<()> {
        let Restrictions { has_own_network, ports, .. } = &mut self.restrictions;
        ports.push(self.gateway_port);
        if *has_own_network {
            relay_to_gateway(self.gateway_port, sockets_dir).await?;
        }
        let Some(Web { allowed_hosts, local_ports, has_proxy }) = self.web.take() else {
            return Ok(());
        };
        for port in local_ports {
            if *has_own_network && !ports.contains(&port) {
                relay_to_proxy(port, sockets_dir, &Greeting::LocalPort(port)).await?;
            }
            ports.push(port);
        }
        if !has_proxy {
            return Ok(());
        }
        let port = relay_to_proxy(0, sockets_dir, &Greeting::Request(allowed_hosts)).await?;
        command.envs(PROXIES.map(|name| (name, format!("http://127.0.0.1:{port}"))));
        // Node.js would warn of that feature at every start, and so fail a test that expects no such output.
        command.env("NODE_USE_ENV_PROXY", "1").env("NODE_NO_WARNINGS", "1");
        ports.push(port);
        Ok(())
    }
}
