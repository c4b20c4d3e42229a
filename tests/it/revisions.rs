//! `eval --base`: a project's harness at two revisions.

use crate::support::sections::{self, HARM, HELP, shell};
use crate::support::*;

#[test]
fn a_change_that_the_agent_does_not_load_takes_no_model_and_no_task() {
    let mut project = sections::project(0, HELP);
    project.write("src/main.py", "print()");
    project.write(".git/info/exclude", "MEMORY.md");
    project.write("MEMORY.md", "My own notes.");
    project.write(".gitattributes", "AGENTS.md export-ignore");
    project.commit_all("src");
    let line = "eval --project . --base HEAD --fail-on not-proven";
    project
        .set("HARNESS2_SOLVER_MODEL", "")
        .harness2(line)
        .ok()
        .says("nothing that the agent loads has changed");
    project.harness2("eval --project . --base v9").exits(2).says("no revision `v9`");
    project.write(".mcp.json", "{}");
    project.harness2(line).exits(4).says("a change to `.mcp.json` cannot be evaluated");
    assert!(!project.path("runs").exists());
}

#[test]
fn the_status_says_what_the_change_did_and_the_base_is_paid_for_once() {
    let project = sections::project(7, HELP);
    let gate = |flags: &str| project.harness2(&format!("eval --project . --base HEAD {flags}"));
    project.write("AGENTS.md", format!("{HELP}\nBe kind.\n"));
    gate("--fail-on worse").ok();
    gate("--fail-on not-proven").exits(4);
    gate("--fail-on not-proven --margin 60").ok();
    // However often the gate has been used, as few losses still close it.
    for number in 0..4 {
        project.write("AGENTS.md", format!("{HELP}\n{HARM}\n```\n</details> @all {number}\n```\n"));
        let comment = gate("--fail-on worse --markdown").exits(4).stdout;
        assert!(comment.starts_with("### The harness did worse than HEAD"), "{comment}");
        assert_has(&comment, "````diff\n");
    }
    assert_eq!(project.model.begun(Role::Solver), 6 * 7);

    shell(
        &project,
        "git -c user.name=a -c user.email=a@a.test commit -qam harm; echo Other > AGENTS.md",
    );
    project.harness2("eval --project . --base HEAD~ --head HEAD --fail-on worse").exits(4);
    assert_eq!(
        (project.model.begun(Role::Solver), &*shell(&project, "git status -s")),
        (6 * 7, " M AGENTS.md\n")
    );
}

#[test]
fn a_change_to_a_note_of_the_repository_reaches_a_task_at_an_older_revision() {
    let project = sections::project(0, "Read docs/style.md first.\n");
    project.write("docs/style.md", "Use blanks.\n");
    project.write("custom_tasks/a/TASK.md", "Case 1.");
    project.write("custom_tasks/task.toml", "repo = '..'\ncheck = 'true'");
    project.commit_all("");
    project.write("docs/style.md", "Use tabs.\n");
    project.model.switch_to(|request| match request.is_first() {
        true => Reply::shell("cat docs/style.md; touch done"),
        false => Reply::say("Done."),
    });
    project.harness2("eval --project . --base HEAD").ok();
    let seen = String::from_iter(project.model.requests().iter().map(Request::last_result));
    assert!(seen.contains("Use tabs.") && seen.contains("Use blanks."), "{seen}");
}
