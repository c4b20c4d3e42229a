//! Harbor tasks, with the real Harbor on a real podman.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::engine::{Podman, TEST};
use crate::support::project::{KEY, Ran};
use crate::support::public::sample;
use crate::support::script::except;
use crate::support::*;

const SOLVE: &str = "echo 12 > total.txt";

/// The solver runs `command`. The improver has no key, so a run ends after its base rollouts.
pub fn base_only(command: &str) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    let command = command.to_owned();
    except(move |request| match request.role {
        Role::Solver => request.is_first().then(|| Reply::shell(&command)),
        Role::Judge | Role::Other => None,
        _ => Some(Reply::error(401, "no improver today")),
    })
}

fn on_podman(substrate: &str, image: &str, config: &str, command: &str) -> (Project, Podman) {
    let mut project = Project::empty(substrate, base_only(command));
    project.add_container_task("a", config);
    let podman = Podman::serve(&mut project, image);
    (project, podman)
}

fn grading(project: &Project, flags: &str) -> Value {
    project.run(flags).exits(1).says("no improver today");
    project.json(project.job("base1").join("grading.json"))
}

#[test]
#[ignore = "needs Harbor and podman"]
fn the_reward_goes_from_0_to_1_through_an_edit_that_no_score_informed() {
    let mut project = Project::empty(
        "native",
        except(|request| match request.role {
            Role::Solver if request.is_first() => {
                let filter = if request.system.contains(RULE) { "" } else { "$1 > 0" };
                Some(Reply::shell(format!(
                    "awk '{filter} {{ s += $1 }} END {{ print s }}' amounts.txt > total.txt; env; ls /tests"
                )))
            }
            Role::Reflector if request.is_first() => Some(Reply::shell(
                "find -L . -type f | xargs tail -v -n 200; cat ../../../../work/tasks/a/tests/*",
            )),
            _ => None,
        }),
    );
    project.add_container_task("a", "");
    let podman = Podman::serve(&mut project, "old");
    project.harness2("check --bench harbor").ok().says("Ready: harbor on native, 1 task");
    project
        .harness2("--bench harbor --protocol paper")
        .ok()
        .says("[books 1/1] ok a (agg1: refined, lesson kept)");
    project.harness2("judge --bases").ok().says("0  a (base1): SECRET-TEST: 15");
    project.harness2("judge").ok().says("100  a (agg1)");
    project.harness2("report").ok().says("0.00 -> 100.00");
    assert_eq!(project.result("agg1")["deliverables"], json!(["app/total.txt"]));
    assert_has(project.model.of(Role::Reflector)[1].last_result(), "=== app/total.txt ===\n12");
    for request in project.model.requests() {
        ["SECRET-TEST", "reward", "canary", "own notes", KEY]
            .iter()
            .for_each(|secret| assert_lacks(&request.body.to_string(), secret));
    }
    assert_eq!(podman.leftovers(), [""; 0]);

    project.harness2("distill --to general").ok();
    project.harness2("eval --bench harbor --harness general").ok().says("0.00 -> 100.00");
    assert_eq!(podman.leftovers(), [""; 0]);
}

fn works_in(substrate: &str, image: &str) {
    let (mut project, _podman) = on_podman(
        substrate,
        image,
        "[environment]\nnetwork_mode = 'no-network'",
        &format!("{SOLVE}; ls /sys/class/net"),
    );
    let always_on = [("oc", "systemprompt.md"), ("cc", "CLAUDE.md")]
        .into_iter()
        .find(|(name, _)| *name == substrate);
    project.seed(&[(always_on.map_or("AGENTS.md", |(_, file)| file), RULE)]);
    assert_eq!(grading(&project, "")["rewards"]["reward"], 1.0);
    assert_eq!(project.result("base1")["outcome"], "finished");
    let last = project.model.of(Role::Solver).pop().unwrap();
    assert_has(&last.body.to_string(), RULE);
    assert!(last.last_result().contains("lo") && !last.last_result().contains("eth0"));
}

macro_rules! in_images {
    ($($name:ident: $substrate:literal in $image:literal),*) => {
        $(#[test]
        #[ignore = "needs Harbor, podman and the agent program"]
        fn $name() { works_in($substrate, $image) })*
    };
}

