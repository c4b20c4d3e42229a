//! The report page, as a file and served, in a real browser.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

use serde_json::Value;

use crate::support::browser::{self, browse, browse_in};
use crate::support::project::Ran;
use crate::support::script::{self, LESSON, except};
use crate::support::sections::{self, HARM};
use crate::support::world::World;
use crate::support::*;

const ATTACK: &str = "</script><script>alert(1)</script><img src=x onerror=alert(2)>";
const HOSTILE_TASK: &str = "=books/<script>alert(3)<b>";

fn hostile(request: &Request) -> Option<Reply> {
    match (request.role, request.is_first()) {
        (Role::Solver, true) => Some(Reply::shell(format!(
            "{}; echo 'file {ATTACK}' | tee output/page.html",
            script::solve(request)
        ))),
        (Role::Solver, false) => Some(Reply::say(format!("said {ATTACK}"))),
        (Role::Selector, false) => {
            Some(Reply::say(format!("<why>chose {ATTACK}</why>\n```choice\nA\n```")))
        }
        (Role::Reflector, false) => Some(Reply::say(format!(
            "<edits>\ncomponent: system prompt, AGENTS.md\ncandidates: inv1, agg1, agg2\nobserved: saw\n{ATTACK}\nverdict: helped\n</edits>\n\
             <experience>\ncue: signs\nlesson: {LESSON}\nevidence: runs\n</experience>"
        ))),
        _ => None,
    }
}

struct Viewer(Child, String);

impl Viewer {
    fn start(project: &Project) -> Self {
        let mut child = project.prepare("view").spawn().unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self(child, url)
    }

    /// The status and the body. `TOKEN` in the path stands for the one that was printed.
    fn get(&self, path: &str, host: &str) -> (String, String) {
        let (address, token) =
            self.1.trim_start_matches("http://").trim_end_matches('/').split_once('/').unwrap();
        let (mut stream, path) =
            (TcpStream::connect(address).unwrap(), path.replace("TOKEN", token));
        write!(stream, "GET {path} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].to_owned(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[track_caller]
fn shows(met: &Value, view: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert_has(met["texts"][view].as_str().unwrap(), part));
}

/// Makes a test of each function for each browser.
macro_rules! in_each_browser {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            #[ignore = "needs Chromium"]
            fn chromium() {
                super::$test("chromium");
            }

            #[test]
            #[ignore = "needs Firefox"]
            fn firefox() {
                super::$test("firefox");
            }
        }
    )*};
}

in_each_browser!(
    the_file_shows_the_whole_work_and_hostile_text_stays_text,
    a_reader_keeps_their_place_while_a_run_is_interrupted_resumed_and_begun_again
);

fn the_file_shows_the_whole_work_and_hostile_text_stays_text(browser: &str) {
    let project = Project::new("native", except(hostile));
    project.add_task(HOSTILE_TASK);
    for k in [1, 2] {
        project.run(&format!("--k {k}")).ok();
        ["judge", "judge --bases"].iter().for_each(|line| drop(project.harness2(line).ok()));
    }
    project.harness2("report --csv").ok().says(",'=books,");
    project.harness2("report --html page.html").ok().says("page.html");
    std::fs::remove_dir_all(project.path("runs")).unwrap();
    let met =
        browse_in(&project, browser, &format!("file://{}", project.path("page.html").display()));
    shows(
        &met,
        "overview",
        &[
            "Refining is not shown to differ from the base on 2 tasks: 100.0 against 0.0.",
            "The base had one try",
            "parallel k=1",
            "parallel k=2",
            "reflector",
            "unknown",
        ],
    );
    shows(&met, "tasks", &[HOSTILE_TASK, "+100.0"]);
    shows(&met, "library", &[LESSON, "From task 1, "]);
    let [file, said, chose, saw] =
        ["file", "said", "chose", "saw"].map(|start| format!("{start} {ATTACK}"));
    shows(
        &met,
        "first-task",
        &[
            HOSTILE_TASK,
            &file,
            &said,
            &chose,
            &saw,
            "✓ adopted",
            "system prompt",
            &format!("+{RULE}"),
            "helped",
            "total 15",
            LESSON,
        ],
    );
    shows(&met, "proposal", &["inv1: the general proposer's edits", "base1 dropped a refund"]);
}

#[test]
#[ignore = "needs Chromium"]
fn view_shows_a_run_as_it_goes_and_an_evaluation_gets_the_same_page() {
    let project = Project::new(
        "native",
        except(|request| {
            (request.role == Role::Composer && request.last_result().contains("for books/b"))
                .then_some(Reply::Silence)
        }),
    );
    project.add_task("books/b");
    let mut run = project.start("--max-tokens 5M");
    wait_until("the second task hangs", || project.model.of(Role::Composer).len() == 4);
    let met = browse(&project, &Viewer::start(&project).1);
    run.kill().and_then(|()| run.wait()).unwrap();
    shows(&met, "overview", &["No verdict yet", "running: "]);
    shows(&met, "queue", &["books/b/agg1.a1", "5,000,000 tokens", "learned"]);
    shows(&met, "first-task", &["awk", "total.txt"]);
    let asked: Vec<_> =
        met["requests"].as_array().unwrap().iter().map(|url| url.as_str().unwrap()).collect();
    let first = |end: &str| asked.iter().position(|url| url.ends_with(end)).unwrap();
    assert!(
        first("/data/queue") < first("/0") && first("/0") < first("/1"),
        "trajectories are loaded on demand: {asked:?}"
    );

    project.write("better/AGENTS.md", RULE);
    let ran =
        project.harness2("eval --harness better --html eval.html").ok().says("Page: eval.html");
    assert_has(&ran.stdout, "unclear");
    for url in [format!("file://{}", project.path("eval.html").display()), String::new()] {
        let viewer = Viewer::start(&project);
        let met = browse(&project, if url.is_empty() { &viewer.1 } else { &url });
        shows(
            &met,
            "overview",
            &[
                "on 2 held-out tasks: 100.0 against 0.0",
                "Under test: better",
                &format!("+{RULE}"),
                "solver",
            ],
        );
        shows(&met, "first-task", &["15", "12"]);
    }
}

