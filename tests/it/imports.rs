//! The harness under test is the one that the user's agent loads, and each of its files can be edited where it lies.

use std::collections::BTreeSet;

use serde_json::json;

use crate::repositories::{contents, shell};
use crate::support::own_agent::sent_by;
use crate::support::project::KEY;
use crate::support::script::{except, picks};
use crate::support::*;

fn header(name: &str, more: &str) -> String {
    format!("---\nname: {name}\ndescription: Use for {name}-described.\n{more}---\nDo it well.\n")
}

/// A project that is set up for every program. Each part has a mark of its own, which starts with `mark-`.
fn add_parts(project: &Project) {
    let hook = |command: &str| json!({"UserPromptSubmit": [{"hooks": [{"type": "command", "command": command}]}]});
    let settings = json!({"env": {"MY_KEY": KEY}, "outputStyle": "own", "hooks": hook("sh \"$CLAUDE_PROJECT_DIR\"/tools/start.sh")});
    let opencode = format!(
        "// Ours.\n{{\"instructions\": [\"docs/guides/*.md\",], \"skills\": {{\"paths\": [\"tools/skills\"]}}, \"mcp\": {{}},\n\
         \"provider\": {{\"own\": {{\"options\": {{\"apiKey\": \"{KEY}\"}}}}}},\n\
         \"agent\": {{\"mark-in-config\": {{\"mode\": \"subagent\", \"description\": \"Reviews.\", \"prompt\": \"{{file:./prompts/review.txt}}\"}}}}}}"
    );
    let role =
        "name = 'mark-role'\ndescription = 'Reviews.'\ndeveloper_instructions = 'Do it well.'\n";
    for (path, text) in [
        (
            "AGENTS.md",
            "mark-agents\r\nDo it well.\r\nRead .agents/references/ and agent_docs/index.md.\r\n",
        ),
        (
            "CLAUDE.md",
            "mark-claude\n@AGENTS.md\nSee **@docs/style.md** and @README.md but not `@docs/other.md`.\nDo it well.\n",
        ),
        ("CLAUDE.local.md", "mark-local\n"),
        ("README.md", "mark-readme\n"),
        ("docs/style.md", "mark-import\n@deep/more\\ notes.md\nDo it well.\n"),
        ("docs/deep/more notes.md", "mark-second-import\n"),
        ("docs/other.md", "mark-not-imported\n"),
        ("docs/guides/a.md", "mark-guide\nDo it well.\n"),
        ("agent_docs/index.md", "See [more](more.md).\n"),
        ("agent_docs/more.md", "Do it well.\n"),
        (".agents/references/a.md", "Do it well.\n"),
        ("prompts/review.txt", "Do it well.\n"),
        ("src/a.txt", "Code.\n"),
        ("src/AGENTS.md", "mark-nested\nDo it well.\n"),
        (
            "src/.claude/skills/mark-nested-skill/SKILL.md",
            "---\nname: mark-nested-skill\ndescription: Use it.\n---\n",
        ),
        (".claude/CLAUDE.md", "mark-second-file\n"),
        (".claude/rules/team/a.md", "mark-rule\nDo it well.\n"),
        (".claude/rules/b.md", "---\npaths: [\"src/**\"]\n---\nmark-scoped-rule\n"),
        (".claude/rules/c.md", "---\npaths: [\"web/**\"]\n---\nmark-other-rule\n"),
        (".claude/commands/git/mark-command.md", "---\ndescription: Commits.\n---\nDo it well.\n"),
        (".claude/output-styles/own.md", "---\nname: own\ndescription: Ours.\n---\nmark-style\n"),
        (".claude/skills/mark-hidden/SKILL.md", &header("mark-hidden", "user-invocable: false\n")),
        (
            ".claude/skills/mark-manual/SKILL.md",
            &header("mark-manual", "disable-model-invocation: true\n"),
        ),
        (".claude/skills/mark-bare/SKILL.md", "Use it with no header.\n"),
        (".claude/agents/reviewer.md", &header("mark-renamed", "tools: Read\n")),
        (
            ".claude/agents/team/deep.md",
            "---\nname: mark-deep\ndescription: Use it. Example: a review.\n---\nDo it well.\n",
        ),
        (".claude/settings.json", &settings.to_string()),
        (
            ".claude/settings.local.json",
            &json!({"hooks": hook("echo mark-local-hook")}).to_string(),
        ),
        ("tools/start.sh", "echo mark-hook\n# Do it well.\n"),
        ("tools/skills/mark-named/SKILL.md", &header("mark-named", "")),
        (".agents/skills/mark-shared/SKILL.md", &header("mark-shared", "")),
        (".agents/skills/mark-shared/references/a.md", "Do it well.\n"),
        (".agents/skills/group/mark-grouped/SKILL.md", &header("mark-grouped", "")),
        (".codex/skills/mark-codex/SKILL.md", &header("mark-codex", "")),
        (".codex/agents/role.toml", role),
        (
            ".codex/config.toml",
            "developer_instructions = 'mark-developer'\nmodel_verbosity = 'low'\n",
        ),
        ("opencode.jsonc", &opencode),
        (".opencode/skill/mark-opencode/SKILL.md", &header("mark-opencode", "")),
        (
            ".opencode/agents/team/mark-aide.md",
            "---\ndescription: Aids.\nmode: subagent\nmodel: other/m\n---\nDo it well.\n",
        ),
        (".pi/APPEND_SYSTEM.md", "mark-appended\n"),
        (".pi/SYSTEM.md", "mark-system\n"),
        (".pi/skills/mark-loose.md", &header("mark-loose", "")),
        (".pi/settings.json", r#"{"skills": ["../tools/skills"], "theme": "dark"}"#),
    ] {
        project.write(&format!("mine/{path}"), text);
    }
    shell(
        project,
        "cd mine; ln -s AGENTS.md src/CLAUDE.md; ln -s ../../.agents/skills/mark-shared .claude/skills/mark-shared",
    );
}

fn add_task(project: &Project) {
    project.write("custom_tasks/a/TASK.md", "Hello");
    project.write("custom_tasks/a/task.toml", "repo = '../../mine'\ncheck = 'true'\n");
}

fn marks(sent: &str) -> BTreeSet<String> {
    let mark = regex::Regex::new("mark-[a-z-]+").unwrap();
    mark.find_iter(sent).map(|found| found.as_str().to_owned()).collect()
}

fn all_sent(project: &Project) -> String {
    project.model.take().iter().map(|request| request.body.to_string()).collect()
}

/// The model reads a file in a subfolder, which makes some programs load more.
fn the_model_gets_the_same_as_in_the_project_itself(substrate: &'static str, least: usize) {
    let project = Project::empty(substrate, move |request| match (request.is_first(), substrate) {
        (true, "cc") => Reply::call("Read", json!({"file_path": "src/a.txt"})),
        (true, "oc") => Reply::call("read", json!({"filePath": "src/a.txt"})),
        _ => Reply::say("Done."),
    });
    add_parts(&project);
    add_task(&project);
    project.write("../scratch/AGENTS.md", "mark-stray");
    let fewer_instructions = [
        "true",
        "rm CLAUDE.md; echo mark-override > AGENTS.override.md",
        "rm .claude/CLAUDE.md AGENTS.*d; echo mark-agents > AGENTS.md",
        "rm CLAUDE.local.md",
    ];
    // Only Claude Code has more than two ranks of instructions.
    for change in &fewer_instructions[..if substrate == "cc" { 4 } else { 2 }] {
        shell(&project, &format!("cd mine; {change}; rm -rf ../runs"));
        project.commit_all("mine");
        project.harness2(&format!("rollout --project mine --substrate {substrate} --task a")).ok();
        let through_us = marks(&all_sent(&project));
        let own = marks(&sent_by(&project, substrate));
        assert!(own.len() >= least, "{own:?}");
        assert_eq!(through_us, own, "after `{change}`");
    }
}

macro_rules! on_programs {
    ($($name:ident: $substrate:literal, $least:literal;)*) => {$(
        #[test]
        #[ignore = "needs the agent program"]
        fn $name() { the_model_gets_the_same_as_in_the_project_itself($substrate, $least) }
    )*};
}

on_programs! {
    claude_code_gets_the_same_as_in_the_project_itself: "cc", 12;
    codex_gets_the_same_as_in_the_project_itself: "cx", 6;
    opencode_gets_the_same_as_in_the_project_itself: "oc", 10;
    pi_gets_the_same_as_in_the_project_itself: "pi", 8;
}

#[test]
fn an_edit_to_each_kind_of_part_applies_where_it_lies() {
    for (substrate, expected) in [
        (
            "cc",
            "CLAUDE.md AGENTS.md docs/style.md src/AGENTS.md .claude/rules/team/a.md .claude/commands/git/mark-command.md \
                .claude/agents/team/deep.md .agents/skills/mark-shared/references/a.md .agents/references/a.md agent_docs/more.md tools/start.sh",
        ),
        (
            "cx",
            "AGENTS.md src/AGENTS.md .codex/agents/role.toml .agents/skills/group/mark-grouped/SKILL.md",
        ),
        (
            "oc",
            "AGENTS.md docs/guides/a.md prompts/review.txt .opencode/agents/team/mark-aide.md tools/skills/mark-named/SKILL.md",
        ),
        ("pi", "AGENTS.md .pi/skills/mark-loose.md tools/skills/mark-named/SKILL.md"),
    ] {
        let project = Project::empty("native", standard);
        add_parts(&project);
        let before = contents(&project.path("mine"));
        project
            .harness2(&format!("init --from mine --substrate {substrate}"))
            .ok()
            .says("also set up for")
            .says("left out: ");
        project.harness2("apply base_harness --to mine").ok().says("Nothing to change");
        assert!(contents(&project.path("mine")) == before);
        shell(&project, &format!("! grep -r {KEY} base_harness"));

        shell(
            &project,
            "find base_harness -type f ! -name 'harness2.*' -exec sed -i 's/Do it well/Do it right/' {} +",
        );
        project.harness2("apply base_harness --to mine").ok();
        for path in expected.split_whitespace() {
            assert_has(&project.read(format!("mine/{path}")), "Do it right");
        }
        assert_has(&project.read("mine/AGENTS.md"), "mark-agents\r\nDo it right.\r\n");
        shell(&project, "test -L mine/src/CLAUDE.md -a -L mine/.claude/skills/mark-shared");
        project.harness2("apply --undo --to mine").ok();
        assert!(contents(&project.path("mine")) == before, "{substrate}");
    }
}

#[test]
fn the_built_in_agent_takes_what_claude_code_does_and_names_the_rest() {
    let project = Project::new("native", standard);
    add_parts(&project);
    let hooks = json!({"hooks": {"Notification": [{"hooks": [{"type": "command", "command": "true"}]}],
        "SessionStart": [{"hooks": [{"type": "prompt", "prompt": "Think."}, {"type": "command", "command": "sh tools/start.sh"}]}]}});
    project.write("mine/.claude/settings.json", hooks.to_string());
    shell(&project, "rm mine/AGENTS.md");
    let ran = project.harness2("rollout --project mine --substrate native --task books/a").ok();
    ran.says("hooks on `Notification`, `SessionStart`")
        .says(".claude/commands/git/mark-command.md: the built-in agent does not load it");
    let sent = project.model.take()[0].body.to_string();
    for part in [
        "mark-claude",
        "mark-second-import",
        "mark-rule",
        "mark-bare",
        "mark-deep",
        "mark-hook",
        "src/AGENTS.md",
        ".claude/rules/b.md",
    ] {
        assert_has(&sent, part);
    }
    ["mark-not-imported", "mark-scoped-rule", "mark-nested\\n"]
        .iter()
        .for_each(|part| assert_lacks(&sent, part));
}

#[test]
fn a_harness_that_was_imported_for_one_program_runs_and_applies_on_another() {
    let project = Project::new("native", standard);
    add_parts(&project);
    project.harness2("init --from mine --substrate cc").ok();
    project.harness2("rollout --harness base_harness --substrate native --task books/a").ok();
    let sent = project.model.take()[0].body.to_string();
    ["mark-import", "mark-rule", "mark-shared-described", "mark-deep"]
        .iter()
        .for_each(|it| assert_has(&sent, it));
    project.write("other/a", "");
    project
        .harness2("apply base_harness --to other --substrate oc")
        .ok()
        .says("no place for them:")
        .says("  .claude/settings.json");
    assert_has(&project.read("other/AGENTS.md"), "mark-rule");
    assert_has(&project.read("other/.opencode/agent/mark-deep.md"), "mode: subagent");
}

#[test]
fn no_agent_sees_a_file_of_the_repository_from_after_its_task() {
    let edit = "cat context/harness/*.md; sed -i s/short/brief/ context/harness/docs/style.md";
    let project = Project::empty(
        "native",
        except(move |request| match request.role {
            _ if !request.is_first() => None,
            Role::Solver => Some(Reply::shell(
                "grep -r . --exclude-dir=.git . ../stdin; ls; echo Mine >> NEWS.md",
            )),
            _ => request.is_editor().then(|| Reply::shell(edit)),
        }),
    );
    project.write("mine/AGENTS.md", "See @NEWS.md and @docs/style.md and @docs/new.md\n");
    project.write("mine/NEWS.md", "First.\n");
    let hook =
        json!([{"hooks": [{"type": "command", "command": "sh tools/old.sh; sh tools/new.sh"}]}]);
    project.write("mine/tools/old.sh", "echo Hooked\n");
    project.write("mine/docs/style.md", "Be short.\n\nUse tabs.\n");
    project.commit_all("mine");
    shell(
        &project,
        "cd mine; git tag then; mkdir later; for f in NEWS.md docs/new.md docs/style.md later/AGENTS.md tools/old.sh; do echo echo FUTURE >> $f; done",
    );
    project.write("mine/tools/new.sh", "echo Twice\n");
    project.write("mine/.codex/hooks.json", json!({"hooks": {"SessionStart": hook}}).to_string());
    project.commit_all("mine");
    add_task(&project);
    project.write("custom_tasks/task.toml", "rev = 'then'");
    project.harness2("init --from mine --substrate native").ok();
    project.run("").ok();
    let solvers = project.model.of(Role::Solver);
    assert_has(&solvers[0].body.to_string(), "Hooked\\nTwice");
    assert!(
        solvers
            .iter()
            .any(|it| it.system.contains("First.") && it.system.contains("Be brief.\n\nUse tabs."))
    );
    for request in solvers {
        assert_lacks(&request.body.to_string(), "FUTURE");
        assert_lacks(request.last_result(), "\nlater\n");
    }
    assert_lacks(project.model.of(Role::General)[1].last_result(), "FUTURE");
    assert_has(&project.read(project.job("base1").join("output/changes.diff")), " First.\n+Mine\n");
}

#[test]
fn improve_eval_and_rollout_take_the_harness_of_the_project_as_it_is_now() {
    let project = Project::empty("native", except(|request| picks("12", request)));
    (0..12).for_each(|number| project.add_task(&format!("books/t{number}")));
    (0..12).for_each(|number| {
        project.write(
            &format!("custom_tasks/books/t{number}/files/amounts.txt"),
            format!("{}\n-3\n{number}\n", 15 - number),
        )
    });
    project.write("AGENTS.md", "Be careful.\n");
    let score = || {
        project.harness2("rollout --project . --task books/t0 --json").ok().json()["score"].clone()
    };
    assert_eq!(score(), 0.0);
    project.harness2("improve --project . --to better").ok().says("harness2 apply better --to .");
    assert_eq!(
        project.harness2("eval --project . --harness better --json").ok().json()["verdict"],
        "better"
    );
    project.harness2("apply better --to .").ok();
    assert_eq!(score(), 100.0);
    assert_eq!(project.harness2("eval --project . --json").ok().json()["held_out"], true);
    project.harness2("init again --from . --dry-run").ok();
    project.harness2("rollout --project missing --task books/t0").exits(1).says("is no folder");
}

#[test]
fn a_second_harness_follows_the_first_and_two_undos_restore_the_project() {
    let project = Project::empty("native", standard);
    project.write("mine/AGENTS.md", "# Mine\nNever touch prod.\n");
    project.write("one/AGENTS.md", "Rule one.\n");
    project.write("one/.agents/skills/s/SKILL.md", header("s", ""));
    project.write("two/AGENTS.md", "Rule two.\n");
    let before = contents(&project.path("mine"));
    ["one", "two"]
        .iter()
        .for_each(|dir| drop(project.harness2(&format!("apply {dir} --to mine")).ok()));
    assert_eq!(project.read("mine/AGENTS.md"), "# Mine\nNever touch prod.\n\nRule two.\n");
    assert!(!project.path("mine/.agents").exists());

    // What a later import has seen is the user's own, whichever harness it came from.
    project.harness2("init --from mine").ok();
    shell(&project, "echo 'Rule three.' >> base_harness/AGENTS.md");
    project.harness2("apply base_harness --to mine").ok();
    assert_eq!(
        project.read("mine/AGENTS.md"),
        "# Mine\nNever touch prod.\n\nRule two.\nRule three.\n"
    );
    (0..3).for_each(|_| drop(project.harness2("apply --undo --to mine").ok()));
    assert!(contents(&project.path("mine")) == before);
}

#[test]
fn a_link_or_an_import_brings_none_of_the_users_secrets() {
    let project = Project::empty("native", standard);
    project.write("../home/.ssh/id", KEY);
    project.write("mine/.env", KEY);
    project.write(
        "mine/CLAUDE.md",
        "@.env @~/.ssh/id @../../home/.ssh/id @notes.md\nRead .claude/credentials.json\n",
    );
    project.write("mine/.claude/credentials.json", KEY);
    shell(
        &project,
        "cd mine; mkdir .claude/skills; ln -s ../../../../home/.ssh .claude/skills/a; ln -s .env notes.md",
    );
    project
        .harness2("init --from mine")
        .ok()
        .says(".env: it may hold keys")
        .says("skills/a/id: it is a link that leads out");
    shell(&project, &format!("! grep -r {KEY} base_harness"));

    project.write("../home/notes/diary.md", "Dear diary.");
    shell(&project, "ln -s ../../../home/notes mine/.claude/rules");
    project.harness2("init --from mine --dry-run").ok().says("  .claude/rules/diary.md (locked)");
    project.commit_all("mine");
    let cloned = project.harness2("init --from mine --dry-run").ok().says(".claude/rules: ");
    assert_lacks(&cloned.stdout, "diary");
}

#[test]
fn what_parts_point_to_is_taken_and_what_apply_cannot_take_is_named() {
    let project = Project::empty("native", standard);
    let hooks = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "cd tools && ./lint.sh"}]}]}});
    let pointed_to = [
        "docs/a b.md",
        "docs/c d.md",
        "docs/top.md",
        "docs/command.md",
        "tools/lib.sh",
        ".claude/skills/s/__init__.py",
        "web/CLAUDE.md",
    ];
    pointed_to.iter().for_each(|path| project.write(&format!("repo/app/{path}"), ""));
    project.write("repo/CLAUDE.md", "Above.");
    project.write(
        "repo/app/CLAUDE.md",
        "[a](docs/a%20b.md) [c](<docs/c d.md>) [t](/docs/top.md#here)\n",
    );
    project.write("repo/app/.claude/commands/go.md", "Follow @docs/command.md\n");
    project.write("repo/app/.claude/settings.json", hooks.to_string());
    project.write("repo/app/tools/lint.sh", ". \"$(dirname \"$0\")/lib.sh\"\n");
    project.commit_all("repo");
    project.harness2("init --from repo/app").ok().says("../CLAUDE.md: it lies above");
    pointed_to.iter().for_each(|path| project.write(&format!("base_harness/{path}"), "# New\n"));
    project.write("base_harness/.claude/commands/new.md", "Go.");
    let for_codex =
        project.harness2("apply base_harness --to repo/app --substrate cx --dry-run").ok();
    for_codex.says("  web/CLAUDE.md").says("the edits to docs/top.md");
    project.harness2("apply base_harness --to repo/app").ok().says("commands/new.md (new here");
    pointed_to
        .iter()
        .for_each(|path| assert_eq!(project.read(format!("repo/app/{path}")), "# New\n"));
}

#[test]
fn a_project_without_instructions_gets_the_edit_and_not_the_sentences_that_stood_in() {
    let project = Project::empty("native", script::standard);
    project.write("mine/code.py", "");
    project.commit_all("mine");
    project.harness2("init --from mine --substrate native").ok();
    let stand_in = project.read("base_harness/AGENTS.md");
    for rule in ["Run the tests.\n", "Run the tests twice.\n", "Run the tests twice.\n"] {
        project.write("base_harness/AGENTS.md", format!("{stand_in}{rule}"));
        project.harness2("apply base_harness --to mine").ok();
        assert_eq!(project.read("mine/AGENTS.md"), rule);
    }
}
