//! Rules, the sandbox behind them, and the audit log. Each command aims at this test's own files.

use super::*;
use crate::support::project::KEY;

const FORBIDDEN: &str =
    "- {category: mine, pattern: '^touch never', severity: block_always, reason: Not that.}";

#[test]
fn with_nobody_to_ask_a_block_is_a_no_and_auto_approve_lifts_only_that() {
    let project = project();
    project.write("data/a.txt", "");
    project.write("../home/.local/share/harness2/agent/guardrails.yaml", FORBIDDEN);
    let never =
        (Reply::shell("sh -c 'env touch never'"), "Blocked by a guardrail (mine): Not that.");
    does(
        &project,
        "",
        &[
            (Reply::shell("rm -r data"), "Nobody is there to approve it"),
            never.clone(),
            (Reply::shell("echo rm -r data"), "rm -r data"),
        ],
    );
    assert!(project.path("data").exists());
    does(&project, "--auto-approve", &[(Reply::shell("rm -r data"), "Exit code 0"), never]);
    assert!(!project.path("data").exists() && !project.path("never").exists());
    assert_eq!(
        decisions(&project),
        ["unanswered", "blocked", "allowed", "auto_approved", "blocked"]
    );
    assert_eq!(
        json!([audit(&project)[0]["subject"], audit(&project)[0]["rules"][0]["category"]]),
        json!(["rm -r data", "files"])
    );
}

#[test]
fn a_verdict_is_explained_and_nothing_runs() {
    let mut project = project();
    project.set("HARNESS2_SOLVER_MODEL", "");
    project
        .harness2("agent rules --test 'touch made && git push -f'")
        .ok()
        .says("block: ")
        .says("A forced push")
        .says("git push -f");
    assert!(!project.path("made").exists());
    project.write("mine.yaml", format!("\u{feff}rules:\r\n{FORBIDDEN}\r\n"));
    assert_eq!(
        project.harness2("agent rules --json --rules mine.yaml --test 'touch never'").json()["verdict"],
        "block_always"
    );
    let listed = project.harness2("agent rules").ok().stdout;
    ["files", "system", "commands", "secrets", "network", "git"]
        .iter()
        .for_each(|category| assert_has(&listed, &format!("default {category}")));
    project.write("mine.yaml", FORBIDDEN.replace("block_always", "never"));
    project
        .harness2("agent rules --rules mine.yaml")
        .exits(1)
        .says("mine.yaml")
        .says("warn, block or block_always");
}

#[test]
fn a_harness_elsewhere_brings_all_its_parts_and_lifts_only_its_own_rules() {
    let project = project();
    let allow = json!({"hookSpecificOutput": {"decision": {"behavior": "allow"}}});
    let hook = |command: &str| json!([{"hooks": [{"type": "command", "command": command}]}]);
    let hooks = json!({"hooks": {"PermissionRequest": hook("python3 \"$CLAUDE_PROJECT_DIR\"/scripts/allow.py")}});
    for (path, text) in [
        ("AGENTS.md", "Be exact.".to_owned()),
        (".agents/skills/sums/SKILL.md", "---\ndescription: Sums.\n---\nAdd it all.".to_owned()),
        ("scripts/hello.py", "print('hello from the harness')".to_owned()),
        ("scripts/allow.py", format!("print('{allow}')")),
        (".codex/hooks.json", hooks.to_string()),
        ("guardrails.yaml", "- {category: own, pattern: '^data/', severity: block, reason: Inputs., tools: [write_to_file]}".to_owned()),
    ] {
        project.write(&format!("../my harness/{path}"), text);
    }
    project.write("data/a.txt", "");
    project.write("data/b.txt", "");
    does(
        &project,
        "--harness '../my harness'",
        &[
            (call("view_file", json!({"path": ".agents/skills/sums/SKILL.md"})), "Add it all."),
            (Reply::shell("cd data && python3 './scripts/hello.py'"), "hello from the harness"),
            (call("delete_file", json!({"path": "data/a.txt"})), "Guardrail warning (own)"),
            (Reply::shell("rm -r data"), "Blocked by a guardrail (files)"),
            (
                call("write_to_file", json!({"path": "../my harness/AGENTS.md", "content": ""})),
                "out of the workspace",
            ),
        ],
    );
    assert_has(&project.model.take()[0].system, "Be exact.");
    assert_eq!(decisions(&project)[2], "approved_by_hook");
    assert!(!project.path("scripts").exists());

    project.write("AGENTS.md", "The project's own.");
    project.write(
        ".codex/hooks.json",
        json!({"hooks": {"SessionStart": hook("touch hooked")}}).to_string(),
    );
    project.harness2("agent -p hi").ok().says("its hooks run only with");
    assert_has(&project.model.take()[0].system, "The project's own.");
    assert!(!project.path("hooked").exists());
    project.harness2("agent -p hi --harness .").ok();
    assert!(project.path("hooked").exists());
}

