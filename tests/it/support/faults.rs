//! Two harnesses on numbered tasks, and the faults that can be put into their evaluation.

use serde_json::Value;

use super::project::Ran;
use super::{Project, Reply, Request, Role};

pub const EVAL: &str = "eval --harness ours --against theirs --json";
pub const RIGHT: &str = "echo 12 > output/total.txt";
pub const WRONG: &str = "echo 15 > output/total.txt";
const MARK: &str = "This is our harness.";

/// The ways in which a provider can go quiet.
pub const STALLS: [Reply; 4] = [
    Reply::Silence,
    Reply::Stall("data: {\"choices\": [{\"delta\": {\"content\": \"I will\"}}]}\n\n", ""),
    Reply::Stall("", ": keep-alive\n\n"),
    Reply::Stall("", "data: {\"choices\": [{\"delta\": {\"content\": \"\"}}]}\n\n"),
];

pub fn is_ours(request: &Request) -> bool {
    request.system.contains(MARK)
}

/// The number in the name of the solver's task.
pub fn number(request: &Request) -> usize {
    let rest = request.prompt.split_once("books/").unwrap().1;
    rest.split(',').next().unwrap().parse().unwrap()
}

/// A solver that gives this first reply, and then says that it is done.
pub fn solver(
    first: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    super::script::except(move |request| request.starts(Role::Solver).then(|| first(request)))
}

pub fn healthy() -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    solver(|_| Reply::shell(RIGHT))
}

pub fn two_harnesses(
    tasks: usize,
    script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> Project {
    let mut project = Project::empty("native", script);
    (0..tasks).for_each(|number| project.add_task(&format!("books/{number}")));
    project.write("ours/AGENTS.md", MARK);
    project.write("theirs/AGENTS.md", "Be careful.");
    project.set("HARNESS2_PROVIDER_RETRIES", "0");
    project
}

/// Every score of an evaluation, pair by pair.
pub fn scores(verdict: &Value) -> Vec<f64> {
    let pairs = verdict["pairs"].as_array().into_iter().flatten();
    pairs.flat_map(|pair| [0, 1].map(|arm| pair["scores"][arm].as_f64().unwrap())).collect()
}

/// Runs a command after the shell commands `before`, which have a mount table of their own.
pub fn after(project: &Project, before: &str, line: &str) -> Ran {
    let script = format!("{before} && exec \"$0\" {line}");
    let mut command = project.command("unshare");
    command.args([
        "--mount",
        "--map-root-user",
        "bash",
        "-c",
        &script,
        env!("CARGO_BIN_EXE_harness2"),
    ]);
    command.output().unwrap().into()
}
