//! Asks Ollama for a model's context. It cuts a longer conversation in silence.

use std::sync::Once;
use std::time::Duration;

use serde_json::{Value, json};

use super::upstream::Upstream;
use crate::base::console;
use crate::base::json::{items, string};
use crate::gateway::model::Model;

const LOAD_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) async fn context(upstream: &Upstream, model: &Model) -> Option<u32> {
    static WARNING: Once = Once::new();
    let found = ask(upstream, model).await;
    if found.is_none() {
        let why =
            "Ollama did not tell the model's context, and cuts a long conversation in silence";
        WARNING.call_once(|| console::warn(format!("{why}: set {}_CONTEXT_TOKENS", model.prefix)));
    }
    found
}

async fn ask(upstream: &Upstream, model: &Model) -> Option<u32> {
    let client = upstream.client(&model.base_url).await.ok()?;
    // A path without a slash at its end is replaced, so `/v1` gives way to `/api`.
    let (running, generate) =
        (model.base_url.join("api/ps").ok()?, model.base_url.join("api/generate").ok()?);
    let of_loaded = async || {
        let loaded: Value = client
            .get(running.clone())
            .timeout(LOAD_TIMEOUT)
            .send()
            .await
            .ok()?
            .json()
            .await
            .ok()?;
        let is_it = |it: &&Value| {
            string(&it["name"])
                .trim_end_matches(":latest")
                .eq_ignore_ascii_case(model.id.trim_end_matches(":latest"))
        };
        Some(items(&loaded["models"]).find(is_it).and_then(|it| it["context_length"].as_u64()))
    };
    // Only a loaded model has a context, and a request with no prompt loads it.
    let tokens = match of_loaded().await? {
        Some(tokens) => tokens,
        None => {
            client
                .post(generate)
                .json(&json!({"model": model.id}))
                .timeout(LOAD_TIMEOUT)
                .send()
                .await
                .ok()?;
            of_loaded().await??
        }
    };
    u32::try_from(tokens).ok().filter(|tokens| *tokens > 0)
}
