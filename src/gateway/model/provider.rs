//! From `provider/model` and the settings to an address, a credential and a wire format.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use clap::ValueEnum;
use itertools::Itertools;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};

use super::Price;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::text;
use crate::sandbox::Secrets;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Wire {
    #[default]
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

/// What authorizes calls to a provider. There is no `Debug`, so that a key cannot reach a log by accident.
#[derive(Clone)]
pub enum Credential {
    None,
    Key(String),
    /// Google's application default credentials.
    Google,
}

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
    /// What the names of the provider's settings start with, such as `OPENAI`.
    pub prefix: String,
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
}

const VERTEX: &str = "google-vertex";

/// Each provider's names, the usual one first, and its address.
const BUILT_IN: &[(&[&str], &str)] = &[
    (&["openai"], "https://api.openai.com/v1"),
    (&["anthropic"], "https://api.anthropic.com/v1"),
    (&["google", "gemini"], "https://generativelanguage.googleapis.com/v1beta"),
    (&[VERTEX, "vertex", "vertex-ai", "google-vertex-anthropic"], ""),
    (&["deepseek"], "https://api.deepseek.com/v1"),
    (&["openrouter"], "https://openrouter.ai/api/v1"),
    (&["opencode-go", "opencode"], "https://opencode.ai/inference/go/v1"),
    (&["ollama"], "http://127.0.0.1:11434/v1"),
];

/// The built-in provider that a name is probably a typo of.
pub fn likely_provider(written: &str) -> Option<&'static str> {
    text::likely(written, BUILT_IN.iter().flat_map(|(names, _)| names.iter().copied()), 2)
}

impl Model {
    pub fn resolve(name: &str, settings: &Settings) -> Result<Self> {
        let (written, id) = split(name)?;
        let built_in = BUILT_IN.iter().find(|(names, _)| names.contains(&written.as_str()));
        let provider = built_in.map_or(written.as_str(), |(names, _)| names[0]);
        let aliases = built_in.map_or(&[][..], |(names, _)| names).iter().copied();
        let prefixes: Vec<_> =
            [written.as_str()].into_iter().chain(aliases).map(prefix_of).collect();
        let prefix = prefixes[0].clone();
        let variable = |suffix: &str| {
            let mut names = prefixes.iter().map(|prefix| format!("{prefix}_{suffix}"));
            names.find(|name| settings.get(name).is_some()).unwrap_or(format!("{prefix}_{suffix}"))
        };

        let own_url = settings.get(&variable("BASE_URL"));
        let url = match (own_url, built_in) {
            (Some(url), _) => url.to_owned(),
            (None, Some(_)) if provider == VERTEX => vertex_url(settings)?,
            (None, Some((_, url))) => (*url).to_owned(),
            (None, None) => {
                let likely = text::did_you_mean(likely_provider(&written));
                let known = BUILT_IN.iter().map(|(names, _)| names[0]).join(", ");
                let why = format!("the provider of `{name}` has no address");
                let hint = format!(
                    "{likely}set {prefix}_BASE_URL to its OpenAI-compatible endpoint, or use one of {known}"
                );
                return Err(Error::fatal(why).hint(hint));
            }
        };
        let stored = || key_variables(&written).iter().find_map(|name| settings.stored_key(name));
        let credential = match settings.get(&variable("API_KEY")).or_else(stored) {
            Some(key) => key_credential(key, &variable("API_KEY"))?,
            None if provider == VERTEX && own_url.is_none() => Credential::Google,
            None if own_url.is_some() || provider == "ollama" => Credential::None,
            None => {
                return Err(Error::fatal(format!("`{name}` needs a key"))
                    .hint(format!("run `harness2 key set {written}`, or set {prefix}_API_KEY in `.env` or in the environment")));
            }
        };
        let wire = match settings.get(&variable("WIRE")) {
            None => usual_wire(provider, id, own_url.is_some()),
            Some(wire) => Wire::from_str(wire, true).map_err(|_| {
                let setting = variable("WIRE");
                Error::fatal(format!("{setting} must be chat, responses, anthropic or gemini"))
            })?,
        };
        let mut base_url = parse_url(&url, &variable("BASE_URL"))?;
        add_version(&mut base_url, provider);
        let tokens = |suffix| settings.parse::<NonZeroU32>(&variable(suffix));
        Ok(Self {
            name: name.to_owned(),
            price: Price::find(settings, name, &format!("{provider}/{id}"))?,
            context_tokens: tokens("CONTEXT_TOKENS")?.map(Into::into),
            output_tokens: tokens("OUTPUT_TOKENS")?.map(Into::into),
            provider: provider.to_owned(),
            id: id.to_owned(),
            headers: HeaderMap::new(),
            wire,
            base_url,
            credential,
            prefix,
        })
    }

