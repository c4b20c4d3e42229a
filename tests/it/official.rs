//! Our requests and our test server's replies, held against the providers' own SDKs and a real LiteLLM proxy.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::project::{KEY, Ran};
use crate::support::*;

const ROUTES: [&str; 5] = [
    "openai/gpt-4.1",
    "openai/gpt-6.2-sol",
    "anthropic/claude-opus-5-6",
    "gemini/gemini-4-neon",
    "openrouter/anthropic/claude-sonnet-5",
];

fn with_sdks(project: &Project, action: &str, input: &Value) -> Value {
    require_no_network();
    project.write("input.json", input.to_string());
    let mut python = project.command(tool("providers/bin/python"));
    python.args([
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/sdks.py"),
        action,
        "input.json",
    ]);
    Ran::from(python.output().unwrap()).ok().json()
}

fn recorded(project: &Project) -> Value {
    let requests = project.model.take().into_iter();
    requests.map(|it| json!({"path": it.path, "headers": it.headers, "body": it.body})).collect()
}

#[test]
#[ignore = "needs the providers' SDKs"]
fn our_requests_have_the_sdks_types() {
    let mut project = Project::new("native", standard);
    std::fs::remove_file(project.path("custom_tasks/books/a/check.py")).unwrap();
    for model in ROUTES {
        let result = project
            .solve_with(model)
            .set("HARNESS2_JUDGE_MODEL", model)
            .rollout("--max-usd 5")
            .ok()
            .json();
        assert_eq!(result["score"], 80.0, "{model}");
    }
    let mut requests = recorded(&project);
    assert_eq!(requests.as_array().unwrap().len(), 3 * ROUTES.len());
    // The last two are spoilt, to show that a wrong request is found.
    let mut spoilt = [requests[1].clone(), requests[1].clone()];
    (spoilt[0]["body"]["max_token"], spoilt[1]["body"]["messages"][1]["role"]) =
        (json!(1), json!("robot"));
    requests.as_array_mut().unwrap().extend(spoilt);
    let problems = with_sdks(&project, "validate", &requests);
    assert_eq!(Vec::from_iter(problems.as_object().unwrap().keys()), ["15", "16"], "{problems:#}");
}

#[test]
#[ignore = "needs the providers' SDKs"]
fn the_sdks_read_the_test_servers_replies() {
    let project = Project::new("native", |request| match request.prompt.as_str() {
        "call" => Reply::call("note", json!({"a": 1})),
        _ => Reply::say("Hello."),
    });
    let read = json!({"say": "Hello.", "call": ["note", {"a": 1}], "tokens": 10});
    let expected = json!({"chat": read, "responses": read, "anthropic": read, "gemini": read});
    assert_eq!(with_sdks(&project, "read", &json!(project.model.url)), expected);
}

#[test]
#[ignore = "needs the providers' SDKs"]
fn every_chat_model_that_the_sdks_list_runs_under_a_small_cap() {
    let mut project = Project::new("native", |_| Reply::say("Done."));
    std::fs::write(project.path("custom_tasks/books/a/check.py"), "").unwrap();
    let models = with_sdks(&project, "models", &Value::Null);
    let mut models: Vec<_> =
        models.as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    assert!(models.len() > 100);
    models.retain(|model| project.solve_with(model).rollout("--max-usd 5").code != Some(0));
    assert_eq!(models, [""; 0]);
}

#[test]
#[ignore = "needs botocore"]
fn bedrock_gets_the_signature_that_amazons_sdk_computes() {
    let mut project = Project::new("native", standard);
    let endpoint = project.model.url.replace("/v1", "");
    project.write("credentials", format!("[work]\naws_access_key_id = AKID\naws_secret_access_key = {KEY}\naws_session_token = TOKEN\n"));
    let file = project.path("credentials");
    project.write(".env", format!("AWS_PROFILE=work\nAWS_SHARED_CREDENTIALS_FILE={}\nAWS_REGION=eu-west-1\nAWS_EC2_METADATA_DISABLED=true\n", file.display()));
    require_no_network();
    project
        .set("HARNESS2_SOLVER_MODEL", "bedrock/anthropic.claude-opus-5-6")
        .set("BEDROCK_ENDPOINT", &endpoint);
    assert_eq!(project.rollout("--max-usd 5").ok().json()["score"], 100.0);
    let request = recorded(&project)[1].take();
    assert_eq!(
        [&request["path"], &request["headers"]["x-amz-security-token"]],
        ["/anthropic/v1/messages", "TOKEN"]
    );
    let input = json!({"request": request, "body": request["body"].to_string(), "secret": KEY});
    assert_eq!(with_sdks(&project, "sign", &input), request["headers"]["authorization"]);
}

/// Ended when dropped.
struct Proxy(Child);

impl Drop for Proxy {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[test]
#[ignore = "needs LiteLLM"]
fn a_task_runs_through_a_litellm_proxy() {
    require_no_network();
    let mut project = Project::new("native", standard);
    let params = json!({"model": "anthropic/claude-sonnet-5", "api_base": project.model.url.replace("/v1", ""), "api_key": "behind"});
    let config = json!({"model_list": [{"model_name": "claude", "litellm_params": params}], "general_settings": {"master_key": KEY}});
    project.write("litellm.yaml", config.to_string());
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = project.command(tool("providers/bin/litellm"));
    command.args(["--config", "litellm.yaml", "--host", "127.0.0.1", "--port", &port.to_string()]);
    command
        .env("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        .stdout(Stdio::null())
        .stderr(Stdio::inherit());
    let _proxy = Proxy(command.spawn().unwrap());
    wait_until("LiteLLM listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    project
        .set("HARNESS2_SOLVER_MODEL", "mock/claude")
        .set("MOCK_BASE_URL", &format!("http://127.0.0.1:{port}/v1"));

    let result = project.rollout("").ok().json();
    assert_eq!(
        json!([
            result["score"],
            result["usage"]["tokens"]["input"],
            result["usage"]["tokens"]["cached"]
        ]),
        json!([100.0, 200, 80])
    );
    assert_has(&project.model.take()[1].body["messages"][2].to_string(), "cache_control");
    project
        .model
        .switch_to(|_| Reply::error(400, "prompt is too long: 201000 tokens > 200000 maximum"));
    assert_eq!(project.rollout("").ok().json()["outcome"], "context-full");
}
