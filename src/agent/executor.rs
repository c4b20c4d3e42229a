//! Starts the agent's commands, directly or in a sandbox.

use std::collections::BTreeMap;
use std::io;
use std::process::{Command, Stdio};

use regex::{Captures, Regex};
use tokio::sync::OnceCell;

use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::blocking;
use crate::base::store::scratch::WorkDir;
use crate::base::text;
use crate::formats::harness::Tree;
use crate::gateway::Proxy;
use crate::sandbox::launcher::Launcher;
use crate::sandbox::spawner::{Process, Start, Streams};
use crate::sandbox::{Packages, Policy, RelaySocket, Sandbox};

pub enum Executor {
    /// A rollout's process is in a sandbox already, with the harness in its workspace.
    Direct,
    Sandboxed(Box<Sandboxed>),
}

/// The sandbox is set up at the first command, since a conversation may have none.
pub struct Sandboxed {
    settings: Settings,
    policy: Policy,
    gateway_port: u16,
    env: BTreeMap<String, String>,
    /// `None` if the harness lies in the workspace.
    harness: Option<Tree>,
    prepared: OnceCell<Prepared>,
}

struct Prepared {
    /// A read-only copy of the harness, and a pattern that finds its files' paths in a command.
    harness: Option<(WorkDir, Regex)>,
    launcher: Launcher,
}

impl Executor {
    pub fn sandboxed(
        settings: &Settings,
        policy: Policy,
        gateway_port: u16,
        harness: Option<Tree>,
    ) -> Self {
        // Git is run now, before the agent can have changed a `git` program that lies in its workspace.
        let env = if policy.lifted { user_directories(settings) } else { git_identity() };
        Self::Sandboxed(Box::new(Sandboxed {
            env,
            settings: settings.clone(),
            policy,
            gateway_port,
            harness,
            prepared: OnceCell::new(),
        }))
    }

    pub async fn start(&self, start: Start, streams: Streams) -> io::Result<Process> {
        match self {
            Self::Direct => Process::start(start, streams),
            Self::Sandboxed(sandboxed) => {
                sandboxed.prepared().await?.launcher.start(start, streams).await
            }
        }
    }

    /// A harness names its scripts as if it lay in the workspace. Those that `is_wanted` picks get their real path.
    pub async fn with_harness_paths(
        &self,
        command: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> io::Result<String> {
        let Self::Sandboxed(sandboxed) = self else { return Ok(command.to_owned()) };
        let Some((copy, paths)) = &sandboxed.prepared().await?.harness else {
            return Ok(command.to_owned());
        };
        let moved = |found: &Captures| match is_wanted(&found["path"]) {
            true => {
                let (before, quote, path) = (&found["before"], &found["quote"], &found["path"]);
                format!("{before}{quote}{}/{path}", copy.path().display())
            }
            false => found[0].to_owned(),
        };
        Ok(paths.replace_all(command, moved).into_owned())
    }

    /// Whether commands run in a sandbox that the agent's own process is not in.
    pub fn is_confined(&self) -> bool {
        matches!(self, Self::Sandboxed(sandboxed) if !sandboxed.policy.lifted)
    }

    pub async fn close(&self) {
        if let Self::Sandboxed(sandboxed) = self
            && let Some(prepared) = sandboxed.prepared.get()
        {
            prepared.launcher.close().await;
        }
    }
}

impl Sandboxed {
    async fn prepared(&self) -> io::Result<&Prepared> {
        let prepared = self.prepared.get_or_try_init(|| self.prepare()).await;
        prepared.map_err(|error| io::Error::other(error.with_hint()))
    }

    async fn prepare(&self) -> Result<Prepared> {
        let (settings, policy, port) =
            (self.settings.clone(), self.policy.clone(), self.gateway_port);
        let sandbox =
            blocking(move || Sandbox::new(&settings, policy, Packages::ByVariables, port)).await?;
        if self.policy.network.has_proxy() {
            let proxy = Proxy::new(&self.policy, &self.settings, |_, _| {});
            tokio::spawn(proxy.serve(sandbox.open(RelaySocket::Proxy)?));
        }
        let harness = self.harness.as_ref().map(|tree| copy(tree, &sandbox)).transpose()?.flatten();
        let launcher =
            Launcher::new(sandbox, harness.as_ref().map(|(copy, _)| copy), self.env.clone())?;
        Ok(Prepared { harness, launcher })
    }
}

/// Copies the harness into the sandbox. Gives `None` if it has no file that a command would name.
fn copy(tree: &Tree, sandbox: &Sandbox) -> Result<Option<(WorkDir, Regex)>> {
    let paths = tree.contents().map(|(path, _)| path).filter(|path| path.contains('/'));
    let paths: Vec<_> = paths.map(regex::escape).collect();
    if paths.is_empty() {
        return Ok(None);
    }
    let copy = sandbox.work_dir()?;
    if text::shell_word(&copy.path().to_string_lossy()).contains(['\'', '"']) {
        let why = "the harness's scripts cannot run from a folder whose path needs quoting";
        return Err(Error::fatal(why).hint("set HARNESS2_SCRATCH to a plain path"));
    }
    tree.write(copy.path())?;
    let before = r#"(?<before>^|[\s;|&(=])(?:"\$\{?CLAUDE_PROJECT_DIR\}?"/)?(?<quote>["']?)(?:\./|\$\{?CLAUDE_PROJECT_DIR\}?/)?"#;
    let finder = Regex::new(&format!(r"{before}(?<path>{})\b", paths.join("|")));
    Ok(Some((copy, finder.map_err(|error| Error::fatal(error.to_string()))?)))
}

/// The user's `HOME` and `TMPDIR`, for programs that run without a sandbox.
fn user_directories(settings: &Settings) -> BTreeMap<String, String> {
    let home = settings.path("HOME").map(|home| ("HOME", home));
    let directories = home.into_iter().chain([("TMPDIR", std::env::temp_dir())]);
    directories.map(|(name, path)| (name.to_owned(), path.display().to_string())).collect()
}

/// Git's author and committer as variables, since the sandbox's home is empty and a commit needs them.
fn git_identity() -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (field, key) in [("NAME", "user.name"), ("EMAIL", "user.email")] {
        let output =
            Command::new("git").args(["config", "--get", key]).stdin(Stdio::null()).output();
        let Some(output) = output.ok().filter(|output| output.status.success()) else { continue };
        for role in ["AUTHOR", "COMMITTER"] {
            let value = text::decode(&output.stdout).trim().to_owned();
            variables.insert(format!("GIT_{role}_{field}"), value);
        }
    }
    variables
}
