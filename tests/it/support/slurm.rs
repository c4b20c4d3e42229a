//! A real Slurm cluster of two nodes on loopback.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{Project, require_no_network, wait_until};

pub struct Cluster {
    dir: TempDir,
    /// The controller, then `n1` and `n2`.
    daemons: Vec<Child>,
}

impl Cluster {
    /// Each node has two CPUs.
    pub fn start(project: &mut Project) -> Self {
        require_no_network();
        // Slurm's name lookups fail with one address alone. Another test may have added it already.
        Command::new("ip").args(["addr", "add", "127.0.0.2/8", "dev", "lo"]).output().unwrap();
        let mut cluster = Self { dir: tempfile::tempdir().unwrap(), daemons: Vec::new() };
        let [control, first, second] = [(); 3]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|free| free.local_addr().unwrap().port());
        let (dir, host) = (
            cluster.dir.path().display(),
            rustix::system::uname().nodename().to_str().unwrap().to_owned(),
        );
        let config = format!(
            "ClusterName=test\nSlurmctldHost={}(127.0.0.1)\nSlurmctldPort={control}\nAuthType=auth/none\nCredType=cred/none\nSlurmUser=root\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\nSelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\n\
             SlurmdParameters=config_overrides\nStateSaveLocation={dir}\nSlurmdSpoolDir={dir}/spool-%n\nSlurmctldPidFile={dir}/ctl.pid\n\
             SlurmdPidFile={dir}/%n.pid\nSlurmctldLogFile={dir}/ctl.log\nSlurmdLogFile={dir}/%n.log\nSlurmdTimeout=6\nMessageTimeout=4\n\
             SchedulerParameters=sched_interval=1\nMailProg=/bin/true\n\
             NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={first} CPUs=2\n\
             NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port={second} CPUs=2\nPartitionName=main Nodes=n1,n2 Default=YES State=UP\n",
            host.split('.').next().unwrap()
        );
        fs::write(cluster.config(), config).unwrap();
        for line in
            ["/usr/sbin/slurmctld -D", "/usr/sbin/slurmd -D -N n1", "/usr/sbin/slurmd -D -N n2"]
        {
            let daemon = cluster.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
            cluster.daemons.push(daemon.expect("Slurm is missing: run .ci/install"));
        }
        wait_until("both nodes are up", || cluster.ask("sinfo -h -o %T:%D").trim() == "idle:2");
        project.set("SLURM_CONF", cluster.config().to_str().unwrap());
        cluster
    }

    fn config(&self) -> PathBuf {
        self.dir.path().join("slurm.conf")
    }

    fn command(&self, line: &str) -> Command {
        let (program, args) = line.split_once(' ').unwrap();
        let mut command = Command::new(program);
        command.args(args.split(' ')).env("SLURM_CONF", self.config()).stdin(Stdio::null());
        command
    }

    pub fn ask(&self, line: &str) -> String {
        String::from_utf8(self.command(line).output().unwrap().stdout).unwrap()
    }

    /// The ids of the jobs in these states.
    pub fn jobs(&self, states: &str) -> Vec<String> {
        self.ask(&format!("squeue -h -o %i -t {states}")).lines().map(str::to_owned).collect()
    }

    pub fn kill_first_node(&mut self) {
        self.daemons[1].kill().and_then(|()| self.daemons[1].wait()).unwrap();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // A step whose daemon is gone would go on calling for it.
        let ours = format!("SLURM_CONF={}\0", self.config().display());
        for process in fs::read_dir("/proc").unwrap().flatten() {
            let is_ours = fs::read(process.path().join("environ"))
                .is_ok_and(|env| String::from_utf8_lossy(&env).contains(&ours))
                || fs::read_dir(process.path().join("fd")).into_iter().flatten().flatten().any(
                    |fd| fd.path().read_link().is_ok_and(|file| file.starts_with(self.dir.path())),
                );
            let pid = process
                .file_name()
                .to_str()
                .and_then(|pid| rustix::process::Pid::from_raw(pid.parse().ok()?));
            if let Some(pid) = pid.filter(|pid| is_ours && *pid != rustix::process::getpid()) {
                rustix::process::kill_process(pid, rustix::process::Signal::KILL).ok();
            }
        }
        self.daemons.iter_mut().for_each(|daemon| drop(daemon.kill().and_then(|()| daemon.wait())));
    }
}
