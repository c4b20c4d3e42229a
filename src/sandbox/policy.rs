//! What the user lets jobs do.

use std::path::PathBuf;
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
    #[default]
    Open,
    /// The web through a proxy, minus the hosts that publish benchmarks' answers
    Filtered,
    /// The model and nothing else
    Model,
}

impl FromStr for Network {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        ValueEnum::from_str(text, true).map_err(|_| "use open, filtered or model")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// Whether `--no-sandbox` was given. The network is then open.
    pub lifted: bool,
    pub network: Network,
    pub deny_hosts: Vec<String>,
    pub allow_read: Vec<PathBuf>,
    pub allow_write: Vec<PathBuf>,
    /// The names of further environment variables that jobs get. Their values are never stored here.
    pub pass_env: Vec<String>,
}
