//! Failures that could pass for results, and results that could pass for failures.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::project::{KEY, TASK};
use crate::support::script::{base_runs, except, solve};
use crate::support::*;

on_each_substrate!(
    a_refused_key_stops_the_run_and_stores_nothing,
    a_key_that_fails_later_stops_the_run_and_a_rerun_pays_for_the_rest,
    passing_faults_leave_the_result_of_a_clean_run,
    a_provider_that_stays_down_is_never_scored,
    an_edit_cut_off_by_the_output_limit_is_dropped_and_paid_for,
    delivering_nothing_is_evidence_and_scores_zero,
    work_left_at_the_deadline_is_flagged_and_judged,
);

fn a_refused_key_stops_the_run_and_stores_nothing(substrate: &str) {
    let project =
        Project::new(substrate, |_| Reply::error(401, &format!("Incorrect API key: {KEY}")));
    ["books/b", "books/c"].iter().for_each(|id| project.add_task(id));
    let ran = project.run("--jobs 1").exits(1).says("set MOCK_API_KEY to a valid key");
    assert_eq!((project.model.requests().len(), project.jobs().len()), (1, 0));
    assert!(!project.task_dir(TASK).join("summary.json").exists());
    assert_lacks(&(ran.stderr + &project.read(project.run_dir().join("decisions.jsonl"))), KEY);
}

fn a_key_that_fails_later_stops_the_run_and_a_rerun_pays_for_the_rest(substrate: &str) {
    let project = Project::new(
        substrate,
        except(|request| (request.number >= 5).then(|| Reply::error(401, "expired"))),
    );
    project.run("--jobs 1").exits(1).says("To resume, run:\n  harness2 --bench custom");
    assert_eq!(project.jobs().len(), 2);
    assert!(!project.path("runs/custom/library").exists());

    project.model.switch_to(standard);
    project.run("--jobs 1").ok();
    assert_eq!(project.model.requests().len(), 12, "six of eight jobs were missing");
    assert_eq!(project.scores(), [1.0]);
}

fn passing_faults_leave_the_result_of_a_clean_run(substrate: &str) {
    let refused_at = Mutex::new(None);
    let faulty = Project::new(substrate, move |request| match request.number {
        1 => {
            *refused_at.lock().unwrap() = Some(Instant::now());
            Reply::Error(429, "retry-after: 2\r\n", "slow down".into())
        }
        2 if refused_at.lock().unwrap().unwrap().elapsed() < Duration::from_secs(2) => {
            Reply::error(401, "Retry-After was not obeyed")
        }
        3 | 9 => Reply::error(500, "oops"),
        4 | 8 | 15 => Reply::Cut(standard(request).into()),
        _ => standard(request),
    });
    let clean = Project::new(substrate, standard);
    let [faulty_view, clean_view] = [&faulty, &clean].map(|project| {
        project.run("--jobs 1").ok();
        let selection = &project.summary(TASK)["selections"]["agg"];
        let evidence = project.task_dir(TASK).join("reflection/agg1");
        let runs = ["rollouts/base1.md", "pool/inv1/rollout.md", "pool/agg1/produced.md"];
        (selection["library_entry"].clone(), runs.map(|path| project.read(evidence.join(path))))
    });
    assert_eq!(faulty_view, clean_view);
    assert_eq!(faulty.model.requests().len(), clean.model.requests().len() + 6);
}

fn a_provider_that_stays_down_is_never_scored(substrate: &str) {
    let mut project = Project::new(
        substrate,
        except(|request| (!request.is_first()).then(|| Reply::error(503, "overloaded"))),
    );
    project
        .set("HARNESS2_PROVIDER_RETRIES", "1")
        .run("")
        .exits(2)
        .says("503: overloaded (2 attempts)");
    assert_eq!((project.model.requests().len(), project.jobs().len()), (3, 0));
    assert_eq!(project.summary(TASK)["status"], "base-failed");
    assert_eq!(project.scores(), [json!(null)]);
}

#[test]
fn a_provider_that_never_answers_is_not_the_agents_timeout() {
    let project = Project::new("native", |_| Reply::Silence);
    project.run("--deadline 3").exits(2).says("gave no answer before the deadline");
    assert!(project.jobs().is_empty());
}

#[test]
fn waiting_for_the_provider_does_not_use_up_the_deadline() {
    let project = Project::new(
        "native",
        except(|request| {
            (request.number == 1).then(|| Reply::Error(429, "retry-after: 6\r\n", "wait".into()))
        }),
    );
    project.run("--deadline 5").ok();
    assert_eq!(project.result("base1")["outcome"], "finished");
}

#[test]
fn a_failing_improver_an_idle_one_and_a_preferred_base_are_three_outcomes() {
    let refinement =
        |project: &Project| project.summary(TASK)["modes"]["agg"]["refinement"].clone();
    let keeping = |keeps: fn(&Request) -> bool| {
        let project = Project::new(
            "native",
            except(move |request| keeps(request).then(|| Reply::say("<notes>KEEP_BASE</notes>"))),
        );
        project.run("").ok();
        refinement(&project)
    };
    assert_eq!(keeping(Request::is_editor), "no-edits");
    assert_eq!(keeping(|request| request.role == Role::Composer), "base-preferred");

    let project =
        Project::new("native", except(|request| request.is_editor().then(|| Reply::say(""))));
    project.run("").exits(2).says("the improver failed at every stage");
    assert_eq!(refinement(&project), "improver-failed");
    assert_eq!(project.scores(), [json!(null)]);
    project.model.switch_to(standard);
    project.run("").ok();
    assert_eq!(refinement(&project), "refined");
    assert_eq!(project.model.begun(Role::Solver), 3, "the base rollout is kept");
}

