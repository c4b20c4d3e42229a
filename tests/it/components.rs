//! Each component reaches the agent, and a broken one goes back to its editor.

use serde_json::json;

use crate::support::project::TASK;
use crate::support::script::{except, solve};
use crate::support::*;

const SKILL: &str = "---\nname: totals\ndescription: \"SKILL-CUE\"\n---\nSKILL-BODY\n";
const HOOKS: &str = r#"{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "python3 scripts/guard.py"}]}]}}"#;
const GUARD: &str = "import json, sys\nif 'plugged' in json.load(sys.stdin)['tool_input']['command']:\n    \
                     print('PLUGIN-REASON', file=sys.stderr)\n    sys.exit(2)\n";
const EXTENSION: &str = r#"export default function (pi) { pi.on("tool_call", (e) => {
    if (e.input.command?.includes("plugged")) return { block: true, reason: "PLUGIN-REASON" }; }); }"#;

on_each_substrate!(
    the_components_that_an_editor_writes_reach_the_next_rollout,
    a_broken_component_is_sent_back_before_a_rollout_is_paid_for,
);

/// A command that writes files into the editor's working copy.
fn writing(files: &[(&str, &str)]) -> Reply {
    let commands = files.iter().map(|(path, text)| {
        let (path, text) = (format!("context/harness/{path}"), shlex::try_quote(text).unwrap());
        format!("mkdir -p $(dirname {path}) && printf %s {text} > {path}")
    });
    Reply::shell(commands.collect::<Vec<_>>().join(" && "))
}

fn the_components_that_an_editor_writes_reach_the_next_rollout(substrate: &str) {
    let is_native = substrate == "native";
    let mut files = vec![
        ("AGENTS.md", "SYSTEM-TEXT\n"),
        (".agents/skills/totals/SKILL.md", SKILL),
        ("scripts/hello.py", "print('SCRIPT' + '-OUTPUT')\n"),
    ];
    let mut steps = vec![
        (Reply::shell("cat .agents/skills/totals/SKILL.md"), "SKILL-BODY"),
        (Reply::shell("python3 scripts/hello.py"), "SCRIPT-OUTPUT"),
        (Reply::shell("touch output/plugged"), "PLUGIN-REASON"),
    ];
    let mut in_system = vec!["SYSTEM-TEXT", "SKILL-CUE"];
    if is_native {
        files.extend([
            ("MEMORY.md", "MEMORY-TEXT\n"),
            ("TOOLS.md", "TOOL-ADVICE\n"),
            (
                "guardrails.yaml",
                "rules:\n- {category: c, pattern: railed, severity: block, reason: RAIL-REASON}\n",
            ),
            (
                "sub_agents/reader/AGENT.md",
                "---\nname: reader\ndescription: READER-CUE\n---\nPERSONA\n",
            ),
            (".codex/hooks.json", HOOKS),
            ("scripts/guard.py", GUARD),
        ]);
        steps.extend([
            (Reply::shell("touch output/railed"), "RAIL-REASON"),
            (
                Reply::call("invoke_subagent", json!({"name": "reader", "task": "Read."})),
                "I have a persona",
            ),
        ]);
        in_system.extend(["MEMORY-TEXT", "TOOL-ADVICE", "READER-CUE"]);
    } else {
        files.push((".pi/extensions/guard.ts", EXTENSION));
    }
    let (edit, moves) = (writing(&files), steps.clone());
    let project = Project::new(
        substrate,
        except(move |request| match request.role {
            Role::Composer if request.is_first() => Some(edit.clone()),
            Role::Other if request.system.contains("PERSONA") => {
                Some(Reply::say("I have a persona"))
            }
            Role::Solver if request.system.contains("SYSTEM-TEXT") => {
                moves.get(request.results.len()).map(|(reply, _)| reply.clone())
            }
            _ => None,
        }),
    );
    project.run("").ok();
    assert_eq!(project.summary(TASK)["modes"]["agg"]["fell_back"], json!([]));
    let last = project.model.of(Role::Solver).pop().unwrap();
    in_system.iter().for_each(|marker| assert_has(&last.system, marker));
    assert_lacks(&last.system, "SKILL-BODY");
    assert_eq!(last.results.len(), steps.len());
    last.results.iter().zip(&steps).for_each(|(result, (_, marker))| assert_has(result, marker));
    assert_eq!(project.result("agg1")["deliverables"], json!([]), "a blocked call did run");
}

