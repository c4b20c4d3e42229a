//! The tools of MCP servers. They are the user's own programs, so they run outside the sandbox.

use std::collections::BTreeMap;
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

use super::action::Output;
use crate::agent::executor::Executor;
use crate::agent::process::{self, Capture};
use crate::base::error::{Error, Result};
use crate::base::json::{items, string};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::base::text::{self, pattern};
use crate::formats::document::images::Image;
use crate::formats::harness::guardrails::MCP_PREFIX;
use crate::sandbox::spawner::{Process, Start};
use crate::sandbox::{Policy, Secrets};

/// `npx` may have to download the server first.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
/// The longest tool name that providers take.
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
    // The parser's own message is not shown, since it may quote a secret.
    let mut file: ConfigFile = serde_json::from_str(&files::read_text(path)?)
        .map_err(|error| refuse(format!("line {} is not valid", error.line())).hint(shape))?;
    file.servers.retain(|_, config| !config.disabled);
    for Config { command, args, env, url, headers, .. } in file.servers.values_mut() {
        let values = command.iter_mut().chain(args).chain(env.values_mut());
        for value in values.chain(url).chain(headers.values_mut()) {
            let unset =
                VARIABLE.captures_iter(value).find(|found| settings.get(&found[1]).is_none());
            if let Some(why) = unset.map(|found| format!("{} is not set", &found[1])) {
                return Err(refuse(why).hint("set it in the environment"));
            }
            let setting = |found: &Captures| settings.get(&found[1]).unwrap_or_default();
            *value = VARIABLE.replace_all(value, setting).into_owned();
        }
    }
    Ok(file.servers)
}

struct Server {
    client: RunningService<RoleClient, ()>,
    /// Each tool as the model is shown it, and as the server defines it.
    tools: Vec<(Tool, rmcp::model::Tool)>,
    _process: Option<Process>,
}

#[derive(Default)]
pub struct Servers {
    servers: Vec<Server>,
    executor: Option<Executor>,
}

impl Servers {
    pub async fn start(
        configs: &BTreeMap<String, Config>,
        settings: &Settings,
        dir: &Path,
    ) -> Result<Self> {
        let executor = Executor::sandboxed(settings, Policy::lifted(), 0, None);
        let mut servers = Vec::new();
        for (name, config) in configs {
            let starting = Server::start(name, config, &executor, dir);
            let why = match tokio::time::timeout(START_TIMEOUT, starting).await {
                Ok(Ok(server)) => {
                    servers.push(server);
                    continue;
                }
                Ok(Err(why)) => why,
                Err(_) => format!("it gave no answer in {} s", START_TIMEOUT.as_secs()),
            };
            executor.close().await;
            let why = Secrets::of(settings).redact(why);
            return Err(Error::fatal(format!("the MCP server `{name}` did not start: {why}"))
                .hint("mend its entry, or add \"disabled\": true to it"));
        }
        Ok(Self { servers, executor: Some(executor) })
    }

    /// Each tool, with whether its server says that it only reads.
    pub fn tools(&self) -> impl Iterator<Item = (&Tool, bool)> {
        let tools = self.servers.iter().flat_map(|server| &server.tools);
        tools.map(|(tool, own)| {
            (tool, own.annotations.as_ref().and_then(|hints| hints.read_only_hint) == Some(true))
        })
    }

    /// Gives `None` if no server has the tool.
    pub async fn call(&self, call: &ToolCall) -> Option<(Output, Vec<Image>)> {
        let (server, own) = self.servers.iter().find_map(|server| {
            let found = server.tools.iter().find(|(tool, _)| tool.name.as_str() == call.fn_name);
            found.map(|(_, own)| (server, own))
        })?;
        let request = CallToolRequestParams::new(own.name.clone())
            .with_arguments(call.fn_arguments.as_object()?.clone());
        let calling = server.client.call_tool(request);
        let problem = match tokio::time::timeout(CALL_TIMEOUT, calling).await {
            Ok(Ok(result)) => return Some(read(&serde_json::to_value(result).unwrap_or_default())),
            Ok(Err(error)) => format!("The MCP server failed: {error}"),
            Err(_) => format!("The MCP server gave no answer in {} s.", CALL_TIMEOUT.as_secs()),
        };
        Some((Err(problem), Vec::new()))
    }

