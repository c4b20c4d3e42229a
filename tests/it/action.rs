//! The steps of the GitHub Action, on a local repository and with a stand-in for GitHub's comments.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::extract::{Path as Route, State};
use axum::routing::{get, patch};
use axum::{Json, Router};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::support::project::{KEY, Ran};
use crate::support::sections::{self, HARM, HELP, shell};
use crate::support::*;

type Comments = Arc<Mutex<Vec<Value>>>;

fn serve(comments: Comments) -> String {
    let list = async |State(all): State<Comments>| Json(all.lock().unwrap().clone());
    let add = async |State(all): State<Comments>, Json(new): Json<Value>| {
        let mut all = all.lock().unwrap();
        let id = all.len();
        all.push(json!({"id": id, "body": new["body"], "user": {"type": "Bot"}, "author_association": "NONE"}));
        Json(())
    };
    let edit =
        async |State(all): State<Comments>, Route(id): Route<usize>, Json(new): Json<Value>| {
            all.lock().unwrap()[id]["body"] = new["body"].clone();
            Json(())
        };
    let routes = Router::new()
        .route("/repos/a/b/issues/7/comments", get(list).post(add))
        .route("/repos/a/b/issues/comments/{id}", patch(edit))
        .with_state(comments);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || runtime.block_on(axum::serve(listener, routes).into_future()));
    url
}

/// Runs the steps as a new runner would, for a pull request from the repository `head`. Gives the job's status.
fn job(project: &Project, api: &str, head: u32) -> i32 {
    let root = env!("CARGO_MANIFEST_DIR");
    let action: Value =
        serde_saphyr::from_str(&project.read(format!("{root}/action.yml"))).unwrap();
    let commits =
        shell(project, "rm -rf ../temp; mkdir -p ../temp ../cache; git rev-parse base HEAD^2");
    let [base, tip] = [0, 1].map(|place| commits.lines().nth(place));
    let request = json!({"number": 7, "head": {"sha": tip, "repo": {"id": head}}, "base": {"sha": base, "repo": {"id": 1}}});
    project.write("../temp/event.json", json!({"pull_request": request}).to_string());
    let temp = project.path("../temp").canonicalize().unwrap().display().to_string();
    let defaults = action["inputs"].as_object().unwrap().iter();
    let mut values = HashMap::<_, _>::from_iter(defaults.map(|(name, it)| {
        (format!("inputs.{name}"), it["default"].as_str().unwrap_or("5").to_owned())
    }));
    values.insert("inputs.settings".to_owned(), format!("\r\nMOCK_API_KEY = {KEY}\r\n"));
    values.insert("runner.temp".to_owned(), temp.clone());
    let expression = Regex::new(r"\$\{\{ (.*?) \}\}").unwrap();
    for step in action["runs"]["steps"].as_array().unwrap() {
        let fill = |text: &Value| {
            let of = |found: &Captures| values.get(&found[1]).cloned().unwrap_or_default();
            expression.replace_all(text.as_str().unwrap(), of).into_owned()
        };
        if step["if"]
            .as_str()
            .is_some_and(|test| !values.contains_key(test.trim_start_matches("always() && ")))
        {
            continue;
        }
        let script = match step["uses"].as_str() {
            Some("actions/cache/restore@v4") => format!("cp -r ../cache/. {temp}"),
            Some("actions/cache/save@v4") => {
                let paths = fill(&step["with"]["path"]).replace(&temp, ".");
                format!("cd {temp}; cp -r --parents {paths} ../cache || true")
            }
            Some(_) => continue,
            None => fill(&step["run"]),
        };
        project.write("../temp/output", "");
        let mut command = project.command("bash");
        command
            .args(["-ec", &script])
            .envs(step["env"].as_object().into_iter().flatten().map(|(name, it)| (name, fill(it))));
        command.envs([
            ("GITHUB_ACTION_PATH", root),
            ("GITHUB_API_URL", api),
            ("GITHUB_REPOSITORY", "a/b"),
            ("RUNNER_TEMP", &temp),
        ]);
        for (name, file) in [
            ("GITHUB_EVENT_PATH", "event.json"),
            ("GITHUB_OUTPUT", "output"),
            ("GITHUB_STEP_SUMMARY", "summary"),
        ] {
            command.env(name, format!("{temp}/{file}"));
        }
        let ran = Ran::from(command.output().unwrap());
        assert_lacks(&ran.stderr, "Traceback");
        if ran.code != Some(0) {
            return ran.code.unwrap();
        }
        for (name, value) in
            project.read("../temp/output").lines().filter_map(|line| line.split_once('='))
        {
            values.insert(
                format!("steps.{}.outputs.{name}", step["id"].as_str().unwrap()),
                value.to_owned(),
            );
        }
    }
    0
}

#[test]
fn it_keeps_one_comment_pays_for_the_base_once_and_runs_nothing_of_a_fork() {
    let (mut project, comments) = (sections::project(6, HELP), Comments::default());
    project
        .set("MOCK_API_KEY", "")
        .put_on_path(Path::new(env!("CARGO_BIN_EXE_harness2")).parent().unwrap());
    shell(&project, "git config user.name a; git config user.email a@a.test; git branch base");
    let api = serve(Arc::clone(&comments));
    let push = |instructions: &str, head: u32| {
        project.write("AGENTS.md", instructions);
        shell(
            &project,
            "git commit -qam change --allow-empty; git branch -f tip; git checkout -q --detach base; git merge -q --no-ff --no-edit tip",
        );
        (
            job(&project, &api, head),
            project.model.begun(Role::Solver),
            comments.lock().unwrap().len(),
        )
    };
    let latest = || comments.lock().unwrap()[0]["body"].as_str().unwrap().to_owned();
    assert_eq!(push(HELP, 1), (0, 0, 0));
    assert_eq!(push(HARM, 2), (0, 0, 0));
    assert_eq!(push(HARM, 1), (4, 12, 1));
    assert_has(&latest(), "did worse");
    assert_has(&project.model.requests()[0].headers["authorization"], KEY);
    assert_eq!(push(&format!("{HELP} Be kind."), 1), (0, 18, 1));
    assert_has(&latest(), "is not shown to differ");
    assert_eq!(push(HELP, 1), (0, 18, 1));
    assert_has(&latest(), "nothing that the agent loads has changed");
    assert_eq!(shell(&project, &format!("grep -rl {KEY} ../cache || true")), "");
}
