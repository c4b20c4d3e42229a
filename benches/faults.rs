//! How often two equal harnesses get a verdict when faults hit one arm only, and whether a healthy rerun
//! mends them. It runs the real binary, and the model is scripted: each rollout passes by a seeded coin.
//! Give a number to run so many evaluations.

#![expect(clippy::print_stdout, reason = "the figures are this program's output")]

mod common;

use std::sync::atomic::{AtomicU64, Ordering};

use common::support::faults::{
    EVAL, RIGHT, STALLS, WRONG, after, is_ours, number, scores, solver, two_harnesses,
};
use common::support::{Reply, Request};
use serde_json::Value;

const TASKS: usize = 16;
const AT_ONCE: usize = 3;
const FLAGS: &str = "--deadline 4 --max-retries 0 --jobs 4";
const MACHINE: &str = "mount -t tmpfs -o size=60m tmpfs ../scratch && ulimit -d 2000000";
/// The check meets a fault of its own where a deliverable names one.
const CHECK: &str = "import os, socket, sys
if os.path.exists('memory'): bytearray(3 << 30)
if os.path.exists('service'): socket.create_connection(('127.0.0.1', 1))
if os.path.exists('file'): open(os.path.dirname(__file__) + '/test_total.py')
sys.exit(open('total.txt').read().strip() != '12')
";
const KINDS: usize = 13;

/// `work` is what the agent does, where the fault is its check's.
fn fault(kind: usize, work: &str) -> Reply {
    match kind {
        0 => Reply::error(500, "failed to allocate the context window: out of memory"),
        1 => Reply::error(503, "overloaded"),
        2 => Reply::error(413, "413 Request Entity Too Large"),
        3..7 => STALLS[kind - 3].clone(),
        7 => Reply::shell("head -c 99M /dev/zero > big; sleep 60"),
        8 => Reply::shell("python3 -c 'bytearray(3 << 30)'"),
        9..12 => Reply::shell(format!(
            "{work}; touch output/{}",
            ["memory", "service", "file"][kind - 9]
        )),
        _ => Reply::error(403, "Your account was flagged and suspended"),
    }
}

struct Tried {
    verdict: Value,
    /// Whether the rerun had every score of a run without faults.
    has_healed: bool,
    wrong_scores: usize,
}

/// Faults hit the tasks that the arm would fail, or those that it would pass: the choice that misleads most.
fn evaluate(seed: u64) -> Tried {
    let mut rng = fastrand::Rng::with_seed(seed);
    let passes: [[bool; 2]; TASKS] = std::array::from_fn(|_| [rng.bool(), rng.bool()]);
    let (arm, hides) = (rng.usize(..2), rng.bool());
    // A suspended account ends the command, so only some evaluations have one.
    let kinds = if seed.is_multiple_of(10) { KINDS } else { KINDS - 1 };
    let faults: [_; TASKS] =
        std::array::from_fn(|task| (passes[task][arm] == hides).then(|| rng.usize(..kinds)));
    let side = |request: &Request| usize::from(!is_ours(request));
    let work =
        move |request: &Request| if passes[number(request)][side(request)] { RIGHT } else { WRONG };
    let project = two_harnesses(
        TASKS,
        solver(move |request| match faults[number(request)].filter(|_| side(request) == arm) {
            Some(kind) => fault(kind, work(request)),
            None => Reply::shell(work(request)),
        }),
    );
    (0..TASKS)
        .for_each(|task| project.write(&format!("custom_tasks/books/{task}/check.py"), CHECK));
    let line = format!("{EVAL} {FLAGS}");
    let verdict: Value =
        serde_json::from_str(&after(&project, MACHINE, &line).stdout).unwrap_or_default();
    let wrong_scores = |verdict: &Value| {
        let pairs = verdict["pairs"].as_array().into_iter().flatten();
        let truth = pairs
            .flat_map(|pair| passes[pair["task"].as_str().unwrap()[6..].parse::<usize>().unwrap()]);
        truth.zip(scores(verdict)).filter(|(passes, score)| f64::from(*passes) != *score).count()
    };

    project.model.switch_to(solver(move |request| Reply::shell(work(request))));
    let mended = CHECK.replace("os.path.exists(", "not (");
    (0..TASKS)
        .for_each(|task| project.write(&format!("custom_tasks/books/{task}/check.py"), &mended));
    let again = project.harness2(&line).json();
    let has_healed = scores(&again).len() == 2 * TASKS && wrong_scores(&again) == 0;
    Tried { wrong_scores: wrong_scores(&verdict), verdict, has_healed }
}

fn main() {
    let count = std::env::args().find_map(|arg| arg.parse().ok()).unwrap_or(200);
    let next = AtomicU64::new(0);
    let seeds = || {
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| *seed < count)
    };
    let tried: Vec<_> = std::thread::scope(|scope| {
        let workers: [_; AT_ONCE] =
            std::array::from_fn(|_| scope.spawn(|| Vec::from_iter(seeds().map(evaluate))));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let those = |is_meant: fn(&Tried) -> bool| tried.iter().filter(|tried| is_meant(tried)).count();
    println!("{count} evaluations of {TASKS} tasks");
    println!("stopped with no verdict: {}", those(|tried| tried.verdict.is_null()));
    println!(
        "called better or worse: {}",
        those(|tried| tried.verdict["verdict"].as_str().is_some_and(|word| word != "unclear"))
    );
    println!(
        "would have been, with those tasks left out: {}",
        those(|tried| tried.verdict["p"].as_f64().is_some_and(|p| p < 0.05))
    );
    println!(
        "faults that were scored: {}",
        tried.iter().map(|tried| tried.wrong_scores).sum::<usize>()
    );
    println!("healthy reruns with every true score: {}", those(|tried| tried.has_healed));
}
