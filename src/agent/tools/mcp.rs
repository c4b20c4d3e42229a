//! The tools of MCP servers. They are the user's own programs, so they run outside the sandbox.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use genai::chat::{Tool, ToolCall};
use regex::Captures;
use rmcp::model::CallToolRequestParams;
use rmcp::service::{RoleClient, RunningService, ServiceExt};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde::Deserialize;
use serde_json::Value;
use tokio::net::unix::pipe;

use super::Output;
use crate::agent::place::Place;
use crate::agent::shell::{self, Capture};
use crate::document::images::Image;
use crate::error::{Error, Result};
use crate::harness::guardrails::MCP_PREFIX;
use crate::json::{items, string};
use crate::sandbox::Policy;
use crate::sandbox::spawner::{Process, Start};
use crate::settings::Settings;
use crate::store::files;
use crate::text::{self, pattern};

/// `npx` may have to download the server first.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
/// Providers take no longer name.
const MAX_NAME: usize = 64;

pattern!(VARIABLE, r"\$\{(\w+)\}");

#[derive(Deserialize)]
struct ConfigFile {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, Config>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    disabled: bool,
}

/// Reads the `mcpServers` form that other agents use, with `${NAME}` filled in from the settings.
pub fn load(path: &Path, settings: &Settings) -> Result<BTreeMap<String, Config>> {
    let refuse = |why: String| Error::fatal(format!("`{}`: {why}", path.display()));
    let shape = r#"it must look like {"mcpServers": {"NAME": {"command": "…", "args": []}}}"#;
    // The parser's own message may quote a value, and so a key.
    let mut file: ConfigFile = serde_json::from_str(&files::read_text(path)?)
        .map_err(|error| refuse(format!("line {} is not valid", error.line())).hint(shape))?;
    file.servers.retain(|_, config| !config.disabled);
    for Config { command, args, env, url, headers, .. } in file.servers.values_mut() {
        for value in command
            .iter_mut()
            .chain(args)
            .chain(env.values_mut())
            .chain(url)
            .chain(headers.values_mut())
        {
            if let Some(unset) =
                VARIABLE.captures_iter(value).find(|found| settings.get(&found[1]).is_none())
            {
                return Err(
                    refuse(format!("{} is not set", &unset[1])).hint("set it in the environment")
                );
            }
            *value = VARIABLE
                .replace_all(value, |found: &Captures| settings.get(&found[1]).unwrap_or_default())
                .into_owned();
        }
    }
    Ok(file.servers)
}

struct Server {
    client: RunningService<RoleClient, ()>,
    /// Each as the model and as the server knows it.
    tools: Vec<(Tool, rmcp::model::Tool)>,
    _process: Option<Process>,
}

#[derive(Default)]
pub struct Servers {
    servers: Vec<Server>,
    place: Option<Place>,
}

impl Servers {
    pub async fn start(
        configs: &BTreeMap<String, Config>,
        settings: &Settings,
        dir: &Path,
    ) -> Result<Self> {
        let place =
            Place::sandboxed(settings, Policy { lifted: true, ..Policy::default() }, 0, None);
        let start = async |(name, config): (&String, &Config)| {
            let started =
                tokio::time::timeout(START_TIMEOUT, Server::start(name, config, &place, dir)).await;
            started
                .unwrap_or_else(|_| {
                    Err(format!("it gave no answer in {} s", START_TIMEOUT.as_secs()))
                })
                .map_err(|why| {
                    let why = crate::sandbox::Secrets::of(settings).redact(why);
                    Error::fatal(format!("the MCP server `{name}` did not start: {why}"))
                        .hint("mend its entry, or add \"disabled\": true to it")
                })
        };
        let mut servers = Vec::new();
        for entry in configs {
            match start(entry).await {
                Ok(server) => servers.push(server),
                Err(error) => {
                    place.close().await;
                    return Err(error);
                }
            }
        }
        Ok(Self { servers, place: Some(place) })
    }

    /// Each with whether its server says that it only reads.
    pub fn tools(&self) -> impl Iterator<Item = (&Tool, bool)> {
        let tools = self.servers.iter().flat_map(|server| &server.tools);
        tools.map(|(tool, own)| {
            (tool, own.annotations.as_ref().and_then(|hints| hints.read_only_hint) == Some(true))
        })
    }

