//! `harness2 work`. A step's task is the command that the scripted model runs for it.

use serde_json::{Value, json};

use crate::support::project::Ran;
use crate::support::*;

fn step_of(request: &Request) -> &str {
    request.prompt.lines().next().unwrap().trim_start_matches("# Step: ")
}

/// Runs what stands between `DO` and `END`; on a later try, that between `THEN` and `END`.
fn worker(request: &Request) -> Reply {
    let task = request.prompt.rsplit("## Your task").next().unwrap();
    let marks: &[_] = if task.contains("## Your last try") { &["THEN ", "DO "] } else { &["DO "] };
    let command = marks.iter().find_map(|mark| task.split_once(mark)?.1.split(" END").next());
    match command.filter(|_| request.is_first()) {
        Some(command) => Reply::shell(command),
        None => Reply::say(format!("Did {}. {}", step_of(request), request.last_result())),
    }
}

fn project(plan: Value) -> Project {
    let project = Project::empty("native", worker);
    project.write("../harness/AGENTS.md", "Be brief.");
    for role in ["coder", "reviewer"] {
        project.write(
            &format!("../harness/sub_agents/{role}/AGENT.md"),
            format!("---\ndescription: A {role}.\n---\nYou are the best {role}."),
        );
    }
    project.write("plan.yaml", format!("{plan:#}"));
    project
}

const WORK: &str = "work plan.yaml --harness ../harness";

fn tries(project: &Project, id: &str) -> Vec<Request> {
    project
        .model
        .requests()
        .into_iter()
        .filter(|request| request.is_first() && step_of(request) == id)
        .collect()
}

#[test]
fn six_steps_with_a_failing_gate_and_a_kill_are_each_done_once() {
    let sleeper = Sleeper::new();
    let adds = |id: &str| format!("DO echo {id} >> log.txt END");
    let project = project(json!({"steps": [
        {"id": "a", "task": adds("a"), "role": "coder"},
        {"id": "b", "task": "DO echo b >> log.txt; echo wrong > b.txt END THEN echo right > b.txt END", "depends_on": ["a"], "gate": "cat b.txt; grep -q right b.txt"},
        {"id": "c", "task": adds("c"), "depends_on": ["a"]},
        {"id": "d", "task": adds("d"), "depends_on": ["b", "c"], "gate": format!("test -e go || {{ {}; sleep 600; }}", sleeper.command())},
        {"id": "e", "task": adds("e"), "depends_on": ["d"]},
        {"id": "f", "task": "DO echo f >> log.txt; rm old.txt; chmod +x b.txt END", "depends_on": ["d"]},
    ]}));
    project.write("log.txt", "start\n");
    project.write("old.txt", "");
    let mut child = project.prepare(WORK).spawn().unwrap();
    wait_until("the gate of d runs", || sleeper.is_alive());
    child.kill().and_then(|()| child.wait()).unwrap();
    wait_until("the gate has ended", || !sleeper.is_alive());
    assert_lacks(&project.read("log.txt"), "d\n");
    project.write("go", "");
    project.harness2(WORK).ok().says("7 of 7 steps done").says("Did review.");
    project.harness2(WORK).ok();

    let mut lines: Vec<_> = project.read("log.txt").lines().map(str::to_owned).collect();
    lines.sort();
    assert_eq!(lines, ["a", "b", "c", "d", "e", "f", "start"]);
    assert_eq!(
        ["a", "b", "c", "d", "e", "f", "review"].map(|id| tries(&project, id).len()),
        [1, 2, 1, 1, 1, 1, 1]
    );
    assert_has(&tries(&project, "b")[1].prompt, "the gate exited with status 1");
    assert_has(&tries(&project, "b")[1].prompt, "<output>\nwrong");
    assert_has(&tries(&project, "a")[0].prompt, "You are the best coder.");
    let review = project.model.take().pop().unwrap();
    assert!(review.prompt.contains("best reviewer") && review.prompt.contains("Did f."));
    assert!(!project.path("old.txt").exists() && !project.path("AGENTS.md").exists());
    assert_ne!(
        std::os::unix::fs::MetadataExt::mode(&project.path("b.txt").metadata().unwrap()) & 0o100,
        0
    );
}

