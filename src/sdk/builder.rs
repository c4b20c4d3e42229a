//! Settings of an agent, and its start.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use futures::future::FutureExt;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio_tungstenite::tungstenite::ClientRequestBuilder;

use super::agent::{Agent, Handlers, Server};
use super::types::{Call, Error, Policy, process_failed};
use crate::agent::protocol::{self, Address};

/// Makes an [`Agent`]. What is not set here comes from the environment, `.env` and `harness2.toml`.
#[must_use]
#[derive(Default)]
pub struct Builder {
    program: Option<PathBuf>,
    config: Map<String, Value>,
    init: protocol::Init,
    handlers: Handlers,
}

impl Agent {
    /// Starts to configure an agent.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// The `harness2` program, if it is not the one on the `PATH`.
    pub fn program(self, path: impl Into<PathBuf>) -> Self {
        Self { program: Some(path.into()), ..self }
    }

    /// Sets a key of the server's config: `set("network", "model")`, `set("max_usd", 2)`.
    pub fn set(mut self, flag: &str, value: impl Into<Value>) -> Self {
        self.config.insert(flag.to_owned(), value.into());
        self
    }

    /// Names the model, as `provider/model`.
    pub fn model(self, name: &str) -> Self {
        self.set("model", name)
    }

    /// The folder of a harness.
    pub fn harness(self, dir: impl AsRef<Path>) -> Self {
        self.set("harness", dir.as_ref().to_string_lossy())
    }

    /// Adds a folder to work in. If none is added, the agent works in the current folder.
    pub fn workspace(self, dir: impl AsRef<Path>) -> Self {
        let mut all =
            self.config.get("workspace").and_then(Value::as_array).cloned().unwrap_or_default();
        all.push(dir.as_ref().to_string_lossy().into());
        self.set("workspace", all)
    }

    /// Commands cannot change the workspace, and a tool that writes is offered only with a [`Policy::Ask`] of its own.
    pub fn read_only(self) -> Self {
        self.set("read_only", true)
    }

    /// Caps the conversation's tokens. No call is made that could pass it.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.init.max_tokens = Some(tokens);
        self
    }

    /// Goes on with the conversation that had this [`Agent::id`].
    pub fn resume(mut self, id: &str) -> Self {
        self.init.resume = id.to_owned();
        self
    }

    /// Sets text that is added to the system prompt.
    pub fn instructions(mut self, text: &str) -> Self {
        self.init.instructions = text.to_owned();
        self
    }

    /// More guardrails, in the form of `guardrails.yaml`.
    pub fn rules(mut self, yaml: &str) -> Self {
        self.init.rules = yaml.to_owned();
        self
    }

    /// Sets the policy for one tool, or with `"*"` for all that have none of their own.
    pub fn policy(mut self, tool: &str, policy: Policy) -> Self {
        let policy = match policy {
            Policy::Allow => protocol::Policy::Allow,
            Policy::Ask => protocol::Policy::Ask,
            Policy::Deny => protocol::Policy::Deny,
        };
        self.init.policies.insert(tool.to_owned(), policy.into());
        self
    }

    /// Adds a tool of yours. `parameters` is a JSON Schema of type `object`. Either result goes to the model.
    pub fn tool<F>(
        mut self,
        name: &str,
        description: &str,
        parameters: Value,
        mut run: impl FnMut(Value) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, String>> + Send + 'static,
    {
        self.init.tools.push(protocol::HostTool {
            name: name.to_owned(),
            description: description.to_owned(),
            parameters_json: parameters.to_string(),
        });
        self.handlers.tools.insert(name.to_owned(), Box::new(move |input| run(input).boxed()));
        self
    }

    /// Decides the calls that a `block` rule or a [`Policy::Ask`] holds back. Without it, all are denied.
    pub fn approve_with<F>(mut self, mut decide: impl FnMut(Call) -> F + Send + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.handlers.approve = Some(Box::new(move |call| decide(call).boxed()));
        self
    }

    /// Answers a question with its options. Without it, the model cannot ask any.
    pub fn answer_with<F>(
        mut self,
        mut answer: impl FnMut(String, Vec<String>) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = String> + Send + 'static,
    {
        self.init.answers_questions = true;
        self.handlers.answer =
            Some(Box::new(move |(question, options)| answer(question, options).boxed()));
        self
    }

    /// Starts the agent's process. Its warnings go to your stderr.
    pub async fn start(self) -> Result<Agent, Error> {
        let program = self.program.unwrap_or_else(|| "harness2".into());
        let mut command = tokio::process::Command::new(&program);
        // Its own process group keeps the server from the terminal's Ctrl-C, which is the host's to handle.
        command.process_group(0).args(["agent", "serve"]);
        let child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(|error| {
                let advice = "install harness2, or name it with Builder::program";
                Error::Server(format!("cannot start `{}`: {error}; {advice}", program.display()))
            })?;
        let mut server = Server(child);
        let pipes = server.0.stdin.take().zip(server.0.stdout.take());
        let (mut stdin, stdout) = pipes.ok_or_else(|| process_failed("it has no pipes"))?;
        // Writing fails if the server has ended already, and then it says why on its stdout.
        stdin.write_all(json!(self.config).to_string().as_bytes()).await.ok();
        let line = BufReader::new(stdout).lines().next_line().await;
        let line = line.map_err(process_failed)?.unwrap_or_default();
        let address: Address = serde_json::from_str(&line).map_err(|_| {
            let said = serde_json::from_str::<Value>(&line).unwrap_or_default();
            process_failed(said["error"].as_str().unwrap_or("see its stderr"))
        })?;
        let uri = format!("ws://127.0.0.1:{}/", address.port).parse().map_err(process_failed)?;
        let request = ClientRequestBuilder::new(uri);
        let request = request.with_header("authorization", format!("Bearer {}", address.key));
        let connecting = tokio_tungstenite::connect_async_with_config(request, None, true);
        let (socket, _) = connecting.await.map_err(process_failed)?;
        Agent::open(server, socket, self.init, self.handlers).await
    }
}