fn an_edit_cut_off_by_the_output_limit_is_dropped_and_paid_for(substrate: &str) {
    let mut project = Project::new(
        substrate,
        except(|request| match (request.role, request.results.len()) {
            (Role::General, 0) => {
                Some(Reply::shell("echo 'Half of a' > context/harness/AGENTS.md"))
            }
            (Role::General, 1) => Some(Reply::AtLimit(
                Reply::Call("write", "{\"path\": \"a\", \"content\": \"ru".into()).into(),
            )),
            (Role::General, _) => Some(Reply::say("<notes>Done.</notes>")),
            _ => None,
        }),
    );
    project.write("harness2.toml", "[prices.\"mock/m\"]\ninput = 1000\noutput = 0");
    project.set("HARNESS2_IMPROVER_CHANNEL", substrate).run("").ok().says("inv1 fell back");
    let stage = &project.summary(TASK)["modes"]["agg"]["stages"][0];
    assert_eq!(stage["error"], "the improver hit the model's output limit");
    assert_eq!(
        stage["usd"].as_f64().map(|usd| (usd * 10.0).round() as usize),
        Some(project.model.of(Role::General).len())
    );
    assert!(
        project.model.of(Role::Solver).iter().all(|request| !request.system.contains("Half of a"))
    );
}

#[test]
fn a_malformed_choice_is_asked_for_again_and_never_stored() {
    let garbled =
        |request: &Request| (request.role == Role::Selector).then(|| Reply::say("I like both."));
    let project = Project::new("native", except(garbled));
    project.run("--k 2").exits(2).says("selection failed: the reply has no ```choice block");
    assert_eq!((project.model.begun(Role::Selector), project.model.begun(Role::Reflector)), (3, 0));
    assert_eq!(project.scores(), [json!(null)]);

    project.model.switch_to(except(move |request| {
        garbled(request).filter(|_| !request.prompt.contains("An earlier reply could not be used"))
    }));
    project.run("--k 2").ok();
    assert_eq!((project.model.begun(Role::Selector), project.model.begun(Role::Solver)), (2, 0));
    assert_eq!(project.scores(), [1.0]);
}

fn delivering_nothing_is_evidence_and_scores_zero(substrate: &str) {
    let project = Project::new(
        substrate,
        except(|request| {
            let gives_up = request.role == Role::Solver && request.prompt.contains("for books/a");
            gives_up.then(|| Reply::say("I cannot do this."))
        }),
    );
    project.add_task("books/b");
    project.run("").ok().says("nothing delivered");
    let evidence = project.task_dir(TASK).join("context/inv1");
    assert_has(&project.read(evidence.join("deliverables/base1.md")), "Nothing was handed in");
    assert_has(&project.read(evidence.join("rollouts/base1.md")), "I cannot do this.");
    assert_eq!(project.scores(), [0.0, 1.0]);
    project.harness2("report").ok().says("score 50.00, 2 graded, 1 delivered nothing");
}

fn work_left_at_the_deadline_is_flagged_and_judged(substrate: &str) {
    let project = Project::new(
        substrate,
        except(|request| {
            let is_final = request.system.contains("Final.");
            match request.role {
                Role::Composer if request.is_first() => {
                    Some(Reply::shell(format!("echo 'Final. {RULE}' >> context/harness/AGENTS.md")))
                }
                Role::Solver if is_final => Some(Reply::shell(solve(request) + "; sleep 600")),
                _ => None,
            }
        }),
    );
    let deadline = if substrate == "native" { 4 } else { 12 };
    project.run(&format!("--deadline {deadline}")).ok().says("the agent ran out of time");
    assert_eq!(project.scores(), [1.0]);
    project.harness2("report").ok().says("score 100.00, 1 graded, 1 ran out of time");
}

#[test]
fn a_trajectory_of_5_mb_is_bounded_in_the_evidence_with_its_cuts_marked() {
    let project = Project::new(
        "native",
        except(|request| {
            let is_base = request.starts(Role::Solver) && !request.system.contains(RULE);
            is_base.then(|| Reply::shell(format!("{} # {}", solve(request), "x".repeat(5 << 20))))
        }),
    );
    project.run("").ok();
    assert!(project.read(project.job("base1").join("trajectory.json")).len() > 5 << 20);
    let shown = project.read(project.task_dir(TASK).join("context/inv1/rollouts/base1.md"));
    assert!(shown.len() < 10_000);
    assert_has(&shown, "chars — render truncation)");
}

#[test]
fn a_huge_deliverable_is_bounded_in_the_evidence() {
    let project = Project::new("native", base_runs("SOLVE; seq 1000000 > output/log.txt"));
    project.run("").ok();
    let shown =
        project.read(project.task_dir(TASK).join("context/inv1/deliverables/base1/log.txt"));
    assert!(shown.len() < 600_000 && shown.ends_with("render truncation)"));
}
