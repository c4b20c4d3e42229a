//! A job's request as the provider wants it: at its address, and for the job's model.

use itertools::Itertools;
use reqwest::Url;
use reqwest::header::HeaderMap;
use serde_json::{Map, Value, json};

use crate::base::json::string;
use crate::gateway::model::{Model, Wire};

const BETAS: &str = "anthropic-beta";
const PASSED_HEADERS: [&str; 3] = ["anthropic-version", BETAS, "user-agent"];

pub struct Request {
    pub streams: bool,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Map<String, Value>,
    /// The size of the body in bytes, as the job sent it.
    pub size: u64,
    /// The model that the job named, which need not be the one that it gets.
    pub asked_model: String,
}

impl Request {
    /// Gives `None` unless this is a model call, since a job's token must not allow all that the key does.
    pub fn new(model: &Model, path: &str, headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        let size = body.len() as u64;
        let mut body: Map<String, Value> = serde_json::from_slice(body).ok()?;
        let asked_model = body.get("model").map(string).unwrap_or_default().to_owned();
        let model_and_method = path.strip_prefix("models/").and_then(|rest| rest.rsplit_once(':'));
        let method = model_and_method.map(|(_, method)| method);
        let streams =
            method == Some("streamGenerateContent") || body.get("stream") == Some(&json!(true));
        let id = &model.id;
        let path = match (model.wire, path, method) {
            (Wire::Gemini, _, Some(method @ ("generateContent" | "streamGenerateContent"))) => {
                let publisher = if model.is_vertex() { "publishers/google/" } else { "" };
                format!("{publisher}models/{id}:{method}")
            }
            (Wire::Anthropic, "messages", _) if model.is_vertex() => {
                body.remove("model");
                body.insert("anthropic_version".to_owned(), json!("vertex-2023-10-16"));
                let method = if streams { "streamRawPredict" } else { "rawPredict" };
                format!("publishers/anthropic/models/{id}:{method}")
            }
            (Wire::Anthropic, "messages", _)
            | (Wire::Responses, "responses", _)
            | (Wire::Chat, "chat/completions", _) => {
                body.insert("model".to_owned(), json!(id));
                path.to_owned()
            }
            _ => return None,
        };
        let mut url = model.base_url.clone();
        url.set_path(&format!("{}/{path}", model.base_url.path().trim_end_matches('/')));
        if streams && model.wire == Wire::Chat {
            body.insert("stream_options".to_owned(), json!({"include_usage": true}));
        } else if streams && model.wire == Wire::Gemini {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        let passed = headers.iter().filter(|(name, _)| PASSED_HEADERS.contains(&name.as_str()));
        let headers = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
        Some(Self { streams, url, headers, body, size, asked_model })
    }

    pub fn conversation(&self) -> &Value {
        let found = ["messages", "input", "contents"].iter().find_map(|name| self.body.get(*name));
        found.unwrap_or(&Value::Null)
    }

    pub fn messages_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let lists =
            self.body.iter_mut().filter(|(name, _)| ["messages", "input"].contains(&name.as_str()));
        lists.filter_map(|(_, list)| list.as_array_mut()).flatten().filter(|it| it.is_object())
    }

    /// Removes a field from each message, and from its parts and calls. Says whether any had it.
    pub fn remove_from_messages(&mut self, field: &str) -> bool {
        let remove =
            |value: &mut Value| value.as_object_mut().and_then(|it| it.remove(field)).is_some();
        let mut had_any = false;
        for message in self.messages_mut() {
            had_any |= remove(message);
            for list in ["content", "tool_calls"] {
                let items =
                    message.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
                items.for_each(|item| had_any |= remove(item));
            }
        }
        had_any
    }

    /// Gives each earlier reply a `reasoning_content`, if only an empty one. Says whether any lacked it.
    pub fn fill_reasoning_content(&mut self) -> bool {
        let lacking = self
            .messages_mut()
            .filter(|it| it["role"] == "assistant" && it["reasoning_content"].is_null());
        lacking.map(|reply| reply["reasoning_content"] = json!("")).count() > 0
    }

    /// Removes the fields at some JSON pointers, of one or two steps. Says whether any was there.
    pub fn remove_at(&mut self, pointers: &[&str]) -> bool {
        let removed = pointers.iter().filter_map(|pointer| match pointer[1..].split_once('/') {
            None => self.body.remove(&pointer[1..]),
            Some((parent, name)) => {
                let fields = self.body.get_mut(parent)?.as_object_mut()?;
                let removed = fields.remove(name)?;
                if fields.is_empty() {
                    self.body.remove(parent);
                }
                Some(removed)
            }
        });
        removed.count() > 0
    }

    pub fn add_beta(&mut self, beta: &str) {
        self.remove_beta(beta);
        let betas = self.betas().chain([beta]).join(",");
        self.set_betas(&betas);
    }

    /// Says whether the request had asked for this beta of Anthropic's.
    pub fn remove_beta(&mut self, beta: &str) -> bool {
        let (had_it, others) =
            (self.betas().contains(&beta), self.betas().filter(|it| *it != beta).join(","));
        self.set_betas(&others);
        had_it
    }

    fn betas(&self) -> impl Iterator<Item = &str> {
        let lists = self.headers.get_all(BETAS).into_iter().filter_map(|list| list.to_str().ok());
        lists.flat_map(|list| list.split(',')).map(str::trim)
    }

    fn set_betas(&mut self, betas: &str) {
        match betas.parse().ok().filter(|_| !betas.is_empty()) {
            Some(betas) => self.headers.insert(BETAS, betas),
            None => self.headers.remove(BETAS),
        };
    }

    /// Removes parameters from the body. Says whether any of them was there.
    pub fn remove(&mut self, keys: &[&str]) -> bool {
        let remove = |object: &mut Map<String, Value>| {
            keys.iter().filter_map(|key| object.remove(*key)).count()
        };
        let nested =
            self.body.get_mut("generationConfig").and_then(Value::as_object_mut).map_or(0, remove);
        nested + remove(&mut self.body) > 0
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::base::settings::Settings;

    pub fn model(name: &str) -> Model {
        let settings = [("GOOGLE_CLOUD_PROJECT", "p"), ("GOOGLE_CLOUD_LOCATION", "us-east5")];
        Model::resolve(name, &Settings::of(&settings)).unwrap()
    }

    pub fn request(name: &str, path: &str, body: Value) -> Option<Request> {
        Request::new(&model(name), path, &HeaderMap::new(), body.to_string().as_bytes())
    }

    #[test]
    fn vertex_gets_each_publishers_own_path() {
        let base = "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers";
        let claude =
            request("vertex/claude-x", "messages", json!({"model": "m", "stream": true})).unwrap();
        let url = format!("{base}/anthropic/models/claude-x:streamRawPredict");
        assert_eq!(claude.url.as_str(), url);
        let body = json!({"stream": true, "anthropic_version": "vertex-2023-10-16"});
        assert_eq!(Value::Object(claude.body), body);
        let gemini =
            request("vertex/gemini-x", "models/other:streamGenerateContent", json!({})).unwrap();
        let url = format!("{base}/google/models/gemini-x:streamGenerateContent?alt=sse");
        assert_eq!(gemini.url.as_str(), url);
    }

    #[test]
    fn a_token_opens_one_model_and_nothing_else() {
        let chat = request("ollama/small", "chat/completions", json!({"model": "dear"})).unwrap();
        assert_eq!(chat.body["model"], "small");
        assert!(request("ollama/small", "files", json!({})).is_none());
    }
}
