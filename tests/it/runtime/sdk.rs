//! The Rust SDK and its examples.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use harness2::sdk::{Agent, Builder, Error, Event, Policy};

use super::*;

/// Its program is a script that starts harness2 with the project's environment, and none of ours.
fn builder(project: &Project) -> Builder {
    let command = project.prepare("");
    let variables = command
        .get_envs()
        .map(|(name, value)| format!("{}={}", name.display(), value.unwrap().display()));
    let words: Vec<_> = variables.chain([env!("CARGO_BIN_EXE_harness2").to_owned()]).collect();
    let line = shlex::try_join(words.iter().map(String::as_str)).unwrap();
    // A file that this process had open for writing could still be open in another test's child.
    let (path, script) = (
        project.path("../harness2"),
        format!("#!/bin/sh\ncd '{}' && exec env -i {line} \"$@\"\n", project.path("").display()),
    );
    assert!(
        project
            .command("sh")
            .args(["-c", "printf %s \"$1\" > ../harness2", "sh", &script])
            .status()
            .unwrap()
            .success()
    );
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
    Agent::builder().program(path)
}

#[tokio::test]
async fn an_agent_chats_streams_calls_back_and_is_cancelled() {
    let (project, sleeper) = (project(), Sleeper::new());
    let mut agent = builder(&project)
        .instructions("Mind the host.")
        .tool("double", "Doubles.", json!({"type": "object"}), async |arguments| {
            Ok((arguments["n"].as_u64().ok_or("no n")? * 2).to_string())
        })
        .policy("delete_file", Policy::Deny)
        .answer_with(async |_, options| options[0].clone())
        .start()
        .await
        .unwrap();
    assert_eq!(agent.chat(r#"call double {"n": 21}"#).await.unwrap().text, "Heard: 42");
    assert_eq!(agent.chat("call double {}").await.unwrap().text, "Heard: Error: no n");
    assert_has(&agent.chat("run git push --force").await.unwrap().text, "The user said no");
    assert_has(
        &agent.chat(r#"call delete_file {"path": "a"}"#).await.unwrap().text,
        "There is no tool",
    );
    assert_has(
        &agent
            .chat(r#"call ask_question {"question": "?", "options": ["red"]}"#)
            .await
            .unwrap()
            .text,
        "red",
    );
    assert_has(&project.model.take()[0].system, "Mind the host.");

    let mut turn = agent.stream("run sleep 600").await.unwrap();
    assert!(matches!(turn.next().await, Some(Event::Call(call)) if call.tool == "run_command"));
    assert!(matches!(turn.cancel().await, Err(Error::Cancelled)));
    drop(agent.stream("hang").await.unwrap());
    assert!(
        agent
            .chat(r#"call schedule {"prompt": "Ring.", "delay_seconds": 1}"#)
            .await
            .unwrap()
            .is_waiting
    );
    assert_has(&agent.listen().reply().await.unwrap().text, "Ring.");

    // A turn that a timer has started meanwhile is kept apart.
    agent.chat(r#"call schedule {"prompt": "Again.", "delay_seconds": 1}"#).await.unwrap();
    project.model.take();
    wait_until("the timer has rung", || !project.model.requests().is_empty());
    let (mut turn, mut said) = (agent.stream("hello").await.unwrap(), String::new());
    while let Some(event) = turn.next().await {
        if let Event::Text(piece) = event {
            said += &piece;
        }
    }
    assert_eq!(said, "Heard: hello");
    assert_has(&agent.listen().reply().await.unwrap().text, "Again.");

    agent.chat(&format!("run {}", sleeper.command())).await.unwrap();
    wait_until("the command runs", || sleeper.is_alive());
    let (id, spent) = (agent.id().to_owned(), agent.usage());
    agent.close().await;
    assert!(!sleeper.is_alive());
    let resumed = builder(&project).resume(&id).max_tokens(spent.input_tokens + 100).start().await;
    assert!(matches!(resumed.unwrap().chat("more").await, Err(Error::OverBudget(_))));
    assert_has(
        &builder(&project).model("nowhere/m").start().await.err().unwrap().to_string(),
        "NOWHERE_BASE_URL",
    );
}

#[tokio::test]
async fn auto_approve_leaves_a_policy_of_asking_alone_and_dropping_ends_the_agent() {
    let (project, sleeper) = (project(), Sleeper::new());
    let agent = builder(&project).set("auto_approve", true).policy("write_to_file", Policy::Ask);
    let mut agent = agent.start().await.unwrap();
    let write = r#"call write_to_file {"path": "a.txt", "content": "x"}"#;
    assert_has(&agent.chat(write).await.unwrap().text, "The user said no");
    agent.chat(&format!("run {}", sleeper.command())).await.unwrap();
    wait_until("the command runs", || sleeper.is_alive());
    drop(agent);
    wait_until("the command is ended", || !sleeper.is_alive());
}

#[tokio::test]
async fn news_that_came_during_a_cancelled_turn_does_not_start_another() {
    let project = project();
    let mut agent = builder(&project).start().await.unwrap();
    project.model.switch_to(|request| match request.results.len() {
        0 => call("schedule", json!({"prompt": "Ring.", "delay_seconds": 1})),
        1 => Reply::shell("sleep 2; touch rung; sleep 600"),
        _ => Reply::say("Done."),
    });
    let turn = agent.stream("Go.").await.unwrap();
    wait_until("the timer has rung", || project.path("rung").exists());
    assert!(matches!(turn.cancel().await, Err(Error::Cancelled)));
    project.model.take();
    agent.chat("Hello.").await.unwrap();
    let [request] = &project.model.take()[..] else { panic!("a turn was not asked for") };
    assert_has(&request.body.to_string(), "Ring.");
    assert_has(&request.latest(), "Hello.");
}

#[test]
#[ignore = "needs the examples, which a whole `cargo test` builds"]
fn the_examples_do_what_they_say() {
    let (mut project, built) =
        (project(), Path::new(env!("CARGO_BIN_EXE_harness2")).parent().unwrap());
    project.put_on_path(built).write("customers/a.txt", "private");
    let run = |example: &str, request: &str, typed: &str| {
        let mut child = project
            .command(built.join("examples").join(example))
            .arg(request)
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
        Ran::of(child).ok()
    };
    run("policy", "run git status", "").says("not a git repository");
    run("policy", "run ls", "").says("The user said no");
    run("policy", r#"call view_file {"path": "customers/a.txt"}"#, "")
        .says("stays on this machine");
    let write = r#"call write_to_file {"path": "a.txt", "content": "x"}"#;
    run("approved_writes", write, "n\n").says("The user said no");
    run("approved_writes", "run touch a.txt", "").says("--allow-write");
    run("approved_writes", write, "y\n").says("Wrote 1 bytes");
    run("logging_and_budget", "call today {}", "").says("call: today").says("Done: Heard: 20");
    project.model.switch_to(|request| {
        Reply::Costing(15_000, Reply::shell(format!("echo {}", request.number)).into())
    });
    run("logging_and_budget", "Count.", "").says("Stopped: ").says("cap of 100,000 tokens");
}
