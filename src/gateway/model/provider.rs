//! From `provider/model` and the settings to an address, a credential and a wire format.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use clap::ValueEnum;
use itertools::Itertools;
use reqwest::Url;
use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};

use super::routes::{self, BUILT_IN, VERTEX, Wire, key_variables, likely_provider, prefix_of};
use super::{Abilities, Credential, Price, catalogue};
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::text::{self, pattern};
use crate::sandbox::Secrets;

// Amazon quotes the signed headers back when it rejects a signature.
pattern!(SESSION_TOKEN, r"(?i)(x-amz-security-token:)[\w+/=]+");

#[derive(Clone)]
pub struct Model {
    /// The model's name as the user wrote it.
    pub name: String,
    /// A built-in provider's usual name, or the user's name for an endpoint.
    pub provider: String,
    pub id: String,
    pub wire: Wire,
    pub base_url: Url,
    pub credential: Credential,
    pub headers: HeaderMap,
    pub price: Option<Price>,
    pub context_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
    pub abilities: Option<Abilities>,
    /// What the names of the provider's settings start with, such as `OPENAI`.
    pub prefix: String,
    /// The settings that it was resolved from.
    pub(crate) settings: Arc<Settings>,
}

/// How an agent reaches a model: through the gateway, with a token instead of the key.
#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint {
    /// The gateway's address, without the `/v1` that every path starts with.
    pub origin: String,
    pub token: String,
    pub provider: String,
    pub id: String,
    pub wire: Wire,
    pub context_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
    pub abilities: Option<Abilities>,
}

impl Endpoint {
    /// The model's context: as the user set it, else as the catalogue has it.
    pub fn context(&self) -> Option<u32> {
        self.context_tokens.or(self.abilities.map(|abilities| abilities.context))
    }

    /// The longest reply: as the user set it, else as the catalogue has it.
    pub fn longest_reply(&self) -> Option<u32> {
        self.output_tokens.or(self.abilities.map(|abilities| abilities.output))
    }
}

impl Model {
    pub fn resolve(name: &str, settings: &Settings) -> Result<Self> {
        let (written, id) = routes::split(name).ok_or_else(|| {
            Error::fatal(format!("the model `{name}` names no provider")).hint(
                "write it as provider/model, such as anthropic/claude-sonnet-5 or ollama/qwen3",
            )
        })?;
        let provider = routes::names_of(&written).first().copied().unwrap_or(&written);
        let aliases = routes::names_of(&written).iter().copied();
        let prefixes: Vec<_> =
            [written.as_str()].into_iter().chain(aliases).map(prefix_of).collect();
        let prefix = prefixes[0].clone();
        let variable = |suffix: &str| {
            let mut names = prefixes.iter().map(|prefix| format!("{prefix}_{suffix}"));
            names.find(|name| settings.get(name).is_some()).unwrap_or(format!("{prefix}_{suffix}"))
        };

        settings.require_accepted(|name| {
            let is_address = |prefix: &String| name.strip_prefix(prefix) == Some("_BASE_URL");
            prefixes.iter().any(is_address) || routes::is_clouds_setting(provider, name)
        })?;
        let own_url = settings.get(&variable("BASE_URL"));
        let wire = match settings.get(&variable("WIRE")) {
            None => routes::usual_wire(provider, id, own_url.is_some()),
            Some(wire) => Wire::from_str(wire, true).map_err(|_| {
                let setting = variable("WIRE");
                Error::fatal(format!("{setting} must be chat, responses, anthropic or gemini"))
            })?,
        };
        let url = match own_url {
            Some(url) => url.to_owned(),
            None => routes::usual_url(provider, wire, settings)?.ok_or_else(|| {
                let likely = text::did_you_mean(likely_provider(&written));
                let known = BUILT_IN.iter().map(|names| names[0]).join(", ");
                Error::fatal(format!("the provider of `{name}` has no address")).hint(format!(
                    "{likely}set {prefix}_BASE_URL to its OpenAI-compatible endpoint, or use one of {known}"
                ))
            })?,
        };
        let keys = key_variables(&written);
        let given = keys.iter().find_map(|name| settings.get(name));
        let stored = || keys.iter().find_map(|name| settings.stored_key(name));
        let credential = match given.or_else(stored) {
            Some(key) => Credential::key(key, &variable("API_KEY"))?,

            None if own_url.is_some() || provider == "ollama" => Credential::None,
            None if provider == VERTEX => Credential::Google,
            None if provider == "azure" => Credential::of_azure(settings)?,
            None if provider == "bedrock" => Credential::of_amazon(settings)?,
            None => {
                return Err(Error::fatal(format!("`{name}` needs a key"))
                    .hint(format!("run `harness2 key set {written}`, or set {prefix}_API_KEY in `.env` or in the environment")));
            }
        };
        let url_setting = match (own_url, provider) {
            (None, "azure") => "AZURE_OPENAI_ENDPOINT".to_owned(),
            (None, "bedrock") => "BEDROCK_ENDPOINT or AWS_REGION".to_owned(),
            _ => variable("BASE_URL"),
        };
        let mut base_url = parse_url(&url, &url_setting)?;
        routes::add_version(&mut base_url, provider);
        let tokens = |suffix| settings.parse::<NonZeroU32>(&variable(suffix));
        Ok(Self {
            name: name.to_owned(),
            price: Price::find(settings, name)?,
            abilities: catalogue::abilities(provider, id),
            context_tokens: tokens("CONTEXT_TOKENS")?.map(Into::into),
            output_tokens: tokens("OUTPUT_TOKENS")?.map(Into::into),
            provider: provider.to_owned(),
            id: id.to_owned(),
            headers: HeaderMap::new(),
            wire,
            base_url,
            credential,
            prefix,
            settings: Arc::new(settings.clone()),
        })
    }

