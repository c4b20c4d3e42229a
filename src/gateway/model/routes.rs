//! The built-in providers: their names, addresses, keys and wire formats.

use clap::ValueEnum;
use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::text::{self, pattern};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Wire {
    #[default]
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

pub(super) const VERTEX: &str = "google-vertex";

/// Each provider's names, the usual one first.
pub(super) const BUILT_IN: &[&[&str]] = &[
    &["openai"],
    &["anthropic"],
    &["google", "gemini"],
    &[VERTEX, "vertex", "vertex-ai", "google-vertex-anthropic"],
    &["azure", "azure-openai"],
    &["bedrock", "amazon-bedrock"],
    &["deepseek"],
    &["openrouter"],
    &["opencode-go", "opencode"],
    &["ollama"],
];

// From GPT-5.4 on, chat completions take no tools beside reasoning.
pattern!(NEEDS_RESPONSES, r"^gpt-(5\.([4-9]|\d\d)|[6-9])");

/// The built-in provider that a name is probably a typo of.
pub fn likely_provider(written: &str) -> Option<&'static str> {
    text::likely(written, BUILT_IN.iter().copied().flatten().copied(), 2)
}

/// All names of a built-in provider, and none for another.
pub(super) fn names_of(provider: &str) -> &'static [&'static str] {
    BUILT_IN.iter().find(|names| names.contains(&provider)).copied().unwrap_or_default()
}

/// A model's provider, in lower case, and its id.
pub(super) fn split(name: &str) -> Option<(String, &str)> {
    let (provider, id) = name.split_once('/').map(|(provider, id)| (provider.trim(), id.trim()))?;
    (!provider.is_empty() && !id.is_empty())
        .then(|| (provider.to_ascii_lowercase().replace('_', "-"), id))
}

/// The usual name of a model's provider, if that is built in, and its id.
pub(super) fn usual_name(name: &str) -> Option<(&'static str, &str)> {
    let (provider, id) = split(name)?;
    Some((names_of(&provider).first()?, id))
}

pub(super) fn prefix_of(provider: &str) -> String {
    provider.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// The variables that may hold a provider's key, the one for the name as written first.
pub fn key_variables(provider: &str) -> Vec<String> {
    let written = provider.replace('_', "-");
    let written = if written == "judge" { "harness2-judge" } else { &written };
    let names = names_of(written);
    let usual = [written].into_iter().chain(names.iter().copied());
    let amazons = names.contains(&"bedrock").then(|| "AWS_BEARER_TOKEN_BEDROCK".to_owned());
    usual.map(|name| format!("{}_API_KEY", prefix_of(name))).chain(amazons).collect()
}

pub(super) fn usual_wire(provider: &str, id: &str, has_own_url: bool) -> Wire {
    let is = |families: &[&str]| families.iter().any(|family| id.starts_with(family));
    match provider {
        // A server that replaces OpenAI at another address often has chat completions only.
        "openai" | "azure" if !has_own_url || NEEDS_RESPONSES.is_match(id) => Wire::Responses,
        "anthropic" => Wire::Anthropic,
        VERTEX if is(&["claude"]) => Wire::Anthropic,
        "google" | VERTEX => Wire::Gemini,
        "bedrock" if !has_own_url && id.contains("anthropic.") => Wire::Anthropic,
        "bedrock" if !has_own_url && id.contains("openai.") => Wire::Responses,
        "opencode-go" if is(&["claude", "minimax", "qwen"]) => Wire::Anthropic,
        "opencode-go" if is(&["gpt", "grok", "muse"]) => Wire::Responses,
        "opencode-go" if is(&["gemini"]) => Wire::Gemini,
        _ => Wire::Chat,
    }
}

/// A built-in provider's address, and `None` for another provider.
pub(super) fn usual_url(provider: &str, wire: Wire, settings: &Settings) -> Result<Option<String>> {
    let family = match wire {
        Wire::Chat | Wire::Responses => "openai/v1",
        Wire::Anthropic => "anthropic/v1",
        Wire::Gemini => "google/v1beta",
    };
    Ok(Some(match provider {
        "openai" => "https://api.openai.com/v1".to_owned(),
        "anthropic" => "https://api.anthropic.com/v1".to_owned(),
        "google" => "https://generativelanguage.googleapis.com/v1beta".to_owned(),
        VERTEX => vertex_url(settings)?,
        "azure" => {
            let endpoint =
                required(&["AZURE_OPENAI_ENDPOINT"], "Azure OpenAI needs an endpoint", settings)?;
            let resource =
                endpoint.trim_end_matches('/').trim_end_matches("/v1").trim_end_matches("/openai");
            format!("{resource}/{family}")
        }
        "bedrock" => {
            let usual = format!("https://bedrock-mantle.{}.api.aws", amazon_region(settings)?);
            format!(
                "{}/{family}",
                settings.get("BEDROCK_ENDPOINT").unwrap_or(&usual).trim_end_matches('/')
            )
        }
        "deepseek" => "https://api.deepseek.com/v1".to_owned(),
        "openrouter" => "https://openrouter.ai/api/v1".to_owned(),
        "opencode-go" => format!("https://opencode.ai/inference/go/{family}"),
        "ollama" => "http://127.0.0.1:11434/v1".to_owned(),
        _ => return Ok(None),
    }))
}

/// Whether a variable could choose the address or the account of a cloud's provider.
pub(super) fn is_clouds_setting(provider: &str, name: &str) -> bool {
    let starts: &[&str] = match provider {
        "azure" => &["AZURE_"],
        "bedrock" => &["AWS_", "BEDROCK_"],
        VERTEX => &["GOOGLE_CLOUD_"],
        _ => &[],
    };
    starts.iter().any(|start| name.starts_with(start))
}

fn required<'a>(names: &[&str], why: &str, settings: &'a Settings) -> Result<&'a str> {
    let value = names.iter().find_map(|name| settings.get(name));
    value.ok_or_else(|| Error::fatal(why).hint(format!("set {}", names[0])))
}

pub(super) fn amazon_region(settings: &Settings) -> Result<&str> {
    required(&["AWS_REGION", "AWS_DEFAULT_REGION"], "Bedrock needs a region", settings)
}

pub(super) fn vertex_url(settings: &Settings) -> Result<String> {
    let names = ["GOOGLE_CLOUD_PROJECT", "HARNESS2_VERTEX_PROJECT"];
    let project = required(&names, "Vertex AI needs a project", settings)?;
    let location = settings.get("GOOGLE_CLOUD_LOCATION").unwrap_or("global");
    let host = match location {
        "global" => "aiplatform.googleapis.com".to_owned(),
        "us" | "eu" => format!("aiplatform.{location}.rep.googleapis.com"),
        region => format!("{region}-aiplatform.googleapis.com"),
    };
    Ok(format!("https://{host}/v1/projects/{project}/locations/{location}"))
}

/// Adds the API version to an address. Some providers' own tools take one without it, so users write it that way.
pub(super) fn add_version(url: &mut Url, provider: &str) {
    let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
    let version = match provider {
        "anthropic" | "ollama" if !path.ends_with("/v1") => "/v1",
        "google" if path.is_empty() => "/v1beta",
        _ => "",
    };
    url.set_path(&format!("{path}{version}"));
}