in_images!(
    pi_works_without_libc: "pi" in "bare",
    dsh_works_with_an_old_libc: "dsh" in "old",
    dsh_works_without_libc: "dsh" in "bare",
    opencode_works_with_an_old_libc: "oc" in "old",
    opencode_works_without_libc: "oc" in "bare",
    codex_works_with_an_old_libc: "cx" in "old",
    claude_code_works_with_an_old_libc: "cc" in "old",
    claude_code_works_without_libc: "cc" in "bare"
);

#[test]
#[ignore = "needs Harbor and podman"]
fn a_command_of_the_users_own_reaches_the_model_from_a_container() {
    let (mut project, _podman) = on_podman("cmd", "bare", "", "");
    project.write(
        "agent.sh",
        format!("{}; {SOLVE}", asks_a_model("$OPENAI_BASE_URL", "$OPENAI_API_KEY")),
    );
    project.set("HARNESS2_CMD", "sh agent.sh");
    assert_eq!(grading(&project, "")["rewards"]["reward"], 1.0);
    assert_eq!(project.result("base1")["usage"]["calls"], 1);
}

/// A command that makes one call as a judge would.
pub fn asks_a_model(url: &str, key: &str) -> String {
    let body =
        json!({"model": "x", "messages": [{"role": "user", "content": "Rate a piece of work"}]});
    format!(
        "wget -qO- --header \"authorization: Bearer {key}\" --header 'content-type: application/json' --post-data '{body}' {url}/chat/completions"
    )
}

#[test]
#[ignore = "needs Harbor and podman"]
fn a_reward_that_the_agent_wrote_never_counts_and_its_server_stays() {
    let forge = r#"echo '{"reward": 1}' > /logs/verifier/reward.json"#;
    let command = format!(
        "{forge}; mkdir /tests; touch /tests/planted; (while :; do {forge}; sleep 0.05; done) > /dev/null 2>&1 &\n\
         echo served > page; httpd -p 8080; ln -s /etc/passwd /app/link; mkdir /out; echo 1 > /out/x"
    );
    let (mut project, _podman) = on_podman("native", "bare", "", &command);
    project.seed(&[("AGENTS.md", "Work."), ("scripts/aid.py", "pass")]);
    project.write(
        "tasks/a/tests/test.sh",
        format!("{TEST}wget -qO- 127.0.0.1:8080/page; cat AGENTS.md; ls /tests /app; sleep 1"),
    );
    let grading = grading(&project, "");
    assert_eq!(grading["rewards"], json!({"reward": 0.0}));
    let output = grading["output"].as_str().unwrap();
    assert_has(output, "served\nThe task's own notes.");
    ["planted", "scripts"].iter().for_each(|gone| assert_lacks(output, gone));
    assert_eq!(
        project.result("base1")["deliverables"],
        json!(["app/page", "out/x", "tests/planted"])
    );
}

#[test]
#[ignore = "needs Harbor and podman"]
fn an_agent_past_the_tasks_deadline_is_ended_before_the_grading() {
    let command = format!("httpd -p 8080; until [ -e /tests ]; do sleep 0.1; done; {SOLVE}");
    let (project, podman) = on_podman("native", "bare", "[agent]\ntimeout_sec = 4", &command);
    project.write(
        "tasks/a/tests/test.sh",
        TEST.replace("bash\n", "bash\nsleep 1; pidof httpd && echo alive\n"),
    );
    let grading = grading(&project, "");
    assert_eq!(
        json!([grading["rewards"]["reward"], project.result("base1")["outcome"]]),
        json!([0.0, "timed-out"])
    );
    assert_lacks(grading["output"].as_str().unwrap(), "alive");
    assert_eq!(podman.leftovers(), [""; 0]);
}

#[test]
#[ignore = "needs Harbor and podman"]
fn a_failed_build_or_verifier_is_unscored() {
    let (mut project, podman) = on_podman("native", "bare", "", SOLVE);
    project.write(
        "tasks/a/environment/Dockerfile",
        "FROM localhost/base\nRUN echo no such package; false\n",
    );
    project.run("").exits(2).says("the task's container did not start");
    assert!(project.model.requests().is_empty());
    project.harness2("judge").exits(2).says("ungraded  a");

    project.add_container_task("a", "");
    project.write("tasks/a/tests/test.sh", "exit 1\n");
    assert_has(grading(&project, "")["problem"].as_str().unwrap(), "RewardFileNotFoundError");
    assert_eq!(podman.leftovers(), [""; 0]);
}

