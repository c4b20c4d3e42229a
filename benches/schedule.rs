//! The schedule's wall time against its lower bound, and what jobs cost as a run grows. It runs the real binary.
//! The model is scripted, and each job takes one log-normal delay. Give `bound`, `width`, `growth` or `resume` to run one part.

#![expect(clippy::print_stdout, reason = "the figures are this program's output")]

mod common;

use std::collections::HashMap;
use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, Instant};

use common::delays::{Delays, Kind};
use common::memory;
use common::support::browser::browse;
use common::support::{Project, Reply, Request, Role, standard};
use walkdir::os::unix::MetadataExt;

const SAMPLING: Duration = Duration::from_millis(500);

fn main() {
    let asked: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, part) in
        [("bound", bound as fn()), ("width", width), ("growth", growth), ("resume", resume)]
    {
        if asked.is_empty() || asked.iter().any(|arg| arg == name) {
            part();
        }
    }
}

fn project(
    domains: usize,
    tasks: usize,
    script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> Project {
    let project = Project::empty("native", script);
    (0..domains * tasks).for_each(|number| {
        project.add_task(&format!("d{:02}/t{:04}", number / tasks, number % tasks))
    });
    project
}

struct Cost {
    seconds: f64,
    processor_seconds: f64,
    megabytes: f64,
}

/// Of the children that have ended so far.
fn processor_seconds() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    stat.rsplit(')')
        .next()
        .unwrap()
        .split_whitespace()
        .skip(13)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum::<f64>()
        / 100.0
}

fn measure(project: &Project, line: &str) -> Cost {
    let (started, before) = (Instant::now(), processor_seconds());
    let mut child = project
        .prepare(line)
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let megabytes = memory::peak(&mut child, SAMPLING);
    Cost {
        seconds: started.elapsed().as_secs_f64(),
        processor_seconds: processor_seconds() - before,
        megabytes,
    }
}

fn disk_megabytes(project: &Project) -> f64 {
    walkdir::WalkDir::new(project.path("runs"))
        .into_iter()
        .map(|entry| entry.unwrap().metadata().unwrap().blocks())
        .sum::<u64>() as f64
        / 2048.0
}

fn after<'a>(text: &'a str, mark: &str) -> Option<&'a str> {
    text.rsplit_once(mark)?.1.split([' ', ',', '.', '\n']).next()
}

/// The first command of each job prints its task, and an editor signs the harness, so the second request says which job it is.
fn delayed(delays: Delays) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    let bases = Mutex::new(HashMap::<String, usize>::new());
    move |request| {
        let number = ["You are general proposer ", "You are domain proposer ", "You are composer "]
            .iter()
            .find_map(|mark| after(&request.prompt, mark));
        let number: usize = number.map_or(1, |number| number.parse().unwrap());
        let stage = match request.role {
            Role::General => 2 * number - 2,
            Role::Domain => 2 * number - 1,
            _ => 2 * delays.k + number - 1,
        };
        if request.is_first() {
            return Reply::shell(match request.role {
                Role::Solver => "echo 12 > output/total.txt; cat task_folder/TASK.md".to_owned(),
                _ if request.is_editor() => format!(
                    "echo 'Stage {stage}.' >> context/harness/AGENTS.md; cat context/task.md"
                ),
                _ => "cat context/task.md".to_owned(),
            });
        }
        let task = after(request.last_result(), " for ").unwrap();
        let kind = match (request.role, after(&request.system, "Stage ")) {
            (Role::Solver, Some(stage)) => Kind::Rollout(stage.parse().unwrap()),
            (Role::Solver, None) => Kind::Base(
                *bases
                    .lock()
                    .unwrap()
                    .entry(task.to_owned())
                    .and_modify(|count| *count += 1)
                    .or_default(),
            ),
            (Role::Selector, _) => Kind::Selection,
            (Role::Reflector, _) => Kind::Reflection,
            _ => Kind::Edit(stage),
        };
        std::thread::sleep(Duration::from_secs_f64(delays.of(task, kind)));
        standard(request)
    }
}

