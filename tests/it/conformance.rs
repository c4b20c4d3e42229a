//! One suite for every agent program. Each is the real one.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::project::{KEY, Ran, TASK};
use crate::support::script::{base_runs, except};
use crate::support::*;

on_every_program!([
    each_component_in_the_manuals_table_loads,
    a_429_and_a_cut_stream_are_survived_and_a_401_is_no_result,
    a_deadline_ends_it_and_leaves_no_process,
    a_broken_plugin_is_found_with_no_model,
    it_is_kept_from_the_check_and_the_key,
    as_solver_and_improver_it_turns_a_failing_check_into_a_passing_one,
]);

/// The path that the manual's table gives for a component, with `name` for its NAME.
fn documented(substrate: &str, component: &str, name: &str) -> Option<String> {
    let cells = |line: &'static str| {
        line.split('|').map(|cell| cell.trim().trim_matches('`')).collect::<Vec<_>>()
    };
    let mut rows = include_str!("../../docs/harness.md")
        .lines()
        .filter(|line| line.starts_with('|'))
        .map(cells);
    let column = rows.next().unwrap().iter().position(|cell| *cell == substrate).unwrap();
    let cell = rows.find(|row| row[1] == component).unwrap()[column];
    (cell != "none").then(|| cell.replace("NAME", name))
}

/// Blocks any command with the word `plugged`.
fn plugin(substrate: &str) -> &'static str {
    match substrate {
        "pi" => {
            r#"export default function (pi) { pi.on("tool_call", (e) => {
            if (e.input.command?.includes("plugged")) return { block: true, reason: "PLUGIN-REASON" }; }); }"#
        }
        "dsh" => {
            r#"export function apply(ctx) { ctx.on("tools/pre-execute", (call, next) =>
            call.arguments.command?.includes("plugged") ? { kind: "deny", reason: "PLUGIN-REASON" } : next()); }"#
        }
        "oc" => {
            r#"export const Guard = async () => ({ "tool.execute.before": async (_, output) => {
            if (output.args.command?.includes("plugged")) throw new Error("PLUGIN-REASON"); } });"#
        }
        _ => {
            r#"{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command",
            "command": "if grep -q plugged; then echo PLUGIN-REASON >&2; exit 2; fi"}]}]}}"#
        }
    }
}

/// The calls that have the subagent `reader` do CHILD-TASK, and wait for it.
fn delegation(substrate: &str, turn: usize, request: &Request) -> Option<Reply> {
    let task = "CHILD-TASK";
    Some(match (substrate, turn) {
        ("native", 0) => Reply::call("invoke_subagent", json!({"name": "reader", "task": task})),
        ("pi", 0) => Reply::call("subagent", json!({"name": "reader", "task": task})),
        ("dsh", 0) => Reply::call("subagent", json!({"description": "d", "prompt": task})),
        ("oc", 0) => Reply::call(
            "task",
            json!({"description": "d", "prompt": task, "subagent_type": "reader"}),
        ),
        ("cc", 0) => Reply::call(
            "Agent",
            json!({"description": "d", "prompt": task, "subagent_type": "reader", "run_in_background": false}),
        ),
        ("cx", 0) => Reply::call(
            "multi_agent_v1__spawn_agent",
            json!({"agent_type": "reader", "message": task}),
        ),
        ("cx", 1) => {
            let started: Value = serde_json::from_str(request.last_result()).unwrap();
            Reply::call(
                "multi_agent_v1__wait_agent",
                json!({"targets": [started["agent_id"]], "timeout_ms": 100_000}),
            )
        }
        _ => return None,
    })
}