    /// The judge: `provider/model`, or any id together with `HARNESS2_JUDGE_BASE_URL`.
    pub fn judge(settings: &Settings) -> Result<Option<Self>> {
        const PREFIX: &str = "HARNESS2_JUDGE";
        let Some(name) = settings.get("HARNESS2_JUDGE_MODEL") else { return Ok(None) };
        let mut model = if settings.get("HARNESS2_JUDGE_BASE_URL").is_some() {
            let model = Self::resolve(&format!("{PREFIX}/{name}"), settings)?;
            Self { name: name.to_owned(), price: Price::find(settings, name)?, ..model }
        } else if !name.contains('/') && routes::vertex_url(settings).is_ok() {
            Self { name: name.to_owned(), ..Self::resolve(&format!("{VERTEX}/{name}"), settings)? }
        } else {
            Self::resolve(name, settings).map_err(|error| error.about("HARNESS2_JUDGE_MODEL"))?
        };
        if let Some(json) = settings.get("HARNESS2_JUDGE_HEADERS") {
            let why = "HARNESS2_JUDGE_HEADERS must be a JSON object of header names and values";
            model.headers = parse_headers(json).ok_or_else(|| Error::fatal(why))?;
        }
        Ok(Some(model))
    }

    /// A model at the Responses API that `HARNESS2_CODEX_BASE_URL` names.
    pub fn for_codex(name: &str, settings: &Settings) -> Result<Self> {
        let is_id = settings.get("HARNESS2_CODEX_MODEL") == Some(name);
        let id = name.split_once('/').filter(|_| !is_id).map_or(name, |(_, id)| id);
        let model = Self::resolve(&format!("HARNESS2_CODEX/{id}"), settings)?;
        let price = Price::find(settings, name)?;
        Ok(Self { name: name.to_owned(), wire: Wire::Responses, price, ..model })
    }

    /// The model's context: as the user set it, else as the catalogue has it.
    pub fn context(&self) -> Option<u32> {
        self.context_tokens.or(self.abilities.map(|abilities| abilities.context))
    }

    /// Another model at the same address, if its price is known.
    pub fn sibling(&self, id: &str) -> Option<Self> {
        let name = format!("{}/{id}", self.provider);
        Some(Self {
            price: Some(Price::find(&self.settings, &name).ok()??),
            name,
            id: id.to_owned(),
            abilities: catalogue::abilities(&self.provider, id),
            ..self.clone()
        })
    }

    pub fn is_claude(&self) -> bool {
        self.id.to_ascii_lowercase().contains("claude")
    }

    pub fn is_vertex(&self) -> bool {
        self.provider == VERTEX
    }

    /// The model's address, without a password or a query that may hold one.
    pub fn address(&self) -> String {
        let origin = self.base_url.origin().ascii_serialization();
        origin + self.base_url.path().trim_end_matches('/')
    }

    /// Removes the model's key and headers from `text`. Providers quote a key back in their errors.
    pub fn redact(&self, text: &str) -> String {
        let headers = self.headers.values().filter_map(|value| value.to_str().ok());
        let text = SESSION_TOKEN.replace_all(text, "${1}[redacted]").into_owned();
        Secrets::default().and(self.credential.secret()).and(headers).redact(text)
    }
}

