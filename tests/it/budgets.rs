//! Caps, the slowdown after a 429, the watchdog, the forecast and the bill.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::project::Ran;
use crate::support::script::{base_runs, except};
use crate::support::*;

on_each_substrate!(
    a_dollar_cap_needs_a_price,
    eight_jobs_stay_under_a_cap_use_most_of_it_and_resume,
    calls_in_flight_count_against_the_cap,
    an_agent_that_loops_is_ended,
);

/// Output alone costs: a dollar for 1,000 tokens. So a reply of the usual 10 tokens costs a cent.
fn priced(
    substrate: &str,
    output_limit: &str,
    script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> Project {
    let mut project = Project::new(substrate, script);
    project.write("harness2.toml", "[prices.\"mock/m\"]\ninput = 0\noutput = 1000");
    project.set("MOCK_OUTPUT_TOKENS", output_limit).set("HARNESS2_IMPROVER_CHANNEL", substrate);
    project
}

/// How many calls the model is working on, and the most that it ever was.
#[derive(Default)]
struct Load {
    now: AtomicUsize,
    peak: AtomicUsize,
}

impl Load {
    fn work(&self, millis: u64) {
        self.peak.fetch_max(self.now.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(millis));
        self.now.fetch_sub(1, SeqCst);
    }
}

fn a_dollar_cap_needs_a_price(substrate: &str) {
    let project = Project::new(substrate, standard);
    project.run("--max-usd 5").exits(1).says("`harness2.toml`, add [prices.\"mock/m\"]");
    assert!(project.model.requests().is_empty() && !project.path("runs").exists());
    project.run("--max-tokens 1M").ok();
    project.write("harness2.toml", "[prices.\"mock/m\"]\ninput = 0\noutput = 1000");
    project.add_task("books/b");
    project.run("--max-usd 0.10").exits(3).says("has used $0.16 of its cap of $0.10");
}

fn eight_jobs_stay_under_a_cap_use_most_of_it_and_resume(substrate: &str) {
    let project = priced(substrate, "50", standard);
    for area in ["b", "c", "d", "e", "f", "g", "h"] {
        project.add_task(&format!("{area}/a"));
    }
    // A reservation is 5 cents, and a task costs 16.
    let first =
        project.run("--jobs 8 --max-usd 0.50 --json").exits(3).says("higher --max-usd").json();
    let cents = project.model.requests().len();
    assert!((40..=50).contains(&cents), "{cents}");
    assert!(
        first["done"].as_u64().unwrap() >= 2,
        "tasks are finished before others start: {first}"
    );
    assert_eq!(first["failed"], 0);

    project.run("--jobs 8 --max-usd 0.50").exits(3);
    assert_eq!(project.model.requests().len(), cents, "spend adds up across resumes");
    let kept = project.jobs();
    let last = project.run("--jobs 8 --max-usd 2 --json").ok().json();
    assert_eq!(
        json!([last["done"], last["bill"]["total"]["calls"]]),
        json!([8, project.model.requests().len()])
    );
    assert!(kept.iter().all(|job| job.exists()) && project.jobs().len() == 64);
    assert_eq!(project.scores(), [1.0; 8], "no job that the cap cut off became a result");
}

fn calls_in_flight_count_against_the_cap(substrate: &str) {
    // The second model bills far more than its output limit allows.
    for limit in ["400", "10"] {
        let project = priced(substrate, limit, |request| {
            std::thread::sleep(Duration::from_millis(300));
            Reply::Costing(400, standard(request).into())
        });
        project
            .run("--k 8 --jobs 8 --max-usd 1")
            .exits(3)
            .says("has used $0.80 of its cap of $1.00");
        assert_eq!(project.model.requests().len(), 2);
    }
}

#[test]
fn a_call_waits_for_room_and_the_wait_is_not_held_against_its_deadline() {
    let load = Arc::new(Load::default());
    let in_model = Arc::clone(&load);
    let project = priced("native", "1000", move |request| {
        in_model.work(if request.role == Role::Solver && !request.system.contains(RULE) {
            1000
        } else {
            0
        });
        standard(request)
    });
    project.run("--k 4 --jobs 8 --max-usd 1.99 --deadline 6").ok();
    assert_eq!(load.peak.load(SeqCst), 1);
    for label in ["base1", "base2", "base3", "base4"] {
        assert_eq!(project.result(label)["outcome"], "finished");
    }
}

#[test]
fn a_call_that_a_crash_cut_short_still_counts() {
    let project = priced("native", "400", |_| Reply::Silence);
    let mut child = project.start("--max-usd 1");
    wait_until("the model is asked", || project.model.requests().len() == 1);
    child.kill().unwrap();
    child.wait().unwrap();
    project.run("--max-usd 0.79").exits(3).says("has used $0.40");
}

#[test]
fn a_request_without_an_output_limit_gets_one_that_the_model_takes() {
    for (wire, field) in [
        ("chat", "/max_completion_tokens"),
        ("responses", "/max_output_tokens"),
        ("gemini", "/generationConfig/maxOutputTokens"),
    ] {
        let mut project = Project::new(
            "native",
            except(move |request| match request.body.pointer(field).and_then(Value::as_u64) {
                None => Some(Reply::error(
                    400,
                    "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
                )),
                Some(16_385..) => Some(Reply::error(400, "max_tokens is too large")),
                Some(_) => None,
            }),
        );
        project.set("MOCK_WIRE", wire).run("--max-tokens 100k").ok().says("refined");
        assert_eq!(
            project.model.requests().last().unwrap().body.pointer(field),
            Some(&json!(16_000)),
            "{wire}"
        );
    }
    let uncapped = Project::new("native", standard);
    uncapped.run("").ok();
    assert!(
        uncapped.model.requests().iter().all(|request| request.body.get("max_tokens").is_none())
    );
}

#[test]
fn the_time_cap_ends_running_jobs_and_stores_none_of_them() {
    let project = Project::new("native", base_runs("SOLVE; sleep 600"));
    project.run("--max-time 3s").exits(3).says("--max-time is up");
    assert!(project.jobs().is_empty());
    project.model.switch_to(standard);
    project.run("--max-time 10m").ok();
}

#[test]
fn the_judge_shares_the_runs_cap_and_still_runs_the_free_checks() {
    let mut project = priced("native", "50", standard);
    project.add_task("books/0");
    std::fs::remove_file(project.path("custom_tasks/books/0/check.py")).unwrap();
    project.set("HARNESS2_JUDGE_MODEL", "mock/m").run("").ok();
    project.harness2("judge --jobs 1 --max-usd 0.35").exits(3).says("has used $0.32");
    let rows = project.json(project.run_dir().join("judged.json"));
    assert_eq!(
        json!([rows[0]["frac"], rows[1]["frac"], project.model.begun(Role::Judge)]),
        json!([null, 1.0, 0])
    );
    project.harness2("judge --max-usd 0.40").ok();

    let bill = project.harness2("report --json").ok().json()["bill"]["by_role"].clone();
    let calls = ["solver", "proposer", "composer", "reflector", "judge"]
        .map(|role| bill[role]["calls"].clone());
    assert_eq!(calls, [16, 8, 4, 4, 1]);
    project.harness2("report").ok().says("composer       4 calls  440 tokens, $0.04");
}

#[test]
fn a_subagents_tokens_count_for_its_job() {
    let project = priced(
        "native",
        "",
        except(|request| {
            request
                .starts(Role::Solver)
                .then(|| Reply::call("invoke_subagent", json!({"task": "Say OK."})))
        }),
    );
    project.run("").ok();
    assert_eq!(
        json!([project.result("base1")["usage"]["calls"], project.result("base1")["cost_usd"]]),
        json!([3, 0.03])
    );
}

#[test]
#[ignore = "needs Pi"]
fn a_saved_login_is_capped_between_jobs_and_its_folder_stays_closed() {
    let mut project = Project::new("pi", standard);
    let provider =
        json!({"baseUrl": project.model.url, "api": "openai-completions", "models": [{"id": "m"}]});
    project.write("login/models.json", json!({"providers": {"mine": provider}}).to_string());
    project.write("login/auth.json", r#"{"mine": {"type": "api_key", "key": "saved-secret"}}"#);
    project.write("login/sessions/old.jsonl", "");
    project.set("HARNESS2_PI_AGENT_DIR", "login").set("HARNESS2_SOLVER_MODEL", "mine/m");
    project.run("--network model").exits(1).says("saved login");
    project
        .run("--jobs 1 --max-tokens 500")
        .exits(3)
        .says("checked between jobs")
        .says("has used 660");
    let login = project.path("login").display().to_string();
    let acts = Acts(vec![
        ("sessions", format!("cat {login}/sessions/old.jsonl")),
        ("plant", format!("echo > {login}/AGENTS.md")),
    ]);
    assert_eq!(acts.done_by_agent(&project, "--no-sandbox"), acts.names());
    assert_eq!(acts.done_by_agent(&project, ""), [""; 0]);
}

fn an_agent_that_loops_is_ended(substrate: &str) {
    let looping = |command: fn(usize) -> String| {
        except(move |request| {
            let is_base = request.role == Role::Solver && !request.system.contains(RULE);
            is_base.then(|| Reply::shell(command(request.results.len())))
        })
    };
    let project = Project::new(substrate, looping(|turn| format!("echo {}", turn % 2)));
    project.run("").ok();
    let result = project.result("base1");
    assert_eq!(json!([result["outcome"], result["usage"]["calls"]]), json!(["stuck", 51]));

    let mut project = Project::new(substrate, looping(|turn| format!("echo {turn}")));
    project.set("HARNESS2_MAX_CALLS", "7").run("").ok();
    let result = project.result("base1");
    assert_eq!(json!([result["outcome"], result["usage"]["calls"]]), json!(["step-limit", 7]));
}

#[test]
fn a_429_slows_the_whole_run_and_then_it_recovers() {
    let (load, widths) = (Arc::new(Load::default()), Arc::new(Mutex::new(Vec::new())));
    let (in_model, seen, arrived) = (Arc::clone(&load), Arc::clone(&widths), AtomicUsize::new(0));
    let project = Project::new("native", move |request| {
        if request.number <= 8 {
            arrived.fetch_add(1, SeqCst);
            wait_until("eight calls are in flight", || arrived.load(SeqCst) == 8);
            return Reply::Error(429, "retry-after: 1\r\n", "slow down".into());
        }
        in_model.work(if request.number <= 12 { 1000 } else { 0 });
        seen.lock().unwrap().push(in_model.peak.load(SeqCst));
        standard(request)
    });
    let ran = project.run("--k 8 --jobs 8").ok().says("down to 4 calls at once");
    assert_eq!(widths.lock().unwrap()[0], 4);
    assert_eq!(
        ["down to", "back at full speed"].map(|words| ran.stderr.matches(words).count()),
        [1, 1]
    );
}

#[test]
fn the_forecast_goes_by_measured_jobs_and_counts_only_what_is_left() {
    let mut project = priced("native", "", standard);
    project.add_task("books/b");
    project.add_task("books/c");
    project.run("--dry-run").ok().says("No job of these models has been measured");
    project.run("--max-tasks 1").ok();
    project
        .run("--dry-run --max-usd 0.4")
        .ok()
        .says("Left to do: 8 rollouts and 8 improver calls")
        .says("3,520 tokens, $0.32")
        .says("likely to stop at --max-usd");
    project.seed(&[("AGENTS.md", "Work.\n")]);
    project.run("--dry-run").ok().says("Left to do: 12 rollouts");
    let forecast = project.run("--dry-run --k 2 --json").ok().json()["forecast"].clone();
    assert!(forecast["seconds"].as_f64().unwrap() > 0.0);
    let spent = Ran::json(&project.run("--k 2 --json").ok())["usage"]["tokens"].clone();
    assert_eq!(
        forecast["tokens"],
        spent["input"].as_u64().unwrap() + spent["output"].as_u64().unwrap()
    );
}

#[test]
fn a_reply_cut_off_by_a_limit_of_our_own_is_no_result() {
    let mut project = Project::new(
        "native",
        except(|request| {
            request.starts(Role::General).then(|| Reply::AtLimit(Reply::say("I").into()))
        }),
    );
    project.run("--max-tokens 1M").exits(2).says("set MOCK_OUTPUT_TOKENS");
    project.set("MOCK_OUTPUT_TOKENS", "500").run("--max-tokens 1M").ok().says("inv1 fell back");
}
