//! What the user lets jobs do.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Network {
    /// All that this machine reaches
    Open,
    /// The public web through a proxy, and nothing on this machine or your intranet
    #[default]
    Public,
    /// The same, minus the hosts that publish benchmarks' answers
    Filtered,
    /// The model and nothing else
    Model,
}

impl FromStr for Network {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        ValueEnum::from_str(text, true).map_err(|_| "use open, public, filtered or model")
    }
}

impl Network {
    pub fn has_proxy(self) -> bool {
        matches!(self, Self::Public | Self::Filtered)
    }
}

/// A host on this machine or the intranet that jobs may reach. A name covers its subdomains too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllowedHost {
    pub host: String,
    /// `None` for every port.
    pub port: Option<u16>,
}

impl AllowedHost {
    pub fn is_this_machine(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
    }
}

impl fmt::Display for AllowedHost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (&self.host, self.port) {
            (host, None) => write!(out, "{host}"),
            (host, Some(port)) if host.contains(':') => write!(out, "[{host}]:{port}"),
            (host, Some(port)) => write!(out, "{host}:{port}"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// Whether `--no-sandbox` was given. The network is then open.
    pub lifted: bool,
    pub network: Network,
    /// Whether the user has named the network, which is otherwise the usual one for the work.
    #[serde(skip)]
    pub is_network_named: bool,
    #[serde(default)]
    pub allow_hosts: Vec<AllowedHost>,
    pub deny_hosts: Vec<String>,
    pub allow_read: Vec<PathBuf>,
    pub allow_write: Vec<PathBuf>,
    /// The names of further environment variables that jobs get. Their values are never stored here.
    pub pass_env: Vec<String>,
}

impl Policy {
    /// Whether the user has let jobs read `path`.
    pub fn opens(&self, path: &Path) -> bool {
        self.allow_read.iter().chain(&self.allow_write).any(|allowed| path.starts_with(allowed))
    }

    /// The policy of `--no-sandbox`.
    pub fn lifted() -> Self {
        Self { lifted: true, network: Network::Open, ..Self::default() }
    }
}
