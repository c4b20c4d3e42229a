//! A user's folder with tasks, settings and a model, and the commands run in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{Model, Reply, Request, System, assert_has, require_no_network, tool};

pub const KEY: &str = "sk-test-0123456789abcdef";
pub const TASK: &str = "books/a";
const CHECK: &str = "import sys\ntotal = open('total.txt').read().strip()\n\
                     print('total', total)\nsys.exit(total != '12')\n";

pub struct Project {
    root: TempDir,
    pub model: Model,
    pub bench: String,
    pub substrate: String,
    /// Empty for the default on `custom`.
    pub protocol: &'static str,
    env: BTreeMap<String, String>,
    system: Option<System>,
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// Has the one task [`TASK`].
    pub fn new(
        substrate: &str,
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let project = Self::empty(substrate, script);
        project.add_task(TASK);
        project
    }

    pub fn empty(
        substrate: &str,
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let (root, model) = (tempfile::tempdir().unwrap(), Model::serve(script));
        let inherited = ["PATH", "PYENV_ROOT"].map(|name| (name.to_owned(), std::env::var(name)));
        let env = inherited.into_iter().filter_map(|(name, value)| Some((name, value.ok()?)));
        let mut project = Self {
            root,
            model,
            bench: "custom".into(),
            substrate: substrate.into(),
            protocol: "paper",
            env: env.collect(),
            system: System::current(),
        };
        for (name, folder) in [("HOME", "home"), ("HARNESS2_SCRATCH", "scratch"), ("PWD", "work")] {
            let dir = project.root.path().join(folder);
            fs::create_dir(&dir).unwrap();
            project.set(name, dir.to_str().unwrap());
        }
        let url = project.model.url.clone();
        project.set("HARNESS2_SOLVER_MODEL", "mock/m").set("MOCK_BASE_URL", &url);
        project.set("MOCK_API_KEY", KEY);
        if substrate == "cmd" {
            project.write("agent.py", include_str!("../../../examples/agent.py"));
            project.set("HARNESS2_CMD", "python3 agent.py");
        } else if substrate != "native" {
            require_no_network();
            project.put_on_path(&tool("ripgrep/bin")).put_on_path(&tool("node/bin"));
            project.set("HARNESS2_DEPENDENCIES_DIR", tool("").to_str().unwrap());
        }
        project
    }