fn parse_headers(json: &str) -> Option<HeaderMap> {
    let pairs: BTreeMap<String, String> = serde_json::from_str(json).ok()?;
    pairs.iter().map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?))).collect()
}

fn parse_url(url: &str, variable: &str) -> Result<Url> {
    Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::fatal(format!("{variable} is not a web address"))
            .hint("write it like http://127.0.0.1:8080/v1")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(name: &str, values: &[(&str, &str)], wire: Wire, address: &str) {
        let model = Model::resolve(name, &Settings::of(values)).unwrap();
        assert_eq!((model.wire, model.address().as_str()), (wire, address), "{name}");
    }

    #[test]
    fn providers_have_their_address_and_wire() {
        let openai = "https://api.openai.com/v1";
        check("openai/gpt-5", &[("OPENAI_API_KEY", "k")], Wire::Responses, openai);
        check("OpenAI/m", &[("OPENAI_BASE_URL", "http://h/v1/")], Wire::Chat, "http://h/v1");
        check("anthropic/m", &[("ANTHROPIC_BASE_URL", "http://h")], Wire::Anthropic, "http://h/v1");
        let google = "https://generativelanguage.googleapis.com/v1beta";
        check("google/m", &[("GEMINI_API_KEY", "k")], Wire::Gemini, google);
        check("ollama/m", &[], Wire::Chat, "http://127.0.0.1:11434/v1");
        let with_secrets = [("MY_LAB_BASE_URL", "http://u:p@h/v1?key=s")];
        check("my-lab/a/b", &with_secrets, Wire::Chat, "http://h/v1");
        let project = [("HARNESS2_VERTEX_PROJECT", "p")];
        let vertex = "https://aiplatform.googleapis.com/v1/projects/p/locations/global";
        check("google-vertex/claude-opus-5", &project, Wire::Anthropic, vertex);
        check(
            "openai/gpt-5.6-sol",
            &[("OPENAI_BASE_URL", "http://h/v1")],
            Wire::Responses,
            "http://h/v1",
        );
        let azure = [("AZURE_OPENAI_ENDPOINT", "https://r.test/"), ("AZURE_OPENAI_API_KEY", "k")];
        check("azure/mine", &azure, Wire::Responses, "https://r.test/openai/v1");
        let amazon = [("AWS_REGION", "us-east-1"), ("AWS_BEARER_TOKEN_BEDROCK", "k")];
        let bedrock = "https://bedrock-mantle.us-east-1.api.aws/anthropic/v1";
        check("bedrock/anthropic.claude-opus-5-6", &amazon, Wire::Anthropic, bedrock);
        let go = "https://opencode.ai/inference/go/google/v1beta";
        check("opencode/gemini-4", &[("OPENCODE_API_KEY", "k")], Wire::Gemini, go);
    }

    #[test]
    fn what_is_missing_is_named() {
        for (name, variable) in [
            ("deepseek/m", "DEEPSEEK_API_KEY"),
            ("local/m", "LOCAL_BASE_URL"),
            ("google-vertex/m", "GOOGLE_CLOUD_PROJECT"),
            ("azure/m", "AZURE_OPENAI_ENDPOINT"),
            ("bedrock/m", "AWS_REGION"),
            ("gpt-5", "provider/model"),
        ] {
            let error = Model::resolve(name, &Settings::default()).err().unwrap();
            assert!(error.hint.unwrap().contains(variable), "{name}");
        }
    }

    #[test]
    fn the_judge_may_be_a_bare_id_with_its_own_address() {
        let settings = Settings::of(&[
            ("HARNESS2_JUDGE_MODEL", "google/gemini"),
            ("HARNESS2_JUDGE_BASE_URL", "http://h/v1"),
            ("HARNESS2_JUDGE_API_KEY", "a-key-of-some-length"),
            ("HARNESS2_JUDGE_HEADERS", r#"{"x-team": "a"}"#),
        ]);
        let judge = Model::judge(&settings).unwrap().unwrap();
        assert_eq!((judge.id.as_str(), judge.wire), ("google/gemini", Wire::Chat));
        assert_eq!(judge.prefix, "HARNESS2_JUDGE");
        assert_eq!(judge.headers["x-team"], "a");
        assert_eq!(judge.redact("bad a-key-of-some-length"), "bad [redacted]");
    }
}
