//! What hosted providers do that a plain server does not, as their documents describe it.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::project::KEY;
use crate::support::script::{except, solve};
use crate::support::*;

on_every_program!([
    a_long_task_on_claude_is_mostly_cached,
    a_call_in_odd_pieces_runs_once_and_its_signatures_go_back
]);

const TURNS: usize = 30;

/// A request's blocks in the order in which Claude caches them, and whether each has a mark.
fn blocks(body: &Value) -> Vec<(String, bool)> {
    let list = |value: &Value| match value {
        Value::Array(items) => items.clone(),
        Value::String(text) => vec![json!({"type": "text", "text": text})],
        _ => Vec::new(),
    };
    let mut all = [list(&body["tools"]), list(&body["system"])].concat();
    for message in list(&body["messages"]) {
        all.extend([list(&message["content"]), list(&message["tool_calls"])].concat());
        if let Some(mark) = message.get("cache_control") {
            all.last_mut().unwrap()["cache_control"] = mark.clone();
        }
    }
    if let Some(mark) = body.get("cache_control") {
        all.last_mut().unwrap()["cache_control"] = mark.clone();
    }
    let split = |mut block: Value| {
        let is_marked = block.as_object_mut().unwrap().remove("cache_control").is_some();
        (block.to_string(), is_marked)
    };
    all.into_iter().map(split).collect()
}

/// A mark stores what leads up to it, if that is about 1,024 tokens, and finds what was stored up to 20 blocks back.
fn cached_share(requests: &[Request]) -> f64 {
    let (mut stored, mut cached, mut total) = (HashSet::new(), 0, 0);
    for request in requests {
        let (texts, marks): (Vec<_>, Vec<_>) = blocks(&request.body).into_iter().unzip();
        let prefix = |end: usize| texts[..=end].concat();
        let marked: Vec<_> = (0..texts.len()).filter(|&at| marks[at]).collect();
        assert!(marked.len() <= 4, "Claude takes four marks at most");
        let found = marked
            .iter()
            .flat_map(|&at| at.saturating_sub(19)..=at)
            .map(prefix)
            .filter(|it| stored.contains(it));
        cached += found.map(|it| it.len()).max().unwrap_or(0);
        total += texts.concat().len();
        stored.extend(marked.into_iter().map(prefix).filter(|it| it.len() > 4096));
    }
    cached as f64 / total as f64
}

fn a_long_task_on_claude_is_mostly_cached(substrate: &str) {
    let routes = [
        "anthropic/claude-sonnet-5",
        "openrouter/anthropic/claude-sonnet-5",
        "vertex/claude-sonnet-5",
    ];
    // Only Pi is set up in another way for Vertex than for Anthropic.
    for model in routes.into_iter().take(if matches!(substrate, "native" | "pi") { 3 } else { 2 }) {
        let mut project = Project::new(substrate, |request| match request.results.len() {
            TURNS.. => Reply::say("Done."),
            turn => Reply::shell(format!("seq {turn}000 {turn}300")),
        });
        project.solve_with(model).rollout("").ok();
        let requests = project.model.requests();
        let share = cached_share(&requests);
        assert!(
            requests.len() > TURNS && share >= 0.8,
            "{model}: {share} in {} requests",
            requests.len()
        );
    }
}

