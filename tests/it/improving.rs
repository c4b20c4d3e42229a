//! `improve`, on the example tasks.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::project::Ran;
use crate::support::public::writes;
use crate::support::script::{RULE, except, standard};
use crate::support::*;

const LIST_ANSWERS: &str = "import json, verify
tasks = [(id, verify.TASKS / id, solve) for id, solve in verify.SOLVERS.items()]
print(json.dumps([[id, (dir / 'TASK.md').read_text(), *solve(dir / 'files', True), solve(dir / 'files', False)[1]] for id, dir, solve in tasks]))";

/// The agent is careful when `is_careful` says so, given the task and whether its harness has the
/// rule. The selector knows careful work when it sees it.
fn on_examples(is_careful: impl Fn(&str, bool) -> bool + Send + Sync + 'static) -> Project {
    let mut list = Command::new("python3");
    list.args(["-B", "-c", LIST_ANSWERS])
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples"));
    let tasks: Vec<[String; 5]> =
        serde_json::from_value(Ran::from(list.output().unwrap()).ok().json()).unwrap();
    let project = Project::empty(
        "native",
        except(move |request| {
            let seen = request.last_result();
            let task = || tasks.iter().find(|[_, brief, ..]| seen.contains(brief.trim())).unwrap();
            match (request.role, request.results.len()) {
                (Role::Solver, 0) => Some(Reply::shell("cat task_folder/TASK.md")),
                (Role::Solver, 1) => {
                    let [id, _, name, careful, careless] = task();
                    let text = if is_careful(id, request.system.contains(RULE)) {
                        careful
                    } else {
                        careless
                    };
                    Some(Reply::shell(writes(&format!("output/{name}"), text.as_bytes())))
                }
                (Role::Selector, 0) => {
                    Some(Reply::shell("cat context/task.md context/candidates/*.md"))
                }
                (Role::Selector, _) => {
                    let [.., careful, careless] = task().each_ref().map(|text| text.trim());
                    let is_right = |text: &&str| {
                        text.contains(careful)
                            && (careful.contains(careless) || !text.contains(careless))
                    };
                    let id = seen
                        .split("# Candidate ")
                        .skip(1)
                        .find(is_right)
                        .map_or("A", |text| &text[..1]);
                    Some(Reply::say(format!("```choice\n{id}\n```")))
                }
                _ => None,
            }
        }),
    );
    project.harness2("init").ok();
    project
}

fn counts(finding: &Value) -> Value {
    json!(
        ["verdict", "recommended", "held_out", "tasks", "wins", "losses"].map(|key| &finding[key])
    )
}

fn ids(project: &Project, flags: &str, part: &str) -> Vec<String> {
    let plan = project.harness2(&format!("improve --dry-run --json {flags}")).ok().json();
    serde_json::from_value(plan[part].clone()).unwrap()
}

