//! An agent program as its user starts it, with no harness2.

use serde_json::json;

use super::project::Ran;
use super::{Project, tool};

/// Starts the program in the folder `mine` as its user would, and gives all that its model was sent.
pub fn sent_by(project: &Project, substrate: &str) -> String {
    let url = &project.model.url;
    let command = match substrate {
        "pi" => {
            let models = json!({"providers": {"mock": {"baseUrl": url, "apiKey": "k", "api": "openai-completions", "models": [{"id": "m"}]}}});
            format!(
                "mkdir -p ~/.pi/agent; echo '{models}' > ~/.pi/agent/models.json; PI_OFFLINE=1 pi -p --approve --model mock/m Hello"
            )
        }
        "cx" => format!(
            "codex exec --skip-git-repo-check --trust -m m -c model_provider=mock -c 'model_providers.mock={{name=\"mock\",base_url=\"{url}\",wire_api=\"responses\"}}' Hello"
        ),
        "oc" => {
            let config = json!({"provider": {"mock": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url}, "models": {"m": {}}}}});
            format!(
                "npm_config_offline=true OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_CONFIG_CONTENT='{config}' opencode run --title t -m mock/m Hello"
            )
        }
        _ => format!(
            "ANTHROPIC_BASE_URL={} ANTHROPIC_API_KEY=k CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 claude -p --model m Hello",
            url.trim_end_matches("/v1")
        ),
    };
    project.model.take();
    let mut start = project.command("/bin/bash");
    let programs = tool(&format!("{substrate}/node_modules/.bin"));
    Ran::from(
        start
            .args(["-ec", &format!("cd mine; PATH={}:$PATH; {command}", programs.display())])
            .output()
            .unwrap(),
    )
    .ok();
    project.model.take().iter().map(|request| request.body.to_string()).collect()
}