fn a_call_in_odd_pieces_runs_once_and_its_signatures_go_back(substrate: &str) {
    let script = except(|request| {
        request.starts(Role::Solver).then_some(())?;
        let (name, arguments) =
            request.shell_call(&format!("{}; echo ran >> output/runs.txt", solve(request)));
        let (start, end) = arguments.split_at(20);
        let piece = |id: Option<&str>, name: &str, arguments: &str| json!({"index": 0, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        let mut signed = piece(Some("c"), &name, &arguments);
        signed["extra_content"] = json!({"google": {"thought_signature": "OF-CALL"}});
        let details = json!([{"type": "reasoning.encrypted", "id": "c", "data": "OF-REPLY"}]);
        if request.body["stream"] != true {
            let message =
                json!({"role": "assistant", "tool_calls": [signed], "reasoning_details": details});
            return Some(Reply::Raw(
                json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]})
                    .to_string(),
            ));
        }
        let pieces = [
            piece(Some("c"), "", "{}"),
            piece(None, &name, start),
            piece(None, &name, end),
            signed,
        ];
        let deltas = pieces
            .map(|piece| json!({"content": null, "tool_calls": [piece]}))
            .into_iter()
            .chain([json!({"reasoning_details": details})]);
        let frames = deltas.map(|delta| json!({"error": null, "usage": null, "choices": [{"index": 0, "delta": delta}]}));
        let end = json!({"choices": [{"index": 0, "delta": null, "finish_reason": "tool_calls"}]});
        Some(Reply::events(&frames.chain([end]).collect::<Vec<_>>()))
    });
    let project = Project::new(substrate, script);
    let result = project.rollout("").ok().json();
    assert_eq!(result["score"], 100.0);
    assert_eq!(project.read(format!("{}/runs.txt", result["output"].as_str().unwrap())), "ran\n");
    let second = project.model.of(Role::Solver).pop().unwrap().body;
    let reply =
        second["messages"].as_array().unwrap().iter().find(|it| it["role"] == "assistant").unwrap();
    let (call, detail) = (&reply["tool_calls"][0], &reply["reasoning_details"][0]);
    assert_eq!(call["extra_content"]["google"]["thought_signature"], "OF-CALL");
    assert_eq!((&detail["data"], &detail["id"]), (&json!("OF-REPLY"), &call["id"]));
}

#[test]
fn a_small_cap_lowers_the_output_limit_and_a_reply_that_it_cuts_is_no_result() {
    let mut project = Project::new("native", standard);
    project.solve_with("anthropic/claude-fable-5-1");
    assert_eq!(project.rollout("--max-usd 5").ok().json()["score"], 100.0);
    assert_eq!(project.model.take()[0].body["max_tokens"], 16_000);
    project.model.switch_to(|request| {
        match request.latest().contains("output limit") || !request.is_first() {
            true => standard(request),
            false => Reply::AtLimit(Reply::say("Let me").into()),
        }
    });
    let cut = project.rollout("--max-usd 5").exits(2).says("reached 16000 tokens").json();
    assert_eq!(cut["score"], json!(null));
}

#[test]
fn the_users_output_limit_holds_for_a_program_that_states_none() {
    let mut project = Project::new("cmd", standard);
    project.set("MOCK_OUTPUT_TOKENS", "700").rollout("").ok();
    assert!(project.model.requests().iter().all(|request| request.body["max_tokens"] == 700));
}

#[test]
fn streams_that_break_at_their_start_take_little_of_the_cap() {
    let start = json!({"type": "message_start", "message": {"id": "m", "content": [], "usage": {"input_tokens": 100}}});
    let mut project = Project::new(
        "native",
        except(move |it| (it.number <= 3).then(|| Reply::events(std::slice::from_ref(&start)))),
    );
    // Each of the three would take a quarter of the cap at its worst case, and leave no room for a fourth.
    project.solve_with("anthropic/claude-fable-5-1").set("ANTHROPIC_OUTPUT_TOKENS", "30000");
    project.rollout("--max-usd 5").ok();
    assert_eq!(project.model.requests().pop().unwrap().body["max_tokens"], 30_000);
}

#[test]
fn a_rate_limit_inside_a_stream_slows_the_gateway_and_costs_nothing() {
    let error = json!({"code": "rate_limit_exceeded", "message": "Please try again in 1.25s."});
    let events = [
        json!({"type": "response.created", "response": {"usage": null}}),
        json!({"type": "response.failed", "response": {"error": error, "usage": null}}),
    ];
    let mut project =
        Project::new("native", except(move |it| (it.number == 1).then(|| Reply::events(&events))));
    let ran = project.solve_with("openai/gpt-6.2-sol").rollout("--max-usd 2").ok();
    let bill = ran.says("is rate-limited").says("asking again in 1.2 s").json()["bill"].take();
    assert_eq!(json!([bill["total"]["calls"], bill["unmetered_calls"]]), json!([2, 0]));
}