#[test]
fn a_blocked_step_holds_back_only_what_depends_on_it_and_leaves_nothing() {
    let project = project(json!({"steps": [
        {"id": "bad", "task": "DO echo x > half.txt END", "gate": "test -e tool", "priority": 9},
        {"id": "after", "task": "DO touch after.txt END", "depends_on": ["bad"]},
        {"id": "apart", "task": "DO ls -A > apart.txt; echo x > .env; ln -s /etc link; cat node_modules/a >> apart.txt END"},
    ]}));
    project.write(".env", "A=1");
    project.write("node_modules/a", "installed");
    project
        .harness2(&format!("{WORK} --failure-mode fail_fast --jobs 1"))
        .exits(1)
        .says("is to fail fast");
    assert_eq!(tries(&project, "bad").len(), 1);
    let ran = project.harness2(&format!("{WORK} --json")).exits(2);
    let states: Vec<_> =
        ran.json()["steps"].as_array().unwrap().iter().map(|step| step["state"].clone()).collect();
    assert_eq!(states, ["blocked", "blocked", "done", "done"]);
    assert_eq!(project.harness2("status --json").json()["jobs"]["blocked"], 2);
    assert!(
        !project.path("half.txt").exists()
            && !project.path("link").exists()
            && project.read(".env") == "A=1"
    );
    let seen = project.read("apart.txt");
    assert!(
        seen.contains("installed") && !seen.contains(".env") && !seen.contains("runs"),
        "{seen}"
    );

    project.write("tool", "");
    project.harness2(WORK).ok();
    assert_eq!(
        ["bad", "after", "apart", "review"].map(|id| tries(&project, id).len()),
        [2, 1, 1, 2]
    );
}

#[test]
fn steps_that_change_one_file_are_merged_or_sent_back() {
    let edit = |id: &str, line: usize| json!({"id": id, "task": format!("DO sed -i '{line}s/$/ {id}/' list.txt END")});
    let project = project(json!({"steps": [edit("x", 1), edit("y", 1), edit("z", 9)]}));
    project.write("list.txt", "1\n2\n3\n4\n5\n6\n7\n8\n9\n");
    let together = std::sync::Barrier::new(3);
    project.model.switch_to(move |request| {
        if request.number <= 3 {
            together.wait();
        }
        worker(request)
    });
    project.harness2(WORK).ok().says("conflict");
    let list = project.read("list.txt");
    assert!(
        (list.starts_with("1 x y\n") || list.starts_with("1 y x\n")) && list.ends_with("9 z\n"),
        "{list}"
    );
    assert_eq!(tries(&project, "z").len(), 1);
}

#[test]
fn a_retry_hears_of_the_gates_last_words_and_of_edits_that_no_longer_fit() {
    let gate = "grep -q right f || { seq 9000 >&2; echo the test failed; false; }";
    let project = project(json!({"steps": [
        {"id": "a", "task": "DO echo wrong > f END THEN echo right > f END", "gate": gate},
    ]}));
    project.write("f", "old\n");
    project.harness2(&format!("{WORK} --max-retries 0")).exits(2);
    // The gate's verdict stands, and then the file changes under it.
    let mut found = walkdir::WalkDir::new(project.path("runs")).into_iter().flatten();
    let aside = found.find(|entry| entry.file_name().to_string_lossy().contains(".aside")).unwrap();
    let aside = aside.path().to_str().unwrap();
    std::fs::rename(aside, aside.split(".aside").next().unwrap()).unwrap();
    project.write("f", "new\n");
    project.harness2(WORK).ok();
    let prompt = &tries(&project, "a")[1].prompt;
    assert_has(prompt, "9000\nthe test failed");
    assert_has(prompt, "-old\n+wrong");
}