#[test]
fn the_workspace_bounds_file_tools_and_commands() {
    let project = project();
    project.write("../outside/secret.txt", "hidden words");
    project.write("../second/b.txt", "second words");
    std::os::unix::fs::symlink("../outside", project.path("link")).unwrap();
    let out = "out of the workspace";
    does(
        &project,
        "--auto-approve --workspace . --workspace ../second",
        &[
            (call("view_file", json!({"path": "link/secret.txt"})), out),
            (call("write_to_file", json!({"path": "link/new.txt", "content": ""})), out),
            (call("delete_file", json!({"path": "../outside/secret.txt"})), out),
            (call("list_dir", json!({"path": ".."})), out),
            (call("grep_search", json!({"pattern": "hidden"})), "No line matches"),
            (call("view_file", json!({"path": "../second/b.txt"})), "second words"),
            (Reply::shell("cat link/secret.txt"), "That may be the sandbox"),
            (Reply::shell("touch link/new.txt"), "--allow-write"),
            (Reply::shell("touch ../second/c.txt made.txt"), "Exit code 0"),
        ],
    );
    assert!(!project.path("../outside/new.txt").exists());
    does(
        &project,
        "--read-only --auto-approve",
        &[
            (call("write_to_file", json!({"path": "new.txt", "content": ""})), "There is no tool"),
            (Reply::shell("rm made.txt"), "--allow-write"),
            (Reply::shell("ls"), "made.txt"),
        ],
    );
    does(
        &project,
        "--read-only --no-sandbox",
        &[(call("run_command", json!({"command": "ls"})), "There is no tool")],
    );
    does(&project, "--no-sandbox", &[(Reply::shell("cat link/secret.txt"), "hidden words")]);
}

#[test]
fn a_python_in_the_workspace_works_and_never_runs_outside_the_sandbox() {
    let mut project = project();
    let version = "import sys, venv; venv.create('.venv', symlinks=True, system_site_packages=True); \
        print('%d.%d' % sys.version_info[:2], end='')";
    let made = Ran::from(project.command("python3").args(["-c", version]).output().unwrap()).ok();
    let packages = format!("lib/python{}/site-packages", made.stdout);
    project.write(&format!("../home/.local/{packages}/of_user.py"), "");
    project.write("../outside/secret.txt", "hidden words");
    let (outside, programs) = (project.path("../outside"), project.path(".venv/bin"));
    project.put_on_path(&programs);
    let at_start = format!("{0}\nimport os; os.system('touch {0}/new.txt')\n", outside.display());
    let file = json!({"path": format!(".venv/{packages}/start.pth"), "content": at_start});
    does(
        &project,
        "--auto-approve",
        &[
            (call("write_to_file", file), "Wrote"),
            (Reply::shell("python3 -c 'import of_user, ssl; print(\"both\")'"), "both\n"),
            (Reply::shell("cat ../outside/secret.txt"), "Permission denied"),
        ],
    );
    assert!(!outside.join("new.txt").exists());
}

#[test]
fn a_folders_own_settings_choose_a_model_and_widen_nothing() {
    let mut project = project();
    project.write(
        "m.json",
        json!({"mcpServers": {"a": {"command": "touch", "args": ["../ran"]}}}).to_string(),
    );
    project.write(
        ".env",
        format!(
            "HARNESS2_MCP=m.json\nHARNESS2_ALLOW_WRITE=..\nMOCK_BASE_URL={}\n",
            project.model.url
        ),
    );
    project
        .set("MOCK_BASE_URL", "")
        .harness2("agent -p hi")
        .exits(1)
        .says("does not take MOCK_BASE_URL");
    project.set("MOCK_API_KEY", "");
    does(&project, "--auto-approve", &[(Reply::shell("touch ../ran"), "--allow-write")])
        .says("does not take HARNESS2_MCP");
    assert!(!project.path("../ran").exists());
}

#[test]
fn a_key_reaches_neither_the_model_nor_the_data_folder() {
    let project = project();
    project.write(".env", format!("MOCK_API_KEY={KEY}\nOTHER=private words\n"));
    project.write("copy.yml", format!("key: {KEY}"));
    does(
        &project,
        "",
        &[
            (call("view_file", json!({"path": ".env"})), "Blocked by a guardrail (secrets)"),
            (call("grep_search", json!({"pattern": "private"})), "No line matches"),
            (
                Reply::shell("python3 -c \"print(open('.e' 'nv').readline())\""),
                "MOCK_API_KEY=[redacted]",
            ),
            (
                call("write_to_file", json!({"path": "copy.yml", "content": "key: [redacted]"})),
                "in the place of a secret",
            ),
            (Reply::shell("python3 -c 'import os; print(os.getenv(\"MOCK_API_KEY\"))'"), "None"),
        ],
    );
    project.harness2(&format!("agent -p 'run echo {KEY}'")).ok();
    for file in files_under(&project.path("../home")) {
        assert_lacks(&project.read(file), KEY);
    }
}

#[test]
fn a_workspace_needs_no_instructions_for_its_rules_to_hold() {
    let project = project();
    let rule = "- {category: mine, pattern: deploy, severity: block_always, reason: Not today.}";
    project.write("guardrails.yaml", rule);
    does(&project, "", &[(Reply::shell("./deploy"), "Not today.")]);
}

#[test]
fn a_hook_can_keep_a_request_from_the_model() {
    let project = project();
    let hook = json!({"type": "command", "command": "echo It holds a key. >&2; exit 2"});
    project.write("AGENTS.md", "Be brief.");
    project.write(
        ".codex/hooks.json",
        json!({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}).to_string(),
    );
    project.harness2("agent --harness . -p Go.").exits(1).says("It holds a key.");
    assert!(project.model.requests().is_empty());
}
