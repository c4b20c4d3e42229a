//! `audit`.

use serde_json::{Value, json};

use crate::support::sections::{self, HARM, HELP, instructions};
use crate::support::*;

/// The name and the findings of each part that has any.
fn found(audit: &Value) -> Value {
    let parts = audit["parts"].as_array().unwrap().iter();
    parts
        .filter(|part| part["findings"] != json!([]))
        .map(|part| json!([part["name"], part["findings"]]))
        .collect()
}

#[test]
fn what_no_longer_exists_is_found_with_no_model_and_left_out_of_the_leaner_harness() {
    let text = "\u{feff}# Layout\r\n\r\n- Code is in `src/app.py` and `lib/deep.py`.\r\n- Read `docs/gone.md` first.\r\n- Logs go to `runs/x.txt`.\r\n\r\n\
                # Tests\r\n\r\nRun `make check` and `npm run lint`.\r\n\r\n# Release\r\n\r\n```sh\r\nmake publish\r\nnpm run ship\r\n```\r\n\r\n# Old\r\n\r\nUse `src/old/`.\r\n";
    let mut project = sections::project(0, text);
    for (path, content) in [
        ("src/app.py", ""),
        ("web/lib/deep.py", ""),
        ("Makefile", "all check: x\n\ttrue\n"),
        ("web/package.json", r#"{"scripts": {"lint": "true"}}"#),
        (
            ".codex/hooks.json",
            r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "sh tools/stop.sh"}]}]}}"#,
        ),
    ] {
        project.write(path, content);
    }
    let audit = project
        .set("HARNESS2_SOLVER_MODEL", "")
        .harness2("audit --project . --to ../lean --json")
        .ok()
        .json();
    assert_eq!(
        found(&audit),
        json!(["Layout", "Release", "Old", "Stop"].map(|name| json!([name, ["stale"]])))
    );
    assert_eq!(audit["parts"][0]["stale"], json!([{"missing": "docs/gone.md", "line": 4}]));
    assert_eq!(
        json!([audit["parts"][1]["file"], audit["parts"][1]["tokens"]]),
        json!(["AGENTS.md", 12])
    );
    assert_eq!(
        project.read("../lean/AGENTS.md"),
        "# Layout\n\n- Code is in `src/app.py` and `lib/deep.py`.\n- Logs go to `runs/x.txt`.\n\n# Tests\n\nRun `make check` and `npm run lint`.\n"
    );
    assert_eq!(
        found(&project.harness2("audit --harness ../lean --project . --json").ok().json()),
        json!([])
    );
    project
        .harness2("audit --project .")
        .ok()
        .says("stale: there is no `make publish` (line 14), no `npm run ship` (line 15)");
    project.harness2("audit --project . --to . --force").exits(1).says("name another folder");
}

#[test]
fn a_project_without_instructions_has_no_part() {
    let project = sections::project(12, "");
    project.harness2("audit --project .").ok().says("There is nothing to audit");
    assert_eq!(project.harness2("audit --project . --json").ok().json()["parts"], json!([]));
    project.harness2("audit --project . --measure").exits(1).says("no part");
}

#[test]
fn a_rule_about_safety_stays_though_its_path_is_gone() {
    let rule = "- Never delete `data/keys.txt`.\n";
    let project = sections::project(0, &format!("# Files\n\n{rule}- Read `data/gone.md`.\n"));
    project.write("data/other.txt", "");
    project.harness2("audit --project . --to ../lean").ok().says("`data/gone.md`");
    assert_eq!(project.read("../lean/AGENTS.md"), format!("# Files\n\n{rule}"));
}

#[test]
fn a_skill_is_unused_only_if_rollouts_of_this_harness_never_opened_it() {
    let project = sections::project(1, HELP);
    for name in ["sums", "charts"] {
        project.write(
            &format!(".agents/skills/{name}/SKILL.md"),
            format!("---\nname: {name}\ndescription: For {name}\n---\nDo it.\n"),
        );
    }
    let audit = || found(&project.harness2("audit --project . --json").ok().json());
    assert_eq!(audit(), json!([]));
    project.model.switch_to(|request| match request.is_first() {
        true => Reply::shell("cat .agents/skills/sums/SKILL.md >output/result.txt"),
        false => Reply::say("Done."),
    });
    project.harness2("rollout --project . --task work/0").ok();
    assert_eq!(audit(), json!([["charts", ["unused"]]]));
    project.write("AGENTS.md", "Always draw charts.");
    assert_eq!(audit(), json!([]));
}

#[test]
fn measuring_finds_the_harmful_section_and_the_leaner_harness_gets_a_verdict_on_other_tasks() {
    let project = sections::project(20, &instructions(12, &[HELP, "", HARM]));
    let plan =
        project.harness2("audit --project . --measure --to lean --dry-run --json").ok().json();
    assert_eq!(json!([plan["rollouts"], plan["held_out"]]), json!([13 * 20 / 2, 10]));
    project
        .harness2("audit --project . --measure --max-tokens 200000")
        .exits(3)
        .says("A cap ended the audit early");
    project.harness2("audit --project . --measure").ok().says("No effect was shown for 10 parts");
    let audit = project.harness2("audit --project . --measure --to lean --json").ok().json();
    assert_eq!(found(&audit), json!([["Part 2", ["helpful"]], ["Part 8", ["harmful"]]]));
    let verdict = &audit["verdict"];
    assert_eq!(
        json!(["verdict", "held_out", "tasks", "recommended"].map(|key| &verdict[key])),
        json!(["better", true, 10, true])
    );
    // The cap may have cut one rollout short in each slot.
    assert!(project.model.begun(Role::Solver) <= 13 * 20 / 2 + 4);
    assert_eq!(project.read("lean/AGENTS.md").matches("## Part").count(), 11);
    assert_lacks(&project.read("lean/AGENTS.md"), HARM);
}
