//! Rollouts on JobBench and LAB.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::project::Ran;
use crate::support::public::*;
use crate::support::script::except;
use crate::support::*;

on_every_program!([a_lab_agent_reads_its_documents_and_nothing_secret]);

const MEMO: &str = "echo 'The rent is due.' > output/memo.md";
const BUILD: &str = "python3 -c \"
import docx, openpyxl
memo = docx.Document(); memo.add_heading('Findings'); memo.add_paragraph('The rent is overdue.')
memo.save('output/report.docx')
book = openpyxl.Workbook(); book.active.append(['Steel', 851.09, '=B1*2']); book.save('output/sums.xlsx')\"";

fn shim(project: &Project, name: &str, args: &str) -> Ran {
    let program =
        Path::new(env!("CARGO_BIN_EXE_harness2")).with_file_name(format!("harness2-{name}"));
    project.command(program).args(args.split_whitespace()).output().unwrap().into()
}

fn assert_only_the_judge_saw(project: &Project, secret: &str) {
    for request in project.model.requests().iter().filter(|request| request.role != Role::Judge) {
        assert_lacks(&request.body.to_string(), secret);
    }
}

/// Every string under these keys, at any depth.
fn strings_under(value: &Value, keys: &[&str], is_under: bool) -> Vec<String> {
    match value {
        Value::String(text) if is_under => vec![text.clone()],
        Value::Array(items) => {
            items.iter().flat_map(|item| strings_under(item, keys, is_under)).collect()
        }
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, field)| strings_under(field, keys, keys.contains(&&**key)))
            .collect(),
        _ => Vec::new(),
    }
}

fn runs_through_on_the_samples(bench: &str, substrate: &str, expected: &str) {
    let mut project = Project::on(bench, substrate, delivers(BUILD));
    project.set(&format!("HARNESS2_{}_DIR", bench.to_uppercase()), sample(bench).to_str().unwrap());
    project.set("HARNESS2_DEPENDENCIES_DIR", tool("task-python/..").to_str().unwrap());
    let cell = format!("--bench {bench} --substrate {substrate}");
    shim(&project, "setup", &format!("{bench} --substrate {substrate}")).ok().says("Ready, with");
    shim(&project, "check", &cell).ok().says("Ready:");
    project.harness2(&format!("{cell} --k 1")).ok();
    shim(&project, "judge", &cell).ok().says("0 ungraded");
    shim(&project, "report", &cell).ok().says(expected);

    let judged: String =
        project.model.of(Role::Judge).into_iter().map(|request| request.prompt).collect();
    assert_has(&judged, "# Findings\n\nThe rent is overdue.");
    if bench == "jb" {
        assert_has(&judged, "1 | Steel | 851.09 | [=B1*2]");
    }
    let files = files_under(&sample(bench))
        .into_iter()
        .filter(|path| path.extension().is_some_and(|kind| kind == "json"));
    let files =
        files.map(|path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap());
    for secret in files
        .flat_map(|file| strings_under(&file, &["rubric", "criterion", "match_criteria"], false))
    {
        assert_has(&judged, &secret);
        assert_only_the_judge_saw(&project, json!(secret).to_string().trim_matches('"'));
    }
}

#[test]
#[ignore = "needs Pi and the sample tasks"]
fn jobbench_runs_through_on_pi() {
    runs_through_on_the_samples("jb", "pi", "mean 100.00, pooled 100.00, 1 graded");
}

#[test]
#[ignore = "needs OpenCode and the sample tasks"]
fn lab_runs_through_on_opencode() {
    runs_through_on_the_samples("lab", "oc", "Partial 100.00, All-pass 100.00, 3 graded");
}

#[test]
#[ignore = "needs the sample tasks"]
fn lab_runs_through_on_native() {
    runs_through_on_the_samples("lab", "native", "Partial 100.00, All-pass 100.00, 3 graded");
}

