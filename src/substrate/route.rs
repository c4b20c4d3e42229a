//! Whether a model is reached through the gateway or with a program's saved login.

use super::Name;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::gateway::model::{Credential, Model, key_variables};

#[derive(Clone)]
pub enum Route {
    Gateway(Box<Model>),
    /// `provider/model`, reached by the program itself.
    SavedLogin(String),
}

impl Route {
    pub fn name(&self) -> &str {
        match self {
            Self::Gateway(model) => &model.name,
            Self::SavedLogin(name) => name,
        }
    }

    pub fn model(&self) -> Option<&Model> {
        match self {
            Self::Gateway(model) => Some(model),
            Self::SavedLogin(_) => None,
        }
    }
}

impl Name {
    /// Whether the user has pointed to a saved login of this program's.
    pub fn has_login(self, settings: &Settings) -> bool {
        self.0.models.login_settings.iter().any(|name| settings.get(name).is_some())
    }

    /// Chooses the gateway wherever harness2 can reach the model itself.
    pub fn route(self, model: &str, settings: &Settings) -> Result<Route> {
        let maker = self.0.models.provider;
        if let Some(model) = (self.0.models.at_own_endpoint)(model, settings) {
            return Ok(Route::Gateway(Box::new(model?)));
        }
        let name = match maker.filter(|_| !model.contains('/')) {
            Some(provider) => format!("{provider}/{model}"),
            None => model.to_owned(),
        };
        let provider = name.split('/').next().unwrap_or_default().to_lowercase();
        let is_makers = maker == Some(provider.as_str());
        let login_fits = is_makers || (maker.is_none() && name.contains('/'));
        let has_login = login_fits && self.has_login(settings);
        let has_key =
            is_makers && key_variables(&provider).iter().any(|key| settings.get(key).is_some());
        match Model::resolve(&name, settings) {
            Ok(Model { credential: Credential::None, .. }) if has_login && is_makers => {
                Ok(Route::SavedLogin(name))
            }
            Ok(model) => Ok(Route::Gateway(Box::new(model))),
            Err(_) if has_login && !has_key => Ok(Route::SavedLogin(name)),
            Err(error) => Err(error),
        }
    }
}

/// What the user should know when a saved login is in use.
pub fn login_warnings(settings: &Settings) -> Vec<String> {
    Name::ALL.iter().filter_map(|name| (name.0.models.login_warning)(settings)).collect()
}