    /// An empty value counts as unset.
    pub fn set(&mut self, name: &str, value: &str) -> &mut Self {
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Makes `model`, of a built-in provider, the solver, served by the scripted model.
    pub fn solve_with(&mut self, model: &str) -> &mut Self {
        let (prefix, url) =
            (model.split('/').next().unwrap().to_uppercase(), self.model.url.clone());
        self.set(&format!("{prefix}_BASE_URL"), &url).set(&format!("{prefix}_API_KEY"), KEY);
        self.set("HARNESS2_SOLVER_MODEL", model)
    }

    /// Runs [`TASK`] once, under a harness of one line.
    pub fn rollout(&self, flags: &str) -> Ran {
        let names = ["AGENTS.md", "CLAUDE.md", "systemprompt.md"];
        let file = names[match self.substrate.as_str() {
            "cc" => 1,
            "oc" => 2,
            _ => 0,
        }];
        self.write(&format!("one-line/{file}"), super::RULE);
        self.harness2(&format!(
            "rollout --substrate {} --harness one-line --task {TASK} --json {flags}",
            self.substrate
        ))
    }

    pub fn put_on_path(&mut self, dir: &Path) -> &mut Self {
        self.set("PATH", &format!("{}:{}", dir.display(), self.env["PATH"]))
    }

    /// The total is 12, and 15 without the negative amount.
    pub fn add_task(&self, id: &str) {
        let brief = format!("Add up files/amounts.txt for {id}, and write output/total.txt.\n");
        self.write(&format!("custom_tasks/{id}/TASK.md"), brief);
        self.write(&format!("custom_tasks/{id}/files/amounts.txt"), "10\n-3\n5\n");
        self.write(&format!("custom_tasks/{id}/check.py"), CHECK);
    }

    /// Makes `dir` a repository that tracks all its files.
    pub fn commit_all(&self, dir: &str) {
        let steps = "git init -q && git add -Af && git -c user.name=a -c user.email=a@a.test commit -qm all";
        Ran::from(
            self.command("sh").args(["-c", steps]).current_dir(self.path(dir)).output().unwrap(),
        )
        .ok();
    }

    pub fn seed(&mut self, files: &[(&str, &str)]) {
        files.iter().for_each(|(path, text)| self.write(&format!("seed/{path}"), text));
        self.set("HARNESS2_CUSTOM_SEED", "seed");
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.path().join("work").join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    #[track_caller]
    pub fn json(&self, path: impl AsRef<Path>) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(&self.env).current_dir(self.path(""));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `line` is split as a shell would.
    pub fn prepare(&self, line: &str) -> Command {
        self.prepare_on(self.system, line)
    }

    fn prepare_on(&self, system: Option<System>, line: &str) -> Command {
        let program = env!("CARGO_BIN_EXE_harness2");
        let mut command = self.command(if system.is_some() { "unshare" } else { program });
        if let Some(system) = system {
            command.args(system.wrapper()).arg(program);
        }
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn harness2(&self, line: &str) -> Ran {
        self.harness2_on(self.system, line)
    }

    pub fn harness2_on(&self, system: Option<System>, line: &str) -> Ran {
        self.prepare_on(system, line).output().unwrap().into()
    }

    pub fn run_line(&self, flags: &str) -> String {
        let protocol = if self.protocol.is_empty() { "" } else { "--protocol" };
        format!(
            "--bench {} --substrate {} {protocol} {} {flags}",
            self.bench, self.substrate, self.protocol
        )
    }

    pub fn run(&self, flags: &str) -> Ran {
        self.harness2(&self.run_line(flags))
    }

    pub fn start(&self, flags: &str) -> Child {
        self.prepare(&self.run_line(flags)).spawn().unwrap()
    }

    /// The records of the parallel mode at k=1.
    pub fn run_dir(&self) -> PathBuf {
        let suffix = if self.protocol == "paper" { "" } else { "-guarded" };
        self.path(format!("runs/{0}/adapt/{0}-{1}-agg1{suffix}", self.bench, self.substrate))
    }

    pub fn task_dir(&self, task: &str) -> PathBuf {
        self.run_dir().join(task.replace('/', "__"))
    }

    #[track_caller]
    pub fn summary(&self, task: &str) -> Value {
        self.json(self.task_dir(task).join("summary.json"))
    }

    /// The folder of each finished job that calls a model, in any run.
    pub fn jobs(&self) -> Vec<PathBuf> {
        let walk = walkdir::WalkDir::new(self.path(format!("runs/{}/jobs", self.bench)))
            .min_depth(3)
            .max_depth(3);
        let dirs = walk.sort_by_file_name().into_iter().flatten().map(|entry| entry.into_path());
        let others = ["-drafts/", "/.containers/", ".aside", ".valid.", "/verdict."];
        dirs.filter(|dir| !others.iter().any(|mark| dir.to_string_lossy().contains(mark))).collect()
    }

    /// What a run came to: each job's name, which holds its key, and what it delivered or edited.
    pub fn results(&self) -> BTreeMap<PathBuf, String> {
        let kept = self
            .jobs()
            .into_iter()
            .flat_map(|job| ["output", "harness"].map(|part| job.join(part)));
        let contents =
            |dir: &Path| super::files_under(dir).iter().map(|file| self.read(file)).collect();
        kept.map(|dir| (dir.strip_prefix(self.path("")).unwrap().to_owned(), contents(&dir)))
            .collect()
    }

    /// Those of one type, so far.
    pub fn decisions(&self, kind: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.run_dir().join("decisions.jsonl")).unwrap_or_default();
        log.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|decision| decision["type"] == kind)
            .collect()
    }

    /// The one job whose label is `label`.
    #[track_caller]
    pub fn job(&self, label: &str) -> PathBuf {
        let mut jobs = self.jobs();
        jobs.retain(|dir| dir.file_stem().unwrap() == label);
        assert_eq!(jobs.len(), 1, "jobs labelled {label}: {jobs:?}");
        jobs.remove(0)
    }

    #[track_caller]
    pub fn result(&self, label: &str) -> Value {
        self.json(self.job(label).join("result.json"))
    }

    /// The score of each task's answer, from 0 to 1.
    #[track_caller]
    pub fn scores(&self) -> Vec<Value> {
        let rows = self.harness2("judge --json").json();
        rows.as_array().unwrap().iter().map(|row| row["frac"].clone()).collect()
    }
}

impl Ran {
    pub fn of(child: Child) -> Self {
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert_has(&format!("{}{}", self.stdout, self.stderr), part);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON:\n{}", self.stderr))
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}
