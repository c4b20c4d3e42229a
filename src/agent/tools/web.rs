//! `read_url_content` and `search_web`.

use std::time::Duration;

use super::context::CallContext;
use super::fetch;
use crate::agent::process::Invocation;
use crate::agent::toolset::Output;
use crate::base::error::with_causes;
use crate::gateway::model::Endpoint;
use crate::sandbox::Program;
use crate::sandbox::spawner::Start;

const TIMEOUT: Duration = Duration::from_secs(90);

/// A child in the sandbox does the reading, so that it has the same network as any command.
pub async fn read(context: &CallContext<'_>, url: &str, start: usize) -> Output {
    let program = Program::harness2(fetch::SUBCOMMAND).map_err(|error| error.message)?.path;
    let CallContext { shared, limit, .. } = *context;
    let args = vec![fetch::SUBCOMMAND.into(), url.into(), start.to_string(), limit.to_string()];
    let start = Start { program, args, dir: shared.workspace.dir().to_owned(), ..Start::default() };
    let fetch =
        Invocation { start, input: None, timeout: TIMEOUT, limit: limit * 5, merges_stderr: false };
    let ended = fetch.run(&shared.executor).await.map_err(|error| error.to_string())?;
    match ended.code {
        Some(0) => Ok(ended.stdout),
        Some(1) => Err(ended.stderr.trim().trim_start_matches("error: ").to_owned()),
        Some(_) => Err("The page is too large or too deeply nested to read.".to_owned()),
        None => Err(format!("The page was not read in {} s.", TIMEOUT.as_secs())),
    }
}

pub async fn search(gateway: &Endpoint, query: &str) -> Output {
    let asking = async {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let request = client.post(format!("{}/search", gateway.origin)).bearer_auth(&gateway.token);
        let response = request.body(query.to_owned()).send().await?;
        Ok::<_, reqwest::Error>((response.status().is_success(), response.text().await?))
    };
    let (is_found, text) = asking.await.map_err(|error| with_causes(&error))?;
    if is_found { Ok(text) } else { Err(text) }
}
