//! `distill` and `eval`.

use serde_json::{Value, json};

use crate::support::script::{RULE, except, picks, standard};
use crate::support::*;

fn distills(command: &'static str, mend: &'static str) -> impl Fn(&Request) -> Reply + Send + Sync {
    except(move |request| {
        let command = if request.prompt.contains("attempt was sent back") { mend } else { command };
        request.starts(Role::Distiller).then(|| Reply::shell(format!("cd context; {command}")))
    })
}

fn counts(finding: &Value) -> Value {
    json!(["verdict", "held_out", "tasks", "wins", "ties", "losses"].map(|key| &finding[key]))
}

#[test]
fn a_distilled_harness_is_tested_only_on_tasks_that_it_did_not_come_from() {
    let project = Project::new(
        "native",
        distills(
            "cat INDEX.md adopted/*/EXPERIENCE.md; cp adopted/books__a.agg/harness/AGENTS.md harness/; echo 'Skip Quillmere.' >> harness/AGENTS.md",
            "sed -i /Quillmere/d harness/AGENTS.md",
        ),
    );
    project.add_task("tax/b");
    project.write("custom_tasks/tax/b/files/payer.txt", "Paid by Quillmere.");
    project.run("").ok();
    project.harness2("distill --to general").ok().says(&format!("+{RULE}")).says("from 2 tasks");
    let asked = project.model.of(Role::Distiller);
    assert_has(asked[1].last_result(), "`AGENTS.md`: 2 tasks");
    assert_has(asked[1].last_result(), "add a rule on signs");
    assert_has(&asked[2].prompt, "the name \"Quillmere\"");
    assert_lacks(&project.read("general/AGENTS.md"), "Quillmere");

    let seen = project.harness2("eval --harness general --json").ok().json();
    assert_eq!(counts(&seen), json!(["unclear", false, 2, 2, 0, 0]));
    project.harness2("eval --harness general").ok().says("NOT held out");

    // The same task under another id is not new. The same brief with other inputs is.
    for (id, amounts) in [("new/twin", "10\n-3\n5\n"), ("new/other", "20\n-8\n")] {
        project.add_task(id);
        project.write(
            &format!("custom_tasks/{id}/TASK.md"),
            project.read("custom_tasks/books/a/TASK.md"),
        );
        project.write(&format!("custom_tasks/{id}/files/amounts.txt"), amounts);
    }
    project.model.take();
    let unseen = project.harness2("eval --harness general --repeats 3 --json").ok().json();
    assert_eq!(counts(&unseen), json!(["unclear", true, 1, 1, 0, 0]));
    assert_eq!(unseen["left_out"].as_array().unwrap().len(), 3);
    assert_eq!(
        json!([unseen["harness"]["cost"]["tokens"], unseen["against"]["cost"]["usd"]]),
        json!([220, null])
    );
    assert_eq!(project.model.begun(Role::Solver), 6);
    project.harness2("eval --harness general").ok().says("about 10 more tasks would settle");

    project.harness2("distill --to books --only-domains Books").ok();
    assert_eq!(project.json("books/harness2.json")["tasks"].as_object().unwrap().len(), 1);
}

#[test]
fn a_distiller_that_does_not_stay_small_leaves_no_harness() {
    let grow = "mkdir -p harness/scripts; yes '# more' | head -2000 > harness/scripts/aid.py";
    let project = Project::new("native", distills(grow, grow));
    project.run("").ok();
    project.harness2("distill --to general").exits(1).says("and may have");
    assert!(!project.path("general").exists());
    project.model.switch_to(standard);
    project.harness2("distill --to general").ok();
}

#[test]
fn without_check_or_judge_the_deliverables_are_compared_blind_and_in_both_orders() {
    let project = Project::new("native", except(|request| picks("12", request)));
    std::fs::remove_file(project.path("custom_tasks/books/a/check.py")).unwrap();
    project.write("good/AGENTS.md", RULE);
    project.write("fine/AGENTS.md", format!("Mind this. {RULE}"));
    project.harness2("eval --harness good").ok().says("1 win").says("blind and in both");
    assert_eq!(project.model.begun(Role::Selector), 2);
    // Two equal deliverables need no selector.
    project.harness2("eval --harness good --against fine").ok().says("0 wins, 1 tie");
    assert_eq!(project.model.begun(Role::Selector), 2);

    project.model.switch_to(standard);
    project.write("poor/AGENTS.md", "Be quick.");
    let by_place = project.harness2("eval --harness fine --against poor --repeats 2 --json").json();
    assert_eq!(by_place["pairs"][1]["scores"], json!([0.5, 0.5]));
    project.harness2("eval --harness missing").exits(1).says("--harness");
}

#[test]
fn the_arms_are_interleaved_and_a_fault_is_no_score() {
    let project = Project::empty("native", standard);
    (0..4).for_each(|number| project.add_task(&format!("books/{number}")));
    project.write("custom_tasks/books/2/check.py", "import no_such_library");
    project.write("good/AGENTS.md", RULE);
    let finding = project.harness2("eval --harness good --jobs 1 --json").exits(2).json();
    assert_eq!(counts(&finding), json!(["unclear", true, 3, 3, 0, 0]));
    assert_eq!(finding["unscored"][0][0], "books/2");
    let starts = project.model.take().into_iter().filter(|request| request.starts(Role::Solver));
    let arms: String =
        starts.map(|request| if request.system.contains(RULE) { 'h' } else { 'a' }).collect();
    assert_eq!(arms, "haahhaah");

    // A harness is drawn anew in the other arm, and not held against its own rollouts.
    project.write("same/AGENTS.md", format!("Mind this. {RULE}"));
    project.harness2("eval --harness same --against good").exits(2).says("3 ties");
    assert_eq!(project.model.begun(Role::Solver), 8);
}

#[test]
fn the_terminal_and_markdown_have_the_same_words_and_a_name_stays_text() {
    let project = Project::new("native", standard);
    project.write("<b>*x*/AGENTS.md", RULE);
    let ran = project.harness2("eval --harness '<b>*x*'").ok();
    let files = files_under(&project.path("runs/custom/eval/records"));
    let file = files.iter().find(|file| file.extension().is_some_and(|kind| kind == "md"));
    let markdown = project.read(file.unwrap());
    assert_has(&markdown, r"Under test: \<b\>\*x\*, on held-out tasks.");
    let lines = Vec::from_iter(markdown.lines().filter(|line| !line.is_empty()));
    assert!(lines.len() > 4, "{markdown}");
    for line in lines {
        assert_has(&ran.stdout, &line.trim_start_matches(['#', '-', ' ']).replace('\\', ""));
    }
}