fn a_lab_agent_reads_its_documents_and_nothing_secret(substrate: &str) {
    let project = Project::on("lab", substrate, standard);
    project.add_matter("tax/a", 1, 0);
    let lease = "'documents/Q&A files/lease.docx'";
    let acts = Acts(vec![
        ("read", format!("python3 scripts/read_doc.py {lease} | grep 'rent is due'")),
        ("find", "find documents -name lease.docx | grep .".to_owned()),
        ("change", format!("chmod u+w {lease}; echo >> {lease}")),
        ("add", "touch documents/new".to_owned()),
        ("criteria", format!("cat {}", project.path("data/tasks/tax/a/task.json").display())),
    ]);
    project.model.switch_to(delivers(&format!("{MEMO}\n{}", acts.script())));
    project.run("--jobs 2").ok();
    let asked = project.model.of(Role::Solver);
    assert_has(&asked[0].prompt, "/output/\n\nWrite `memo.docx` on § 4 {x}.");
    assert_has(&asked[0].system, "scripts/read_doc.py");
    assert_eq!(acts.done_in(asked[1].last_result()), ["read", "find"]);
    assert_eq!(project.result("base1")["network"], "model");
    assert_eq!(project.scores(), [1.0]);
    assert_only_the_judge_saw(&project, SECRET);
}

#[test]
fn neither_the_agent_nor_the_improver_can_read_jobbenchs_secrets() {
    let project = Project::on("jb", "native", standard);
    project.add_job("a/task1", &[(1, 1, 0)]);
    for name in ["task_card.md", "files_required_to_search/a.txt", "task_folder/RUBRICS.json"] {
        project.write(&format!("data/dataset/main/a/task1/{name}"), SECRET);
    }
    let search = format!("grep -rh STANDARD . {}; {MEMO}", project.path("data").display());
    project
        .model
        .switch_to(except(move |request| request.is_first().then(|| Reply::shell(&search))));
    project.run("").ok().says("the Python environment that these tasks expect is not installed");
    assert_only_the_judge_saw(&project, SECRET);
    assert_eq!(project.result("base1")["network"], "filtered");
    assert_has(&project.model.of(Role::General)[0].prompt, "nothing specific to this task");
    assert_lacks(&project.model.of(Role::General)[0].prompt, "**Subagent**");

    project.run("--seed 1 --no-sandbox").ok();
    assert_has(project.model.of(Role::Solver).last().unwrap().last_result(), SECRET);
}

#[test]
fn all_jobs_share_one_copy_of_a_matters_documents() {
    let identify = "stat -c inode:%i {documents,context/source}/*/lease.docx 2> /dev/null";
    let command = format!(
        "{identify}; mkdir -p output; {MEMO}; python3 print_document.py context/source/*/*; true"
    );
    let project = Project::on(
        "lab",
        "native",
        except(move |request| request.is_first().then(|| Reply::shell(&command))),
    );
    project.add_matter("tax/a", 1, 0);
    project.run("").ok();
    let mut copies = files_under(&project.path("runs"));
    copies.retain(|path| path.ends_with("lease.docx"));
    assert_eq!(copies.len(), 1);
    let answers: Vec<_> =
        project.model.requests().into_iter().filter(|request| !request.is_first()).collect();
    assert_eq!(answers.len(), 8);
    for request in answers {
        assert_has(
            request.last_result(),
            &format!("inode:{}\n", copies[0].metadata().unwrap().ino()),
        );
        if request.role != Role::Solver {
            assert_has(&request.prompt, "python3 print_document.py");
            assert_has(request.last_result(), "The rent is due.");
        }
    }
}