fn bound() {
    println!(
        "domains tasks k slots | bound s  wall s  ratio | reference | CPU ms/job  MB/slot  disk KB/job"
    );
    let mut results = HashMap::new();
    for (domains, tasks, k, slots) in [(4, 6, 3, 8), (4, 6, 3, 16), (4, 6, 3, 32), (16, 3, 1, 32)] {
        let delays = Delays { domains, tasks, k };
        let project = project(domains, tasks, delayed(delays));
        let cost = measure(&project, &project.run_line(&format!("--k {k} --jobs {slots}")));
        let (bound, jobs) = (delays.lower_bound(slots), project.jobs().len() as f64);
        assert_eq!(jobs as usize, delays.jobs());
        assert_eq!(
            *results.entry((domains, k)).or_insert_with(|| project.results()),
            project.results(),
            "the width changed the results"
        );
        println!(
            "{domains:>7}{tasks:>6}{k:>2}{slots:>6} |{bound:>8.1}{:>8.1}{:>7.3} |{:>10.2} |{:>11.1}{:>9.1}{:>13.0}",
            cost.seconds,
            cost.seconds / bound,
            delays.reference(slots) / bound,
            cost.processor_seconds * 1e3 / jobs,
            cost.megabytes / slots as f64,
            disk_megabytes(&project) * 1024.0 / jobs
        );
    }
}

fn width() {
    const WIDTH: usize = 256;
    let together = Arc::new(Barrier::new(WIDTH));
    let project = project(WIDTH, 1, move |request| {
        // No base rollout gets an answer until all have asked, and then all hold a command for a while.
        if request.number > WIDTH {
            return standard(request);
        }
        together.wait();
        Reply::shell("sleep 5; echo 12 > output/total.txt")
    });
    let cost = measure(&project, &project.run_line(&format!("--jobs {WIDTH}")));
    let (jobs, discarded) = (project.jobs().len(), project.decisions("discarded").len());
    println!(
        "{WIDTH} rollouts at once: {:.0} MB at most; {jobs} of {} jobs done, {discarded} discarded",
        cost.megabytes,
        WIDTH * 8
    );
}

fn growth() {
    for protocol in ["paper", "guarded"] {
        let [few, many] = [20, 200].map(|tasks| {
            let mut project =
                project(1, tasks, |request| match request.is_first() && request.is_editor() {
                    true => Reply::shell(format!(
                        "echo '{}' >> context/harness/AGENTS.md; head context/library/INDEX.md",
                        common::support::RULE
                    )),
                    false => standard(request),
                });
            project.protocol = protocol;
            [measure(&project, &project.run_line("")).seconds, disk_megabytes(&project)]
        });
        println!(
            "{protocol}, 20 and 200 tasks in one domain: {:.1} and {:.1} s ({:.1}x), {:.1} and {:.1} MB ({:.1}x)",
            few[0],
            many[0],
            many[0] / few[0],
            few[1],
            many[1],
            many[1] / few[1]
        );
    }
}

fn resume() {
    let project = project(9, 127, standard);
    let first = measure(&project, &project.run_line("--jobs 8"));
    for line in ["judge", "judge --bases"] {
        measure(&project, line);
    }
    project.model.take();
    let [again, report, page] = [&project.run_line(""), "report", "report --html"]
        .map(|line| measure(&project, line).seconds);
    assert!(project.model.take().is_empty());
    let path = project.path("report.html");
    let met = browse(&project, &format!("file://{}", path.display()));
    let [wide, narrow]: [f64; 2] = serde_json::from_value(met["seconds"].clone()).unwrap();
    println!(
        "The page of 1,143 tasks has {} MB, and opens in {wide:.2} s wide and {narrow:.2} s narrow",
        path.metadata().unwrap().len() >> 20
    );
    println!(
        "1,143 tasks: the run {:.0} s, its resume {again:.2} s ({:.4}x), report {report:.2} s, its page {page:.1} s",
        first.seconds,
        again / first.seconds
    );
}
