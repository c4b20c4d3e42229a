//! `read_url_content` and `search_web`.

use std::time::Duration;

use super::{Context, Output, fetch};
use crate::agent::shell::Shell;
use crate::error::with_causes;
use crate::model::Endpoint;
use crate::sandbox::Program;
use crate::sandbox::spawner::Start;

const TIMEOUT: Duration = Duration::from_secs(90);

/// A child in the sandbox does the reading, so that it has the same network as any command.
pub async fn read(context: &Context<'_>, url: &str, start: usize) -> Output {
    let program = Program::harness2(fetch::SUBCOMMAND).map_err(|error| error.message)?.path;
    let args = vec![
        fetch::SUBCOMMAND.to_owned(),
        url.to_owned(),
        start.to_string(),
        context.limit.to_string(),
    ];
    let start = Start {
        program,
        args,
        dir: context.runtime.workspace.dir().to_owned(),
        ..Start::default()
    };
    let shell =
        Shell { start, input: None, timeout: TIMEOUT, limit: context.limit * 5, merge: false };
    let ran = shell.run(context.runtime).await.map_err(|error| error.to_string())?;
    match ran.code {
        Some(0) => Ok(ran.stdout),
        Some(1) => Err(ran.stderr.trim().trim_start_matches("error: ").to_owned()),
        Some(_) => Err("The page is too large or too deeply nested to read.".to_owned()),
        None => Err(format!("The page was not read in {} s.", TIMEOUT.as_secs())),
    }
}

pub async fn search(gateway: &Endpoint, query: &str) -> Output {
    let asking = async {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let response = client
            .post(format!("{}/search", gateway.origin))
            .bearer_auth(&gateway.token)
            .body(query.to_owned())
            .send()
            .await?;
        Ok::<_, reqwest::Error>((response.status().is_success(), response.text().await?))
    };
    let (is_found, text) = asking.await.map_err(|error| with_causes(&error))?;
    if is_found { Ok(text) } else { Err(text) }
}
