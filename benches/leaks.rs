//! What the leak guard adds to a run whose task has a large table. It runs the real binary, and the
//! model is scripted. The same run under `paper`, which has no such guard, is the measure.

#![expect(clippy::print_stdout, reason = "the figures are this program's output")]

mod common;

use std::process::Stdio;
use std::time::{Duration, Instant};

use common::memory;
use common::support::script::except;
use common::support::{Project, RULE, Reply, Role};

const LEAK: &str = "Leave out Okafor Ltd.";

fn table(megabytes: usize) -> String {
    let (mut rng, mut text) = (fastrand::Rng::with_seed(1), String::new());
    while text.len() < megabytes * 1_000_000 {
        let (name, day, cents) = (rng.u32(..1_000_000), rng.u32(1..29), rng.u32(..100_000_000));
        text += &format!(
            "{},Name{name} Corp,2024-03-{day:02},{}.{:02}\n",
            text.len(),
            cents / 100,
            cents % 100
        );
    }
    text + "0,Okafor Ltd,2024-03-01,1.00\n"
}

fn main() {
    println!("table MB | paper s  guarded s  ratio  the guard s | paper MB  guarded MB");
    for megabytes in [5, 50] {
        let table = table(megabytes);
        let [paper, guarded] = ["paper", "guarded"].map(|protocol| {
            // The general proposer first names a firm from the table's last row.
            let mut project = Project::new("native", except(|request| {
                let is_mending = request.prompt.contains("attempt was sent back");
                let command = match is_mending {
                    true => "sed -i /Okafor/d context/harness/AGENTS.md".to_owned(),
                    false => format!("printf '{RULE} Check each name in 2 passes.\\n{LEAK}\\n' >> context/harness/AGENTS.md"),
                };
                request.starts(Role::General).then(|| Reply::shell(command))
            }));
            project.protocol = protocol;
            project.write("custom_tasks/books/a/files/large.csv", &table);
            let (mut command, started) = (project.prepare(&project.run_line("")), Instant::now());
            let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            let peak = memory::peak(&mut child, Duration::from_millis(10));
            let was_caught = project.model.requests().iter().any(|request| request.prompt.contains("Okafor"));
            assert_eq!(was_caught, protocol == "guarded");
            (started.elapsed().as_secs_f64(), peak)
        });
        let (ratio, more) = (guarded.0 / paper.0, guarded.0 - paper.0);
        println!(
            "{megabytes:>8} |{:>8.1}{:>11.1}{ratio:>7.1}{more:>13.1} |{:>9.0}{:>12.0}",
            paper.0, guarded.0, paper.1, guarded.1
        );
    }
}