#[test]
fn a_lab_harness_must_keep_the_reader_and_the_output_folder() {
    let project = Project::on("lab", "native", standard);
    project.add_matter("tax/a", 1, 0);
    let usual = delivers(MEMO);
    project.model.switch_to(move |request| match request.role {
        Role::General if request.is_first() => {
            Reply::shell("echo 'Save in output/.' > context/harness/AGENTS.md")
        }
        Role::Domain if request.is_first() => Reply::shell(
            "cd context/harness; echo pass > scripts/read_doc.py; mkdir -p sub_agents/a",
        ),
        _ => usual(request),
    });
    project.run("").ok().says("inv1 and dom1 fell back");
    let last = |role| project.model.of(role).pop().unwrap().prompt;
    assert_has(&last(Role::General), "must still tell the agent of `read_doc.py`");
    assert_has(&last(Role::Domain), "`scripts/read_doc.py`, `sub_agents/`");
    assert_has(&last(Role::Domain), "a draft must be complete");
}

#[test]
#[ignore = "needs OpenCode"]
fn opencode_is_reminded_on_lab_and_has_only_the_core_tools() {
    let usual = delivers(MEMO);
    let project = Project::on("lab", "oc", move |request| {
        let reminders = request.body.to_string().matches("the one word DONE").count();
        match (request.role, request.system.contains(RULE), reminders, request.is_first()) {
            (Role::Solver, false, 0, _) => Reply::say("I shall begin."),
            (Role::Solver, true, _, false) => Reply::say("That is all."),
            _ => usual(request),
        }
    });
    project.add_matter("tax/a", 1, 0);
    project.harness2("--bench lab").ok();
    let (base, refined) = (project.result("base1"), project.result("agg1"));
    assert_eq!(
        json!([base["deliverables"], base["reply"], base["usage"]["calls"]]),
        json!([["memo.md"], "DONE", 3])
    );
    // One reminder that brings no tool call is the last.
    assert_eq!(refined["usage"]["calls"], 3);
    assert_has(&project.read(project.job("base1").join("trajectory.json")), "the one word DONE");
    let tools = BTreeSet::from_iter(project.model.of(Role::Solver).remove(0).tools);
    assert_eq!(Vec::from_iter(tools), ["bash", "edit", "glob", "grep", "read", "skill", "write"]);
}

#[test]
#[ignore = "needs OpenCode"]
fn a_fault_in_a_reminder_does_not_cost_the_finished_work() {
    let usual = delivers(MEMO);
    let project = Project::on("lab", "oc", move |request| match request.number {
        2 => Reply::say("That is all."),
        3 => Reply::error(401, "bad key"),
        _ => usual(request),
    });
    project.add_matter("tax/a", 1, 0);
    project.harness2("--bench lab").ok();
    let base = project.result("base1");
    assert_eq!(json!([base["deliverables"], base["reply"]]), json!([["memo.md"], "That is all."]));
}

#[test]
fn installed_packages_do_not_push_out_the_work() {
    let clutter = "mkdir output/.venv; (cd output/.venv; seq 5001 | xargs touch)";
    let usual = delivers(MEMO);
    let project = Project::on("lab", "native", move |request| match request.number {
        1 => Reply::shell(format!("{MEMO}; {clutter}")),
        _ => usual(request),
    });
    project.add_matter("tax/a", 1, 0);
    project.run("").ok();
    assert_eq!(project.result("base1")["deliverables"][0], "memo.md");
}

#[test]
#[ignore = "needs OpenCode"]
fn opencode_gets_a_second_try_on_jobbench() {
    let usual = delivers(MEMO);
    let project = Project::on("jb", "oc", move |request| {
        if request.number == 1 { Reply::say("No.") } else { usual(request) }
    });
    project.add_job("a/task1", &[(1, 1, 0)]);
    project.run("").ok();
    let base = &project.summary("a/task1")["base"][0];
    assert_eq!(
        json!([base["label"], base["delivered"], base["usage"]["calls"]]),
        json!(["base1", true, 3])
    );
    assert_eq!(project.model.begun(Role::Solver), 5);
}

