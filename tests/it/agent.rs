//! The built-in agent's loop.

use serde_json::json;

use crate::support::script::except;
use crate::support::*;

/// Runs a task whose base rollout is answered by `base`.
fn with_base(base: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Project {
    let project =
        Project::new("native", except(move |request| is_base(request).then(|| base(request))));
    project.run("").ok();
    project
}

fn is_base(request: &Request) -> bool {
    request.role == Role::Solver && !request.system.contains(RULE)
}

/// Makes the calls in turn, and expects each result to hold its text.
fn expect_results(steps: Vec<(Reply, &'static str)>) -> Project {
    let moves = steps.clone();
    let project = with_base(move |request| match moves.get(request.results.len()) {
        Some((reply, _)) => reply.clone(),
        None => Reply::call("finish", json!({"summary": "All done."})),
    });
    let last = project.model.take().into_iter().rfind(is_base).unwrap();
    assert_eq!(last.results.len(), steps.len());
    last.results.iter().zip(&steps).for_each(|(result, (_, text))| assert_has(result, text));
    project
}

#[test]
fn each_tool_does_its_work() {
    let project = expect_results(vec![
        (Reply::call("list_dir", json!({"path": "task_folder"})), "files/"),
        (Reply::call("find_file", json!({"pattern": "*.txt"})), "task_folder/files/amounts.txt"),
        (Reply::call("grep_search", json!({"pattern": "^-\\d"})), "amounts.txt:2: -3"),
        (Reply::call("view_file", json!({"path": "task_folder/files/amounts.txt"})), "10\n-3\n5"),
        (
            Reply::call("write_to_file", json!({"path": "output/a/b.txt", "content": "one"})),
            "Wrote 3",
        ),
        (
            Reply::call(
                "replace_file_content",
                json!({"path": "output/a/b.txt", "old_text": "ne", "new_text": "ld"}),
            ),
            "Wrote 3",
        ),
        (Reply::shell("echo out; echo err >&2; exit 3"), "Exit code 3.\nout\nerr"),
        (
            Reply::call("run_command", json!({"command": "sleep 600", "timeout_seconds": 1})),
            "Ended after 1 s",
        ),
        (Reply::call("invoke_subagent", json!({"task": "Say OK."})), "OK"),
    ]);
    assert_eq!(project.read(project.job("base1").join("output/a/b.txt")), "old");
    let result = project.result("base1");
    assert_eq!(json!([result["outcome"], result["reply"]]), json!(["finished", "All done."]));
    assert_eq!(result["usage"]["calls"], 11, "the subagent's call counts");
}

#[test]
fn a_bad_call_comes_back_as_an_error() {
    expect_results(vec![
        (Reply::call("read", json!({})), "There is no tool `read`"),
        (Reply::call("write_to_file", json!({"path": "a"})), "missing field `content`"),
        (Reply::Call("view_file", "{\"path\": ".into()), "not a JSON object"),
        (Reply::call("view_file", json!({"path": "/home/user/a.txt"})), "There is no file"),
        (Reply::call("grep_search", json!({"pattern": "("})), "Error:"),
    ]);
}

#[test]
fn a_full_context_is_cut_down_and_the_work_goes_on() {
    let project = with_base(|request| {
        let text = request.body.to_string();
        // Old results are dropped, so the turn is read from the first line of the latest.
        let turn = request.last_result().lines().next().map_or(Ok(0), str::parse::<usize>);
        match turn.unwrap_or(usize::MAX) {
            _ if text.len() > 40_000 => {
                Reply::error(400, "This model's maximum context length is 9000 tokens")
            }
            turn @ ..4 => Reply::shell(format!("seq {} 4000", turn + 1)),
            4 => Reply::shell(script::solve(request)),
            _ => Reply::say("Done."),
        }
    });
    let result = project.result("base1");
    assert_eq!(
        json!([result["outcome"], result["deliverables"]]),
        json!(["finished", ["total.txt"]])
    );
    assert_has(&project.read(project.job("base1").join("trajectory.json")), "The context was full");
}

#[test]
fn each_way_of_getting_nowhere_has_its_own_name() {
    for (reply, outcome) in [
        (Reply::say(""), "no-reply"),
        (Reply::shell("true"), "stuck"),
        (Reply::AtLimit(Reply::say("I will now").into()), "output-limit"),
        (Reply::error(400, "prompt is too long"), "context-full"),
        (Reply::error(400, "This goes against our usage policy"), "refused"),
    ] {
        assert_eq!(with_base(move |_| reply.clone()).result("base1")["outcome"], outcome);
    }
}
