//! Programs on a model of another wire format, the bridge, and saved logins.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::conformance::one_rollout;
use crate::support::project::{KEY, Ran};
use crate::support::script::base_runs;
use crate::support::*;

fn works_on(substrate: &str, wires: &[&str]) {
    for wire in wires {
        let mut project = Project::new(substrate, standard);
        let result = one_rollout(project.set("MOCK_WIRE", wire), "", standard);
        let seen =
            json!([result["outcome"], result["deliverables"], result["usage"]["tokens"]["input"]]);
        assert_eq!(seen, json!(["finished", ["total.txt"], 200]), "{wire}");
    }
}

#[test]
fn chat_completions_reach_every_other_wire() {
    works_on("cmd", &["responses", "anthropic", "gemini"]);
}

#[test]
#[ignore = "needs Codex"]
fn codex_works_on_every_wire() {
    works_on("cx", &["responses", "anthropic", "gemini"]);
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_code_works_on_every_wire() {
    works_on("cc", &["responses", "anthropic", "gemini"]);
}

#[test]
#[ignore = "needs OpenCode and DeepSeek Harness"]
fn streamed_chat_completions_reach_another_wire() {
    works_on("oc", &["anthropic"]);
    works_on("dsh", &["gemini"]);
}

/// Ended when dropped.
struct Bridge {
    child: std::process::Child,
    settings: Vec<(String, String)>,
}

impl Bridge {
    fn start(project: &Project) -> Self {
        let mut child = project.command(env!("CARGO_BIN_EXE_harness2-bridge")).spawn().unwrap();
        let lines =
            BufReader::new(child.stdout.take().unwrap()).lines().take(3).map(Result::unwrap);
        let settings = lines.map(|line| {
            line.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).unwrap()
        });
        Self { settings: settings.collect(), child }
    }

    /// The status and the body.
    fn post(&self, project: &Project, key: &str, body: &Value) -> String {
        let code = "import sys, urllib.request as u\n\
            try: r = u.urlopen(u.Request(sys.argv[1] + '/responses', sys.argv[3].encode(), {'authorization': 'Bearer ' + sys.argv[2]}))\n\
            except u.HTTPError as error: r = error\nprint(r.status, r.read().decode())";
        Ran::from(
            project
                .command("python3")
                .args(["-c", code, &self.settings[0].1, key, &body.to_string()])
                .output()
                .unwrap(),
        )
        .ok()
        .stdout
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).ok();
        self.child.wait().ok();
    }
}

