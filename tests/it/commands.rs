//! The commands around a run, and what they say to wrong input.

use std::fs;

use serde_json::json;

use crate::support::project::Ran;
use crate::support::*;

#[test]
fn init_makes_a_project_that_is_ready_and_overwrites_nothing() {
    let project = Project::empty("native", standard);
    project.harness2("init").ok().says("Copied 24 example tasks");
    project.harness2("check").ok().says("Ready: custom on native, 24 tasks");
    project.write(".env", "# mine\n");
    project.harness2("init").ok().says("Kept ./.env");
    assert_eq!(project.read(".env"), "# mine\n");
}

#[test]
fn check_lists_every_problem_at_once() {
    let mut project = Project::empty("native", standard);
    project.set("HARNESS2_SOLVER_MODEL", "deepseek/m").set("HARNESS2_SOLVER_EFFORT", "huge");
    let ran = project.set("HARNESS2_JOB", "2").harness2("check").exits(1);
    assert_eq!(ran.stdout.matches("FAIL: ").count(), 3);
    ran.says("no task folder")
        .says("DEEPSEEK_API_KEY")
        .says("is `huge`")
        .says("did you mean HARNESS2_JOBS?");
}

#[test]
#[ignore = "needs Pi"]
fn check_says_that_pi_needs_a_newer_node() {
    let mut project = Project::new("pi", standard);
    project.harness2("setup custom --substrate pi").ok().says("Nothing to install");
    project.harness2("check --substrate pi").ok().says("Ready: custom on pi");
    project
        .set("PATH", "/nowhere")
        .harness2("check --substrate pi")
        .exits(1)
        .says("Pi needs Node.js 22.19 or later");
}

