//! Runs through a real Slurm.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::project::{Ran, TASK};
use crate::support::script::except;
use crate::support::slurm::Cluster;
use crate::support::*;

fn placed(project: &Project) -> Vec<Value> {
    project.decisions("placed").iter().map(|decision| decision["node"].clone()).collect()
}

#[test]
#[ignore = "needs Slurm"]
fn a_run_outlives_a_node_and_equals_the_local_one() {
    let [local, mut project] = [(); 2].map(|()| Project::new("native", standard));
    [&local, &project]
        .iter()
        .for_each(|project| ["books/b", "rent/a"].iter().for_each(|task| project.add_task(task)));
    local.run("--network model").ok();
    let mut cluster = Cluster::start(&mut project);
    let child = project.start("--launcher slurm --network model --max-tokens 10M");
    wait_until("half the jobs have started", || placed(&project).len() >= 12);
    cluster.kill_first_node();
    Ran::of(child).ok().says("3 done, 0 failed");
    let nodes = placed(&project);
    assert!(nodes[..12].contains(&"n1".into()) && nodes.last().unwrap() == "n2", "{nodes:?}");
    assert_eq!(project.results(), local.results());
    assert_eq!(
        project.harness2("judge --launcher slurm --json").json(),
        local.harness2("judge --json").json()
    );
    assert!(placed(&project).len() > nodes.len(), "the checks run on nodes too");
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_waits_without_its_deadline_is_preempted_is_cancelled_and_ends_locally() {
    let (sleeper, is_held) = (Sleeper::new(), Arc::new(AtomicBool::new(true)));
    let (hold, held) = (format!("{}; sleep 600", sleeper.command()), Arc::clone(&is_held));
    let mut project = Project::new(
        "native",
        except(move |request| {
            let is_probe = request.starts(Role::Solver) && request.system.contains(RULE);
            (is_probe && held.load(Ordering::Relaxed)).then(|| Reply::shell(&hold))
        }),
    );
    let cluster = Cluster::start(&mut project);
    project
        .set("HARNESS2_SLURM_PARTITION", "nowhere")
        .run("--launcher slurm")
        .exits(1)
        .says("Slurm would take no job");
    project
        .set("HARNESS2_SLURM_PARTITION", "main")
        .set("HARNESS2_SLURM_CPUS", "2")
        .set("HARNESS2_LAUNCHER", "slurm");
    let interrupt = |child: std::process::Child| {
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        Ran::of(child).exits(130);
        wait_until("Slurm has no job left", || cluster.jobs("pending,running").is_empty());
    };

    cluster.ask("scontrol update PartitionName=main State=DOWN");
    let child = project.start("");
    wait_until("a job is queued", || !cluster.jobs("pending").is_empty());
    interrupt(child);
    let child = project.start("--deadline 4 --jobs 1");
    wait_until("a job has waited for longer than its deadline", || {
        let status: Value =
            serde_json::from_str(&project.harness2("status --json").stdout).unwrap_or_default();
        status["jobs"]["assigned"] == 1 && status["active"][0]["seconds"].as_u64() > Some(4)
    });
    cluster.ask("scontrol update PartitionName=main State=UP");
    wait_until("the base is done", || {
        project.jobs().iter().any(|job| job.file_stem().unwrap() == "base1")
    });
    interrupt(child);
    assert_eq!(project.result("base1")["outcome"], "finished");

    let child = project.start("--jobs 1");
    wait_until("a probe runs", || sleeper.is_alive());
    let before = placed(&project).len();
    cluster.ask(&format!("scancel {}", cluster.jobs("running")[0]));
    wait_until("it is placed again", || placed(&project).len() > before && sleeper.is_alive());
    interrupt(child);
    wait_until("its processes have ended", || !sleeper.is_alive());

    is_held.store(false, Ordering::Relaxed);
    project.model.take();
    project.run("--launcher local").ok();
    assert!(
        project.model.of(Role::Solver).iter().all(|request| request.system.contains(RULE)),
        "the base is not paid for again"
    );
    assert_eq!(
        project.summary(TASK)["modes"]["agg"]["stages"][0]["rollout"]["outcome"],
        "finished"
    );
}

#[test]
#[ignore = "needs Slurm"]
fn a_time_limit_is_not_paid_for_again_and_a_halt_withdraws_the_jobs_that_wait() {
    let sleeper = Sleeper::new();
    let mut project =
        Project::new("native", script::base_runs(&format!("{}; sleep 600", sleeper.command())));
    project.add_task("rent/a");
    let cluster = Cluster::start(&mut project);
    // One node is left, and a job takes all of it.
    cluster.ask("scontrol update NodeName=n2 State=DRAIN Reason=test");
    project.set("HARNESS2_SLURM_CPUS", "2");
    let child = project.start("--launcher slurm --failure-mode fail_fast");
    wait_until("one job runs and one waits", || {
        sleeper.is_alive() && !cluster.jobs("pending").is_empty()
    });
    cluster.ask("scontrol update PartitionName=main State=DOWN");
    cluster.ask(&format!("scontrol update JobId={} EndTime=now+1", cluster.jobs("running")[0]));
    Ran::of(child).exits(1).says("Slurm ended it at its time limit").says("--time=90");
    assert_eq!(project.model.begun(Role::Solver), 1);
    assert!(project.jobs().is_empty());
    wait_until("Slurm has no job left", || cluster.jobs("pending,running").is_empty());
}
