//! The settings of an agent that may be started in anybody's folder, and can write to that folder.
//! The folder's `.env` and `harness2.toml` may choose a model. They may not widen what the agent can reach.

use crate::base::console;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::text::pattern;
use crate::gateway::model::key_variables;

pattern!(
    HARMLESS,
    "^HARNESS2_(SOLVER_(MODEL|EFFORT)|VISION_MODEL|MAX_[A-Z]+|PROVIDER_RETRIES|NETWORK|DENY_HOST|SEARXNG_URL|VERTEX_PROJECT)$\
     |^GOOGLE_CLOUD_PROJECT$|_(WIRE|CONTEXT_TOKENS|OUTPUT_TOKENS)$|(?i:(^|_)(KEY|TOKEN|SECRET|PASSWORD))$"
);
pattern!(WIDENING, "^HARNESS2_(MCP|ALLOW_READ|ALLOW_WRITE|ALLOW_HOST|PASS_ENV|DATA_DIR)$");
pattern!(REGION, "^[a-z0-9-]+$");

pub fn trusted_settings() -> Result<Settings> {
    let mut own = Settings::from_environment()?.with_stored_keys()?;
    let all = Settings::without_stored_keys().unwrap_or_else(|error| {
        console::warn(format!("{error}, so this folder's settings are not used"));
        own.clone()
    });
    all.notices().iter().for_each(console::warn);
    if let Err(refusal) =
        all.require_accepted(|name| WIDENING.is_match(name) || HARMLESS.is_match(name))
    {
        console::warn(refusal.with_hint());
    }
    let mut taken = Vec::new();
    for (name, value) in all.all().filter(|(name, _)| own.get(name).is_none()) {
        let provider = name.strip_suffix("_BASE_URL").map(str::to_lowercase);
        let is_users_key = |key: &String| {
            all.get(key).is_none() && own.stored_key(key).is_some() || own.get(key).is_some()
        };
        let keys = provider.as_deref().map(key_variables).unwrap_or_default();
        let opens_network = name == "HARNESS2_NETWORK" && value.eq_ignore_ascii_case("open");
        if keys.iter().any(is_users_key) || WIDENING.is_match(name) || opens_network {
            console::warn(format!(
                "the agent does not take {name} from this folder's files; set it in the environment"
            ));
        } else if provider.is_some()
            || HARMLESS.is_match(name)
            || (name == "GOOGLE_CLOUD_LOCATION" && REGION.is_match(value))
        {
            taken.push((name, value));
        }
    }
    own.add_defaults(taken);
    own.keep_held_of(&all);
    own.prices = all.prices;
    Ok(own)
}
