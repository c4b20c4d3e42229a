//! A podman of a test's own, and tasks for it.

use std::collections::BTreeMap;
use std::fs;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::project::Ran;
use super::{Project, require_no_network, tool, wait_until};

const ENGINE: &str = r#"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
pull_policy = "never"
exit_command_delay = 1
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=1024:1024"]
"#;

/// Gives 1 if the total is right.
pub const TEST: &str = "#!/bin/bash\necho SECRET-TEST: $(cat /app/total.txt)\n\
    [ \"$(cat /app/total.txt)\" = 12 ] && echo 1 > /logs/verifier/reward.txt || echo 0 > /logs/verifier/reward.txt\n";

pub struct Podman {
    service: Child,
    env: BTreeMap<&'static str, String>,
    _dir: TempDir,
}

impl Podman {
    /// Has the image `localhost/base`, made of `image`, and is the only engine that `project` knows.
    pub fn serve(project: &mut Project, image: &str) -> Self {
        require_no_network();
        let dir = tempfile::tempdir().unwrap();
        let at = |name: &str| dir.path().join(name).display().to_string();
        fs::create_dir_all(at("docker/cli-plugins")).unwrap();
        std::os::unix::fs::symlink(
            tool("docker/bin/docker-compose"),
            at("docker/cli-plugins/docker-compose"),
        )
        .unwrap();
        fs::write(at("docker/config.json"), "{}").unwrap();
        let network = format!("[network]\nnetwork_config_dir = {:?}\n", at("networks"));
        let engine = ENGINE.replace(
            "[containers]",
            &format!("tmp_dir = {:?}\nlock_type = \"file\"\n[containers]", at("state")),
        );
        fs::write(at("containers.conf"), engine + &network).unwrap();
        let storage = format!(
            "[storage]\ndriver = \"overlay\"\ngraphroot = {:?}\nrunroot = {:?}\n",
            at("graph"),
            at("run")
        );
        fs::write(at("storage.conf"), storage).unwrap();
        let env = BTreeMap::from([
            ("CONTAINERS_CONF", at("containers.conf")),
            ("CONTAINERS_STORAGE_CONF", at("storage.conf")),
            ("DOCKER_CONFIG", at("docker")),
            ("DOCKER_HOST", format!("unix://{}", at("podman.sock"))),
        ]);
        for name in ["DOCKER_CONFIG", "DOCKER_HOST"] {
            project.set(name, &env[name]);
        }
        project
            .put_on_path(&tool("docker/bin"))
            .set("HARNESS2_DEPENDENCIES_DIR", tool("").to_str().unwrap());
        // A network of its own, since the bridges of two engines would have the same name.
        let mut service = Command::new("unshare");
        service
            .args(["--net", "podman", "system", "service", "-t", "0", &env["DOCKER_HOST"]])
            .envs(&env);
        let service = service
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until("podman listens", || dir.path().join("podman.sock").exists());
        let podman = Self { service, env, _dir: dir };
        podman
            .ask(&[
                "import",
                "-q",
                tool(&format!("images/{image}.tar")).to_str().unwrap(),
                "localhost/base",
            ])
            .ok();
        podman
    }

    fn ask(&self, args: &[&str]) -> Ran {
        Command::new("podman")
            .args(["--url", &self.env["DOCKER_HOST"]])
            .args(args)
            .envs(&self.env)
            .output()
            .unwrap()
            .into()
    }

    /// The containers, networks and image tags of trials.
    pub fn leftovers(&self) -> Vec<String> {
        let lists = [
            &["ps", "-a", "--format={{.Names}}"][..],
            &["network", "ls", "-q"],
            &["images", "--format={{.Repository}}"],
        ];
        let names = lists.map(|list| self.ask(list).ok().stdout).concat();
        names.lines().filter(|name| name.contains("h2-")).map(str::to_owned).collect()
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        self.ask(&["rm", "-af", "-t", "0"]);
        self.service.kill().ok();
        self.service.wait().ok();
        Command::new("umount").arg(self._dir.path().join("graph/overlay")).output().ok();
    }
}

impl Project {
    /// Makes this a project on Harbor tasks, and adds one. Its total is 12, and 15 without the negative amount.
    pub fn add_container_task(&mut self, id: &str, config: &str) {
        self.bench = "harbor".to_owned();
        self.set("HARNESS2_HARBOR_TASKS", "tasks");
        self.write(
            &format!("tasks/{id}/task.toml"),
            format!("{config}\n[metadata]\ncategory = \"books\"\n"),
        );
        self.write(
            &format!("tasks/{id}/instruction.md"),
            "<!-- canary 1 -->\n\nDo the task in /app: add up amounts.txt into total.txt.\n",
        );
        self.write(
            &format!("tasks/{id}/environment/Dockerfile"),
            "FROM localhost/base\nWORKDIR /app\nCOPY amounts.txt AGENTS.md ./\n",
        );
        self.write(&format!("tasks/{id}/environment/amounts.txt"), "10\n-3\n5\n");
        self.write(&format!("tasks/{id}/environment/AGENTS.md"), "The task's own notes.\n");
        self.write(&format!("tasks/{id}/tests/test.sh"), TEST);
    }
}
