//! `harness2 mine logs`, on logs that the agent programs write.

use std::process::Command;

use serde_json::{Value, json};

use crate::repositories::shell;
use crate::support::project::Ran;
use crate::support::script::except;
use crate::support::*;

const SECRETS: [&str; 4] = [
    concat!("ghp", "_16C7e42F292c6912E7710c838347"),
    "s3cr3t-pw",
    "onlyindotenv",
    "in-a-file-9f8e7d",
];

fn in_repository(substrate: &str) -> Project {
    let project = Project::empty(substrate, standard);
    for dir in ["repo", "repo-two"] {
        project.write(&format!("{dir}/sums.py"), "def total(numbers):\n    return 0\n");
        project.write(&format!("{dir}/.gitignore"), ".env\n");
        project.commit_all(dir);
    }
    project.write("repo/.env", format!("DB_PASS={}\nOTHER={}\n", SECRETS[2], SECRETS[3]));
    project
}

/// The user's own agent program, set to work in `dir` on `request`, in a new session or in the last one.
fn agent(project: &Project, dir: &str, request: &str, goes_on: bool) -> Command {
    let (url, name) = (&project.model.url, project.substrate.as_str());
    let program = [("cc", "claude"), ("cx", "codex"), ("pi", "pi"), ("oc", "opencode")]
        .into_iter()
        .find(|it| it.0 == name);
    let mut command =
        project.command(tool(&format!("{name}/node_modules/.bin/{}", program.unwrap().1)));
    let go_on = goes_on.then_some("--continue");
    match name {
        "cc" => command
            .envs([("ANTHROPIC_BASE_URL", url.trim_end_matches("/v1")), ("ANTHROPIC_API_KEY", "k")])
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .args(["--allowedTools", "Bash,Read", "--permission-mode", "dontAsk", "-p"])
            .args(go_on),
        "cx" => {
            let provider = format!(
                "[model_providers.m]\nname = 'm'\nbase_url = '{url}'\nwire_api = 'responses'\n"
            );
            let quiet = "[features]\nplugins = false\napps = false\n";
            project.write(
                "../home/.codex/config.toml",
                format!("model = 'm'\nmodel_provider = 'm'\n{provider}{quiet}"),
            );
            command
                .args(["exec", "--dangerously-bypass-approvals-and-sandbox"])
                .args(["resume", "--last"].iter().filter(|_| goes_on))
        }
        "pi" => {
            let provider = json!({"baseUrl": url, "apiKey": "k", "api": "openai-completions", "models": [{"id": "m"}]});
            project.write(
                "../home/.pi/agent/models.json",
                json!({"providers": {"m": provider}}).to_string(),
            );
            command.env("PI_OFFLINE", "1").args(["--model", "m/m", "-p"]).args(go_on)
        }
        _ => {
            let provider = json!({"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url}, "models": {"m": {}}});
            let quiet = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS"]
                .map(|it| (format!("OPENCODE_DISABLE_{it}"), "1"));
            let config = json!({"provider": {"m": provider}}).to_string();
            command
                .envs(quiet)
                .env("npm_config_offline", "true")
                .env("OPENCODE_CONFIG_CONTENT", config);
            command.args(["run", "--auto", "--title", "t", "-m", "m/m"]).args(go_on)
        }
    };
    project.write("request.txt", request);
    command.stdin(std::fs::File::open(project.path("request.txt")).unwrap());
    command.current_dir(project.path(dir)).env("PWD", project.path(dir));
    command
}

fn logs_become_tasks_without_their_secrets(substrate: &str) {
    let mut project = in_repository(substrate);
    let file = project.path("repo/sums.py");
    project.model.switch_to(move |request| {
        let tool =
            ["Read", "read"].into_iter().find(|name| request.tools.iter().any(|tool| tool == name));
        let key = if request.system.contains("opencode") {
            "filePath"
        } else if tool == Some("Read") {
            "file_path"
        } else {
            "path"
        };
        match (request.results.len(), tool) {
            _ if request.tools.is_empty() || request.prompt.contains("ELSEWHERE") => {
                Reply::say("Done.")
            }
            (0, Some(tool)) => Reply::call(tool, json!({key: file})),
            (0, None) => Reply::shell("cat sums.py"),
            (1, _) => Reply::shell("cat .env"),
            _ => Reply::say("Done."),
        }
    });
    let say = |dir, request: &str, goes_on| {
        Ran::from(agent(&project, dir, request, goes_on).output().unwrap()).ok()
    };
    let [token, password, known, _] = SECRETS;
    let first = shell(&project, "git -C repo rev-parse HEAD");
    say(
        "repo",
        &format!("Make total add up. Use {token} and postgres://me:{password}@db/x."),
        false,
    );
    say("repo", &format!("No, refunds count too. Log in with {known}."), true);
    say("repo-two", "ELSEWHERE, do other work.", false);
    project.write("repo/sums.py", "UNCOMMITTED = 1\n");
    say("repo", "Rename the constant.", false);
    say("repo", &format!("Always use lower case. API_TOKEN={password}"), true);
    shell(&project, "cd repo; sleep 1; echo later >sums.py; git commit -qam later");

    let mined = project.harness2("mine logs repo --json").ok().json();
    let tasks = mined["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|id| format!("custom_tasks/{}", id.as_str().unwrap()));
    let (clean, dirty): (Vec<_>, Vec<_>) =
        tasks.partition(|dir| project.read(format!("{dir}/TASK.md")).starts_with("Make"));
    let task = &clean[0];
    assert_eq!(
        project.read(format!("{task}/TASK.md")),
        "Make total add up. Use [redacted] and postgres://me:[redacted]@db/x.\n"
    );
    assert_has(
        &project.read(format!("{task}/CRITERIA.md")),
        "\n- No, refunds count too. Log in with [redacted].\n",
    );
    assert_has(&project.read(format!("{task}/task.toml")), first.trim());
    assert_eq!(mined["candidates"], 2);
    // Only OpenCode keeps the files that were not committed.
    if substrate == "oc" {
        assert_has(&project.read(format!("{}/start.diff", dirty[0])), "+UNCOMMITTED = 1");
    } else {
        assert_eq!(mined["dropped"], json!({"no_start": 1}));
        assert_has(
            &project.read("custom_tasks/CORRECTIONS.md"),
            "- Always use lower case. API_TOKEN=[redacted]",
        );
    }
    assert_eq!(project.harness2("mine logs repo --json").ok().json()["added"], json!([]));

    project.model.switch_to(except(|request| {
        request.starts(Role::Solver).then(|| Reply::shell("echo >>sums.py"))
    }));
    project.set("HARNESS2_JUDGE_MODEL", "mock/judge");
    let scored =
        project.harness2(&format!("rollout --task {} --json", &task["custom_tasks/".len()..]));
    assert_eq!(scored.ok().json()["score"], 80.0);
    assert_has(&project.model.of(Role::Judge)[0].prompt, "refunds count too");
    assert_lacks(&project.model.of(Role::Solver)[0].body.to_string(), "refunds count too");
    let sent = project.model.requests().into_iter().map(|request| request.body.to_string());
    let stored =
        files_under(&project.path("custom_tasks")).into_iter().map(|path| project.read(path));
    let all = String::from_iter(sent.chain(stored));
    SECRETS.iter().chain(&["ELSEWHERE"]).for_each(|secret| assert_lacks(&all, secret));
}

#[test]
#[ignore = "needs Claude Code"]
fn of_claude_code() {
    logs_become_tasks_without_their_secrets("cc");
}

#[test]
#[ignore = "needs Codex"]
fn of_codex() {
    logs_become_tasks_without_their_secrets("cx");
}

#[test]
#[ignore = "needs Codex"]
fn of_codex_once_it_has_archived_and_compressed_them() {
    let project = in_repository("cx");
    project.model.switch_to(|_| Reply::say("Done."));
    for request in ["Make total add up.", "Describe what total does."] {
        Ran::from(agent(&project, "repo", request, false).output().unwrap()).ok();
    }
    shell(
        &project,
        "cd ../home/.codex; mkdir -p archived_sessions; mv $(ls sessions/*/*/*/* | head -1) archived_sessions
        find *sessions -type f | xargs touch -d '10 days ago'",
    );
    let compressed = || {
        let files = files_under(&project.path("../home/.codex"));
        files.iter().filter(|file| file.to_string_lossy().ends_with(".jsonl.zst")).count()
    };
    let mut later = agent(&project, "repo-two", "Do other work.", false);
    Ran::from(later.args(["--enable", "local_thread_store_compression"]).output().unwrap()).ok();
    assert_eq!(compressed(), 2);
    assert_eq!(project.harness2("mine logs repo --json").ok().json()["candidates"], 2);
}

#[test]
#[ignore = "needs Pi"]
fn of_pi() {
    logs_become_tasks_without_their_secrets("pi");
}

#[test]
#[ignore = "needs OpenCode"]
fn of_opencode() {
    logs_become_tasks_without_their_secrets("oc");
}

#[test]
fn the_corrections_of_a_session_without_a_start_reach_the_improver() {
    let project = in_repository("native");
    project
        .harness2("mine logs repo")
        .exits(1)
        .says("no session was logged")
        .says(".codex/sessions");
    let said = |id: u8, parent: Value, text: &str| json!({"id": id.to_string(), "parentId": parent, "timestamp": "2001-01-01T00:00:00Z", "message": {"role": "user", "content": text}});
    let records = [
        json!({"type": "session", "id": "s", "cwd": project.path("repo")}),
        said(1, Value::Null, "Mend it."),
        said(2, json!("1"), "TAKEN-BACK"),
        said(3, json!("1"), "Never print."),
        said(4, json!("3"), "ok, thanks!"),
    ];
    let log = String::from_iter(records.map(|record| format!("{record}\r\n\n")));
    project.write("../home/.pi/agent/sessions/x/s.jsonl", format!("\u{feff}{log}{{\"cut"));
    project.harness2("mine logs repo").says("1  dropped: its starting state cannot be rebuilt");

    project.add_task("books/a");
    project.model.switch_to(except(|it| {
        it.starts(Role::General).then(|| Reply::shell("cat context/corrections.md"))
    }));
    project.run("").ok();
    let seen = project.model.of(Role::General).pop().unwrap();
    assert_has(&seen.prompt, "`corrections.md`");
    assert!(
        seen.last_result().trim_end().ends_with("Mend it.\n\n- Never print."),
        "{}",
        seen.last_result()
    );
}
