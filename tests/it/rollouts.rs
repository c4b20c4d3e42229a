//! `harness2 rollout`, and what every rollout finds in its workspace.

use serde_json::json;

use crate::support::project::{Ran, TASK};
use crate::support::script::{base_runs, except};
use crate::support::*;

const ROLLOUT: &str = "rollout --task books/a";

#[test]
fn a_rollout_is_scored_and_is_run_afresh_each_time() {
    let project = Project::new("native", standard);
    project.write("careful/AGENTS.md", RULE);
    let line = format!("{ROLLOUT} --harness careful --json");
    let [first, second] = [(); 2].map(|()| project.harness2(&line).ok().json());
    assert_eq!(project.model.begun(Role::Solver), 2);
    assert_ne!(first["trajectory"], second["trajectory"]);
    assert_eq!(
        json!(["task", "score", "outcome", "reason", "error"].map(|key| &first[key])),
        json!([TASK, 100.0, "finished", "total 12", null])
    );
    assert_eq!([&second["usage"]["calls"], &second["bill"]["total"]["calls"]], [2, 2]);
    let trajectory = project.json(first["trajectory"].as_str().unwrap());
    assert_has(&trajectory["steps"].to_string(), "amounts.txt");
    assert_eq!(project.read(format!("{}/total.txt", first["output"].as_str().unwrap())), "12\n");

    project.harness2(ROLLOUT).ok().says("books/a: score 0.").says("total 15");
    assert!(project.model.requests().iter().all(|request| request.role == Role::Solver));
}

#[test]
fn many_rollout_commands_run_at_once() {
    let project = Project::new("native", standard);
    project.write("careful/AGENTS.md", RULE);
    project.write("careful/scripts/sum.py", "print(12)\n");
    let line = format!("{ROLLOUT} --harness careful --json");
    let children = [(); 5].map(|()| project.prepare(&line).spawn().unwrap());
    assert_eq!(children.map(|child| Ran::of(child).ok().json()["score"].clone()), [100.0; 5]);
    assert_eq!(project.model.begun(Role::Solver), 5);
}

#[test]
fn a_fault_or_a_missing_check_gives_no_score() {
    let project = Project::new("native", |_| Reply::error(400, "the request is malformed"));
    let line = format!("{ROLLOUT} --max-retries 0 --json");
    let scored = project.harness2(&line).exits(2).json();
    assert_eq!(json!([scored["score"], scored["outcome"]]), json!([null, null]));
    assert_has(scored["error"].as_str().unwrap(), "malformed");

    project.model.switch_to(standard);
    project.write("custom_tasks/books/a/check.py", "import no_such_library");
    let scored = project.harness2(&line).exits(2).json();
    assert_eq!(json!([scored["score"], scored["outcome"]]), json!([null, "finished"]));
    assert_has(scored["error"].as_str().unwrap(), "no_such_library");

    std::fs::remove_file(project.path("custom_tasks/books/a/check.py")).unwrap();
    assert_eq!(project.harness2(&line).ok().json()["score"], json!(null));
    project.harness2(ROLLOUT).ok().says("no score").says("HARNESS2_JUDGE_MODEL is not set");
}

#[test]
fn a_task_without_a_check_is_rated_by_the_judge() {
    let mut project = Project::new("native", standard);
    std::fs::remove_file(project.path("custom_tasks/books/a/check.py")).unwrap();
    project.set("HARNESS2_JUDGE_MODEL", "mock/judge");
    let scored = project.harness2(&format!("{ROLLOUT} --json")).ok().json();
    assert_eq!(json!([scored["score"], scored["reason"]]), json!([80.0, "Sound."]));
}

#[test]
fn a_rollout_keeps_to_its_cap_and_a_wrong_id_costs_nothing() {
    let mut project = Project::new("native", except(|_| Some(Reply::shell("date +%N"))));
    project.harness2("rollout --task a").exits(1).says("the nearest are").says(TASK);
    assert!(project.model.requests().is_empty());

    // A reply costs a cent.
    project.write("harness2.toml", "[prices.\"mock/m\"]\ninput = 0\noutput = 1000");
    project.set("MOCK_OUTPUT_TOKENS", "10");
    project.harness2(&format!("{ROLLOUT} --max-usd 0.035")).exits(3);
    assert!((1..=3).contains(&project.model.requests().len()));
}

#[test]
fn a_rule_on_the_task_folder_holds_for_the_other_path_too() {
    let write = json!({"path": "files/amounts.txt", "content": "0"});
    let project = Project::new(
        "native",
        except(move |it| it.is_first().then(|| Reply::call("write_to_file", write.clone()))),
    );
    let rule = "{category: inputs, pattern: '^task_folder/', severity: block, reason: READ-ONLY}";
    project.write("strict/AGENTS.md", RULE);
    project.write("strict/guardrails.yaml", format!("rules: [{rule}]"));
    project.harness2(&format!("{ROLLOUT} --harness strict")).ok();
    assert_has(project.model.take()[1].last_result(), "READ-ONLY");
}

#[test]
fn a_tasks_files_are_found_by_both_paths_and_the_assignment_is_relative() {
    let both = "cat files/amounts.txt task_folder/files/amounts.txt > output/both.txt; pwd";
    let project = Project::new("native", base_runs(both));
    let scored = project.harness2(&format!("{ROLLOUT} --json")).json();
    let output = scored["output"].as_str().unwrap();
    assert_eq!(project.read(format!("{output}/both.txt")), "10\n-3\n5\n".repeat(2));
    let last = project.model.take().pop().unwrap();
    assert!(last.prompt.starts_with("Do the task in task_folder/TASK.md\n"), "{}", last.prompt);
    let workspace = last.last_result().lines().find(|line| line.starts_with('/')).unwrap();
    assert_lacks(&last.prompt, workspace);
}