    pub async fn close(&self) {
        if let Some(executor) = &self.executor {
            executor.close().await;
        }
    }
}

impl Server {
    async fn start(
        name: &str,
        config: &Config,
        executor: &Executor,
        dir: &Path,
    ) -> Result<Self, String> {
        let (client, process) = match (&config.command, &config.url) {
            (Some(command), None) => {
                let start = Start {
                    program: command.into(),
                    args: config.args.clone(),
                    dir: dir.to_owned(),
                    env: config.env.clone(),
                };
                let (mut process, pipes, stderr) =
                    spawn(start, executor).await.map_err(|error| error.to_string())?;
                match ().serve(pipes).await {
                    Ok(client) => (client, Some(process)),
                    Err(error) => {
                        let ended =
                            tokio::time::timeout(Duration::from_secs(1), process.wait()).await;
                        let why = match ended {
                            Ok(Err(not_started)) => format!("`{command}`: {not_started}"),
                            _ => error.to_string(),
                        };
                        return Err(text::one_line(&format!("{why} {}", stderr.finish().await)));
                    }
                }
            }
            (None, Some(url)) => {
                let mut http = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                let headers = config.headers.iter();
                let headers =
                    headers.map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)));
                http.custom_headers =
                    headers.collect::<Option<_>>().ok_or("one of its headers is not valid")?;
                let client = ().serve(StreamableHttpClientTransport::from_config(http)).await;
                (client.map_err(|error| error.to_string())?, None)
            }
            _ => return Err("it needs either `command` or `url`".to_owned()),
        };
        let listed = client.list_all_tools().await.map_err(|error| error.to_string())?;
        let tools = listed.into_iter().map(|own| (define(name, &own), own)).collect();
        Ok(Self { client, tools, _process: process })
    }
}

async fn spawn(
    start: Start,
    executor: &Executor,
) -> io::Result<(Process, (pipe::Receiver, pipe::Sender), Capture)> {
    let (requests, stdin) = process::input_pipe()?;
    let (replies, stdout) = io::pipe()?;
    let (stderr, stderr_writer) = Capture::start(1_000)?;
    let process = executor.start(start, [stdin, stdout.into(), stderr_writer.into()]).await?;
    let replies = pipe::Receiver::from_owned_fd(replies.into())?;
    Ok((process, (replies, requests), stderr))
}

fn define(server: &str, own: &rmcp::model::Tool) -> Tool {
    let mut name = format!("{MCP_PREFIX}{server}__{}", own.name)
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name.len() > MAX_NAME {
        name = format!("{}_{}", &name[..MAX_NAME - 9], &Key::of([&name]).finish()[..8]);
    }
    let mut schema = (*own.input_schema).clone();
    // Some providers refuse `$schema`, and others a schema without `properties`.
    schema.remove("$schema");
    schema.entry("properties").or_insert_with(|| Value::Object(Default::default()));
    let description = own.description.as_deref().unwrap_or_default();
    Tool::new(name).with_description(description).with_schema(schema.into())
}

fn read(result: &Value) -> (Output, Vec<Image>) {
    let (mut texts, mut pictures) = (Vec::new(), Vec::new());
    for part in items(&result["content"]) {
        let picture = || {
            let bytes = BASE64_STANDARD.decode(string(&part["data"])).ok()?;
            Image::new("picture".to_owned(), bytes.as_slice())
        };
        let text = part["text"].as_str().or(part["resource"]["text"].as_str());
        match (text.or(part["uri"].as_str()), picture()) {
            (Some(text), _) => texts.push(text.to_owned()),
            (None, Some(picture)) => pictures.push(picture),
            (None, None) => {
                texts.push(format!("({} content, which cannot be shown)", string(&part["type"])))
            }
        }
    }
    if texts.is_empty() {
        let structured = result.get("structuredContent");
        texts.push(structured.map_or_else(|| "Done.".to_owned(), Value::to_string));
    }
    (if result["isError"] == true { Err(texts.join("\n")) } else { Ok(texts.join("\n")) }, pictures)
}