#[test]
fn the_bridge_serves_responses_to_those_with_its_key_and_keeps_its_settings() {
    let project = Project::empty("native", standard);
    let bridge = Bridge::start(&project);
    let (key, question) = (bridge.settings[1].1.clone(), json!({"input": "Hello."}));
    assert!(
        bridge.post(&project, "wrong", &question).starts_with("401")
            && project.model.requests().is_empty()
    );
    assert_has(&bridge.post(&project, &key, &question), r#""text":"OK""#);
    assert_has(
        &bridge.post(&project, &key, &json!({"input": "Hello.", "stream": true})),
        "event: response.output_text.delta",
    );
    project.model.switch_to(|request| {
        match (request.body["max_tokens"].as_u64(), request.body.to_string().contains("image_url"))
        {
            (Some(5_000..), _) => Reply::error(400, "max_tokens is too large"),
            (_, true) => Reply::error(400, "unknown variant `image_url`"),
            _ => standard(request),
        }
    });
    let picture = json!([{"role": "user", "content": [{"type": "input_image", "image_url": "data:image/png;base64,AA"}]}]);
    assert!(
        bridge
            .post(&project, &key, &json!({"input": picture, "max_output_tokens": 9_000}))
            .starts_with("200")
    );
    assert_has(&project.model.requests().pop().unwrap().prompt, "cannot see images");
    assert!(bridge.post(&project, &key, &json!([])).starts_with("400"));
    project.model.switch_to(|_| Reply::error(400, "maximum context length"));
    assert_has(
        &bridge.post(&project, &key, &json!({"input": "Hello.", "stream": true})),
        "context_length_exceeded",
    );
    project.model.switch_to(|_| Reply::error(401, &format!("bad key {KEY}")));
    let refusal = bridge.post(&project, &key, &question);
    assert!(refusal.contains("set MOCK_API_KEY") && !refusal.contains(KEY), "{refusal}");

    let saved = project.path("../home/.local/share/harness2/dependencies/codex/bridge.json");
    assert_eq!(saved.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    project.harness2("bridge").exits(1).says("cannot listen on port");
    let settings = bridge.settings.clone();
    drop(bridge);
    assert_eq!(Bridge::start(&project).settings, settings);
}

#[test]
#[ignore = "needs Codex"]
fn codex_works_through_the_bridge_with_the_settings_that_it_prints() {
    let (mut project, elsewhere) =
        (Project::new("cx", standard), Project::empty("native", standard));
    let bridge = Bridge::start(&elsewhere);
    for (name, value) in &bridge.settings {
        project.set(name, value);
    }
    assert_eq!(one_rollout(&project, "", standard)["deliverables"], json!(["total.txt"]));
    assert_eq!(
        (elsewhere.model.of(Role::Solver).len(), project.model.of(Role::Solver).len()),
        (2, 0)
    );
}

fn lends_a_login_without_its_refresh_token(
    substrate: &str,
    provider: &str,
    setting: &str,
    file: &str,
    login: Value,
) {
    let mut project = Project::new(substrate, standard);
    let url =
        project.model.url.trim_end_matches(if substrate == "cc" { "/v1" } else { "" }).to_owned();
    project.write(&format!("login/{file}"), login.to_string());
    ["AGENTS.md", "CLAUDE.md"]
        .iter()
        .for_each(|name| project.write(&format!("login/{name}"), "PRIVATE-NOTES"));
    project.set(setting, "login").set(&format!("{}_BASE_URL", provider.to_uppercase()), &url);
    project
        .set("HARNESS2_SOLVER_MODEL", &format!("{provider}/m"))
        .set("HARNESS2_IMPROVER_MODEL", "mock/m");
    let look = format!(
        "SOLVE; env; cat ~/.codex/auth.json {}; true",
        project.path("login").join(file).display()
    );
    let result = one_rollout(&project, "", base_runs(&look));
    assert_eq!(
        json!([result["outcome"], result["usage"]["tokens"]["input"]]),
        json!(["finished", 200])
    );
    for request in project.model.of(Role::Solver) {
        assert_eq!(request.headers["authorization"], "Bearer saved-access-token");
        ["PRIVATE-NOTES", "saved-refresh-token"]
            .iter()
            .for_each(|secret| assert_lacks(&request.body.to_string(), secret));
    }
    files_under(&project.path("runs"))
        .iter()
        .for_each(|file| assert_lacks(&project.read(file), "saved-access-token"));
    assert_eq!(project.json(format!("login/{file}")), login);
    project.write(&format!("login/{file}"), "");
    project.harness2(&format!("check --substrate {substrate}")).exits(1).says("holds no login");
}

#[test]
#[ignore = "needs Codex"]
fn codex_can_use_the_users_login() {
    // Unsigned, with the claims {"exp":9999999999}.
    let id_token = "e30.eyJleHAiOjk5OTk5OTk5OTl9.c2ln";
    let tokens = json!({"id_token": id_token, "access_token": "saved-access-token", "refresh_token": "saved-refresh-token", "account_id": "a"});
    let login = json!({"tokens": tokens, "last_refresh": jiff::Timestamp::now()});
    lends_a_login_without_its_refresh_token(
        "cx",
        "openai",
        "HARNESS2_CODEX_HOME",
        "auth.json",
        login,
    );
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_code_can_use_the_users_login() {
    let login = json!({"claudeAiOauth": {"accessToken": "saved-access-token", "refreshToken": "saved-refresh-token"}});
    lends_a_login_without_its_refresh_token(
        "cc",
        "anthropic",
        "HARNESS2_CLAUDE_CONFIG_DIR",
        ".credentials.json",
        login,
    );
}

#[test]
#[ignore = "needs Codex"]
fn codex_works_with_a_model_that_it_gives_one_free_text_tool() {
    let mut project = Project::new("cx", standard);
    let result = one_rollout(
        project.set("HARNESS2_SOLVER_MODEL", "mock/gpt-6.1-sol"),
        "",
        |request| {
            let code = "text((await tools.exec_command({cmd: 'echo 12 | tee output/total.txt | rev'})).output);";
            if request.is_first() {
                Reply::call("exec", json!({"input": code}))
            } else {
                Reply::say("Done.")
            }
        },
    );
    assert_eq!(result["deliverables"], json!(["total.txt"]));
    assert_has(&project.read(project.job("base1").join("trajectory.json")), "21\\n");
    let last = project.model.of(Role::Solver).pop().unwrap();
    assert!(
        last.body["prompt_cache_key"].is_string()
            && last.body.get("prompt_cache_options").is_none()
    );
}