#[test]
fn a_green_gate_does_not_vouch_for_an_agent_that_did_nothing() {
    let project = project(json!({"steps": [{"id": "a", "task": "Build it.", "gate": "true"}]}));
    project.model.switch_to(|_| Reply::say(""));
    project.harness2(WORK).exits(2).says("blocked  a: the agent gave empty replies");
}

#[test]
fn build_output_that_git_ignores_is_no_conflict() {
    let build =
        |id: &str| json!({"id": id, "task": format!("DO echo {id} | tee {id}.c > out.o END")});
    let project = project(json!({"steps": [build("x"), build("y")]}));
    project.write(".gitignore", "*.o\n");
    Ran::from(project.command("git").arg("init").output().unwrap()).ok();
    let together = std::sync::Barrier::new(2);
    project.model.switch_to(move |request| {
        if request.number <= 2 {
            together.wait();
        }
        worker(request)
    });
    project.harness2(WORK).ok();
    assert_eq!(["x", "y"].map(|id| tries(&project, id).len()), [1, 1]);
}

#[test]
fn a_bad_plan_is_refused_before_anything_runs() {
    for (steps, words) in [
        (
            json!([{"id": "a", "task": "t", "depends_on": ["b"]}, {"id": "b", "task": "t", "depends_on": ["a"]}]),
            "a -> b -> a",
        ),
        (
            json!([{"id": "a", "task": "t", "role": "tester"}]),
            "the role `tester`, which is no subagent",
        ),
    ] {
        let project = project(json!({"steps": steps}));
        project.harness2(WORK).exits(1).says(words);
        assert!(project.model.take().is_empty() && !project.path("runs").exists());
    }
}

#[test]
fn the_model_drafts_a_plan_from_requirements_once() {
    let project = project(json!({}));
    project.write("needs.md", "# A greeting\r\n");
    project.model.switch_to(|request| match (step_of(request), request.prompt.contains("was refused: the step `hi` has the role `poet`")) {
        ("# Draft a plan", is_mended) => Reply::say(format!("Here:\n```yaml\nsteps:\n  - id: hi\n    task: DO echo hi > hi.txt END\n    role: {}\n```", if is_mended { "coder" } else { "poet" })),
        _ => worker(request),
    });
    let work =
        |flags: &str| project.harness2(&format!("work needs.md --harness ../harness {flags}"));
    work("--draft").ok().says("hi  as coder");
    assert!(
        project.model.take()[0].prompt.contains("# A greeting") && !project.path("hi.txt").exists()
    );
    work("").ok();
    assert!(project.read("hi.txt") == "hi\n" && tries(&project, "# Draft a plan").is_empty());
    project.write("needs.md", "# A farewell\n");
    work("").exits(1).says("has changed since `needs.plan.yaml`");

    // Through a link, it has one name before its draft and after.
    project.write("real/more.md", "# More\n");
    std::os::unix::fs::symlink("real", project.path("docs")).unwrap();
    project.harness2("work docs/more.md --harness ../harness").ok();
    project.model.take();
    project.harness2("work docs/more.md --harness ../harness").ok();
    assert!(project.model.take().is_empty());
}

#[test]
fn a_folder_that_is_not_writable_fails_one_step_and_nothing_of_it_lands() {
    let project = project(json!({"steps": [
        {"id": "a", "task": "DO echo a > a.txt; echo 2 > locked/f END", "gate": "test ! -e veto"},
        {"id": "b", "task": "DO touch b.txt END"},
    ]}));
    project.write("locked/f", "1");
    let set_mode = |mode| {
        let mode = std::os::unix::fs::PermissionsExt::from_mode(mode);
        std::fs::set_permissions(project.path("locked"), mode).unwrap();
    };
    set_mode(0o555);
    let mut command = project.prepare(WORK);
    if rustix::process::geteuid().is_root() {
        command = project.command("setpriv");
        command
            .args(["--bounding-set=-dac_override", env!("CARGO_BIN_EXE_harness2")])
            .args(WORK.split(' '));
    }
    let ran = Ran::of(command.spawn().unwrap());
    set_mode(0o755);
    ran.exits(2).says("is not writable");
    assert!(!project.path("a.txt").exists() && project.path("b.txt").exists());

    // The gate has passed once, on files that have changed since.
    project.write("veto", "");
    project.harness2(&format!("{WORK} --max-retries 0")).exits(2).says("the gate exited");
    std::fs::remove_file(project.path("veto")).unwrap();
    project.harness2(WORK).ok();
    assert!(project.read("locked/f") == "2\n" && tries(&project, "a").len() == 1);
}

