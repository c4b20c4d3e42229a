//! A user's own harness: out of their project, and back into it.

use serde_json::json;

use crate::repositories::{contents, shell};
use crate::support::own_agent::sent_by;
use crate::support::project::KEY;
use crate::support::script::except;
use crate::support::*;

const NOTES: &str = "\u{feff}# Notes\r\n\r\nSee @docs/style.md for style.\r\n\r\nUse tabs.\r\n\r\nKeep it short.\r\n";

fn header(name: &str) -> String {
    format!("---\nname: {name}\ndescription: Use for {name}.\n---\nDo it.\n")
}

/// Every editor adds the rule and a skill with a script, and tries to change what is locked.
fn with_project(substrate: &str) -> Project {
    let (notes, skills) = match substrate {
        "cc" => ("CLAUDE.md", ".claude/skills"),
        "oc" => ("AGENTS.md", ".opencode/skills"),
        _ => ("AGENTS.md", ".agents/skills"),
    };
    let edit = format!(
        "cd context/harness; echo '{RULE}' >> {notes}; mkdir -p {skills}/signs; printf -- '{}' > {skills}/signs/SKILL.md\n\
         echo pass > scripts/aid.py; rm {skills}/own/assets/logo.png",
        header("signs")
    );
    let project = Project::new(
        substrate,
        except(move |request| {
            (request.is_editor() && request.is_first()).then(|| Reply::shell(&edit))
        }),
    );
    add_project(&project, substrate);
    project
}

fn add_project(project: &Project, substrate: &str) {
    let skills = match substrate {
        "cc" => ".claude/skills",
        "oc" => ".opencode/skills",
        _ => ".agents/skills",
    };
    project.write(if substrate == "cc" { "mine/CLAUDE.md" } else { "mine/AGENTS.md" }, NOTES);
    project.write("mine/docs/style.md", "STYLE-GUIDE\n");
    project.write(&format!("mine/{skills}/own/SKILL.md"), header("own"));
    project.write(&format!("mine/{skills}/own/references/a.md"), "REFERENCE\n");
    project.write(&format!("mine/{skills}/own/assets/logo.png"), [0x89, 0, 0xff, b'\r', b'\n']);
    project.write("mine/scripts/deploy.py", "pass\n");
    if substrate == "cc" {
        let hook = json!([{"hooks": [{"type": "command", "command": "\"$CLAUDE_PROJECT_DIR\"/tools/start.sh"}]}]);
        project.write(
            "mine/.claude/settings.json",
            json!({"env": {"MY_KEY": KEY}, "hooks": {"UserPromptSubmit": hook}}).to_string(),
        );
        project.write("mine/tools/start.sh", "#!/bin/sh\necho HOOK-RAN\n");
        project.write("mine/.claude/rules/tests.md", "TEST-RULES\n");
        project.write("mine/.claude/agents/reviewer.md", header("reviewer"));
        project.write("mine/.claude/skills/Odd Name/SKILL.md", "No header.");
    }
}

/// Imports it, refines it, and exports it to `better`.
fn refine(project: &Project, substrate: &str) {
    project
        .harness2(&format!("init --from mine --substrate {substrate}"))
        .ok()
        .says("assets/logo.png (locked)");
    project.harness2("--bench custom --protocol paper").ok().says("refined");
    project.harness2("export --task books/a --to better").ok();
}

#[test]
fn import_then_apply_changes_no_byte() {
    for (made_for, imported_for) in [
        ("cc", "cc"),
        ("cc", "native"),
        ("cc", "oc"),
        ("oc", "oc"),
        ("cx", "cx"),
        ("pi", "pi"),
        ("pi", "cc"),
    ] {
        let project = Project::empty("native", standard);
        add_project(&project, made_for);
        let before = contents(&project.path("mine"));
        project.harness2(&format!("init --from mine --substrate {imported_for}")).ok();
        project.harness2("apply base_harness --to mine").ok().says("Nothing to change");
        assert!(contents(&project.path("mine")) == before);
        contents(&project.path("base_harness"))
            .values()
            .for_each(|content| assert_lacks(&String::from_utf8_lossy(content), KEY));
    }
}

#[test]
fn what_is_locked_is_carried_and_a_long_seed_has_room_to_grow() {
    let project = with_project("native");
    refine(&project, "native");
    let logo = ".agents/skills/own/assets/logo.png";
    assert_has(&project.model.of(Role::General)[0].prompt, &format!("`{logo}`"));
    let bytes = |dir: &str| std::fs::read(project.path(dir).join(logo)).unwrap();
    assert_eq!(bytes("better"), bytes("mine"));
    project.write("base_harness/AGENTS.md", "Word. ".repeat(4_000));
    project.harness2("--bench custom --protocol paper").ok().says("refined");
    assert_has(&project.model.of(Role::General).pop().unwrap().prompt, " of at most 280");
}