#[test]
fn a_content_filter_on_the_responses_api_is_a_refusal() {
    let response = json!({"id": "r", "model": "m", "status": "incomplete", "output": [], "incomplete_details": {"reason": "content_filter"}});
    let mut project = Project::new("native", move |_| {
        Reply::events(&[json!({"type": "response.incomplete", "response": response})])
    });
    assert_eq!(
        project.solve_with("openai/gpt-6.2-sol").rollout("").ok().json()["outcome"],
        "refused"
    );
}

#[test]
fn a_judge_that_cannot_turn_thinking_off_thinks_between_tools() {
    let refusal = r#""thinking.type.disabled" is not supported for this model. Use "thinking.type.between_tools""#;
    let mut project = Project::new(
        "native",
        except(|it| {
            (it.body["thinking"]["type"] == "disabled").then(|| Reply::error(400, refusal))
        }),
    );
    std::fs::remove_file(project.path("custom_tasks/books/a/check.py")).unwrap();
    project
        .solve_with("anthropic/claude-sonnet-5-5")
        .set("HARNESS2_JUDGE_MODEL", "anthropic/claude-sonnet-5-5");
    assert_eq!(project.rollout("").ok().json()["score"], 80.0);
    assert_eq!(
        project.model.of(Role::Judge).pop().unwrap().body["thinking"],
        json!({"type": "between_tools"})
    );
}