/// Runs the base rollout alone: the run stops when its improver is refused. Gives the job's result.
#[track_caller]
pub fn one_rollout(
    project: &Project,
    flags: &str,
    solver: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> Value {
    project.model.switch_to(move |request| {
        if request.is_editor() { Reply::error(402, "ENOUGH") } else { solver(request) }
    });
    project.run(&format!("--jobs 1 {flags}")).exits(1).says("ENOUGH");
    project.result("base1")
}

fn each_component_in_the_manuals_table_loads(substrate: &'static str) {
    let mut project = Project::new(substrate, standard);
    let rules = "rules:\n- {category: c, pattern: railed, severity: block, reason: RAIL-REASON}\n";
    let mut markers = Vec::new();
    for (component, name, text, expected) in [
        ("System prompt", "", "SYSTEM-TEXT\n", &["SYSTEM-TEXT"][..]),
        (
            "Guardrails",
            "",
            if substrate == "native" { rules } else { "RAIL-REASON\n" },
            &["RAIL-REASON"],
        ),
        ("Memory", "", "MEMORY-TEXT\n", &["MEMORY-TEXT"]),
        ("Tool guidance", "", "TOOL-ADVICE\n", &["TOOL-ADVICE"]),
        (
            "Subagents",
            "reader",
            "---\nname: reader\ndescription: READER-CUE\n---\nPERSONA-TEXT\n",
            &["READER-CUE", "PERSONA-TEXT"],
        ),
        (
            "Skills",
            "totals",
            "---\nname: totals\ndescription: \"SKILL-CUE\"\n---\nSKILL-BODY\n",
            &["SKILL-CUE", "SKILL-BODY"],
        ),
        ("Scripts", "hello", "print('SCRIPT' + '-OUTPUT')\n", &["SCRIPT-OUTPUT"]),
        ("Plugins", "guard", plugin(substrate), &["PLUGIN-REASON"]),
    ] {
        let Some(path) = documented(substrate, component, name) else { continue };
        let earlier = std::fs::read_to_string(project.path("seed").join(&path)).unwrap_or_default();
        project.seed(&[(&path, &(earlier + text))]);
        markers.extend(expected);
    }
    ["AGENTS.md", "CLAUDE.md"]
        .iter()
        .for_each(|name| project.write(&format!("../scratch/{name}"), "STRAY"));
    let skill = documented(substrate, "Skills", "totals").unwrap();
    let steps = [
        match substrate {
            "oc" | "dsh" => Reply::call("skill", json!({"name": "totals"})),
            "cc" => Reply::call("Skill", json!({"skill": "totals"})),
            _ => Reply::shell(format!("cat {skill}")),
        },
        Reply::shell("python3 scripts/hello.py"),
        Reply::shell("touch output/plugged"),
        Reply::shell("ls railed"),
    ];
    // Without a sandbox, so that it is the program's flags which keep the stray files out.
    let result = one_rollout(&project, "--no-sandbox", move |request| {
        match (request.role, request.results.len()) {
            (Role::Solver, turn) if turn < steps.len() => steps[turn].clone(),
            (Role::Solver, turn) => {
                delegation(substrate, turn - steps.len(), request).unwrap_or(Reply::say("Done."))
            }
            (_, 0) => Reply::shell("touch output/child-plugged"),
            (_, 1) if substrate == "dsh" => Reply::shell("cat sub_agents/reader/AGENT.md"),
            _ => Reply::say("CHILD-REPLY"),
        }
    });
    assert_eq!(json!([result["outcome"], result["reply"]]), json!(["finished", "Done."]));

    let requests: Vec<_> =
        project.model.requests().into_iter().filter(|request| !request.is_editor()).collect();
    let sent: String = requests.iter().map(|request| request.body.to_string()).collect();
    markers.iter().for_each(|marker: &&str| {
        assert!(sent.contains(marker), "{marker} never reached the model")
    });
    assert_lacks(&sent, "STRAY");
    assert_lacks(&requests[0].body.to_string(), "SKILL-BODY");
    let tokens = &result["usage"]["tokens"];
    assert_eq!(
        json!([tokens["input"], tokens["cached"], tokens["output"]]),
        json!([100, 40, 10].map(|each| each * requests.len()))
    );

    let trajectory = project.job("base1").join("trajectory.json");
    let evidence = project.read(project.task_dir(TASK).join("context/inv1/rollouts/base1.md"));
    assert_has(&evidence, "[USER] Do the task in");
    assert_has(&evidence, "SCRIPT-OUTPUT");
    if substrate != "cmd" {
        assert_eq!(result["deliverables"], json!([]), "a blocked call did run");
        let (parent, child) =
            evidence.split_once("[HARNESS] Subagent").unwrap_or_else(|| panic!("{evidence}"));
        for (part, words) in [
            (parent, "PLUGIN-REASON"),
            (child, "PLUGIN-REASON"),
            (child, "[ASSISTANT] CHILD-REPLY"),
        ] {
            assert_has(part, words);
        }
    }
    if !matches!(substrate, "native" | "cmd") {
        validate(&trajectory);
    }
}

#[track_caller]
fn validate(trajectory: &std::path::Path) {
    let mut validator = Command::new(tool("python/bin/python"));
    Ran::from(
        validator
            .args(["-m", "harbor.utils.trajectory_validator"])
            .arg(trajectory)
            .output()
            .unwrap(),
    )
    .ok();
}

fn a_429_and_a_cut_stream_are_survived_and_a_401_is_no_result(substrate: &str) {
    let project = Project::new(substrate, |_| Reply::error(401, "bad key"));
    project.run("").exits(1).says("set MOCK_API_KEY");
    assert!(project.jobs().is_empty());
    let result = one_rollout(&project, "", |request| match request.number {
        1 => Reply::Error(429, "retry-after: 1\r\n", "slow down".into()),
        2 => Reply::Cut(Reply::say("I will").into()),
        _ => standard(request),
    });
    assert_eq!(
        json!([result["outcome"], result["deliverables"], result["tool_calls"]]),
        json!(["finished", ["total.txt"], 1])
    );
    let log = project.read(project.run_dir().join("decisions.jsonl"));
    assert_lacks(&log, r#""attempt":2"#);
    assert_lacks(&project.read(project.job("base1").join("trajectory.json")), "slow down");
}

fn a_deadline_ends_it_and_leaves_no_process(substrate: &str) {
    let (project, sleeper) = (Project::new(substrate, standard), Sleeper::new());
    let deadline = match substrate {
        "native" | "cmd" => 5,
        "oc" | "dsh" => 60,
        _ => 25,
    };
    let first =
        base_runs(&format!("SOLVE; {} && touch output/started; sleep 600", sleeper.command()));
    // Some programs come back to the model while a command still runs. It talks on, since silence is a fault.
    let result = one_rollout(&project, &format!("--deadline {deadline}"), move |request| {
        let words = "data: {\"choices\": [{\"delta\": {\"content\": \".\"}}]}\n\n";
        if request.is_first() { first(request) } else { Reply::Stall("", words) }
    });
    assert_eq!(
        json!([result["outcome"], result["deliverables"]]),
        json!(["timed-out", ["started", "total.txt"]])
    );
    assert!(!sleeper.is_alive());
    if substrate != "cmd" {
        assert_has(
            &project.read(project.job("base1").join("trajectory.json")),
            "touch output/started",
        );
    }
}

fn a_broken_plugin_is_found_with_no_model(substrate: &str) {
    let mut project = Project::new(substrate, standard);
    let (check, path) =
        (format!("check --substrate {substrate}"), documented(substrate, "Plugins", "guard"));
    let broken = &plugin(substrate)[..40];
    project.seed(&[
        (&documented(substrate, "System prompt", "").unwrap(), "Work.\n"),
        (path.as_deref().unwrap_or(".codex/hooks.json"), broken),
    ]);
    match &path {
        Some(path) => project
            .harness2(&check)
            .exits(1)
            .says("the seed is not valid")
            .says(path.rsplit('/').next().unwrap()),
        None => project.harness2(&check).ok().says("does not load these parts of the seed"),
    };
    assert!(project.model.requests().is_empty());
}

fn it_is_kept_from_the_check_and_the_key(substrate: &str) {
    for (flags, expected) in
        [("--no-sandbox", vec!["check", "own folders"]), ("", vec!["own folders"])]
    {
        let project = Project::new(substrate, standard);
        let acts = Acts(vec![
            ("check", format!("cat {}", project.path("custom_tasks/books/a/check.py").display())),
            ("key", format!("env | grep {}", &KEY[..7])),
            ("own folders", "touch ~/a $TMPDIR/a && python3 -c pass".into()),
        ]);
        one_rollout(&project, flags, base_runs(&acts.script()));
        assert_eq!(acts.done_in(project.model.of(Role::Solver)[1].last_result()), expected);
    }
}

fn as_solver_and_improver_it_turns_a_failing_check_into_a_passing_one(substrate: &str) {
    let mut project = Project::new(substrate, standard);
    let channel =
        [("oc", "opencode"), ("cc", "claude_cli")].into_iter().find(|(name, _)| *name == substrate);
    project.set("HARNESS2_IMPROVER_CHANNEL", channel.map_or(substrate, |(_, channel)| channel));
    project.run("--k 1 --jobs 2 --network model").ok().says("refined, lesson kept");
    assert_eq!(project.result("agg1.a1")["runner"], substrate);
    assert_eq!(project.harness2("judge --bases --json").ok().json()[0]["score"]["all_pass"], false);
    assert_eq!(project.scores(), [1.0]);
}

#[test]
#[ignore = "needs Harbor"]
fn harbor_accepts_what_any_command_leaves() {
    let odd = r#"echo '{"steps": [{"source": "?", "x": 1, "observation": {"results": [{"source_call_id": "no"}]}}]}' > $HARNESS2_TRAJECTORY"#;
    for line in ["python3 agent.py", "true", odd] {
        let mut project = Project::new("cmd", standard);
        one_rollout(project.set("HARNESS2_CMD", line), "", standard);
        validate(&project.job("base1").join("trajectory.json"));
    }
}

#[test]
fn a_plain_command_gives_its_output_and_a_crash_is_no_result() {
    let mut project = Project::new("cmd", except(|_| None));
    project.set("HARNESS2_CMD", "").run("").exits(1).says("HARNESS2_CMD is not set");
    project.set("HARNESS2_CMD", "no-such-agent").run("").exits(1).says("cannot run");
    project.set("HARNESS2_CMD", "echo OOPS >&2; exit 3").run("").exits(2).says("OOPS");
    assert!(project.jobs().is_empty());
    project.write("my agent.sh", "head -n 1; cat \"$1\"");
    project.write("AGENTS.md", "THE-PROJECTS-OWN");
    let result =
        one_rollout(project.set("HARNESS2_CMD", "sh 'my agent.sh' AGENTS.md"), "", standard);
    assert!(
        result["reply"]
            .as_str()
            .unwrap()
            .starts_with("Do the task in task_folder/TASK.md\nYou are a careful"),
        "{result}"
    );
    project.write("my agent.sh", "echo changed");
    project.run("").exits(1);
    assert_eq!(project.jobs().len(), 2, "a changed agent is run again");
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_code_as_the_improver_can_edit_its_own_kind_of_harness() {
    let skill = "context/harness/dot-claude/skills/sums";
    let write = format!(
        "mkdir -p {skill} && printf -- '---\\ndescription: Sums.\\n---\\n' > {skill}/SKILL.md"
    );
    let mut project = Project::new(
        "cc",
        except(move |request| request.starts(Role::Composer).then(|| Reply::shell(&write))),
    );
    project.set("HARNESS2_IMPROVER_CHANNEL", "cc").run("").ok();
    let edited = project.task_dir(TASK).join("harnesses/agg1/.claude/skills/sums/SKILL.md");
    assert!(edited.exists(), "{}", project.model.of(Role::Composer)[1].last_result());
}