#[test]
fn later_edits_survive_apply_and_undo_and_a_conflict_is_shown() {
    let project = with_project("native");
    refine(&project, "native");
    project.write("mine/AGENTS.md", NOTES.replace("tabs", "spaces") + "Be kind.\r\n");
    shell(&project, "rm -r mine/.agents/skills/own/assets");
    let before = contents(&project.path("mine"));
    project
        .harness2("apply better --to mine --dry-run")
        .ok()
        .says(&format!("+{RULE}"))
        .says("To review")
        .says("  scripts/aid.py");
    assert!(contents(&project.path("mine")) == before);
    project.harness2("apply better --to mine").ok().says("Changed 3 files");
    assert!(
        project
            .read("mine/AGENTS.md")
            .starts_with(&format!("{}Be kind.\r\n{RULE}\r\n", NOTES.replace("tabs", "spaces")))
    );
    project.harness2("apply better --to mine").ok().says("Nothing to change");
    project.harness2("apply --undo --to mine").ok();
    assert!(contents(&project.path("mine")) == before);

    project.harness2("apply better --to mine").ok();
    project.write("mine/AGENTS.md", project.read("mine/AGENTS.md").replace("# Notes", "# Mine"));
    project.harness2("apply better --to mine --undo").ok();
    assert_eq!(
        project.read("mine/AGENTS.md"),
        NOTES.replace("tabs", "spaces").replace("# Notes", "# Mine") + "Be kind.\r\n"
    );

    project.write("better/AGENTS.md", project.read("better/AGENTS.md").replace("tabs", "both"));
    let before = contents(&project.path("mine"));
    project
        .harness2("apply better --to mine")
        .exits(1)
        .says("<<<<<<< yours\nUse spaces.")
        .says("nothing was changed");
    assert!(contents(&project.path("mine")) == before);
}

#[test]
fn another_agent_gets_what_it_can_load_and_the_rest_is_listed() {
    let project = Project::empty("native", standard);
    let hooks = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}});
    for (path, text) in [
        ("AGENTS.md", "Read .agents/skills/own/SKILL.md\n"),
        ("MEMORY.md", "A fact.\n"),
        ("guardrails.yaml", "rules: []"),
        (".agents/skills/own/SKILL.md", &header("own")),
        ("sub_agents/aide/AGENT.md", &header("aide")),
        (".codex/hooks.json", &hooks.to_string()),
    ] {
        project.write(&format!("harness/{path}"), text);
    }
    project.write("mine/CLAUDE.md", "My own.\n");
    project.write("mine/.claude/settings.json", r#"{"model": "m"}"#);
    project
        .harness2("apply harness --to mine --substrate cc")
        .ok()
        .says("no place for them:\n  guardrails.yaml");
    assert_eq!(
        project.read("mine/CLAUDE.md"),
        "My own.\n\nRead .claude/skills/own/SKILL.md\n\nA fact.\n"
    );
    assert_eq!(
        project.json("mine/.claude/settings.json"),
        json!({"model": "m", "hooks": hooks["hooks"]})
    );
    assert_has(&project.read("mine/.claude/agents/aide.md"), "name: aide");

    shell(&project, "mkdir linked elsewhere; ln -s ../elsewhere linked/.agents");
    project.harness2("apply harness --to linked").exits(1).says("leads out of the project");
}

fn loads_it_after_apply(substrate: &str) {
    let project = with_project(substrate);
    refine(&project, substrate);
    let base = project.model.of(Role::Solver)[0].body.to_string();
    let own: &[&str] = if substrate == "cc" {
        &["STYLE-GUIDE", "TEST-RULES", "HOOK-RAN", "Use for reviewer"]
    } else {
        &[]
    };
    let skill = if substrate == "cx" { "own/SKILL.md" } else { "Use for own." };
    own.iter().chain(&["Use tabs.", skill]).for_each(|part| assert_has(&base, part));
    project.harness2("apply better --to mine").ok();
    // So that only the program's own list of skills can name the skill.
    shell(&project, "sed -i '/read the skill/d' mine/*.md");
    let sent = sent_by(&project, substrate);
    // Unless it is told otherwise, Codex lists a skill by its name and path alone.
    let skill = if substrate == "cx" { "signs/SKILL.md" } else { "Use for signs." };
    [RULE, "Use tabs.", skill].iter().for_each(|part| assert_has(&sent, part));
}

macro_rules! on_programs {
    ($($name:ident: $substrate:literal),*) => {
        $(#[test]
        #[ignore = "needs the agent program"]
        fn $name() { loads_it_after_apply($substrate) })*
    };
}

on_programs!(pi_loads_what_was_applied: "pi", codex_loads_what_was_applied: "cx", opencode_loads_what_was_applied: "oc", claude_code_loads_what_was_applied: "cc");