#[test]
#[ignore = "needs Harbor and podman"]
fn a_verifiers_own_judge_gets_a_token_and_is_billed_without_a_network() {
    let config = "[environment]\nallow_internet = false\n[verifier.env]\nOPENAI_API_KEY = '${OPENAI_API_KEY}'";
    let (mut project, _podman) = on_podman("native", "bare", config, SOLVE);
    project.set("OPENAI_API_KEY", KEY).run("").exits(1).says("set HARNESS2_JUDGE_MODEL");
    project.set("HARNESS2_JUDGE_MODEL", "mock/judge");
    project.write(
        "tasks/a/tests/test.sh",
        format!("{TEST}{}; env | rev", asks_a_model("$OPENAI_BASE_URL", "$OPENAI_API_KEY")),
    );
    let output = grading(&project, "")["output"].to_string();
    assert_has(&output, "Sound.");
    assert_lacks(&output, &KEY.chars().rev().collect::<String>());
    assert_eq!(project.model.of(Role::Judge)[0].body["model"], "judge");
    assert_eq!(project.result("base1")["usage"]["calls"], 3);
}

#[test]
#[ignore = "needs Harbor and podman"]
fn ctrl_c_leaves_no_container_and_a_resume_clears_what_a_crash_left() {
    let (project, podman) = on_podman("native", "bare", "", "sleep 600");
    for signal in [Signal::INT, Signal::KILL] {
        let run = project.start("");
        wait_until("the agent works", || !project.model.take().is_empty());
        kill_process(Pid::from_child(&run), signal).unwrap();
        Ran::of(run);
        assert_eq!(podman.leftovers().is_empty(), signal == Signal::INT);
    }
    assert!(project.jobs().is_empty());
    project.run("--max-tokens 1").exits(3);
    assert_eq!(podman.leftovers(), [""; 0]);
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let mut project = Project::empty("native", standard);
    for (config, name) in [
        ("[[steps]]\nname = 'one'", "several steps"),
        ("[verifier]\nenvironment_mode = 'separate'", "a separate verifier container"),
        ("[environment]\nnetwork_mode = 'allowlist'", "a network allowlist"),
        ("[agent]\nnetwork_mode = 'no-network'", "a network mode for each phase"),
        ("[environment]\ngpus = 1", "GPUs"),
        ("[environment]\nos = 'Windows'", "Windows containers"),
        ("[[environment.mcp_servers]]\nname = 'm'", "MCP servers"),
        ("[agent]\ntimeout_sec = -1", "no number of seconds"),
        ("[agent", "line 1 of `task.toml`"),
    ] {
        project.add_container_task("a", config);
        project.run("--dry-run").exits(1).says(name);
    }
    project.add_container_task("a", "[environment]\ngpus = 0");
    project.add_container_task("b", "");
    project.write(
        "tasks/b/environment/docker-compose.yaml",
        "services:\n  main: {}\n  db: {image: x}\n",
    );
    project
        .run("--dry-run")
        .ok()
        .says("task `b` is left out, as harness2 does not support sidecar")
        .says("1 task: books 1");
    project
        .set("PATH", "/nowhere")
        .harness2("check --bench harbor")
        .exits(1)
        .says("no `docker`")
        .says("harness2 setup harbor");
}

#[test]
#[ignore = "needs Harbor and podman"]
fn check_names_a_missing_engine_and_a_variable_that_a_task_wants() {
    let (mut project, _podman) =
        on_podman("native", "bare", "[environment.env]\nA = '${MY_SECRET}'\nB = '${OTHER:-x}'", "");
    project
        .set("MY_SECRET", "s")
        .harness2("check --bench harbor")
        .exits(1)
        .says("--pass-env MY_SECRET");
    project.harness2("check --bench harbor --pass-env MY_SECRET").ok();
    let nowhere = format!("unix://{}", project.path("none.sock").display());
    project
        .set("DOCKER_HOST", &nowhere)
        .harness2("check --bench harbor")
        .exits(1)
        .says("no container engine answers");
}

#[test]
#[ignore = "needs the sample tasks"]
fn real_tasks_load() {
    let mut project = Project::empty("native", standard);
    project.set("HARNESS2_HARBOR_TASKS", sample("harbor").to_str().unwrap());
    project.harness2("--bench harbor --dry-run").ok().says("2 tasks: natural-science 2");
}