#[test]
fn a_small_model_is_metered_at_its_own_price_or_gives_way_to_the_main_one() {
    let mut project = Project::new("cmd", |_| Reply::say("OK"));
    project.write("agent.py", r#"import json, os, urllib.request as web
body = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
web.urlopen(web.Request(os.environ["OPENAI_BASE_URL"] + "/messages", json.dumps(body).encode(), {"x-api-key": os.environ["OPENAI_API_KEY"]})).read()
"#);
    project.solve_with("anthropic/claude-fable-5-1");
    let micro_dollars =
        || (project.rollout("").ok().json()["usage"]["known_usd"].as_f64().unwrap() * 1e6).round();
    assert_eq!(micro_dollars(), 60.0 + 4.0 + 50.0);
    assert_eq!(project.model.take()[0].body["model"], "claude-haiku-4-5");
    project.model.switch_to(|it| {
        if it.body["model"] == "claude-haiku-4-5" {
            Reply::error(404, "no such model")
        } else {
            Reply::say("OK")
        }
    });
    assert_eq!(micro_dollars(), 600.0 + 10.0 + 500.0);
}

#[test]
fn fetched_prices_replace_the_shipped_ones_and_the_users_own_replace_both() {
    let project = Project::new("native", standard);
    let output = |model| {
        project.harness2(&format!("prices {model} --json")).ok().json()["prices"][0]["output"]
            .take()
    };
    assert_eq!(output("google/gemini-4-argon"), 20.0);
    let model = json!({"id": "gemini-4-argon", "match": {"equals": "gemini-4-argon"}, "prices": {"input_mtok": 1, "output_mtok": 33}});
    project.write(
        "feed.json",
        json!([{"id": "google", "name": "Google", "api_pattern": "x", "models": [model]}])
            .to_string(),
    );
    project.harness2("prices --update --from feed.json").ok().says("1 model");
    project.harness2("prices --update --from /dev/zero").exits(1).says("over 32 MB");
    project
        .harness2(&format!("prices --update --from {}/gone", project.model.url))
        .exits(1)
        .says("404");
    project
        .harness2("prices --update --from custom_tasks/books/a/TASK.md")
        .exits(1)
        .says("unchanged");
    assert_eq!([output("google/gemini-4-argon"), output("google/gemini-4-neon")], [33.0, 15.0]);
    project.write("harness2.toml", "[prices.\"google/gemini-4-argon\"]\ninput = 1\noutput = 2");
    assert_eq!(output("google/gemini-4-argon"), 2.0);
    project.harness2("prices google/gemini-4-argn").exits(1).says("google/gemini-4-argon");
}

#[test]
fn azure_takes_a_key_or_the_login_of_its_own_tool() {
    let mut project = Project::new("native", standard);
    let endpoint = project.model.url.replace("/v1", "/");
    project
        .set("HARNESS2_SOLVER_MODEL", "azure/gpt-6.2-sol")
        .set("AZURE_OPENAI_ENDPOINT", &endpoint);
    let token =
        json!({"accessToken": "of-az", "expires_on": 4_000_000_000_u64, "tokenType": "Bearer"});
    let log = project.path("az.log");
    project
        .write("bin/az", format!("#!/bin/sh\necho \"$*\" >> {}\necho '{token}'\n", log.display()));
    std::fs::set_permissions(project.path("bin/az"), std::fs::Permissions::from_mode(0o755))
        .unwrap();
    project.put_on_path(&project.path("bin"));
    for (key, sent) in [("", "of-az"), (KEY, KEY)] {
        project.set("AZURE_OPENAI_API_KEY", key).rollout("--max-usd 5").ok();
        for request in project.model.take() {
            assert_eq!(
                [&request.path, &request.headers["authorization"]],
                ["/openai/v1/responses", &format!("Bearer {sent}")]
            );
        }
    }
    assert_eq!(project.read(log).matches("cognitiveservices.azure.com").count(), 1);
}

#[test]
fn ollama_is_asked_for_the_models_context() {
    let mut project = Project::new(
        "native",
        except(|it| it.starts(Role::Solver).then(|| Reply::shell("seq 9999"))),
    );
    project.model.serve_page(
        "/api/ps",
        json!({"models": [{"name": "small:latest", "context_length": 4096}]}),
    );
    project.solve_with("ollama/small").rollout("").ok();
    let result = project.model.of(Role::Solver).pop().unwrap().last_result().len();
    assert!(
        (1_000..3_000).contains(&result),
        "a result of {result} bytes does not suit the context"
    );
}

#[test]
#[ignore = "needs Pi"]
fn pi_is_told_the_limits_of_a_model_that_it_reaches_under_another_name() {
    let mut project = Project::new("pi", standard);
    project.solve_with("openrouter/anthropic/claude-sonnet-5").rollout("").ok();
    assert_eq!(project.model.take()[0].body["max_tokens"], 128_000);
}

#[test]
fn deepseek_gets_reasoning_content_on_each_earlier_reply() {
    let mut project = Project::new("native", standard);
    project.solve_with("deepseek/deepseek-v4-pro").rollout("").ok();
    let reply = project.model.take()[1].body["messages"][2].take();
    assert_eq!([&reply["role"], &reply["reasoning_content"]], ["assistant", ""]);
}

#[test]
fn the_phase_of_a_message_goes_back_with_it() {
    let script = except(|request| {
        request.starts(Role::Solver).then_some(())?;
        let (name, arguments) = request.shell_call(&solve(request));
        let text = json!({"type": "output_text", "text": "Looking.", "annotations": []});
        let said = json!({"type": "message", "id": "m", "role": "assistant", "phase": "commentary", "content": [text]});
        let call = json!({"type": "function_call", "id": "f", "call_id": "c", "name": name, "arguments": arguments});
        Some(Reply::events(&[
            json!({"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": "Looking."}),
            json!({"type": "response.output_item.done", "output_index": 0, "item": said}),
            json!({"type": "response.output_item.added", "output_index": 1, "item": call}),
            json!({"type": "response.output_item.done", "output_index": 1, "item": call}),
            json!({"type": "response.completed", "response": {"id": "r", "model": "m", "status": "completed", "output": [said, call]}}),
        ]))
    });
    let mut project = Project::new("native", script);
    project.solve_with("openai/gpt-6.2-sol").rollout("").ok();
    let input = project.model.take()[1].body["input"].take();
    let said = input.as_array().unwrap().iter().find(|item| item["role"] == "assistant").unwrap();
    assert_eq!(said["phase"], "commentary");
}