    /// The judge: `provider/model`, or any id together with `HARNESS2_JUDGE_BASE_URL`.
    pub fn judge(settings: &Settings) -> Result<Option<Self>> {
        const PREFIX: &str = "HARNESS2_JUDGE";
        let Some(name) = settings.get("HARNESS2_JUDGE_MODEL") else { return Ok(None) };
        let mut model = if settings.get("HARNESS2_JUDGE_BASE_URL").is_some() {
            let model = Self::resolve(&format!("{PREFIX}/{name}"), settings)?;
            Self { name: name.to_owned(), price: Price::find(settings, name, name)?, ..model }
        } else if !name.contains('/') && vertex_url(settings).is_ok() {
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
        let price = Price::find(settings, name, name)?;
        Ok(Self { name: name.to_owned(), wire: Wire::Responses, price, ..model })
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
        let key = match &self.credential {
            Credential::Key(key) => Some(key.as_str()),
            Credential::None | Credential::Google => None,
        };
        let headers = self.headers.values().filter_map(|value| value.to_str().ok());
        Secrets::default().and(key).and(headers).redact(text.to_owned())
    }
}

fn split(name: &str) -> Result<(String, &str)> {
    match name.split_once('/').map(|(provider, id)| (provider.trim(), id.trim())) {
        Some((provider, id)) if !provider.is_empty() && !id.is_empty() => {
            Ok((provider.to_ascii_lowercase().replace('_', "-"), id))
        }
        _ => Err(Error::fatal(format!("the model `{name}` names no provider"))
            .hint("write it as provider/model, such as anthropic/claude-sonnet-5 or ollama/qwen3")),
    }
}

fn parse_headers(json: &str) -> Option<HeaderMap> {
    let pairs: BTreeMap<String, String> = serde_json::from_str(json).ok()?;
    pairs.iter().map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?))).collect()
}

fn prefix_of(provider: &str) -> String {
    provider.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// The variables that may hold a provider's key, the one for the name as written first.
pub fn key_variables(provider: &str) -> Vec<String> {
    let written = provider.replace('_', "-");
    let written = if written == "judge" { "harness2-judge" } else { &written };
    let aliases =
        BUILT_IN.iter().filter(|(names, _)| names.contains(&written)).flat_map(|(names, _)| *names);
    [written].iter().chain(aliases).map(|name| format!("{}_API_KEY", prefix_of(name))).collect()
}

fn key_credential(key: &str, variable: &str) -> Result<Credential> {
    if key.is_ascii() && HeaderValue::from_str(key).is_ok() {
        return Ok(Credential::Key(key.to_owned()));
    }
    Err(Error::fatal(format!("{variable} holds a character that no key has"))
        .hint("paste the key again, with plain quotes or none"))
}

fn usual_wire(provider: &str, id: &str, has_own_url: bool) -> Wire {
    let is = |families: &[&str]| families.iter().any(|family| id.starts_with(family));
    match provider {
        // A server that replaces OpenAI at another address often has chat completions only.
        "openai" if !has_own_url => Wire::Responses,
        "anthropic" => Wire::Anthropic,
        VERTEX if is(&["claude"]) => Wire::Anthropic,
        "google" | VERTEX => Wire::Gemini,
        "opencode-go" if is(&["claude", "minimax", "qwen"]) => Wire::Anthropic,
        "opencode-go" if is(&["gpt", "grok", "muse"]) => Wire::Responses,
        "opencode-go" if is(&["gemini"]) => Wire::Gemini,
        _ => Wire::Chat,
    }
}

fn parse_url(url: &str, variable: &str) -> Result<Url> {
    Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::fatal(format!("{variable} is not a web address"))
            .hint("write it like http://127.0.0.1:8080/v1")
    })
}

/// Adds the API version to an address. Some providers' own tools take one without it, so users write it that way.
fn add_version(url: &mut Url, provider: &str) {
    let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
    let version = match provider {
        "anthropic" | "ollama" if !path.ends_with("/v1") => "/v1",
        "google" if path.is_empty() => "/v1beta",
        _ => "",
    };
    url.set_path(&format!("{path}{version}"));
}

fn vertex_url(settings: &Settings) -> Result<String> {
    let project = settings.get("GOOGLE_CLOUD_PROJECT").or(settings.get("HARNESS2_VERTEX_PROJECT"));
    let missing = || Error::fatal("Vertex AI needs a project").hint("set GOOGLE_CLOUD_PROJECT");
    let project = project.ok_or_else(missing)?;
    let location = settings.get("GOOGLE_CLOUD_LOCATION").unwrap_or("global");
    let host = match location {
        "global" => "aiplatform.googleapis.com".to_owned(),
        "us" | "eu" => format!("aiplatform.{location}.rep.googleapis.com"),
        region => format!("{region}-aiplatform.googleapis.com"),
    };
    Ok(format!("https://{host}/v1/projects/{project}/locations/{location}"))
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
    }

    #[test]
    fn what_is_missing_is_named() {
        for (name, variable) in [
            ("deepseek/m", "DEEPSEEK_API_KEY"),
            ("local/m", "LOCAL_BASE_URL"),
            ("google-vertex/m", "GOOGLE_CLOUD_PROJECT"),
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
