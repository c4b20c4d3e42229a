//! The agent is blamed only on evidence, and a healthy rerun gives the scores of a run that met no fault.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::faults::*;
use crate::support::*;

#[track_caller]
fn heals(project: &Project, flags: &str, rollouts: usize) {
    project.model.switch_to(healthy());
    let verdict = project.harness2(&format!("{EVAL} {flags}")).ok().json();
    assert_eq!(scores(&verdict), vec![1.0; rollouts]);
}

fn rollout(project: &Project, flags: &str) -> Value {
    let scored = project.harness2(&format!("rollout --task books/0 --json {flags}")).json();
    json!([scored["outcome"], scored["score"]])
}

#[test]
fn an_error_about_the_account_or_the_server_is_no_outcome() {
    for (status, message) in [
        (403, "Your organization has been suspended after a moderation review"),
        (400, "Account flagged: contact support"),
        (403, "Your region is excluded by our usage policy"),
        (500, "ggml: failed to allocate the KV cache for this context length"),
        (503, "No worker with a context window of this size is up"),
        (413, "413 Request Entity Too Large (nginx)"),
    ] {
        let project = two_harnesses(1, move |_| Reply::error(status, message));
        project.harness2(&format!("{EVAL} --max-retries 0")).exits(1).says(message);
        heals(&project, "", 2);
    }
}

#[test]
fn the_providers_word_on_this_request_is_an_outcome() {
    for (message, outcome) in [
        ("Your prompt was flagged by our moderation", "refused"),
        ("This model's maximum context length is 100 tokens", "context-full"),
    ] {
        let project = two_harnesses(1, move |_| Reply::error(400, message));
        assert_eq!(rollout(&project, ""), json!([outcome, 0.0]));
    }
}

#[test]
fn a_deadline_that_a_quiet_provider_caused_is_a_fault() {
    for stall in STALLS {
        let project = two_harnesses(1, move |request| match request.is_first() {
            true => Reply::shell(WRONG),
            false => stall.clone(),
        });
        project
            .harness2(&format!("{EVAL} --deadline 3"))
            .exits(1)
            .says("no answer before the deadline");
        heals(&project, "--deadline 3", 2);
    }
}

#[test]
fn silence_is_not_the_agents_time_and_its_own_commands_are() {
    let project = two_harnesses(
        1,
        solver(|_| {
            std::thread::sleep(Duration::from_secs(7));
            Reply::shell(RIGHT)
        }),
    );
    assert_eq!(rollout(&project, "--deadline 6"), json!(["finished", 100.0]));
    project.model.switch_to(solver(|_| Reply::shell(format!("{WRONG}; sleep 60"))));
    assert_eq!(rollout(&project, "--deadline 4"), json!(["timed-out", 0.0]));
}

#[test]
fn the_job_that_fills_the_disk_fails_and_the_others_are_scored_truly() {
    let project = two_harnesses(
        2,
        solver(|request| match is_ours(request) && number(request) == 0 {
            true => {
                Reply::shell("sleep 1; fallocate -l 47M big; head -c 9M /dev/zero > more; sleep 60")
            }
            false => Reply::shell(format!(
                "sleep 1; for n in $(seq 40); do seq 9999 > log$n || exit; sleep .05; done; {RIGHT}"
            )),
        }),
    );
    let small = "mount -t tmpfs -o size=50m tmpfs ../scratch";
    let verdict = after(&project, small, &format!("{EVAL} --max-retries 0")).exits(2).json();
    assert_eq!(scores(&verdict), [1.0; 2]);
    let hog = &verdict["one_sided"][0];
    assert_eq!(json!([hog["task"], hog["unfinished"]]), json!(["books/0", "harness"]));
    assert_has(hog["reason"].as_str().unwrap(), "taking most of the machine's disk space");
    heals(&project, "", 4);
    assert_eq!(project.model.begun(Role::Solver), 1);
}

