//! The demo's stand-in for a model. It knows the one edit, but works through the agent's real tools.

use serde_json::json;

use crate::gateway::model::scripted::{Conversation, Reply};

const SCRIPT: &str = "context/harness/scripts/summarize.py";
const FILTER: &str = "amounts = [amount for amount in amounts if amount > 0]\n";

pub fn reply(conversation: &Conversation) -> Reply {
    let results: Vec<_> = conversation.results.iter().map(String::as_str).collect();
    match conversation.prompt.lines().next().and_then(|title| title.strip_prefix("# Role: ")) {
        None => solve(&results),
        Some("selector") => select(&results),
        Some("reflector") => reflect(&results),
        Some(_) => edit(&results),
    }
}

fn view(path: &str) -> Reply {
    Reply::Call("view_file", json!({"path": path}))
}

fn solve(results: &[&str]) -> Reply {
    let command =
        "python3 scripts/summarize.py task_folder/files/ledger.csv | tee output/answer.txt";
    match results {
        [] => Reply::Call("run_command", json!({"command": command})),
        [total, ..] => Reply::Say(format!("I ran the script. {total}")),
    }
}

fn edit(results: &[&str]) -> Reply {
    match results {
        [] => view(SCRIPT),
        [script] if script.contains(FILTER) => {
            Reply::Call("replace_file_content", json!({"path": SCRIPT, "old_text": FILTER, "new_text": ""}))
        }
        [_] => Reply::Say("<notes>KEEP_BASE: the script counts every amount.</notes>".to_owned()),
        _ => Reply::Say("<notes>scripts/summarize.py: base1 left out the negative rows. The filter is gone.</notes>".to_owned()),
    }
}

fn select(results: &[&str]) -> Reply {
    match results {
        [] => view("context/source/ledger.csv"),
        [_] => {
            Reply::Call("grep_search", json!({"pattern": "^Total: ", "path": "context/candidates"}))
        }
        [ledger, totals, ..] => {
            let sum: f64 =
                ledger.lines().filter_map(|row| row.rsplit(',').next()?.parse::<f64>().ok()).sum();
            let correct = totals.lines().find(|line| line.ends_with(&format!("Total: {sum:.2}")));
            let id = correct
                .and_then(|line| line.strip_prefix("context/candidates/")?.split('.').next())
                .unwrap_or("A");
            Reply::Say(format!("<why>The ledger sums to {sum:.2}.</why>\n```choice\n{id}\n```"))
        }
    }
}

fn reflect(results: &[&str]) -> Reply {
    match results {
        [] => view(SCRIPT),
        [_] => view("context/base_harness/scripts/summarize.py"),
        [adopted, base, ..] if adopted == base => Reply::Say("NO_ENTRY".to_owned()),
        _ => Reply::Say(
            "<edits>\ncomponent: script scripts/summarize.py\ncandidates: all\nchange: no filter on the sign\n\
             observed: every edited run counted the negative rows, and no base run did\nverdict: helped\n</edits>\n\
             <experience>\ncue: a total over amounts that may be negative\n\
             lesson: remove filters on the sign from a script that adds up amounts\n\
             evidence: the change to scripts/summarize.py\nconfidence: high\n</experience>"
                .to_owned(),
        ),
    }
}