fn a_broken_component_is_sent_back_before_a_rollout_is_paid_for(substrate: &str) {
    let plugin = match substrate {
        "native" => (
            (".codex/hooks.json", "{\"hooks\": "),
            HOOKS.replace("python3 scripts/guard.py", "true"),
            "hooks.json",
        ),
        _ => (
            (".pi/extensions/guard.ts", "export default function ("),
            EXTENSION.to_owned(),
            "could not load the plugins",
        ),
    };
    let unquoted = "---\nname: totals\ndescription: Use when: totals differ\n---\n";
    for ((path, broken), mended, complaint) in [
        ((".agents/skills/totals/SKILL.md", unquoted), SKILL.to_owned(), "double quotes"),
        (("scripts/sum.py", "def ("), "pass\n".to_owned(), "`scripts/sum.py` does not compile"),
        plugin,
    ] {
        let expected = mended.clone();
        let project = Project::new(
            substrate,
            except(move |request| {
                let is_second = request.prompt.contains("Your last attempt was sent back");
                let text = if is_second { &mended } else { broken };
                request.starts(Role::Composer).then(|| writing(&[(path, text)]))
            }),
        );
        project.run("").ok().says("refined");
        assert_has(&project.model.of(Role::Composer).pop().unwrap().prompt, complaint);
        assert_eq!(
            (project.model.begun(Role::Composer), project.model.begun(Role::Solver)),
            (2, 4)
        );
        assert_eq!(
            project.read(project.task_dir(TASK).join("harnesses/agg1").join(path)),
            expected
        );
    }
}

#[test]
fn a_tree_that_stays_broken_falls_back_and_says_why() {
    let project = Project::new(
        "native",
        except(|request| request.starts(Role::Composer).then(|| writing(&[("notes.txt", "x")]))),
    );
    project.run("").ok().says("fell back to the base, agg1 fell back");
    let stage = &project.summary(TASK)["modes"]["agg"]["stages"][2];
    assert_has(
        stage["error"].as_str().unwrap(),
        "rejected twice: These cannot be part of a harness: `notes.txt`",
    );
    assert_eq!(project.scores(), [0.0]);
}

#[test]
fn a_broken_seed_is_refused_before_anything_is_spent() {
    let mut project = Project::new("native", standard);
    project.seed(&[("AGENTS.md", "Work.\n"), ("scripts/sum.py", "def (")]);
    project.harness2("check").exits(1).says("FAIL: the seed is not valid: `scripts/sum.py`");
    project.run("").exits(1).says("the seed is not valid");
    assert!(project.model.requests().is_empty());
}

#[test]
fn a_stop_hook_sends_the_agent_back_to_work() {
    let mut project = Project::new(
        "native",
        except(|request| {
            let was_sent_back = request.body.to_string().contains("NO-TOTAL");
            request.starts(Role::Solver).then(|| match was_sent_back {
                true => Reply::shell(solve(request)),
                false => Reply::say("Done."),
            })
        }),
    );
    let command = "test -f output/total.txt || { echo NO-TOTAL >&2; exit 2; }";
    let hooks = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}});
    project.seed(&[("AGENTS.md", "Work.\n"), (".codex/hooks.json", &hooks.to_string())]);
    project.run("").ok();
    assert_eq!(project.result("base1")["deliverables"], json!(["total.txt"]));
}
