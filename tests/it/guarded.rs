//! The guarded protocol: the base may win, and a task's own facts stay out of the harness.

use serde_json::{Value, json};

use crate::support::project::TASK;
use crate::support::script::{RULE, except, picks, standard};
use crate::support::*;

const HARM: &str = "Leave out what is negative.";

fn guarded(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Project {
    let mut project = Project::new("native", script);
    project.protocol = "";
    project
}

fn selection(project: &Project) -> Value {
    project.summary(TASK)["selections"]["agg"].clone()
}

fn editors_add(line: &'static str) -> impl Fn(&Request) -> Option<Reply> {
    move |request| {
        let command = format!("echo '{line}' >> context/harness/AGENTS.md");
        (request.is_editor() && request.is_first()).then(|| Reply::shell(command))
    }
}

#[test]
fn it_declines_a_harmful_edit_that_the_paper_adopts() {
    let mut project = guarded(except(|request| {
        let total = if request.system.contains(HARM) { 15 } else { 12 };
        let solves = request
            .starts(Role::Solver)
            .then(|| Reply::shell(format!("echo {total} > output/total.txt")));
        solves.or(editors_add(HARM)(request)).or(picks("12", request))
    }));
    project.run("").ok().says("base1: base preferred to the edits");
    assert_eq!(selection(&project)["votes"], json!(["base1", "base1"]));
    assert_eq!(project.scores(), [1.0]);
    project.harness2("export --task books/a --to kept").ok().says("the base harness unchanged");
    assert_lacks(&project.read("kept/AGENTS.md"), HARM);
    assert!(
        project.path("runs/custom/library/custom/k1-native-guarded/agg/books/INDEX.md").exists()
    );
    project.model.take();
    project.run("").ok().says("skipped");
    assert!(project.model.take().is_empty());

    project.protocol = "paper";
    project.run("").ok().says("agg1: refined");
    assert_eq!(project.scores(), [0.0]);
    let report = project.harness2("report --against guarded --json").ok().json();
    assert_eq!(report["lines"][0]["against_variant"]["difference"], -100.0);
}

#[test]
fn a_refinement_must_win_in_both_orders() {
    for (k, id) in [(1, "A"), (1, "B"), (2, "A"), (2, "B"), (2, "C"), (2, "D")] {
        let by_place = move |request: &Request| {
            (request.role == Role::Selector).then(|| Reply::say(format!("```choice\n{id}\n```")))
        };
        guarded(except(by_place)).run(&format!("--k {k}")).ok().says("base preferred");
    }
    let middle = |request: &Request| {
        (request.role == Role::Selector).then(|| Reply::say("```choice\nB\n```"))
    };
    guarded(except(middle)).run("--ablate compose").ok().says("base preferred");

    let project = guarded(except(|request| picks("12", request)));
    let plan = project.run("--dry-run --json").ok().json();
    project.run("").ok().says("agg1: refined");
    assert_eq!(selection(&project)["votes"], json!(["agg1", "agg1"]));
    assert_eq!(json!([plan["rollouts"], plan["improver_calls"]]), json!([4, 6]));
    assert_eq!((project.model.begun(Role::Solver), project.jobs().len()), (4, 10));
}

#[test]
fn a_tree_that_did_not_change_is_not_rolled_out_again() {
    let project = guarded(except(|request| request.is_editor().then(|| Reply::say("KEEP_BASE"))));
    project.run("").ok().says("base1: no edit proposed");
    let begun =
        [Role::Solver, Role::Selector, Role::Reflector].map(|role| project.model.begun(role));
    assert_eq!(begun, [1, 0, 0]);

    // The usual editors have nothing to add after the first round.
    let project = guarded(except(|request| picks("12", request)));
    project.run("--k 2 --mode sequential").ok().says("c1: refined");
    assert_eq!(project.model.begun(Role::Solver), 2 + 3);
    project.harness2("judge").ok();
    assert_eq!(project.harness2("report --json").json()["rollout_usage"]["calls"], 2 * 5);
}

#[test]
fn a_tasks_facts_are_sent_back_and_what_tasks_share_is_kept() {
    const SHARED: &str = "Amounts are in the net_amount column; Fernhollow Ltd is the client.";
    let project = guarded(except(|request| {
        let was_sent_back = request.body.to_string().contains("belongs to one task alone");
        match (request.role, request.is_first(), was_sent_back) {
            (Role::Reflector, false, _) => Some(Reply::say(format!(
                "<edits>change: a rule\nobserved: base1 missed 48,213.77</edits>\n<experience>\ncue: refunds\n\
                 lesson: add a rule{}\nevidence: the runs\nconfidence: high\n</experience>",
                if was_sent_back { "" } else { " about QUILLMERE" }
            ))),
            (_, true, false) if request.is_editor() => Some(Reply::shell(format!(
                "printf '%s\\n' '{RULE}' '{SHARED}' 'Mind the 48.213,77 from quillmere.' >> context/harness/AGENTS.md"
            ))),
            (_, true, true) if request.is_editor() => {
                Some(Reply::shell("sed -i /quillmere/d context/harness/AGENTS.md"))
            }
            _ => picks("12", request),
        }
    }));
    project.add_task("other/b");
    project.write(
        "custom_tasks/books/a/files/notes.csv",
        "payer,net_amount\nQuillmere,48213.77\nFernhollow Ltd,1\n",
    );
    project.write("custom_tasks/other/b/files/notes.csv", "payer,net_amount\nFernhollow Ltd,2\n");
    project.run("--only-domains books").ok().says("agg1: refined, lesson kept");

    let told = project.read(project.job("inv1.a2").join("MISSION.md"));
    assert_has(&told, "the figure \"48.213,77\"");
    assert_has(&told, "the name \"quillmere\"");
    assert_lacks(&told, "Fernhollow");
    let entry = "runs/custom/library/custom/k1-native-guarded/agg/books/harnesses/books__a";
    let harness = project.read(format!("{entry}/harness/AGENTS.md"));
    assert!(harness.ends_with(&format!("{RULE}\n{SHARED}\n")), "{harness}");
    let lesson = project.read(format!("{entry}/EXPERIENCE.md"));
    assert_has(&lesson, "change: a rule\n(withheld");
    assert_has(&lesson, "**lesson**: add a rule\n");
}

#[test]
fn an_editor_that_insists_on_the_answer_falls_back() {
    let project = guarded(except(editors_add("The total is 12.")));
    project.run("").ok().says("fell back to the base");
    assert_eq!(project.model.begun(Role::Solver), 1);
}

#[test]
fn checks_reach_the_improver_only_when_asked_for_and_then_no_gain_is_claimed() {
    let project = guarded(except(|request| match request.role {
        Role::Selector if request.is_first() => {
            Some(Reply::shell("grep -l 'gave 100' context/checks/*"))
        }
        Role::Selector => {
            let id = if request.last_result().contains("B.md") { "B" } else { "A" };
            Some(Reply::say(format!("```choice\n{id}\n```")))
        }
        _ => None,
    }));
    project.run("--use-checks --protocol paper").exits(2).says("needs --protocol guarded");
    project.run("--variant blind").ok().says("base preferred");
    assert!(
        files_under(&project.path("runs"))
            .iter()
            .all(|path| !path.to_string_lossy().contains("/checks/"))
    );

    project.run("--use-checks").ok().says("agg1: refined");
    let shown = project.read(project.task_dir(TASK).join("context/agg1/checks/base1.md"));
    assert_has(&shown, "gave 0 out of 100, and said:\n\ntotal 15");
    assert_eq!(project.json(project.run_dir().join("config.json"))["use_checks"], true);
    project.run("").exits(1).says("another --use-checks");
    assert_eq!(project.scores(), [1.0]);
    project.harness2("judge --bases").ok();
    let report = project.harness2("report").ok().says("no gain is claimed on 1 task");
    assert_lacks(&report.stdout, "against base");
    let line = &project.harness2("report --variant blind --against default --json");
    assert_has(&line.stderr, "have not been judged");
    project.harness2("judge --variant blind").ok();
    let report = project.harness2("report --variant blind --against default --json").ok().json();
    assert_eq!(report["lines"][0]["against_variant"], Value::Null);
}

#[test]
fn guidance_reaches_every_role_of_the_improver_and_not_the_solver() {
    let project = guarded(standard);
    project.run("--guidance gide.md").exits(1).says("gide.md");
    project.write("guide.md", "\u{feff}Write no scripts.\r\n\r\n");
    project.run("--guidance guide.md").ok();
    for request in project.model.take() {
        let is_told =
            request.body.to_string().contains("<guidance>\\nWrite no scripts.\\n</guidance>");
        assert_eq!(is_told, request.role != Role::Solver);
    }
    project.run("--guidance 'Write no scripts.'").ok().says("skipped");
    project.run("--guidance 'Write many.'").exits(1).says("--variant NAME");
}