#[test]
fn a_landing_that_was_cut_short_keeps_what_the_user_has_written_since() {
    let project = project(json!({"steps": [{"id": "a", "task": "DO touch mine rest END"}]}));
    project.harness2(WORK).ok();
    let mut found = walkdir::WalkDir::new(project.path("runs")).into_iter().flatten();
    let done = found.find(|entry| entry.path().ends_with("done/a.json")).unwrap().into_path();
    let (mut record, journal) =
        (project.json(&done), done.parent().unwrap().with_file_name("landing"));
    record["earlier"] = json!({"mine": null, "rest": null});
    for (name, content) in
        [("step.json", record.to_string().as_str()), ("files/mine", ""), ("files/rest", "")]
    {
        project.write(journal.join(name).to_str().unwrap(), content);
    }
    std::fs::remove_file(done).and_then(|()| std::fs::remove_file(project.path("rest"))).unwrap();
    project.write("mine", "edited");
    project.harness2(WORK).ok().says("stay as they are: `mine`");
    assert!(project.read("mine") == "edited" && project.path("rest").exists());
}

#[test]
fn what_cannot_land_is_named_and_keys_are_hidden() {
    let project = project(json!({"steps": [
        {"id": "plan", "task": "DO echo >> plan.yaml; sed -i s/x/y/ README.md; mkdir runs; touch runs/new END"},
        {"id": "venv", "task": "DO mkdir -p src/venv; touch src/venv/m.py END THEN touch m.py END", "gate": "find . -name m.py | grep ."},
        {"id": "dirs", "task": "DO mkdir -p data/out; rm -r conf; echo 1 > conf END", "gate": "test -d data/out"},
        {"id": "keys", "task": "DO cat .env.local api/.env api/.env.example > saw.txt END"},
    ]}));
    for (path, content) in [
        (".env.local", "key"),
        ("api/.env", "key"),
        ("api/.env.example", "example"),
        ("real.md", "x"),
        ("conf/a", ""),
        ("node_modules/a", ""),
    ] {
        project.write(path, content);
    }
    std::fs::create_dir(project.path("conf/empty")).unwrap();
    std::os::unix::fs::symlink("real.md", project.path("README.md")).unwrap();
    std::os::unix::fs::symlink("../api", project.path("node_modules/api")).unwrap();
    let plan = project.read("plan.yaml");
    project
        .harness2(WORK)
        .ok()
        .says("do not land: `README.md`, `runs`, `plan.yaml`")
        .says("see old files: `node_modules/api`");
    assert_eq!(
        ["plan.yaml", "conf", "saw.txt"].map(|path| project.read(path)),
        [&plan, "1\n", "example"]
    );
    assert!(project.path("data/out").is_dir() && project.path("README.md").is_symlink());
    assert_eq!(["plan", "dirs"].map(|id| tries(&project, id).len()), [1, 1]);
    assert_has(&tries(&project, "venv")[1].prompt, "ran without them: src/venv.");
}

#[test]
fn steps_may_edit_the_workspaces_own_harness() {
    let project = project(json!({"steps": [
        {"id": "a", "task": "DO echo a >> AGENTS.md END"},
        {"id": "b", "task": "DO echo b >> AGENTS.md END", "depends_on": ["a"]},
        {"id": "c", "task": "DO touch c END", "gate": "false"},
    ]}));
    project.write("AGENTS.md", "Be brief.\n");
    project.harness2("work plan.yaml").exits(2);
    project.harness2("work plan.yaml").exits(2);
    assert_eq!(project.read("AGENTS.md"), "Be brief.\na\nb\n");
    assert_eq!(tries(&project, "c").len(), 2);
}
