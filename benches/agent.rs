//! `harness2 agent` beside Pi: the time to the first request, and the peak memory of a conversation
//! with one command. The model is scripted. Run it under `.ci/isolated`.

#![expect(clippy::print_stdout, reason = "the figures are this program's output")]

mod common;

use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use common::support::{Project, Reply, assert_has, tool};
use common::{median, memory};
use serde_json::json;

const ROUNDS: usize = 11;
const SAMPLING: Duration = Duration::from_millis(5);

fn main() {
    let (arrivals, arrived) = mpsc::channel();
    let project = Project::empty("pi", move |request| {
        arrivals.send(Instant::now()).unwrap();
        if request.is_first() { Reply::shell("sleep 0.3; echo slept") } else { Reply::say("Done.") }
    });
    project.write("AGENTS.md", "Be brief.\n");
    let provider = json!({"baseUrl": project.model.url, "api": "openai-completions", "apiKey": "none", "models": [{"id": "m"}]});
    project.write(
        "../home/.pi/agent/models.json",
        json!({"providers": {"mock": provider}}).to_string(),
    );
    let mut pi = project.command(tool("pi/node_modules/.bin/pi"));
    pi.args(["--model", "mock/m", "--no-approve", "-p", "Go."])
        .envs([("PI_OFFLINE", "1"), ("PI_SKIP_VERSION_CHECK", "1")]);
    let mut programs = [project.prepare("agent -p Go."), pi];

    let measure = |program: &mut Command| {
        let started = Instant::now();
        let mut child = program.spawn().unwrap();
        // Sampling takes processor time, so it starts after the part that is timed.
        let millis = (arrived.recv().unwrap() - started).as_secs_f64() * 1e3;
        let megabytes = memory::peak(&mut child, SAMPLING);
        assert_has(project.model.take()[1].last_result(), "slept");
        arrived.try_iter().for_each(drop);
        [millis, megabytes]
    };
    let rounds: Vec<_> = (0..ROUNDS).map(|_| programs.each_mut().map(&measure)).collect();
    println!("Medians of {ROUNDS} runs each, in turn:  harness2        Pi   ratio");
    for (figure, name) in ["time to the first request, ms", "peak memory of all processes, MB"]
        .into_iter()
        .enumerate()
    {
        let [ours, theirs] =
            [0, 1].map(|program| median(rounds.iter().map(|round| round[program][figure])));
        println!("  {name:<34}{ours:>8.1}{theirs:>10.1}{:>8.3}", ours / theirs);
    }
}
