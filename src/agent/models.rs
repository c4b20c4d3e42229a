//! The agent's way to its models, always through a gateway.

use crate::budget::Role;
use crate::error::{Error, Result};
use crate::gateway::{Gateway, Lease};
use crate::model::client::{CallError, Client};
use crate::model::{Endpoint, Model};
use crate::trajectory::Outcome;

pub enum Models {
    /// A job's own token, for the gateway of its run.
    Given(Endpoint),
    /// A session's own gateway. A lease ends at its first fault, so each turn takes a new one.
    Leased { gateway: Gateway, main: Box<Model>, vision: Option<Box<Model>> },
}

/// Dropping it ends any call in flight.
pub struct Line {
    pub client: Client,
    pub endpoint: Endpoint,
    lease: Option<Lease>,
}

impl Models {
    /// `agent` is who pays.
    pub fn connect(&self, agent: &str) -> Result<Line> {
        match self {
            Self::Given(endpoint) => Ok(Line {
                client: Client::new(endpoint.clone())?,
                endpoint: endpoint.clone(),
                lease: None,
            }),
            Self::Leased { gateway, main, .. } => Line::lease(gateway, agent, main),
        }
    }

    pub fn connect_to_vision(&self) -> Result<Option<Line>> {
        let Self::Leased { gateway, vision: Some(vision), .. } = self else { return Ok(None) };
        Line::lease(gateway, "vision", vision).map(Some)
    }
}

impl Line {
    fn lease(gateway: &Gateway, agent: &str, model: &Model) -> Result<Self> {
        let lease = gateway.lease(agent, Role::Solver, model)?;
        Ok(Self {
            client: Client::new(lease.endpoint.clone())?,
            endpoint: lease.endpoint.clone(),
            lease: Some(lease),
        })
    }

    /// The gateway knows better than its client why a call failed.
    pub fn explain(&self, error: CallError) -> Error {
        self.lease
            .as_ref()
            .and_then(Lease::fault)
            .unwrap_or_else(|| Error::transient(error.message))
    }

    /// How the gateway's watchdog ended the work, if it did.
    pub fn ending(&self) -> Option<Outcome> {
        self.lease.as_ref()?.ending()
    }
}
