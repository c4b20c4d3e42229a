//! A user's own harness: out of their project, and back into it.

use serde_json::json;

use crate::repositories::{contents, shell};
use crate::support::project::{KEY, Ran};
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
        "oc" => ("systemprompt.md", "skills"),
        _ => ("AGENTS.md", ".agents/skills"),
    };
    let edit = format!(
        "cd context/harness; echo '{RULE}' >> {notes}; mkdir -p {skills}/signs; printf -- '{}' > {skills}/signs/SKILL.md\n\
         echo pass > scripts/aid.py; echo spoilt > {skills}/own/references/a.md; rm {skills}/own/assets/logo.png",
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
        .says("references/a.md (locked)");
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
fn what_is_locked_is_carried_and_an_oversized_seed_may_not_grow() {
    let project = with_project("native");
    refine(&project, "native");
    assert_has(&project.model.of(Role::General)[0].prompt, "`.agents/skills/own/references/a.md`");
    for path in
        ["references/a.md", "assets/logo.png"].map(|name| format!(".agents/skills/own/{name}"))
    {
        assert_eq!(
            std::fs::read(project.path("better").join(&path)).unwrap(),
            std::fs::read(project.path("mine").join(&path)).unwrap()
        );
    }
    project.write("base_harness/AGENTS.md", "Word. ".repeat(3_000));
    project.harness2("--bench custom").ok().says("fell back");
    assert_has(&project.model.of(Role::General).pop().unwrap().prompt, "over the limit of 18004");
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

/// Starts the program in the project as its user would, and gives all that its model was sent.
fn sent_by(project: &Project, substrate: &str) -> String {
    let url = &project.model.url;
    let command = match substrate {
        "pi" => {
            let models = json!({"providers": {"mock": {"baseUrl": url, "apiKey": "k", "api": "openai-completions", "models": [{"id": "m"}]}}});
            format!(
                "mkdir -p ~/.pi/agent; echo '{models}' > ~/.pi/agent/models.json; PI_OFFLINE=1 pi -p --approve --model mock/m Hello"
            )
        }
        "cx" => format!(
            "codex exec --skip-git-repo-check --trust -m m -c model_provider=mock -c 'model_providers.mock={{name=\"mock\",base_url=\"{url}\",wire_api=\"responses\"}}' Hello"
        ),
        "oc" => {
            let config = json!({"provider": {"mock": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url}, "models": {"m": {}}}}});
            format!(
                "npm_config_offline=true OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_CONFIG_CONTENT='{config}' opencode run --title t -m mock/m Hello"
            )
        }
        _ => format!(
            "ANTHROPIC_BASE_URL={} ANTHROPIC_API_KEY=k CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 claude -p --model m Hello",
            url.trim_end_matches("/v1")
        ),
    };
    project.model.take();
    let mut start = project.command("/bin/bash");
    let programs = tool(&format!("{substrate}/node_modules/.bin"));
    Ran::from(
        start
            .args(["-ec", &format!("cd mine; PATH={}:$PATH; {command}", programs.display())])
            .output()
            .unwrap(),
    )
    .ok();
    project.model.requests().iter().map(|request| request.body.to_string()).collect()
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
    own.iter().chain(&["Use tabs.", "Use for own."]).for_each(|part| assert_has(&base, part));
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
