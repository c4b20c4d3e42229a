//! Tries each model with what its role will ask of it, under that role's settings.

use std::time::Duration;

use genai::chat::{ChatMessage, ChatRequest, Tool, ToolResponse};
use itertools::Itertools;
use serde_json::json;

use super::context::Study;
use crate::base::console;
use crate::base::error::{Error, Result};
use crate::base::findings::Findings;
use crate::gateway::budget::Role;
use crate::gateway::model::client::{CallError, Client};
use crate::gateway::model::{Effort, Model};
use crate::judge;
use crate::runtime::Runtime;

const TIMEOUT: Duration = Duration::from_secs(180);

/// What a model did, in words that follow its name. An `Err` is a doubt, and no failure.
type Observed = Result<&'static str, String>;

pub(super) async fn try_models(study: &Study<'_>, findings: &mut Findings) {
    let (setup, runtime) = (study.setup, &study.runtime);
    if setup.workers().any(|worker| worker.route.model().is_none()) {
        findings.warnings.push("a saved login is not tried by --live".to_owned());
    }
    let agents = setup.workers().filter_map(|worker| {
        let uses_tools = worker.substrate.name().descriptor().models.is_given_tools;
        Some((worker.route.model()?, worker.effort, uses_tools))
    });
    for (model, effort, uses_tools) in
        agents.unique_by(|(model, effort, tools)| (&model.name, effort.to_string(), *tools))
    {
        let tried =
            try_model(runtime, model, async |client| converse(client, effort, uses_tools).await);
        let doubt = findings.keep(tried.await).flatten();
        findings.warnings.extend(doubt);
    }
    if let Some(model) = &setup.judge {
        let ask = async |client: &Client| {
            let verdict = judge::try_verdict(client, setup.name).await?;
            Ok(verdict
                .map(|()| "answers with a verdict")
                .map_err(|problem| format!("is the judge, and its reply {problem}")))
        };
        if let Some(Some(problem)) = findings.keep(try_model(runtime, model, ask).await) {
            findings
                .problems
                .push(Error::fatal(problem).hint("choose another HARNESS2_JUDGE_MODEL"));
        }
    }
}

/// Gives a doubt about the model, if its answers raise one.
async fn try_model(
    runtime: &Runtime,
    model: &Model,
    ask: impl AsyncFnOnce(&Client) -> Result<Observed, CallError>,
) -> Result<Option<String>> {
    let lease = runtime.gateway().lease("check", Role::Solver, model)?;
    let client = Client::new(lease.endpoint.clone())?;
    let observed = tokio::select! {
        observed = ask(&client) => observed.map_err(|error| error.message),
        () = lease.over(TIMEOUT) => Err("no answer in time".to_owned()),
    };
    lease.fault().map_or(Ok(()), Err)?;
    let name = format!("`{}`", model.name);
    let observed = observed.map_err(|why| Error::fatal(why).about(&name))?;
    console::talk(format!(
        "{name} {} ({})",
        observed.as_deref().unwrap_or("answers"),
        lease.spend()
    ));
    Ok(observed.err().map(|doubt| format!("{name} {doubt}")))
}

/// Asks for a tool call and sends its result, since many servers fail only at the second turn.
async fn converse(
    client: &Client,
    effort: Effort,
    uses_tools: bool,
) -> Result<Observed, CallError> {
    let ask = async |request| client.stream(request, effort, |_, _| {}).await;
    if !uses_tools {
        return ask(ChatRequest::from_user("Reply with the one word OK."))
            .await
            .map(|_| Ok("answers"));
    }
    let schema =
        json!({"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]});
    let tool =
        Tool::new("read_note").with_description("Gives the text of a note.").with_schema(schema);
    let mut request = ChatRequest::from_user(
        "Read the note named `greeting` with your tool, and reply with its text.",
    )
    .with_tools([tool]);
    let reply = ask(request.clone()).await?;
    if reply.calls.is_empty() {
        return Ok(Err("called no tool when asked to, so it may get no work done".to_owned()));
    }
    request.messages.push(reply.message);
    for call in reply.calls {
        let result = ToolResponse {
            fn_name: Some(call.fn_name),
            ..ToolResponse::new(call.call_id, "Hello.")
        };
        request.messages.push(ChatMessage::from(result));
    }
    ask(request).await.map(|_| Ok("answers, calls a tool and takes its result"))
}
