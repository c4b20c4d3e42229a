//! One Harbor trial, seen from the host.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixListener;
use tokio_util::sync::CancellationToken;

use super::guest::{self, paths};
use super::host_runtime::HostRuntime;
use super::{DATASET_FILE, Engine, Handover, SHARED, Setting, Spec, VerifierResult};
use crate::base::error::{At, Error, Result};
use crate::base::json::string;
use crate::base::store::scratch::WorkDir;
use crate::base::store::{blocking, files};
use crate::base::text;
use crate::gateway::model::Endpoint;
use crate::sandbox::supervisor::{self, LaunchSpec};
use crate::sandbox::{Ended, Exit, Network, Program, RelaySocket, Sandbox};

const MAX_OUTPUT: usize = 20_000;
const MAX_EXIT_BYTES: u64 = 64 << 10;
const DISPUTED: &str = "the two reward files differ, and the agent left a server running";

pub struct Trial<'a> {
    engine: &'a Engine,
    spec: &'a Spec,
    sandbox: &'a Sandbox,
    /// Harbor's own folder, which the container does not see.
    host: &'a WorkDir,
    /// The agent's folder, within the folder that is mounted.
    pub work: WorkDir,
    /// A file that names the trial for as long as any of it may exist.
    record: PathBuf,
    judge: Option<&'a Endpoint>,
}

