//! What authorizes calls to a provider, as the settings give it.

use std::collections::HashMap;

use reqwest::header::HeaderValue;

use super::routes::amazon_region;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;

/// There is no `Debug`, so that a key cannot reach a log by accident.
#[derive(Clone)]
pub enum Credential {
    None,
    Key(String),
    /// Google's application default credentials.
    Google,
    /// Microsoft Entra: a service principal, else the login of Azure's own tools.
    Azure(Option<ServicePrincipal>),
    /// Amazon's chain of credentials, with the settings that steer it.
    Amazon {
        region: String,
        variables: HashMap<String, String>,
    },
}

#[derive(Clone)]
pub struct ServicePrincipal {
    pub tenant: String,
    pub client: String,
    pub secret: String,
}

impl Credential {
    pub(super) fn key(key: &str, variable: &str) -> Result<Self> {
        if key.is_ascii() && HeaderValue::from_str(key).is_ok() {
            return Ok(Self::Key(key.to_owned()));
        }
        Err(Error::fatal(format!("{variable} holds a character that no key has"))
            .hint("paste the key again, with plain quotes or none"))
    }

    pub(super) fn of_azure(settings: &Settings) -> Result<Self> {
        if let Some(token) = settings.get("AZURE_OPENAI_AD_TOKEN") {
            return Self::key(token, "AZURE_OPENAI_AD_TOKEN");
        }
        let get = |name| settings.get(name).map(str::to_owned);
        match (get("AZURE_TENANT_ID"), get("AZURE_CLIENT_ID"), get("AZURE_CLIENT_SECRET")) {
            (_, _, None) => Ok(Self::Azure(None)),
            (Some(tenant), Some(client), Some(secret)) => {
                Ok(Self::Azure(Some(ServicePrincipal { tenant, client, secret })))
            }
            _ => Err(Error::fatal("AZURE_CLIENT_SECRET is set without its service principal")
                .hint("set AZURE_TENANT_ID and AZURE_CLIENT_ID too")),
        }
    }

    pub(super) fn of_amazon(settings: &Settings) -> Result<Self> {
        let variables =
            settings.all().filter(|(name, _)| name.starts_with("AWS_") || *name == "HOME");
        let variables =
            variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Ok(Self::Amazon { region: amazon_region(settings)?.to_owned(), variables })
    }

    pub(super) fn secret(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            Self::Azure(principal) => principal.as_ref().map(|principal| principal.secret.as_str()),
            Self::Amazon { variables, .. } => {
                variables.get("AWS_SESSION_TOKEN").map(String::as_str)
            }
            Self::None | Self::Google => None,
        }
    }

    /// What to do when the provider refuses it. `prefix` starts the names of the provider's settings.
    pub fn remedy(&self, prefix: &str) -> String {
        match self {
            Self::Google => {
                "check that your Google credentials may use Vertex AI in this project".to_owned()
            }
            Self::Azure(_) => {
                "check that your Azure identity has a role on this resource".to_owned()
            }
            Self::Amazon { .. } => {
                "check that your AWS credentials may use this model in this region".to_owned()
            }
            Self::Key(_) | Self::None => format!("set {prefix}_API_KEY to a valid key"),
        }
    }
}
