//! What the harnesses of `improve` are truly worth in three simulated worlds, beside those of the `gepa`
//! package with the same editor. It runs the real binary, and the model is scripted.
//!
//! Give a number to run so many seeds, a range such as `5..10` to run those. Add `busy` to see how full the slots are.
//! `GEPA_PYTHON` names a Python that has `gepa`, and `ONE_STEP` a build of harness2 whose `improve` takes one step.

#![expect(clippy::print_stdout, reason = "the figures are this program's output")]

mod common;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use common::support::Project;
use common::support::project::Ran;
use common::support::world::{SEED, World};
use itertools::Itertools;
use serde_json::Value;

const WORLDS: [(&str, World); 3] = [
    ("few causes", World::FEW_CAUSES),
    ("many causes", World { weights: &[22, 16, 13, 11, 10, 8, 7, 5, 4, 4], ..World::FEW_CAUSES }),
    // Edits mend as seldom as AHE's predictions come true: 34%.
    (
        "noisy",
        World { chances: [0.3, 0.8], useful: 0.34, has_broad_harm: true, ..World::FEW_CAUSES },
    ),
];
const BUDGETS: [usize; 3] = [150, 300, 600];
const TASKS: usize = 120;
const AT_ONCE: usize = 3;
const BINARY: &str = env!("CARGO_BIN_EXE_harness2");

/// The true score of the harness that a build's `improve` makes, and the rollouts that it took.
fn improve(world: World, binary: &str, limit: String) -> (f64, usize) {
    let project = world.project(TASKS);
    let line = format!("improve --use-checks --no-sandbox --to best {limit}");
    Ran::from(project.command(binary).args(line.split(' ')).output().unwrap()).ok();
    let harness =
        std::fs::read_to_string(project.path("best/AGENTS.md")).unwrap_or(SEED.to_owned());
    (world.worth(&harness), project.model.begun(common::support::Role::Solver))
}

/// One run gives the result at each budget.
fn gepa(world: World, python: &str) -> Vec<(f64, usize)> {
    let project = world.project(TASKS);
    project.write("split.json", project.harness2("improve --dry-run --json").ok().stdout);
    let driver = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/gepa_driver.py");
    let mut command = project.command(python);
    command
        .args([driver, BINARY, "split.json", &world.seed.to_string()])
        .args(BUDGETS.map(|it| it.to_string()));
    let printed = Ran::from(command.output().unwrap()).ok().stdout;
    let texts: Vec<String> = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    texts.iter().map(|text| world.worth(text)).zip(BUDGETS).collect()
}

fn optimizers(world: World) -> Vec<(&'static str, Vec<(f64, usize)>)> {
    let mut found = vec![(
        "improve",
        BUDGETS.map(|most| improve(world, BINARY, format!("--max-rollouts {most}"))).into(),
    )];
    // One step takes up to three and a half rollouts for each task that it is given.
    let one_step = |binary: String| {
        BUDGETS.map(|most| improve(world, &binary, format!("--max-tasks {}", most * 2 / 7))).into()
    };
    found.extend(std::env::var("ONE_STEP").map(|binary| ("one step", one_step(binary))));
    found.extend(std::env::var("GEPA_PYTHON").map(|python| ("gepa", gepa(world, &python))));
    found
}

/// The share of the slots' time in which they had a job, with a model that takes a while to answer.
fn busy(world: World, jobs: u32) -> f64 {
    let (project, script): (Project, _) = (world.project(TASKS), world.script());
    project.model.switch_to(move |request| {
        std::thread::sleep(Duration::from_millis(fastrand::u64(100..400)));
        script(request)
    });
    project.harness2(&format!("improve --max-rollouts 300 --jobs {jobs}")).ok();
    let log = project.read("runs/custom/adapt/custom-native-agg1+improve-guarded/decisions.jsonl");
    let events =
        Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let at = |event: &Value| {
        event["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond() as f64
    };
    let sum = |kind: &str| {
        events
            .iter()
            .filter(|event| event["type"] == kind)
            .map(|event| at(event) - at(&events[0]))
            .sum::<f64>()
    };
    let time = at(&events[events.len() - 1]) - at(&events[0]);
    (sum("finished") - sum("started")) / (f64::from(jobs) * time)
}

fn print_busy(seeds: Range<u64>) {
    for ((name, world), jobs) in WORLDS.into_iter().cartesian_product([4, 8]) {
        let shares = Vec::from_iter(seeds.clone().map(|seed| busy(World { seed, ..world }, jobs)));
        let mean = shares.iter().sum::<f64>() / shares.len() as f64;
        println!("{name}, {jobs} slots: {:.0}% busy, from {shares:.2?}", 100.0 * mean);
    }
}

fn main() {
    let range = |arg: String| match arg.split_once("..") {
        Some((first, end)) => Some(first.parse().ok()?..end.parse().ok()?),
        None => Some(0..arg.parse().ok()?),
    };
    let seeds: Option<Range<u64>> = std::env::args().find_map(range);
    if std::env::args().any(|arg| arg == "busy") {
        return print_busy(seeds.unwrap_or(0..3));
    }
    let seeds = seeds.unwrap_or(0..20);
    let runs = Mutex::new(
        seeds.clone().flat_map(|seed| WORLDS.map(|(name, world)| (name, World { seed, ..world }))),
    );
    let results = Mutex::new(BTreeMap::<_, Vec<_>>::new());
    let next = || runs.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some((name, world)) = next() {
                    for (optimizer, at_budgets) in optimizers(world) {
                        eprintln!("{name}, seed {}, {optimizer}: {at_budgets:.1?}", world.seed);
                        for (budget, (worth, rollouts)) in BUDGETS.into_iter().zip(at_budgets) {
                            let is_below = worth < world.worth(SEED) - 1e-9;
                            results
                                .lock()
                                .unwrap()
                                .entry((name, optimizer, budget))
                                .or_default()
                                .push([worth, f64::from(is_below), rollouts as f64]);
                        }
                    }
                }
            });
        }
    });
    println!(
        "Simulated, over the seeds {seeds:?}.\nworld         optimizer  budget  true score  below the seed  rollouts"
    );
    for ((name, optimizer, budget), runs) in results.into_inner().unwrap() {
        let [worth, below, rollouts] =
            [0, 1, 2].map(|at| runs.iter().map(|run| run[at]).sum::<f64>() / runs.len() as f64);
        println!(
            "{name:12}  {optimizer:9}  {budget:6}  {worth:10.1}  {:13.0}%  {rollouts:8.0}",
            100.0 * below
        );
    }
}
