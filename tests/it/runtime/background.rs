//! Tasks, shells and subagents.

use super::*;

fn task(action: &str, id: &str, text: &str) -> Reply {
    call("manage_task", json!({"action": action, "id": id, "text": text}))
}

#[test]
fn a_command_runs_in_the_background_or_in_a_shell_that_stays() {
    let (project, sleeper) = (project(), Sleeper::new());
    project.write("deep/build/a", "");
    let background =
        |command: &str| call("run_command", json!({"command": command, "background": true}));
    let in_shell = |command: &str| call("run_command", json!({"command": command, "shell": "a"}));
    does(
        &project,
        "",
        &[
            (background("read line; echo got $line; exit 4"), "Started as task-1"),
            (background(&format!("{}; sleep 600", sleeper.command())), "Started as task-2"),
            (task("input", "task-1", "rm -r deep"), "Blocked by a guardrail"),
            (task("input", "task-1", "it"), ""),
            (task("wait", "task-1", ""), "Exit code 4."),
            (task("list", "", ""), "Running:\ntask-2"),
            (task("stop", "task-2", ""), "It was stopped."),
            (in_shell("cd deep; export WORD='kept word'"), "Exit code 0"),
            (in_shell("echo \"$WORD in ${PWD##*/}\"; false"), "Exit code 1.\nkept word in deep"),
            (in_shell("cd ../../home"), "Exit code 0"),
            (in_shell("touch a"), "outside the workspace"),
            (in_shell("exit 3"), "The shell has ended"),
            (in_shell("echo \"new $WORD.\""), "new ."),
            (Reply::shell("sleep 600 & echo $! > pid"), "Exit code 0"),
            (Reply::shell("kill $(< pid) || exit 9; kill -9 $PPID"), "its sandbox was ended"),
            (Reply::shell("echo back"), "back"),
            (call("schedule", json!({"prompt": "x", "cron": "* * * * *"})), "no use for cron"),
        ],
    );
    assert_has(&project.model.take().pop().unwrap().results[3..5].concat(), "got it");
    assert!(!sleeper.is_alive());
}

#[test]
fn subagents_are_defined_messaged_and_held_to_their_parents_rules() {
    let project = project();
    project.write("data/a", "");
    let invoke = |task: &str, background: bool| {
        call("invoke_subagent", json!({"name": "clerk", "task": task, "background": background}))
    };
    let manage =
        |action: &str, id: &str| call("manage_subagents", json!({"action": action, "id": id}));
    does(
        &project,
        "",
        &[
            (
                call(
                    "define_subagent",
                    json!({"name": "clerk", "description": "Files things.", "instructions": "You are a clerk."}),
                ),
                "Defined",
            ),
            (invoke("run rm -r data", false), "Blocked by a guardrail (files)"),
            (
                call(
                    "send_message",
                    json!({"to": "clerk-1", "message": r#"call send_message {"to": "parent", "message": "Psst."}"#}),
                ),
                "at work",
            ),
            (manage("wait", "clerk-1"), "Heard: Sent."),
            (invoke("hang", true), "clerk-2 is at work"),
            (manage("list", ""), "Idle: clerk-1: run rm -r data\nAt work: clerk-2"),
            (manage("stop", "clerk-2"), "It was stopped."),
            (invoke("run sleep 0.5; echo late", true), "clerk-3 is at work"),
        ],
    );
    let requests = project.model.take();
    let whole = requests.last().unwrap().body.to_string();
    assert!(
        whole.contains("A message from clerk-1: Psst.") && whole.contains("has ended. Heard: late"),
        "{whole}"
    );
    let clerk =
        requests.iter().find(|request| request.system.contains("You are a clerk.")).unwrap();
    assert!(!clerk.tools.contains(&"invoke_subagent".to_owned()));
    assert_eq!(audit(&project)[2]["agent"], "clerk-1");
}

#[test]
fn a_subagent_spends_its_parents_budget() {
    let project = Project::empty("native", |request| match request.prompt.as_str() {
        "Go." => call("invoke_subagent", json!({"task": "Count."})),
        _ => Reply::Costing(4000, Reply::shell(format!("echo {}", request.results.len())).into()),
    });
    let ran = project
        .harness2("agent -p Go. --json --max-tokens 40k")
        .exits(3)
        .says("Stopped at the budget");
    let last: Value = serde_json::from_str(ran.stdout.lines().last().unwrap()).unwrap();
    let spent = last["usage"]["tokens"]["input"].as_u64().unwrap()
        + last["usage"]["tokens"]["output"].as_u64().unwrap();
    assert!((20_000..=40_000).contains(&spent), "{spent}");
    let asked = project.model.take().len();
    project.harness2("agent -p more --resume --max-tokens 30k").exits(3);
    assert!(asked > 3 && project.model.take().is_empty());
}
