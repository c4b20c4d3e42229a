//! One Harbor trial, seen from the host.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixListener;
use tokio_util::sync::CancellationToken;

use super::guest::{self, Visit};
use super::luggage::Luggage;
use super::{DATASET_FILE, Engine, Grading, Handover, SHARED, Setting, Spec};
use crate::error::{At, Error, Result};
use crate::json::string;
use crate::model::Endpoint;
use crate::sandbox::supervisor::{self, Plan};
use crate::sandbox::{Door, Ended, Exit, Network, Program, Sandbox};
use crate::store::scratch::WorkDir;
use crate::store::{blocking, files};
use crate::text;

const MAX_OUTPUT: usize = 20_000;
const MAX_EXIT_BYTES: u64 = 64 << 10;

pub struct Trial<'a> {
    engine: &'a Engine,
    spec: &'a Spec,
    sandbox: &'a Sandbox,
    /// Harbor's own folder, which the container does not see.
    host: &'a WorkDir,
    /// The agent's, within the folder that is mounted.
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
            return Err(
                Error::failed("the task has changed since this run began").hint("run it again")
            );
        }
        let mounted = host.path().join("mounted");
        files::create_dir(&mounted)?;
        let record = records.join(format!("h2-{:016x}", fastrand::u64(..)));
        Ok(Self {
            engine,
            spec,
            sandbox,
            host,
            work: WorkDir::create(&mounted, "")?,
            record,
            judge,
        })
    }

    fn mounted(&self) -> PathBuf {
        self.host.path().join("mounted")
    }

    fn results(&self) -> PathBuf {
        self.host.path().join("trials").join(files::name_of(&self.record))
    }

    /// What the verifier set down. The agent could write there too.
    pub fn verifier_dir(&self) -> PathBuf {
        self.results().join("verifier")
    }

    /// A folder whose `output/` holds the files that the agent made or changed.
    pub fn changes(&self) -> PathBuf {
        self.mounted()
    }

    /// Runs the whole trial, and clears up after it. `over` is polled from when the agent starts,
    /// and ends its work. `cut` ends everything. If `is_void` holds afterwards, nothing is graded.
    pub async fn run(
        &self,
        program: Program,
        input: &str,
        over: impl Future<Output = ()>,
        cut: &CancellationToken,
        is_void: impl Fn() -> bool,
    ) -> Result<Ended> {
        let lifeline = self.sandbox.listen(&self.mounted(), guest::LIFELINE)?;
        let config = self.pack(program, input)?;
        let mut harbor =
            Program::new(&self.engine.harbor).args(["trial", "start", "-c"]).arg(config);
        harbor.env.clone_from(&self.engine.env);
        let own = self.host.home().to_string_lossy().into_owned();
        harbor
            .env
            .entry("PYTHONPATH".to_owned())
            .and_modify(|path| *path = format!("{own}:{path}"))
            .or_insert(own);

        files::write_atomically(&self.record, "")?;
        let (abort, is_over) = (cut.child_token(), CancellationToken::new());
        let conducting = async {
            let ended = self.sandbox.run_trusted(harbor, self.host, abort.cancelled()).await;
            is_over.cancel();
            ended
        };
        let attending = async {
            let exit = is_over.run_until_cancelled(attend(lifeline, over)).await;
            if exit.as_ref().is_some_and(|exit| exit.is_none() || is_void()) {
                abort.cancel();
            }
            exit
        };
        let (exit, conducted) = tokio::join!(attending, conducting);
        self.engine.clear(&self.record).await;
        // Or all that is read of it could be the host's own files.
        if self.work.path().is_symlink() || self.work.home().is_symlink() {
            return Err(Error::transient("the agent replaced its own folder"));
        }
        let conducted = conducted?;
        match exit {
            _ if cut.is_cancelled() && conducted.exit == Exit::Stopped => {
                Err(Error::transient("the trial was cut short"))
            }
            Some(Some(exit)) => self.sandbox.output(exit, &self.work, &[]),
            Some(None) => Err(Error::transient("the agent's container stopped in mid-work")),
            None => {
                let why = self.exception().unwrap_or_else(|| {
                    format!("Harbor {}: {}", conducted.exit, gist(&conducted.stderr))
                });
                Err(Error::failed(format!(
                    "the task's container did not start: {}",
                    self.sandbox.redact(why)
                )))
            }
        }
    }

    /// Writes all that the guest and Harbor read. Gives Harbor's file of settings.
    fn pack(&self, program: Program, input: &str) -> Result<PathBuf> {
        let (mounted, home) = (self.mounted(), self.host.home());
        let luggage = Luggage::pack(&program, self.engine, &mounted)?;
        self.work
            .own_folders()
            .iter()
            .chain([&self.work.logs()])
            .try_for_each(|dir| files::create_dir(dir))?;
        files::write(&self.work.path().join(supervisor::STDIN), input)?;
        Plan::for_guest(program, &self.work).store(self.work.path())?;
        let visit = Visit {
            job: files::name_of(self.work.path()),
            host_workspace: self.work.workspace(),
            moves: luggage.moves,
            port: self.sandbox.gateway_port,
            keeps_changes: self.spec.handover == Handover::Changes,
            has_judge: self.judge.is_some(),
        };
        files::write(&mounted.join(guest::VISIT), serde_json::to_vec(&visit).at(&mounted)?)?;
        self.sandbox.lend(Door::Gateway, &mounted)?;
        // The container's users are not ours. The folder above keeps out the host's.
        guest::open_to_all(&mounted);

        let mut main = json!({"stop_grace_period": "0s"});
        if self.spec.is_offline || self.sandbox.terms.policy.network != Network::Open {
            main["network_mode"] = json!("none");
        }
        let overlay = home.join("overlay.yaml");
        files::write(&overlay, json!({"services": {"main": main}}).to_string())?;
        files::write(&home.join("harness2_agent.py"), include_str!("agent.py"))?;
        let mounts = luggage.mounts.iter().map(|(source, target)| json!({"type": "bind", "source": source, "target": target, "read_only": true}));
        let mounts =
            mounts.chain([json!({"type": "bind", "source": mounted, "target": guest::MOUNTED})]);
        let config = json!({
            "task": {"path": staged(self.spec, &self.host.path().join("dataset"))},
            "trials_dir": self.host.path().join("trials"),
            "trial_name": files::name_of(&self.record),
            "timeout_multiplier": self.spec.timeout_multiplier,
            "agent": {
                "import_path": "harness2_agent:Agent",
                "kwargs": {"guest": format!("{} {}", guest::PROGRAM, guest::SUBCOMMAND), "prepare": self.spec.prepare.unwrap_or_default()},
            },
            "environment": {"delete": false, "extra_docker_compose": [overlay], "mounts": mounts.collect::<Value>()},
            "verifier": {"import_path": self.spec.verifier, "env": self.verifier_env()},
        });
        let path = home.join("trial.json");
        files::write(&path, config.to_string()).map(|()| path)
    }

    /// A grader may copy these into its records, so they hold a token and never a key.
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

    /// Harbor's exit status is 0 whatever happened, so this is all that tells.
    fn result(&self) -> Option<Value> {
        files::read_json(&self.results().join("result.json")).ok()?
    }

    fn exception(&self) -> Option<String> {
        let exception =
            self.result()?.get_mut("exception_info").filter(|info| info.is_object())?.take();
        Some(format!(
            "{}: {}",
            string(&exception["exception_type"]),
            gist(string(&exception["exception_message"]))
        ))
    }

    pub fn grading(&self) -> Grading {
        let tokens = Vec::from_iter(self.judge.map(|judge| judge.token.clone()));
        let read = |name: &str| {
            let path =
                Some(self.verifier_dir().join(name)).filter(|path| files::is_plain_file(path))?;
            let text = self.sandbox.redact(text::decode(&fs::read(path).ok()?));
            Some(tokens.iter().fold(text, |text, token| text.replace(token, "[redacted]")))
        };
        let result = self.result();
        let rewards = result.as_ref().map(|result| result["verifier_result"]["rewards"].clone());
        let plain = read("reward.txt").and_then(|text| text.trim().parse::<f64>().ok());
        let stated = rewards.as_ref().and_then(|rewards| rewards["reward"].as_f64());
        // Harbor would take the JSON file, which a server that the agent left running may have written.
        let is_disputed = self.mounted().join(guest::SERVERS).exists()
            && read("reward.json").is_some()
            && plain.is_some()
            && plain != stated;
        let problem = match self.exception() {
            Some(exception) => Some(self.sandbox.redact(exception)),
            None if result.is_none() => Some("Harbor ended without a result".to_owned()),
            None => is_disputed.then(|| {
                "the two reward files differ, and the agent left a server running".to_owned()
            }),
        };
        let output =
            text::tail(&read("test-stdout.txt").unwrap_or_default(), MAX_OUTPUT).to_owned();
        Grading { problem, rewards, score: read("score.json"), output }
    }
}

/// Waits for the agent to start and to end. `None` if it vanished.
async fn attend(lifeline: UnixListener, over: impl Future<Output = ()>) -> Option<Exit> {
    let (from, mut to) = lifeline.accept().await.ok()?.0.into_split();
    let (mut report, mut from) = (Vec::new(), from.take(MAX_EXIT_BYTES));
    let was_asked = tokio::select! {
        _ = from.read_to_end(&mut report) => false,
        () = over => true,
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
fn gist(message: &str) -> String {
    text::one_line(text::tail(message.rsplit('╯').next().unwrap_or_default().trim(), 400))
}