    /// `None` if the tool is not one of theirs.
    pub async fn call(&self, call: &ToolCall) -> Option<(Output, Vec<Image>)> {
        let (server, own) = self.servers.iter().find_map(|server| {
            server
                .tools
                .iter()
                .find(|(tool, _)| tool.name.as_str() == call.fn_name)
                .map(|(_, own)| (server, own))
        })?;
        let request = CallToolRequestParams::new(own.name.clone())
            .with_arguments(call.fn_arguments.as_object()?.clone());
        Some(match tokio::time::timeout(CALL_TIMEOUT, server.client.call_tool(request)).await {
            Ok(Ok(result)) => read(&serde_json::to_value(result).unwrap_or_default()),
            Ok(Err(error)) => (Err(format!("The MCP server failed: {error}")), Vec::new()),
            Err(_) => (
                Err(format!("The MCP server gave no answer in {} s.", CALL_TIMEOUT.as_secs())),
                Vec::new(),
            ),
        })
    }

    pub async fn close(&self) {
        if let Some(place) = &self.place {
            place.close().await;
        }
    }
}

impl Server {
    async fn start(name: &str, config: &Config, place: &Place, dir: &Path) -> Result<Self, String> {
        let (client, process) = match (&config.command, &config.url) {
            (Some(command), None) => {
                let start = Start {
                    program: command.into(),
                    args: config.args.clone(),
                    dir: dir.to_owned(),
                    env: config.env.clone(),
                };
                let (mut process, pipes, stderr) =
                    spawn(start, place).await.map_err(|error| error.to_string())?;
                match ().serve(pipes).await {
                    Ok(client) => (client, Some(process)),
                    Err(error) => {
                        let ended =
                            tokio::time::timeout(Duration::from_secs(1), process.wait()).await;
                        let why = ended.ok().and_then(Result::err).map_or_else(
                            || error.to_string(),
                            |error| format!("`{command}`: {error}"),
                        );
                        return Err(text::one_line(&format!("{why} {}", stderr.finish().await)));
                    }
                }
            }
            (None, Some(url)) => {
                let mut http = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                let headers = config
                    .headers
                    .iter()
                    .map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)));
                http.custom_headers =
                    headers.collect::<Option<_>>().ok_or("one of its headers is not valid")?;
                (
                    ().serve(StreamableHttpClientTransport::from_config(http))
                        .await
                        .map_err(|error| error.to_string())?,
                    None,
                )
            }
            _ => return Err("it needs either `command` or `url`".to_owned()),
        };
        let listed = client.list_all_tools().await.map_err(|error| error.to_string())?;
        Ok(Self {
            client,
            tools: listed.into_iter().map(|own| (define(name, &own), own)).collect(),
            _process: process,
        })
    }
}

async fn spawn(
    start: Start,
    place: &Place,
) -> io::Result<(Process, (pipe::Receiver, pipe::Sender), Capture)> {
    let ((requests, stdin), (replies, stdout), (stderr, stderr_writer)) =
        (shell::input_pipe()?, io::pipe()?, Capture::start(1_000)?);
    let process = place.start(start, [stdin, stdout.into(), stderr_writer.into()]).await?;
    Ok((
        process,
        (pipe::Receiver::from_file(File::from(std::os::fd::OwnedFd::from(replies)))?, requests),
        stderr,
    ))
}

fn define(server: &str, own: &rmcp::model::Tool) -> Tool {
    let mut name = format!("{MCP_PREFIX}{server}__{}", own.name)
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name.len() > MAX_NAME {
        name = format!(
            "{}_{}",
            &name[..MAX_NAME - 9],
            &crate::store::hash::Key::of([&name]).finish()[..8]
        );
    }
    let mut schema = (*own.input_schema).clone();
    // Some providers refuse the first, and others a schema without the second.
    schema.remove("$schema");
    schema.entry("properties").or_insert_with(|| Value::Object(Default::default()));
    Tool::new(name)
        .with_description(own.description.as_deref().unwrap_or_default())
        .with_schema(schema.into())
}

fn read(result: &Value) -> (Output, Vec<Image>) {
    let (mut texts, mut pictures) = (Vec::new(), Vec::new());
    for part in items(&result["content"]) {
        let picture = || {
            Image::new(
                "picture".to_owned(),
                BASE64_STANDARD.decode(string(&part["data"])).ok()?.as_slice(),
            )
        };
        match (
            part["text"].as_str().or(part["resource"]["text"].as_str()).or(part["uri"].as_str()),
            picture(),
        ) {
            (Some(text), _) => texts.push(text.to_owned()),
            (None, Some(picture)) => pictures.push(picture),
            (None, None) => {
                texts.push(format!("({} content, which cannot be shown)", string(&part["type"])))
            }
        }
    }
    if texts.is_empty() {
        texts.push(
            result.get("structuredContent").map_or_else(|| "Done.".to_owned(), Value::to_string),
        );
    }
    (if result["isError"] == true { Err(texts.join("\n")) } else { Ok(texts.join("\n")) }, pictures)
}
