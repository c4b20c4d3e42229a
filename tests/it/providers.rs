//! The four wire formats through the gateway.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::project::KEY;
use crate::support::script::except;
use crate::support::*;

on_each_substrate!(every_wire_carries_a_run_and_is_billed);

fn every_wire_carries_a_run_and_is_billed(substrate: &str) {
    for (model, wire, path, header) in [
        ("mock/m", "chat", "/v1/chat/completions", "authorization"),
        ("openai/m", "responses", "/v1/responses", "authorization"),
        ("anthropic/m", "", "/v1/messages", "x-api-key"),
        ("gemini/m", "", "/v1/models/m:streamGenerateContent?alt=sse", "x-goog-api-key"),
    ] {
        let is_first = AtomicBool::new(true);
        let mut project = Project::new(substrate, move |request| match request.role {
            Role::Composer if is_first.swap(false, Ordering::SeqCst) => {
                Reply::Cut(standard(request).into())
            }
            _ => standard(request),
        });
        let (prefix, url) = (model.replace("/m", "").to_uppercase(), project.model.url.clone());
        project.set("HARNESS2_SOLVER_MODEL", model).set("HARNESS2_IMPROVER_CHANNEL", substrate);
        for (name, value) in [("BASE_URL", url.as_str()), ("API_KEY", KEY), ("WIRE", wire)] {
            project.set(&format!("{prefix}_{name}"), value);
        }
        project.write(
            "harness2.toml",
            format!("[prices.\"{model}\"]\ninput = 1000\noutput = 2000\ncached = 500"),
        );
        project.run("").ok().says("refined, lesson kept");
        assert_eq!(project.scores(), [1.0], "{model}");

        for request in project.model.requests() {
            assert_eq!(request.path, path);
            assert!(request.headers[header].ends_with(KEY));
        }
        let result = project.result("agg1");
        let tokens = &result["usage"]["tokens"];
        assert_eq!(
            json!([tokens["input"], tokens["cached"], tokens["output"]]),
            json!([200, 80, 20]),
            "{model}"
        );
        assert_eq!(result["cost_usd"], 0.2, "{model}");
    }
}

#[test]
fn a_parameter_that_the_model_rejects_is_dropped_once_and_for_all() {
    let project = Project::new(
        "native",
        except(|request| {
            let asks_for_effort = request.body.get("reasoning_effort").is_some();
            asks_for_effort.then(|| Reply::error(400, "Unsupported parameter: 'reasoning_effort'"))
        }),
    );
    project.run("").ok().says("requests now go without a reasoning effort");
    assert_eq!(project.model.requests().len(), 17);
    for job in ["base1", "agg1"] {
        assert_eq!(project.result(job)["request_changes"], json!(["without a reasoning effort"]));
    }
}

#[test]
fn a_model_without_a_price_has_an_unknown_cost() {
    let project = Project::new("native", standard);
    project.run("").ok().says("1,760 tokens, cost unknown");
    assert_eq!(project.result("base1")["cost_usd"], json!(null));
}

#[test]
fn a_live_check_makes_one_call_and_a_plain_one_none() {
    let project = Project::new("native", standard);
    project.harness2("check").ok().says("Ready: custom on native, 1 task");
    assert_eq!(project.model.requests().len(), 0);
    project.harness2("check --live").ok().says("`mock/m` answers");
    assert_eq!(project.model.requests().len(), 1);
    project.model.switch_to(|_| Reply::error(404, "no such model"));
    project.harness2("check --live").exits(1).says("FAIL: `mock/m` answered 404: no such model");
}

#[test]
fn a_live_check_finds_a_failure_of_the_second_turn_or_of_the_judge() {
    let script = |request: &Request| match (request.tools.is_empty(), request.is_first()) {
        (true, _) => Reply::say(r#"{"score": 100}"#),
        (false, true) => Reply::call("read_note", json!({"name": "greeting"})),
        (false, false) => Reply::say("Hello."),
    };
    let mut project = Project::new("native", script);
    project.set("HARNESS2_JUDGE_MODEL", "mock/m").set("HARNESS2_IMPROVER_EFFORT", "low");
    project.harness2("check --live").ok().says("takes its result").says("with a verdict");
    let efforts: Vec<_> =
        project.model.take().iter().map(|it| it.body["reasoning_effort"].clone()).collect();
    assert_eq!(json!(efforts), json!(["high", "high", "low", "low", null]));

    project.model.switch_to(move |it| {
        if it.is_first() { script(it) } else { Reply::error(400, "bad history") }
    });
    project.harness2("check --live").exits(1).says("bad history");
    project
        .model
        .switch_to(move |it| if it.tools.is_empty() { Reply::say("Fine.") } else { script(it) });
    project.harness2("check --live").exits(1).says("is the judge, and its reply held no verdict");
}

#[test]
fn one_tasks_rejection_changes_nothing_for_the_others() {
    for rejection in [
        r#"could not parse {"billing_error": "your account is suspended"#,
        "messages[1] is too large for max_tokens",
        "unsupported content near 'reasoning_effort'",
    ] {
        let is_doomed = |request: &Request| request.prompt.contains("books/a");
        let mut project = Project::new(
            "native",
            except(move |it| is_doomed(it).then(|| Reply::error(400, rejection))),
        );
        project.add_task("books/b");
        project.set("MOCK_OUTPUT_TOKENS", "4000").set("HARNESS2_MAX_RETRIES", "0");
        project.run("--jobs 1").exits(2);
        let others: Vec<_> =
            project.model.requests().into_iter().filter(|it| !is_doomed(it)).collect();
        assert!(others.len() > 10, "{rejection}");
        for Request { body, .. } in others {
            assert_eq!(
                json!([body["max_tokens"], body["reasoning_effort"]]),
                json!([4000, "high"]),
                "{rejection}"
            );
        }
    }
}

#[test]
fn a_draft_is_no_answer_in_any_role() {
    let mut project = Project::new("native", |request| match standard(request) {
        Reply::Say(text) => {
            let draft =
                "<why>DRAFT</why> <notes>DRAFT</notes> <experience> </experience> {\"score\": 1}";
            Reply::Say(format!("<think>{draft}</think>\n{text}"))
        }
        reply => reply,
    });
    std::fs::remove_file(project.path("custom_tasks/books/a/check.py")).unwrap();
    project.set("HARNESS2_JUDGE_MODEL", "mock/j").run("--k 2").ok().says("lesson kept");
    assert_eq!(project.scores(), [0.8]);
    let log =
        files_under(&project.path("runs")).into_iter().find(|it| it.ends_with("decisions.jsonl"));
    assert_lacks(&project.read(log.unwrap()), "DRAFT");
}