#[test]
#[ignore = "needs Pi"]
fn pi_can_use_the_users_own_login() {
    let mut project = Project::new("pi", standard);
    let provider =
        json!({"baseUrl": project.model.url, "api": "openai-completions", "models": [{"id": "m"}]});
    project.write("login/models.json", json!({"providers": {"mine": provider}}).to_string());
    project.write("login/auth.json", r#"{"mine": {"type": "api_key", "key": "saved-secret"}}"#);
    project.write("login/AGENTS.md", "PRIVATE-NOTES");
    project.set("HARNESS2_PI_AGENT_DIR", "login").set("HARNESS2_SOLVER_MODEL", "mine/m");
    project.run("").ok().says("1,760 tokens");
    assert_eq!(project.scores(), [1.0]);
    for request in project.model.requests() {
        assert_eq!(request.headers["authorization"], "Bearer saved-secret");
        assert_lacks(&request.system, "PRIVATE-NOTES");
    }
    project.model.switch_to(script::base_runs("SOLVE; cat $PI_CODING_AGENT_DIR/auth.json"));
    project.run("--seed 2").ok();
    assert_has(project.model.of(Role::Solver)[1].last_result(), "saved-secret");
    files_under(&project.path("runs"))
        .iter()
        .for_each(|file| assert_lacks(&project.read(file), "saved-secret"));
    project.model.switch_to(|_| Reply::error(401, "expired"));
    project.run("--seed 1").exits(1).says("log in with `pi`");
}

#[test]
fn setup_can_show_its_steps_without_taking_them() {
    let project = Project::empty("native", standard);
    project.harness2("setup custom --substrate pi --dry-run").ok().says("pi-coding-agent@1.3.0");
    assert!(files_under(&project.path("..")).is_empty());
    project.harness2("check --substrate pi").exits(1).says("harness2 setup custom --substrate pi");
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_files() {
    let mut project = Project::new("native", standard);
    project.write("harness2.toml", "jobs = 5");
    project.run("--dry-run").ok().says("--jobs 5");
    project.write(".env", "\u{feff}\r\nexport HARNESS2_JOBS = '6' # six\r\n");
    project.run("--dry-run").ok().says("--jobs 6");
    project.set("HARNESS2_JOBS", "7").run("--dry-run").ok().says("--jobs 7");
    project.run("--dry-run --jobs 8").ok().says("--jobs 8");
}

#[test]
fn a_split_divides_the_tasks_and_is_never_overwritten() {
    let project = Project::empty("native", standard);
    (1..=5).for_each(|number| project.add_task(&format!("writing/t{number}")));
    project.harness2("split --output split.json").ok().says("2 train and 3 test");
    project.harness2("split --output split.json --seed 1").exits(1).says("exists");
    let tasks = |part| {
        project.run(&format!("--dry-run --json --split {part} --split-file split.json")).json()["tasks"].clone()
    };
    assert_eq!(tasks("train"), json!(["writing/t2", "writing/t5"]));
    assert_eq!(tasks("test"), json!(["writing/t1", "writing/t3", "writing/t4"]));
}

#[test]
fn a_command_that_reads_a_run_takes_the_latest_that_fits() {
    let project = Project::new("native", standard);
    project.harness2("report").exits(1).says("there is no run");
    project.run("--k 1").ok();
    project.run("--k 2 --seed 3").ok();
    project
        .harness2("report")
        .exits(1)
        .says("harness2 judge --bench custom --substrate native --k 2 --seed 3");
    project.harness2("judge --k 1").ok().says("books/a (agg1)");
    assert_eq!(project.harness2("report --k 1 --json").ok().json()["lines"][0]["score"], 100.0);
    project.harness2("judge --k 3").exits(1).says("it has: ");
}

#[test]
fn wrong_input_is_named() {
    let project = Project::new("native", standard);
    for (flags, code, words) in [
        ("--k 0", 2, "from 1 to 64"),
        ("--mode fast", 2, "use parallel, sequential"),
        ("--subset web", 2, "no subsets"),
        ("--only-domains tax", 1, "the domains are books"),
        ("--split train", 1, "--split needs --split-file"),
    ] {
        project.run(flags).exits(code).says(words);
    }
    project.write("custom_tasks/books/a/TASK.md", b"caf\xe9");
    project.run("").exits(1).says("TASK.md` is not UTF-8");
    project.write("custom_tasks/books/a/TASK.md", "x".repeat(5 << 20));
    project.run("").exits(1).says("at most 4 MB");
    project.write("custom_tasks/books/a/TASK.md", "Fine.");
    fs::create_dir(project.path("../.git")).unwrap();
    project.run("").exits(1).says("lies in the git repository");
    assert!(project.model.requests().is_empty());
}

#[test]
fn a_slip_in_a_models_name_is_pointed_out() {
    let mut project = Project::new("native", |_| Reply::error(404, "no such model"));
    let url = project.model.url.clone();
    project.set("HARNESS2_SOLVER_MODEL", "antropic/claude-haiku-4-5");
    project.harness2("check").exits(1).says("did you mean anthropic?");
    project.set("HARNESS2_SOLVER_MODEL", "anthropic/claude-haiku-45");
    project.harness2("setup custom").ok().says("harness2 key set anthropic");
    project.set("ANTHROPIC_BASE_URL", &url);
    let likely = "did you mean anthropic/claude-haiku-4-5?";
    project.run("--dry-run --max-usd 1").ok().says("needs the price").says(likely);
    project.harness2("check --live").exits(1).says("no such model").says(likely);
}

#[test]
fn a_misnamed_or_misplaced_file_is_pointed_out() {
    let mut project = Project::empty("native", standard);
    project.write("custom_tasks/memo.md", "Write a memo.");
    project.write(".env.txt", "HARNESS2_JOBS=2");
    project.harness2("check").exits(1).says("a loose file is no task").says("rename it to `.env`");
    project.write("custom_tasks/books/b/TASK.md.txt", "Add up.");
    project.write("custom_tasks/books/c/TASK.md", "Add up.");
    project.write("custom_tasks/books/c/Check.py", b"\xff\xfep\0");
    project.run("--dry-run").ok().says("must be named TASK.md").says("`books/c` is not UTF-8");
    project.set("HARNESS2_LAB_DIR", "nowhere");
    project.harness2("--bench lab --dry-run").exits(1).says("`nowhere/tasks` does not exist");
    project.write("rules.yaml", "\n");
    project.harness2("agent rules --rules rules.yaml").ok().says("`rules.yaml` is empty");
}

#[test]
fn each_harness2_name_is_its_command() {
    let project = Project::empty("native", standard);
    for (shim, command) in [
        (env!("CARGO_BIN_EXE_harness2-setup"), "setup"),
        (env!("CARGO_BIN_EXE_harness2-check"), "check"),
        (env!("CARGO_BIN_EXE_harness2-judge"), "judge"),
        (env!("CARGO_BIN_EXE_harness2-report"), "report"),
        (env!("CARGO_BIN_EXE_harness2-export"), "export"),
    ] {
        let ran = Ran::from(project.command(shim).arg("--help").output().unwrap());
        ran.ok().says(&format!("Usage: harness2 {command}"));
    }
}