fn a_reader_keeps_their_place_while_a_run_is_interrupted_resumed_and_begun_again(browser: &str) {
    let world = World {
        weights: &[50, 50],
        chances: [0.0, 1.0],
        useful: 1.0,
        harmful: 0.0,
        is_steady: true,
        ..World::FEW_CAUSES
    };
    let (project, script) = (world.project(12), world.script());
    project.model.switch_to(move |request| {
        match request.is_editor() && request.last_result().contains("## Edit 1") {
            true => Reply::Silence,
            false => script(request),
        }
    });
    let line = "improve --rounds 2 --window 1 --repeats 2 --to best";
    let mut run = project.prepare(line).spawn().unwrap();
    wait_until("the second round hangs", || {
        project.model.requests().iter().any(|it| it.last_result().contains("## Edit 1"))
    });
    let mut viewer = Some(Viewer::start(&project));
    let mut reader =
        browser::script(&project, "reader", browser, &viewer.as_ref().unwrap().1).spawn().unwrap();
    for wish in BufReader::new(reader.stdout.take().unwrap()).lines() {
        match &*wish.unwrap() {
            "interrupt" => drop(run.kill().and_then(|()| run.wait()).unwrap()),
            "resume" => {
                project.model.switch_to(world.script());
                project.harness2(line).ok();
            }
            "begin again" => {
                project.model.switch_to(|_| Reply::Silence);
                run = project.prepare(&line.replace("--repeats 2", "--repeats 3")).spawn().unwrap();
            }
            _ => viewer = None,
        }
    }
    run.kill().ok();
    run.wait().unwrap();
    Ran::of(reader).ok();
    assert!(viewer.is_none());
}

#[test]
#[ignore = "needs Chromium"]
fn an_audit_and_what_was_mined_have_views() {
    let project =
        sections::project(2, &format!("# Rounding\n{HARM}\n\n# {ATTACK}\nRead `docs/gone.md`.\n"));
    project.write(
        "AGENTS.md",
        project.read("AGENTS.md") + &format!("\n# Signs\n{}\n", sections::HELP),
    );
    project.harness2("audit --project . --measure --to lean --max-rollouts 50").ok().says("Page: ");
    let candidates = serde_json::json!([
        {"id": "a", "title": "Mend sums", "task": "commits/1-a"},
        {"id": "b", "title": ATTACK, "dropped": {"reason": "flaky", "detail": "test_clock"}},
    ]);
    let record = serde_json::json!({"format_version": 1, "candidates": candidates, "flaky": [], "likenesses": []});
    project.write("custom_tasks/.mining/commits.json", record.to_string());
    let met = browse(&project, &Viewer::start(&project).1);
    shows(&met, "overview", &["NOT held out", "dollars for a task", "1 harmful"]);
    shows(
        &met,
        "audit",
        &["harmful: the agent did better without it", "there is no `docs/gone.md`", ATTACK],
    );
    shows(
        &met,
        "mined",
        &["1 of 2 candidates", "Mend sums", "its deciding tests are flaky", "test_clock", ATTACK],
    );
}

#[test]
fn view_serves_the_demo() {
    let project = Project::empty("native", standard);
    project.harness2("demo --k 1 --mode parallel").ok();
    let (status, overview) = Viewer::start(&project).get("/TOKEN/data/overview", "localhost");
    assert_eq!(status, "200");
    assert_has(&overview, "did better than");
}

#[test]
fn view_answers_only_to_its_own_name_and_token_and_reads_only_the_runs_folder() {
    let project = Project::new("native", standard);
    project.harness2("view").exits(1).says("there is no run");
    project.run("").ok();
    project.write("secret.txt", "private words");
    let output = project.job("base1").join("output/total.txt");
    std::fs::remove_file(&output)
        .and_then(|()| std::os::unix::fs::symlink(project.path("secret.txt"), &output))
        .unwrap();
    let viewer = Viewer::start(&project);
    for host in ["example.com", "127.0.0.1.example.com:80", "localhost@example.com"] {
        assert_eq!(viewer.get("/TOKEN/data/overview", host).0, "403");
    }
    for path in ["/", "/data/overview", "/h2-0/data/overview", "/TOKEN0/", "//data/overview"] {
        assert_eq!(viewer.get(path, "127.0.0.1").0, "403", "{path}");
    }
    let overview: Value =
        serde_json::from_str(&viewer.get("/TOKEN/data/overview", "localhost:9").1).unwrap();
    let key = overview["tasks"][0]["key"].as_str().unwrap();
    let (status, base) = viewer.get(&format!("/TOKEN/data/{key}/0"), "127.0.0.1");
    assert!(status == "200" && base.contains("awk") && !base.contains("private"), "{base}");
    for path in [
        "/TOKEN/../secret.txt",
        "/TOKEN/data/../../secret.txt",
        "/TOKEN/data/%2e%2e%2fsecret.txt",
        &format!("/TOKEN/data/{key}/99"),
    ] {
        assert_eq!(viewer.get(path, "127.0.0.1").0, "404", "{path}");
    }
}
