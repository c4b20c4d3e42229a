//! The agent's connections to its models, which always go through a gateway.

use crate::base::error::{Error, Result};
use crate::formats::trajectory::Outcome;
use crate::gateway::budget::Role;
use crate::gateway::model::client::{CallError, Client};
use crate::gateway::model::{Endpoint, Model};
use crate::gateway::{Gateway, Lease};

pub enum Models {
    /// A job's own token, for the gateway of its run.
    Given(Endpoint),
    /// A session's own gateway. A lease ends at its first fault, so each turn takes a new one.
    Leased { gateway: Gateway, main: Box<Model>, vision: Option<Box<Model>> },
}

/// Dropping a connection ends any call in flight.
pub struct ModelConnection {
    pub client: Client,
    pub endpoint: Endpoint,
    lease: Option<Lease>,
}

impl Models {
    /// Connects to the main model. The ledger books the calls to the subagent, or else to `main`.
    pub fn connect(&self, subagent_id: Option<&str>) -> Result<ModelConnection> {
        match self {
            Self::Given(endpoint) => ModelConnection::new(endpoint.clone(), None),
            Self::Leased { gateway, main, .. } => {
                lease(gateway, subagent_id.unwrap_or("main"), main)
            }
        }
    }

    pub fn connect_to_vision(&self) -> Result<Option<ModelConnection>> {
        let Self::Leased { gateway, vision: Some(vision), .. } = self else { return Ok(None) };
        lease(gateway, "vision", vision).map(Some)
    }
}

fn lease(gateway: &Gateway, agent: &str, model: &Model) -> Result<ModelConnection> {
    let lease = gateway.lease(agent, Role::Solver, model)?;
    ModelConnection::new(lease.endpoint.clone(), Some(lease))
}

impl ModelConnection {
    fn new(endpoint: Endpoint, lease: Option<Lease>) -> Result<Self> {
        Ok(Self { client: Client::new(endpoint.clone())?, endpoint, lease })
    }

    /// The gateway knows better than its client why a call failed.
    pub fn explain(&self, error: CallError) -> Error {
        let fault = self.lease.as_ref().and_then(Lease::fault);
        fault.unwrap_or_else(|| Error::transient(error.message))
    }

    /// How the gateway's watchdog ended the work, if it did.
    pub fn ending(&self) -> Option<Outcome> {
        self.lease.as_ref()?.ending()
    }
}