#[test]
fn a_real_gain_is_called_better_and_can_be_applied() {
    let project = on_examples(|_, has_rule| has_rule);
    let (train, test) =
        (ids(&project, "--max-tasks 4", "train"), ids(&project, "--max-tasks 4", "test"));
    assert!(project.model.requests().is_empty());
    let ran = project.harness2("improve --max-tasks 4 --to best").ok();
    assert!(
        ran.stdout
            .starts_with("4 tasks to learn from, 2 to gate on, and 6 held out. That is too few")
    );
    assert!(
        ran.stdout.ends_with("To use it: harness2 apply best --to YOUR_PROJECT\n"),
        "{}",
        ran.stdout
    );
    ran.says("better: 0.00 -> 100.00 on 6 shared tasks").says(&format!("+{RULE}"));
    project.harness2("status").ok().says("Step 2 of 2 (evaluating): 100% done");
    project.harness2("report").exits(1).says("`harness2 report --html` shows it");
    let records = "runs/custom/adapt/custom-native-agg1+improve-guarded";
    let log = project.read(format!("{records}/decisions.jsonl"));
    assert_eq!(log.matches(r#""type":"opened""#).count(), 1, "one runtime serves all steps");
    let learned = project.json("best/harness2.json")["tasks"].clone();
    let learned: Vec<_> =
        learned.as_object().unwrap().values().map(|id| id.as_str().unwrap().to_owned()).collect();
    assert!(
        learned.len() == 6 && learned.iter().all(|id| train.contains(id) && !test.contains(id))
    );

    project.model.take();
    let again = project.harness2("improve --max-tasks 4 --to best --json").ok().json();
    assert_eq!(counts(&again), json!(["better", true, true, 6, 6, 0]));
    assert_eq!(
        project.harness2("eval --harness best --max-tasks 2 --json").ok().json()["p"],
        again["p"]
    );
    assert!(project.model.take().is_empty());
    project.write("mine/AGENTS.md", "Use tabs.\n");
    project.harness2("apply best --to mine").ok();
    assert_has(&project.read("mine/AGENTS.md"), RULE);
    project.write(".env", "HARNESS2_CUSTOM_SEED=best");
    project.harness2("improve --max-tasks 4 --to best").exits(1).says("is the seed");
    project.write(".env", "");
    // With more tasks, as many are held out as ever, and none that was learned from.
    let more = ids(&project, "--max-tasks 5", "test");
    assert!(more.len() == 8 && more.iter().all(|id| !train.contains(id)));
    project.write("best/AGENTS.md", "My own edit.");
    project.harness2("improve --max-tasks 4 --to best").exits(1).says("--force");
}

#[test]
fn a_harmful_harness_is_not_recommended() {
    // The rule helps on the one task that the base fails, and spoils all others.
    let helped = Arc::new(Mutex::new(String::new()));
    let known = Arc::clone(&helped);
    let project = on_examples(move |id, has_rule| has_rule == (id == *known.lock().unwrap()));
    *helped.lock().unwrap() = ids(&project, "--max-tasks 4", "train").remove(3);
    let ran = project.harness2("improve --max-tasks 4").ok().says("gate: 100 -> 0");
    assert_lacks(&ran.stdout, "harness2 apply");
    ran.says("no edit beat the base").says("Keep your harness");
    assert_eq!(project.model.begun(Role::Composer), 1);
}

#[test]
fn a_coin_flip_agent_is_called_unclear() {
    let mut findings = (0..12).map(|seed: u32| {
        let tries = Mutex::new(BTreeMap::<_, u32>::new());
        let project = on_examples(move |id, has_rule| {
            let (mut tries, mut coin) = (tries.lock().unwrap(), DefaultHasher::new());
            let count = tries.entry((id.to_owned(), has_rule)).or_default();
            *count += 1;
            (seed, id, has_rule, *count).hash(&mut coin);
            coin.finish() % 2 == 0
        });
        let finding = project.harness2("improve --json").ok().json();
        assert_eq!(json!([finding["verdict"], finding["recommended"]]), json!(["unclear", false]));
        finding
    });
    // Only some coins let an edit through the gate, and so bring it to the sealed tasks.
    let finding = findings.find(|finding| finding["tasks"] != 0).unwrap();
    assert_eq!(finding["tasks"], 12);
    assert!(finding["more_tasks"].as_u64().unwrap() > 0);
}

#[test]
fn it_stops_early_when_the_base_leaves_no_room() {
    let project = on_examples(|_, _| true);
    project
        .harness2("improve --max-tasks 2")
        .ok()
        .says("a verdict takes at least 6")
        .says("leaves no room");
    assert!(project.model.requests().iter().all(|request| request.role == Role::Solver));
    assert_eq!(project.model.begun(Role::Solver), 2 * 3);

    let check = format!("custom_tasks/{}/check.py", ids(&project, "--max-tasks 2", "train")[1]);
    project.write(&check, "import no_such_library");
    project.harness2("improve --max-tasks 2").exits(2).says("1 task could not be run, scored");

    // Without a check or a judge, the same answer twice may be wrong twice.
    std::fs::remove_file(project.path(&check)).unwrap();
    project.harness2("improve --max-tasks 2").ok().says("gave the same answer twice");
}

#[test]
fn under_a_tight_cap_it_reaches_a_verdict_and_a_killed_one_reaches_the_same() {
    // A reply costs a cent, so a rollout three, and the whole job without a cap about $4.30.
    let priced = || {
        let mut project = on_examples(|_, has_rule| has_rule);
        project.write("harness2.toml", "[prices.\"mock/m\"]\ninput = 0\noutput = 1000");
        project.set("MOCK_OUTPUT_TOKENS", "10");
        project
    };
    let project = priced();
    project.harness2("improve --max-usd 0.5").exits(3).says("at least --max-usd 0.79");
    assert_eq!(project.model.begun(Role::Solver), 1);
    let whole =
        project.harness2("improve --max-usd 1.3 --json").ok().says("The limits cover").json();
    assert_eq!(counts(&whole), json!(["better", true, true, 9, 9, 0]));
    assert!(project.model.requests().len() <= 130);

    let killed = priced();
    for requests in [8, 30, 70] {
        let mut child = killed.prepare("improve --max-usd 1.3 --jobs 1").spawn().unwrap();
        wait_until("it has come so far", || killed.model.requests().len() >= requests);
        child.kill().unwrap();
        Ran::of(child);
    }
    let resumed = killed.harness2("improve --max-usd 1.3 --json").ok().json();
    for field in ["verdict", "held_out", "recommended", "diff", "search"] {
        assert_eq!(resumed[field], whole[field], "{field}");
    }
    // The jobs that the kills cut short are paid for, and may cost the verdict one task.
    assert!(resumed["wins"].as_u64() >= Some(8) && resumed["wins"] == resumed["tasks"]);
    assert!(killed.model.requests().len() <= 130);

    // More money buys more of the evaluation, and no second try at the same held-out tasks.
    project.model.take();
    assert_eq!(project.harness2("improve --max-usd 5 --json").ok().json()["tasks"], 12);
    assert!(project.model.take().iter().all(|request| request.role == Role::Solver));
}

#[test]
fn one_task_under_two_ids_is_too_few() {
    let project = Project::new("native", standard);
    project.add_task("books/twin");
    project.write("custom_tasks/books/twin/TASK.md", project.read("custom_tasks/books/a/TASK.md"));
    project.harness2("improve").exits(1).says("too few");
    assert!(project.model.requests().is_empty());
}
