//! `harness2 key`. No message repeats an argument, since it may be a key in the wrong place.

use std::io::{self, IsTerminal, Read};

use serde_json::json;

use super::exit::Status;
use crate::base::console;
use crate::base::error::{At, Error, Kind, Result};
use crate::base::settings::{Keys, Settings};
use crate::base::text::{self, pattern};
use crate::gateway::model::{key_variables, likely_provider};

const MAX_KEY_BYTES: usize = 8 << 10;

pattern!(PROVIDER, "^[A-Za-z][A-Za-z0-9._-]{0,23}$");

#[derive(clap::Subcommand)]
pub enum Action {
    /// Store a provider's key, typed unseen or piped in
    Set(Provider),
    /// Show which keys are stored, but not the keys
    List,
    /// Forget a provider's key
    Remove(Provider),
}

#[derive(clap::Args)]
pub struct Provider {
    /// As in provider/model: anthropic, openai, your own name; or judge
    provider: String,
    #[arg(hide = true)]
    more: Vec<String>,
}

impl Provider {
    /// The variable that the key stands in for, and then the others that name the same key.
    fn variables(&self) -> Result<Vec<String>> {
        let typed = self.provider.trim().to_lowercase();
        let name = typed.split('/').next().unwrap_or_default().trim_end_matches("_api_key");
        if !self.more.is_empty() || !PROVIDER.is_match(name) || name.starts_with("sk-") {
            let message = "name only the provider, as in `harness2 key set openai`";
            return Err(Error::new(Kind::Usage, message).hint(
                "the key is asked for, since an argument would stay in your shell's history",
            ));
        }
        if let Some(likely) = likely_provider(&name.replace('_', "-")) {
            console::warn(format!("`{name}` is not a built-in provider; did you mean {likely}?"));
        }
        Ok(key_variables(name))
    }
}

pub fn key(action: &Action, json: bool) -> Result<Status> {
    let settings = Settings::without_stored_keys()?;
    let path = settings.keys_file().ok_or_else(|| {
        Error::fatal("there is no config folder").hint("set HOME or XDG_CONFIG_HOME")
    })?;
    let done = match action {
        Action::List => None,
        Action::Set(provider) => {
            let variables = provider.variables()?;
            let key = read_key(&variables[0])?;
            Keys::update(&path, |stored| {
                stored.keys.retain(|name, _| !variables.contains(name));
                stored.keys.insert(variables[0].clone(), key);
                Ok(())
            })?;
            if let Some(other) = variables.iter().find(|name| settings.get(name).is_some()) {
                console::warn(format!(
                    "{other} is also set in the environment or in this folder, and that one wins"
                ));
            }
            Some(format!("Stored {} in {}", variables[0], path.display()))
        }
        Action::Remove(provider) => {
            let variables = provider.variables()?;
            let removed = Keys::update(&path, |stored| {
                let found = variables.iter().find(|name| stored.keys.remove(*name).is_some());
                found.ok_or_else(|| {
                    Error::fatal("no key is stored for that provider")
                        .hint("`harness2 key list` shows them")
                })
            })?;
            Some(format!("Removed {removed}"))
        }
    };
    let names: Vec<_> = Keys::load(&path)?.keys.into_keys().collect();
    let is_overridden = |name: &str| settings.get(name).is_some();
    if json {
        let keys: Vec<_> = names
            .iter()
            .map(|name| json!({"variable": name, "overridden": is_overridden(name)}))
            .collect();
        console::json(&json!({"file": path.to_string_lossy(), "keys": keys}));
    } else if let Some(done) = done {
        console::data(done);
    } else {
        for name in &names {
            let remark = if is_overridden(name) { " (overridden here)" } else { "" };
            console::data(format!("{name}{remark}"));
        }
        console::talk(format!("{} in {}", text::count(names.len(), "key"), path.display()));
    }
    Ok(Status::Success)
}

fn read_key(variable: &str) -> Result<String> {
    let typed = if io::stdin().is_terminal() {
        rpassword::prompt_password(format!("{variable} (not shown): ")).at("the terminal")?
    } else {
        let mut bytes = Vec::new();
        io::stdin().take(MAX_KEY_BYTES as u64 + 1).read_to_end(&mut bytes).at("stdin")?;
        text::decode(&bytes)
    };
    let key = typed.trim().trim_matches(['"', '\'']);
    if key.is_empty()
        || typed.len() > MAX_KEY_BYTES
        || !key.chars().all(|c| c.is_ascii_graphic())
        || key.contains("_API_KEY=")
    {
        return Err(Error::fatal("what was entered is empty or no key, so nothing was stored")
            .hint("give the key alone: one word of plain characters, of at most 8 KB"));
    }
    Ok(key.to_owned())
}
