//! The document reader's speed beside Pandoc's, and what a data room costs in memory and disk.
//! It runs the real binary, and needs `.ci/install`. The model is scripted.

#![expect(clippy::print_stdout, reason = "the figures are this program's output")]

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use common::support::project::Ran;
use common::support::public::{delivers, docx, paragraph};
use common::support::{Project, files_under, standard, tool};

const DOCUMENTS: usize = 3_400;
const CRITERIA: usize = 1_000;

fn main() {
    speed();
    data_room();
}

fn speed() {
    let project = Project::empty("native", standard);
    let pandoc = || project.command(tool("converters/bin/pandoc"));
    let mut samples = files_under(&tool("documents"));
    samples.retain(|path| path.extension().is_some_and(|kind| kind == "docx"));
    let manual: String = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("docs"))
        .iter()
        .filter(|page| page.extension().is_some_and(|kind| kind == "md"))
        .map(|page| fs::read_to_string(page).unwrap() + "\n")
        .collect();
    project.write("manual.md", manual);
    Ran::from(pandoc().args(["manual.md", "-o", "manual.docx"]).output().unwrap()).ok();

    println!("docx to text. Pandoc takes one file in a command:");
    for (name, paths) in [
        ("other projects' test files", samples),
        ("the manual, 5 times", vec![project.path("manual.docx"); 5]),
    ] {
        let seconds = |command: &dyn Fn() -> Command, paths: &[PathBuf]| {
            let started = Instant::now();
            paths.iter().for_each(|path| drop(command().arg(path).output().unwrap()));
            started.elapsed().as_secs_f64()
        };
        let converter = || {
            let mut command = pandoc();
            command.args(["-t", "markdown", "--wrap=none", "--track-changes=accept"]);
            command
        };
        let (theirs, ours) =
            (seconds(&converter, &paths), seconds(&|| project.prepare("read"), &paths));
        let started = Instant::now();
        let read = project.prepare("read --json").args(&paths).output().unwrap();
        let together = started.elapsed().as_secs_f64();
        assert_eq!(Ran::from(read).json().as_array().unwrap().len(), paths.len());
        println!(
            "  {name} ({} files): Pandoc {theirs:.2} s; harness2 {:.1} times as fast in one command, {:.1} in one for each",
            paths.len(),
            theirs / together,
            theirs / ours
        );
    }
}

fn data_room() {
    let command =
        "python3 scripts/read_doc.py documents/1/*.docx | head -c 100000 > output/memo.md";
    let project = Project::on("lab", "native", delivers(command));
    project.add_matter("diligence/a", CRITERIA, 0);
    let mut random = fastrand::Rng::with_seed(1);
    let text: String = std::iter::repeat_with(|| random.alphanumeric()).take(200_000).collect();
    let document = docx(&paragraph(&text));
    for number in 1..DOCUMENTS {
        project.write(
            &format!("data/tasks/diligence/a/documents/{}/{number}.docx", number / 20),
            &document,
        );
    }
    let megabytes = |dir| {
        let sizes =
            files_under(&project.path(dir)).into_iter().map(|path| path.metadata().unwrap().len());
        sizes.sum::<u64>() as f64 / 1e6
    };
    let data = megabytes("data");
    println!("One LAB task with {DOCUMENTS} documents ({data:.0} MB) and {CRITERIA} criteria:");
    for (name, line) in [("run", project.run_line("")), ("judge", "judge".to_owned())] {
        let (started, mut child, mut peak) =
            (Instant::now(), project.prepare(&line).spawn().unwrap(), 0.0);
        while child.try_wait().unwrap().is_none() {
            peak = resident_megabytes(child.id()).max(peak);
            std::thread::sleep(Duration::from_millis(5));
        }
        Ran::of(child).ok();
        let seconds = started.elapsed().as_secs_f64();
        println!(
            "  {name:<6}{seconds:>5.1} s, at most {peak:.0} MB of memory: {:.2} of the data",
            peak / data
        );
    }
    println!("  runs/ holds {:.2} of the data", megabytes("runs") / data);
}

/// Of a process and all its descendants.
fn resident_megabytes(pid: u32) -> f64 {
    let read = |path: PathBuf| fs::read_to_string(path).unwrap_or_default();
    let status = read(format!("/proc/{pid}/status").into());
    let own = status.lines().find_map(|line| {
        line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok()
    });
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String = threads.map(|thread| read(thread.path().join("children"))).collect();
    let below: f64 =
        children.split_whitespace().map(|child| resident_megabytes(child.parse().unwrap())).sum();
    own.unwrap_or(0.0) * 1024.0 / 1e6 + below
}
