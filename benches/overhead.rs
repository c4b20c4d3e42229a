//! What the gateway adds to a model call, and what the sandbox adds to a job, each beside the same
//! work done directly. It runs the real binary. The model is scripted, and answers at once.

#![expect(clippy::print_stdout, reason = "the figures are this program's output")]

mod common;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use common::median;
use common::support::script::base_runs;
use common::support::{self, Project, Role, System, standard};
use serde_json::{Value, json};

const CALLS: usize = 300;
const PROMPT_BYTES: usize = 40_000;
const TASKS: usize = 20;
const ROUNDS: usize = 5;

fn main() {
    let args: Vec<String> = std::env::args().collect();
    if let [_, mode, address, token] = &args[..]
        && mode == "call"
    {
        return println!("{}", time_to_first_byte(address, token));
    }
    gateway();
    sandbox();
}

fn show(rows: &[(&str, f64)]) {
    let direct = rows[0].1;
    for (name, millis) in rows {
        println!(
            "  {name:<32}{millis:>7.2} ms {:>+7.2} ms {:>6.2}x",
            millis - direct,
            millis / direct
        );
    }
}

/// The median in milliseconds, from connecting to the first event of the stream.
fn time_to_first_byte(address: &str, token: &str) -> f64 {
    let times = (0..CALLS).map(|call| {
        let message = json!({"role": "user", "content": format!("{call} {}", "word ".repeat(PROMPT_BYTES / 5))});
        let body = json!({"model": "m", "stream": true, "messages": [message]}).to_string();
        let request = format!(
            "POST /v1/chat/completions HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\
             connection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let started = Instant::now();
        let mut stream = BufReader::new(TcpStream::connect(address).unwrap());
        stream.get_mut().write_all(request.as_bytes()).unwrap();
        assert!(stream.by_ref().lines().any(|line| line.unwrap().starts_with("data:")));
        let millis = started.elapsed().as_secs_f64() * 1e3;
        stream.read_to_end(&mut Vec::new()).unwrap();
        millis
    });
    median(times)
}

/// The calls are made from inside a job, with that job's token.
fn gateway() {
    let this = std::env::current_exe().unwrap();
    let endpoint = "import json; e = json.load(open('../stdin'))['endpoint']; print(e['origin'][7:], e['token'])";
    let command = format!("{} call $(python3 -c \"{endpoint}\")", this.display());
    let through = |flags: &str| {
        let solver = base_runs(&command);
        let project = Project::new("native", move |request| {
            if request.number == 1 { solver(request) } else { standard(request) }
        });
        project.run(&format!("--jobs 1 --allow-read {} {flags}", this.display())).ok();
        project.model.of(Role::Solver)[1].last_result().trim().parse::<f64>().unwrap()
    };
    let direct = || {
        let model = support::Model::serve(standard);
        time_to_first_byte(model.url.trim_start_matches("http://").trim_end_matches("/v1"), "none")
    };
    let rounds: Vec<_> = (0..ROUNDS)
        .map(|_| {
            [direct(), through("--network open"), through("--network model --max-tokens 100M")]
        })
        .collect();
    let names = ["direct", "gateway", "gateway, closed network and cap"];
    println!(
        "First byte of a streamed call with a {} KB prompt (median of {ROUNDS} x {CALLS}):",
        PROMPT_BYTES / 1000
    );
    show(&[0, 1, 2].map(|row| (names[row], median(rounds.iter().map(|round| round[row])))));
}

/// The job is an empty `check.py`. Its recorded time runs from its start to its last process's end.
fn sandbox() {
    let mut project = Project::empty("native", standard);
    project.set("PATH", "/usr/bin:/bin");
    for task in 0..TASKS {
        project.add_task(&format!("books/{task}"));
        project.write(&format!("custom_tasks/books/{task}/check.py"), "");
    }
    project.run("").ok();
    let direct = || {
        let started = Instant::now();
        assert!(
            project
                .command("/usr/bin/python3")
                .arg("custom_tasks/books/0/check.py")
                .status()
                .unwrap()
                .success()
        );
        started.elapsed().as_secs_f64() * 1e3
    };
    let judged = |(flags, system): (&str, Option<System>)| {
        project.harness2_on(system, &format!("judge --jobs 1 {flags}")).ok();
        let mut results = support::files_under(&project.path("runs/custom/jobs"));
        results.retain(|file| {
            file.to_string_lossy().contains("/verdict.") && file.ends_with("result.json")
        });
        let times = results.iter().map(|file| {
            let result: Value = project.json(file);
            fs::remove_dir_all(file.parent().unwrap()).unwrap();
            result["wall_clock_seconds"].as_f64().unwrap() * 1e3
        });
        times.collect::<Vec<_>>()
    };
    let older =
        |landlock, has_user_namespaces| Some(("", Some(System { landlock, has_user_namespaces })));
    let mut rows = [
        ("direct", None),
        ("supervisor alone", Some(("--no-sandbox", None))),
        ("sandbox", Some(("", None))),
        ("as on Linux 5.15", older(1, true)),
        ("as on 5.15, no namespaces", older(1, false)),
        ("as on Linux 6.8", older(4, true)),
        ("as on 6.8, no namespaces", older(4, false)),
    ]
    .map(|(name, flags)| (name, flags, Vec::new()));
    for _ in 0..ROUNDS {
        for (_, flags, times) in &mut rows {
            times.extend(flags.map_or_else(|| (0..TASKS).map(|_| direct()).collect(), judged));
        }
    }
    println!("One job that starts Python (median of {}):", ROUNDS * TASKS);
    show(&rows.map(|(name, _, times)| (name, median(times))));
}