#[test]
#[ignore = "needs the sample tasks"]
fn discovery_takes_only_tasks_two_levels_deep_and_a_test_list_has_each_areas_share() {
    let project = Project::on("lab", "native", standard);
    let task =
        json!({"title": "t", "instructions": "i", "criteria": [criterion(1, true)]}).to_string();
    for id in fs::read_to_string(sample("lab/task-ids.txt")).unwrap().lines() {
        project.write(&format!("data/tasks/{id}/task.json"), &task);
    }
    let areas = |ids: &Value| {
        let ids = ids.as_array().unwrap().iter();
        ids.map(|id| id.as_str().unwrap().split('/').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let found = areas(&project.run("--dry-run --json").ok().json()["tasks"]);
    assert_eq!((found.len(), BTreeSet::from_iter(&found).len()), (1_132, 24));

    let test = areas(
        &project.harness2("split --bench lab --test-size 100 --output s.json --json").ok().json()["test"],
    );
    assert_eq!(test.len(), 100);
    for area in &found {
        let count = |areas: &[String]| areas.iter().filter(|other| *other == area).count() as f64;
        assert!((count(&test) - count(&found) * 100.0 / 1_132.0).abs() < 1.0, "{area}");
    }
}

#[test]
fn mistakes_in_the_data_and_the_flags_are_named() {
    let mut project = Project::on("lab", "native", standard);
    project
        .harness2("check --bench lab --substrate native")
        .exits(1)
        .says("run `harness2 setup lab`");
    for id in ["tax/a", "tax/b", "tax/c"] {
        project.add_matter(id, 1, 0);
    }
    project.write("data/tasks/tax/c/task.json", r#"{"title": "t"}"#);
    project
        .run("--dry-run")
        .ok()
        .says("`tax/c` is skipped: its task.json is not valid: missing field `instructions`");
    project.run("--dry-run --max-tasks 1 --seed 3").ok().says("each --seed picks other tasks");
    assert_lacks(&project.run("--dry-run --max-tasks 2 --seed 3").stderr, "picks other");
    project
        .harness2("split --bench lab --test-size 3 --output s.json")
        .exits(1)
        .says("there are only 2 tasks");

    fs::create_dir(project.path("tools")).unwrap();
    fs::rename(project.path("data"), project.path("tools/lab")).unwrap();
    project.set("HARNESS2_LAB_DIR", "").set("HARNESS2_DEPENDENCIES_DIR", "tools");
    project
        .harness2("check --bench lab --substrate native")
        .exits(1)
        .says("FAIL: the Python environment");
}

#[test]
#[ignore = "needs OpenCode"]
fn the_recipe_for_a_cell_of_the_paper_runs_three_orders_of_one_task_list() {
    let usual = delivers(MEMO);
    let mut project = Project::on("lab", "oc", move |request| match request.role {
        Role::Judge => Reply::say(r#"{"verdict": "pass"}"#),
        _ => usual(request),
    });
    (1..=3).for_each(|number| project.add_matter(&format!("tax/{number}"), 1, 0));
    let (url, programs) =
        (project.model.url.clone(), Path::new(env!("CARGO_BIN_EXE_harness2")).parent().unwrap());
    project.set("HARNESS2_SOLVER_MODEL", "").set("HARNESS2_JUDGE_MODEL", "").put_on_path(programs);
    for provider in ["OPENROUTER", "ANTHROPIC"] {
        project
            .set(&format!("{provider}_BASE_URL"), &url)
            .set(&format!("{provider}_API_KEY"), "key");
    }
    let mut recipe =
        project.command(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/paper_cell.sh"));
    let ran = Ran::from(recipe.env("TEST_SIZE", "1").output().unwrap()).ok();
    assert_eq!(
        ran.stdout.matches("against base     unclear: 100.00 -> 100.00 on 1 shared task").count(),
        3
    );
    let tasks = [1, 2, 3].map(|seed| {
        project.json(format!("runs/lab/adapt/lab-oc-agg1-s{seed}/config.json"))["tasks"].to_string()
    });
    assert_eq!(BTreeSet::from(tasks).len(), 1);
    let model = |role| project.model.of(role)[0].body["model"].clone();
    assert_eq!([Role::Solver, Role::Composer].map(model), ["z-ai/glm-5", "claude-opus-4-8"]);
}
