//! Held out means held out: copies, groups, and the record of what a harness has learned from.

use serde_json::{Value, json};

use crate::support::faults::two_harnesses;
use crate::support::*;

fn ids(record: &Value, part: &str) -> Vec<String> {
    serde_json::from_value(record[part].clone()).unwrap()
}

fn add_copy(project: &Project, of: usize) {
    let brief = format!("add up  FILES/Q{of}.txt for books/{of},\r\nand write output/sum.txt.");
    project.write(&format!("custom_tasks/copies/{of}/TASK.md"), brief);
    project.write(&format!("custom_tasks/copies/{of}/files/q{of}.txt"), "10 \r\n-3\r\n\r\n5");
}

#[test]
fn copies_and_groups_fall_on_one_side_of_every_split() {
    let project = two_harnesses(12, standard);
    (0..4).for_each(|number| add_copy(&project, number));
    for (number, group) in [(3, "Rent"), (4, "rent "), (5, "RENT"), (6, "tax"), (7, "tax")] {
        project.write(
            &format!("custom_tasks/books/{number}/task.toml"),
            format!("\u{feff}Group = '{group}'\r\n"),
        );
    }
    let families = [
        &["books/0", "copies/0"][..],
        &["books/1", "copies/1"],
        &["books/3", "copies/3", "books/4", "books/5"],
        &["books/6", "books/7"],
    ];
    let lines = (0..6).map(|seed| format!("split --json --seed {seed} --output {seed}.json"));
    for line in lines.chain(["improve --dry-run --json".to_owned()]) {
        let split = project.harness2(&line).ok().json();
        let [train, test] = ["train", "test"].map(|part| ids(&split, part));
        assert!(train.len() >= 4 && test.len() >= 4, "{split}");
        for family in families {
            let is_in = |part: &[String]| part.iter().any(|id| family.contains(&id.as_str()));
            assert!(is_in(&train) != is_in(&test), "{family:?} in {split}");
        }
    }

    project.write(
        "own.json",
        json!({"benchmark": "custom", "train": ["copies/3"], "test": ["books/4", "books/8"]})
            .to_string(),
    );
    let split = project.harness2("improve --dry-run --json --split-file own.json").ok().json();
    assert_eq!(ids(&split, "test"), ["books/8"]);
}

#[test]
fn what_a_harness_learned_from_stays_known_through_edits_apply_and_import() {
    let project = two_harnesses(6, standard);
    ["0", "1"]
        .iter()
        .for_each(|id| project.write(&format!("custom_tasks/books/{id}/task.toml"), "group = 'g'"));
    project.run("--max-tasks 1").ok();
    project.harness2("distill --to general").ok();
    // Only a copy is left of the task that it learned from.
    add_copy(&project, 0);
    std::fs::remove_dir_all(project.path("custom_tasks/books/0")).unwrap();
    project.write("mine/AGENTS.md", "Use tabs.\n");
    project.harness2("apply general --to mine").ok();
    project.harness2("init again --from mine").ok();
    for harness in ["general", "mine", "again/base_harness"] {
        let plan = project
            .harness2(&format!("eval --harness {harness} --max-tasks 2 --dry-run --json"))
            .ok()
            .json();
        assert_eq!(
            plan,
            json!({"tasks": 2, "rollouts": 4, "held_out": true, "left_out": ["books/1", "copies/0"]}),
            "{harness}"
        );
    }
    project.write(".env", "HARNESS2_CUSTOM_SEED=again/base_harness");
    let split = project.harness2("improve --max-tasks 2 --dry-run --json").ok().json();
    let mut used = [ids(&split, "train"), ids(&split, "test")].concat();
    used.sort();
    assert_eq!(used, ["books/2", "books/3"]);

    project.write(".env", "");
    project.harness2("apply --undo --to mine").ok();
    assert_eq!(
        project.harness2("eval --harness mine --dry-run --json").ok().json()["left_out"],
        json!([])
    );
}

#[test]
fn a_figure_that_only_a_copy_shares_is_still_a_leak() {
    let leaks = "echo 'The fee is 48213.77.' >> context/harness/AGENTS.md";
    let mut project = two_harnesses(
        1,
        script::except(move |request| {
            (request.is_editor() && request.is_first()).then(|| Reply::shell(leaks))
        }),
    );
    add_copy(&project, 0);
    project.write("custom_tasks/books/0/files/fee.txt", "Fee: 48213.77\n");
    project.write("custom_tasks/copies/0/files/charge.txt", "FEE:48213.77");
    project.protocol = "guarded";
    project.run("--only-domains books").ok();
    assert_eq!(project.summary("books/0")["modes"]["agg"]["refinement"], "fell-back");
}