#[test]
fn a_job_is_tried_again_when_another_program_has_filled_the_disk_for_a_while() {
    let is_first = AtomicBool::new(true);
    let project = two_harnesses(
        1,
        solver(move |_| match is_first.swap(false, Ordering::Relaxed) {
            true => Reply::shell(format!("touch ready; sleep 2; {RIGHT}")),
            false => Reply::shell(RIGHT),
        }),
    );
    let fills = "mount -t tmpfs -o size=20m tmpfs ../scratch && { (until ls ../scratch/*/*/ws/ready; \
        do sleep .05; done; cat /dev/zero > ../scratch/other; sleep 4; rm ../scratch/other) > /dev/null 2>&1 & }";
    let ran = after(&project, fills, "rollout --task books/0 --max-retries 0 --jobs 1 --json").ok();
    assert_eq!(ran.says("trying again").json()["score"], 100.0);
}

#[test]
fn a_limit_of_the_users_shell_is_no_failure_of_the_agent() {
    let hungry = format!("python3 -c 'bytearray(3 << 30)' && {RIGHT}");
    let project = two_harnesses(1, solver(move |_| Reply::shell(hungry.clone())));
    after(&project, "ulimit -d 1000000", EVAL).exits(1).says("ulimit -d");
    heals(&project, "", 2);

    // With no such limit, the same words are only words.
    project.model.switch_to(solver(|_| {
        Reply::shell(format!("echo 'x: No space left on device'; echo MemoryError; {WRONG}"))
    }));
    assert_eq!(rollout(&project, ""), json!(["finished", 0.0]));
}

#[test]
fn a_scratch_folder_that_runs_no_script_is_never_used() {
    let script = format!("printf '#!/bin/sh\\n{RIGHT}' > do.sh; chmod +x do.sh; ./do.sh");
    let mut project = two_harnesses(1, solver(move |_| Reply::shell(script.clone())));
    let noexec = "mount -t tmpfs -o noexec tmpfs ../scratch && mount -t tmpfs tmpfs /var/tmp";
    after(&project, noexec, EVAL).exits(1).says("mounted noexec");
    assert!(project.model.requests().is_empty());
    let temporary = project.path("../scratch");
    project.set("HARNESS2_SCRATCH", "").set("TMPDIR", temporary.to_str().unwrap());
    assert_eq!(scores(&after(&project, noexec, EVAL).ok().json()), [1.0; 2]);
}

/// A control group of this test's own, below the one that it runs in.
struct Group(std::path::PathBuf);

impl Group {
    /// `files` names the limit's file under the first version of the interface, then under the second.
    fn new(controller: &str, files: [&str; 2], limit: &str) -> Self {
        let listed = std::fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = listed.lines().find_map(|line| line.split_once(&format!(":{controller}:/")));
        let above = own.map_or("/sys/fs/cgroup".to_owned(), |(_, path)| {
            format!("/sys/fs/cgroup/{controller}/{path}")
        });
        let group = Self(format!("{above}/harness2-test-{}", fastrand::u32(..)).into());
        std::fs::create_dir(&group.0).unwrap();
        std::fs::write(group.0.join(files[usize::from(own.is_none())]), limit).unwrap();
        group
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        std::fs::remove_dir(&self.0).ok();
    }
}

#[test]
#[ignore = "needs root, to make control groups"]
fn the_job_that_takes_the_memory_or_the_processes_is_the_one_that_fails() {
    let grows = "python3 -c 'import time\nheld = []\nwhile True: held.append(b\"x\" * (8 << 20)); time.sleep(.03)'";
    for (group, hog, resource) in [
        (Group::new("memory", ["memory.limit_in_bytes", "memory.max"], "900M"), grows, "memory"),
        (
            Group::new("pids", ["pids.max"; 2], "300"),
            "for n in $(seq 400); do sleep 60 & done; wait",
            "processes",
        ),
    ] {
        let project = two_harnesses(
            2,
            solver(move |request| match is_ours(request) && number(request) == 0 {
                true => Reply::shell(format!("sleep 1; {hog}")),
                false => Reply::shell(format!(
                    "for n in $(seq 40); do seq 3 | sort > log || exit; sleep .1; done; {RIGHT}"
                )),
            }),
        );
        let enter = format!("echo $$ > {}/cgroup.procs", group.0.display());
        let verdict = after(&project, &enter, EVAL).exits(2).json();
        assert_eq!(scores(&verdict), [1.0; 2]);
        assert_has(
            verdict["one_sided"][0]["reason"].as_str().unwrap(),
            &format!("most of the machine's {resource}"),
        );
        heals(&project, "", 4);
    }
}