impl<'a> Trial<'a> {
    /// Copies the task, which must still have this fingerprint.
    pub async fn stage(
        engine: &'a Engine,
        (spec, fingerprint): (&'a Spec, &str),
        (sandbox, host): (&'a Sandbox, &'a WorkDir),
        records: &Path,
        judge: Option<&'a Endpoint>,
    ) -> Result<Self> {
        let (copied, dataset) = (spec.clone(), host.path().join("dataset"));
        if blocking(move || copy_task(&copied, &dataset)).await? != fingerprint {
            let error = Error::failed("the task has changed since this run began");
            return Err(error.hint("run it again"));
        }
        let mounted = host.path().join("mounted");
        files::create_dir(&mounted)?;
        let record = records.join(format!("h2-{:016x}", fastrand::u64(..)));
        let work = WorkDir::create(&mounted, "")?;
        Ok(Self { engine, spec, sandbox, host, work, record, judge })
    }

    fn mounted(&self) -> PathBuf {
        self.host.path().join("mounted")
    }

    fn results(&self) -> PathBuf {
        self.host.path().join("trials").join(files::name_of(&self.record))
    }

    /// The folder of the verifier's files. The agent could write there too.
    pub fn verifier_dir(&self) -> PathBuf {
        self.results().join("verifier")
    }

    /// A folder whose `output/` holds the files that the agent made or changed.
    pub fn changes(&self) -> PathBuf {
        self.mounted()
    }

    /// Runs the whole trial, and clears up after it. `stop` is polled from when the agent starts,
    /// and ends its work. `cancel` ends everything. If `has_fault` holds once the agent has
    /// ended, nothing is graded.
    pub async fn run(
        &self,
        program: Program,
        input: &str,
        stop: impl Future<Output = ()>,
        cancel: &CancellationToken,
        has_fault: impl Fn() -> bool,
    ) -> Result<Ended> {
        let control = self.sandbox.listen(&self.mounted(), paths::CONTROL_SOCKET)?;
        let config = self.write_configs(program, input)?;
        let mut harbor =
            Program::new(&self.engine.harbor).args(["trial", "start", "-c"]).arg(config);
        harbor.env.clone_from(&self.engine.env);
        let own = self.host.home().to_string_lossy().into_owned();
        let python_path = harbor.env.entry("PYTHONPATH".to_owned());
        python_path.and_modify(|path| *path = format!("{own}:{path}")).or_insert(own);

        files::write_atomically(&self.record, "")?;
        let (abort, is_over) = (cancel.child_token(), CancellationToken::new());
        let running_harbor = async {
            let ended = self.sandbox.run_trusted(harbor, self.host, abort.cancelled()).await;
            is_over.cancel();
            ended
        };
        let waiting = async {
            let exit = is_over.run_until_cancelled(wait_for_agent(control, stop)).await;
            if exit.as_ref().is_some_and(|exit| exit.is_none() || has_fault()) {
                abort.cancel();
            }
            exit
        };
        let (exit, harbor) = tokio::join!(waiting, running_harbor);
        self.engine.clear(&self.record).await;
        // If the agent made its folder a link, reading it could expose the host's own files.
        if self.work.path().is_symlink() || self.work.home().is_symlink() {
            return Err(Error::transient("the agent replaced its own folder"));
        }
        let harbor = harbor?;
        match exit {
            _ if cancel.is_cancelled() && harbor.exit == Exit::Stopped => {
                Err(Error::transient("the trial was cut short"))
            }
            Some(Some(exit)) => self.sandbox.output(exit, &self.work, &[]),
            Some(None) => Err(Error::transient("the agent's container stopped in mid-work")),
            None => {
                let ending = || format!("Harbor {}: {}", harbor.exit, cause_in(&harbor.stderr));
                let why = self.sandbox.redact(self.exception().unwrap_or_else(ending));
                Err(Error::failed(format!("the task's container did not start: {why}")))
            }
        }
    }

    /// Writes all that the guest and Harbor read. Gives Harbor's file of settings.
    fn write_configs(&self, program: Program, input: &str) -> Result<PathBuf> {
        let (mounted, home) = (self.mounted(), self.host.home());
        let host_runtime = HostRuntime::prepare(&program, self.engine, &mounted)?;
        self.work.own_folders().iter().try_for_each(|dir| files::create_dir(dir))?;
        files::create_dir(&self.work.logs())?;
        files::write(&self.work.path().join(supervisor::STDIN), input)?;
        LaunchSpec::for_guest(program, &self.work).store(self.work.path())?;
        let for_guest = guest::Config {
            job: files::name_of(self.work.path()),
            host_workspace: self.work.workspace(),
            moves: host_runtime.moves,
            port: self.sandbox.gateway_port,
            keeps_changes: self.spec.handover == Handover::Changes,
            has_judge: self.judge.is_some(),
        };
        files::write(&mounted.join(paths::CONFIG), serde_json::to_vec(&for_guest).at(&mounted)?)?;
        self.sandbox.link_socket(RelaySocket::Gateway, &mounted)?;
        // The container's users have other uids. The parent folder keeps out the host's other users.
        guest::open_to_all(&mounted);

        let mut main = json!({"stop_grace_period": "0s"});
        if self.spec.is_offline || self.sandbox.terms.policy.network != Network::Open {
            main["network_mode"] = json!("none");
        }
        let overlay = home.join("overlay.yaml");
        files::write(&overlay, json!({"services": {"main": main}}).to_string())?;
        files::write(&home.join("harness2_agent.py"), include_str!("agent.py"))?;
        let mounts = host_runtime.mounts.iter().map(|(source, target)| json!({"type": "bind", "source": source, "target": target, "read_only": true}));
        let mounts =
            mounts.chain([json!({"type": "bind", "source": mounted, "target": paths::MOUNTED})]);
        let config = json!({
            "task": {"path": staged(self.spec, &self.host.path().join("dataset"))},
            "trials_dir": self.host.path().join("trials"),
            "trial_name": files::name_of(&self.record),
            "timeout_multiplier": self.spec.timeout_multiplier,
            "agent": {
                "import_path": "harness2_agent:Agent",
                "kwargs": {"guest": format!("{} {}", paths::PROGRAM, guest::SUBCOMMAND), "prepare": self.spec.prepare.unwrap_or_default()},
            },
            "environment": {"delete": false, "extra_docker_compose": [overlay], "mounts": mounts.collect::<Value>()},
            "verifier": {"import_path": self.spec.verifier, "env": self.verifier_env()},
        });
        let path = home.join("trial.json");
        files::write(&path, config.to_string()).map(|()| path)
    }

    /// A grader may copy these variables into its records, so they hold a token and never a key.
    fn verifier_env(&self) -> BTreeMap<&str, String> {
        let values = self.spec.verifier_env.iter().filter_map(|(name, setting)| {
            let value = match setting {
                Setting::Fixed(value) => (*value).to_owned(),
                Setting::JudgeUrl(path) => format!("{}{path}", self.judge?.origin),
                Setting::JudgeToken => self.judge?.token.clone(),
                Setting::JudgeModel => self.judge?.id.clone(),
            };
            Some((*name, value))
        });
        values.collect()
    }

    /// Harbor's exit status is 0 whatever happened, so only its result file tells how a trial went.
    fn result(&self) -> Option<Value> {
        files::read_json(&self.results().join("result.json")).ok()?
    }

    fn exception(&self) -> Option<String> {
        let result = self.result()?;
        let info = result.get("exception_info").filter(|info| info.is_object())?;
        let cause = cause_in(string(&info["exception_message"]));
        Some(format!("{}: {cause}", string(&info["exception_type"])))
    }

    pub fn verifier_result(&self) -> VerifierResult {
        let read = |name: &str| {
            let path = self.verifier_dir().join(name);
            let bytes = files::is_plain_file(&path).then(|| fs::read(&path).ok())??;
            let text = self.sandbox.redact(text::decode(&bytes));
            let redact = |judge: &Endpoint| text.replace(&judge.token, "[redacted]");
            Some(self.judge.map(redact).unwrap_or(text))
        };
        let result = self.result();
        let rewards = result.as_ref().map(|result| result["verifier_result"]["rewards"].clone());
        let plain = read("reward.txt").and_then(|text| text.trim().parse::<f64>().ok());
        let stated = rewards.as_ref().and_then(|rewards| rewards["reward"].as_f64());
        // Harbor would take the JSON file, which a server that the agent left running may have written.
        let is_disputed = self.mounted().join(paths::SERVERS).exists()
            && read("reward.json").is_some()
            && plain.is_some()
            && plain != stated;
        let problem = match self.exception() {
            Some(exception) => Some(self.sandbox.redact(exception)),
            None if result.is_none() => Some("Harbor ended without a result".to_owned()),
            None => is_disputed.then(|| DISPUTED.to_owned()),
        };
        let output =
            text::tail(&read("test-stdout.txt").unwrap_or_default(), MAX_OUTPUT).to_owned();
        VerifierResult { problem, rewards, score: read("score.json"), output }
    }
}

/// Waits for the agent to start and to end. `None` if it vanished.
async fn wait_for_agent(control: UnixListener, stop: impl Future<Output = ()>) -> Option<Exit> {
    let (from, mut to) = control.accept().await.ok()?.0.into_split();
    let (mut report, mut from) = (Vec::new(), from.take(MAX_EXIT_BYTES));
    let was_asked = tokio::select! {
        _ = from.read_to_end(&mut report) => false,
        () = stop => true,
    };
    if was_asked {
        to.shutdown().await.ok();
        from.read_to_end(&mut report).await.ok();
    }
    serde_json::from_slice(&report).ok().filter(|exit| match exit {
        Exit::Stopped => was_asked,
        exit => !matches!(exit, Exit::OutputLost(_)),
    })
}

fn staged(spec: &Spec, dataset: &Path) -> PathBuf {
    dataset.join("tasks").join(files::name_of(&spec.dir))
}

/// Gives the fingerprint of what was copied.
fn copy_task(spec: &Spec, dataset: &Path) -> Result<String> {
    let task = staged(spec, dataset);
    files::copy_dir(&spec.dir, &task)?;
    if let Some(from) = &spec.dataset {
        files::copy(&from.join(DATASET_FILE), &dataset.join(DATASET_FILE))?;
        if from.join(SHARED).is_dir() {
            files::copy_dir(&from.join(SHARED), &dataset.join(SHARED))?;
        }
    }
    let fingerprint = super::fingerprint(&task, spec.dataset.as_ref().map(|_| dataset))?;
    files::create_dir(&task.join("environment"))?;
    files::write_atomically(&task.join("task.toml"), spec.config.to_string())?;
    if let Some(instruction) = files::find_ignoring_case(&task, "instruction.md") {
        // Harbor reads it under this very name, and only as UTF-8.
        files::write_atomically(&task.join("instruction.md"), files::read_text(&instruction)?)?;
    }
    Ok(fingerprint)
}

/// The cause comes last in a build's output, and after the box that Harbor draws around a traceback.
fn cause_in(message: &str) -> String {
    text::one_line(text::tail(message.rsplit('╯').next().unwrap_or_default().trim(), 400))
}
