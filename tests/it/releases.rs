//! The program against what earlier releases have stored.

use std::fs::{self, File};
use std::path::Path;

use serde_json::json;

use crate::support::*;

fn unpacked(archive: &str) -> Project {
    let project = Project::empty("native", |_| Reply::error(401, "nothing may be paid for again"));
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(archive);
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(path).unwrap()));
    archive.unpack(project.path("")).unwrap();
    project
}

/// `tests/fixtures/make.sh` says what the archive holds.
#[test]
fn what_release_0_1_stored_opens_whole_and_is_not_paid_for_again() {
    let mut project = unpacked("release-0.1.tar.gz");
    let then = project.json("report.json");
    project.harness2("--bench custom --mode both").ok().says("2 done");
    ["judge", "judge --bases"].iter().for_each(|line| drop(project.harness2(line).ok()));
    let now = project.harness2("report --json").json();
    for figure in [
        "/lines/0/against_base/refined",
        "/lines/1/against_base/base",
        "/lines/0/harnesses",
        "/bill/total",
    ] {
        assert_eq!(now.pointer(figure).unwrap(), then.pointer(figure).unwrap(), "{figure}");
    }
    project.harness2("report --html page.html").ok();
    project.harness2("export --task books/a --to again").ok();
    assert_eq!(
        project.json("again/harness2.json")["fingerprint"],
        project.json("exported/harness2.json")["fingerprint"]
    );
    assert_eq!(
        project.harness2("eval --harness exported --json").json()["pairs"][0]["scores"],
        json!([1.0, 0.0])
    );
    project.harness2("work plan.yaml --workspace site").ok().says("2 of 2 steps done");
    assert!(project.model.take().is_empty());

    project.model.switch_to(standard);
    project.set("HARNESS2_CUSTOM_SEED", "exported").harness2("check").ok();
    let stored =
        fs::read_dir(project.path("agent-data/projects")).unwrap().next().unwrap().unwrap().path();
    project.harness2("agent --data-dir moved -p hi").ok();
    let own = fs::read_dir(project.path("moved/projects")).unwrap().next().unwrap().unwrap().path();
    fs::remove_dir_all(&own).and_then(|()| fs::rename(stored, &own)).unwrap();
    project.harness2("agent --data-dir moved --resume -p more").ok();
    assert_eq!(project.model.take().pop().unwrap().prompt, "Remember this.");
}

/// `tests/fixtures/make-improve.sh` says what the archive holds.
/// A record may have gained fields.
fn has_all_of(now: &serde_json::Value, then: &serde_json::Value) -> bool {
    match then {
        serde_json::Value::Object(fields) => {
            fields.iter().all(|(name, it)| now.get(name).is_some_and(|ours| has_all_of(ours, it)))
        }
        serde_json::Value::Array(items) => now.as_array().is_some_and(|ours| {
            ours.len() == items.len() && ours.iter().zip(items).all(|(a, b)| has_all_of(a, b))
        }),
        _ => now == then,
    }
}

#[test]
fn what_improve_stored_in_release_0_1_opens_whole_and_is_not_paid_for_again() {
    let project = unpacked("release-0.1-improve.tar.gz");
    project.harness2("report --html page.html").ok();
    project.harness2("status").ok();
    for (line, stored) in
        [("improve --to again --json", "improve.json"), ("eval --harness best --json", "eval.json")]
    {
        let (then, now) = (project.json(stored), project.harness2(line).ok().json());
        assert_eq!(then["verdict"], "better");
        for (field, value) in then.as_object().unwrap().iter().filter(|(key, _)| *key != "harness")
        {
            assert!(
                has_all_of(&now[field], value),
                "{field} of {line}: {} lacks some of {value}",
                now[field]
            );
        }
        assert_eq!(now["harness"]["score"], then["harness"]["score"]);
    }
    assert_eq!(project.read("again/AGENTS.md"), project.read("best/AGENTS.md"));
    let learned = project.json("best/harness2.json")["tasks"].clone();
    let task = learned.as_object().unwrap().values().next().unwrap().as_str().unwrap();
    project.harness2(&format!("export --variant improve --task {task} --to adopted")).ok();
    assert_has(&project.read("adopted/AGENTS.md"), RULE);
    assert!(project.model.take().is_empty());

    assert_has(&project.read("mine/AGENTS.md"), RULE);
    project.harness2("apply --undo --to mine").ok();
    assert_eq!(project.read("mine/AGENTS.md"), "Use tabs.\n");
}

#[test]
fn a_run_of_release_0_1_goes_on_under_its_own_conditions_and_a_new_run_does_not() {
    let project = unpacked("release-0.1.tar.gz");
    project.model.switch_to(standard);
    project.add_task("books/c");
    project.harness2("--bench custom --mode both").ok().says("3 done");
    let prompts = || {
        let solvers = project.model.take().into_iter().filter(|it| it.role == Role::Solver);
        Vec::from_iter(solvers.map(|request| request.prompt))
    };
    let old = prompts();
    assert!(!old.is_empty());
    assert!(old.iter().all(|it| it.starts_with("Do the task in /") && it.contains("books/c")));

    project.harness2("--bench custom --variant new --max-tasks 1").ok();
    let new = prompts();
    assert!(!new.is_empty() && new.iter().all(|it| it.starts_with("Do the task in task_folder/")));
}

#[test]
fn what_release_0_1_stored_is_not_reused_under_other_conditions() {
    for flags in ["--deadline 99", "--allow-read exported", "--network model"] {
        let project = unpacked("release-0.1.tar.gz");
        project.model.switch_to(standard);
        let verdict =
            project.harness2(&format!("eval --harness exported --json {flags}")).ok().json();
        assert_eq!(
            project.model.begun(Role::Solver),
            2 * verdict["pairs"].as_array().unwrap().len()
        );
        project.model.take();
        project.harness2("eval --harness exported").ok();
        assert!(project.model.take().is_empty());
    }
}
