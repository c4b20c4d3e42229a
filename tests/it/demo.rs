//! The demo, and the counts that the loop implies.

use serde_json::json;

use crate::support::project::Ran;
use crate::support::{Project, standard};

#[test]
fn its_counts_are_those_of_the_loop_and_a_repeat_is_free() {
    for (flags, rollouts, calls) in [
        ("--k 1", 14, 16),
        ("", 28, 32),
        ("--k 1 --mode parallel", 8, 8),
        ("--mode sequential", 16, 16),
    ] {
        let project = Project::empty("native", standard);
        for (expected, status) in [([rollouts, calls], "ok"), ([0, 0], "skipped")] {
            let record = project.harness2(&format!("demo --json {flags}")).ok().json();
            assert_eq!(json!([record["execution_count"], record["editor_calls"]]), json!(expected));
            assert_eq!(json!([record["done"], record["failed"]]), json!([2, 0]));
            assert_eq!(record["tasks"][1]["status"], status);
            let (evaluation, new) = (&record["evaluation"], u8::from(status == "ok"));
            let found = ["verdict", "held_out", "tasks", "execution_count", "editor_calls"]
                .map(|key| &evaluation[key]);
            assert_eq!(json!(found), json!(["better", true, 8, 16 * new, new]));
        }
        assert!(project.model.requests().is_empty(), "the demo must not use the user's model");
    }
}

#[test]
fn it_shows_the_scores_and_the_edit() {
    let project = Project::empty("native", standard);
    let ran: Ran = project.command(env!("CARGO_BIN_EXE_harness2-demo")).output().unwrap().into();
    ran.ok()
        .says("ledger-1  parallel    Total: 105.25 (FAIL)  Total: 85.15 (pass)")
        .says("ledger-2  sequential  Total: 35.50 (FAIL)   Total: 20.25 (pass)")
        .says("-amounts = [amount for amount in amounts if amount > 0]");

    let record = project.json("runs/demo/demo.json");
    for (position, task, chosen) in
        [(0, "ledger-1", ["agg1", "c1"]), (1, "ledger-2", ["agg2", "c2"])]
    {
        let summary = project.json(format!("runs/demo/runs/demo-native-agg2/{task}/summary.json"));
        assert_eq!(["agg", "seq"].map(|mode| &summary["selections"][mode]["chosen_label"]), chosen);
        assert_eq!(summary["modes"]["seq"]["kept_base"], json!(["inv2", "dom2", "c2"]));
        assert_eq!(
            record["tasks"][position]["library_entries_before"],
            json!({"agg": position, "seq": position})
        );
    }
    let library = project.read("runs/demo/library/k2/seq/accounting/INDEX.md");
    assert!(library.starts_with("# Library of 2 earlier tasks"));
}
