//! Where the agent's commands run.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::{Captures, Regex};
use tokio::sync::OnceCell;

use crate::error::{Error, Result};
use crate::gateway::Proxy;
use crate::harness::Tree;
use crate::sandbox::launcher::{self, Launcher};
use crate::sandbox::spawner::{Process, Start, Streams};
use crate::sandbox::{Door, Network, Packages, Policy, Sandbox};
use crate::settings::Settings;
use crate::store::blocking;
use crate::store::scratch::WorkDir;
use crate::text;

pub enum Place {
    /// A rollout's process is in a sandbox already, with the harness in its workspace.
    Here,
    Sandboxed(Box<Sandboxed>),
}

/// Set up at the first command, since a conversation may have none.
pub struct Sandboxed {
    settings: Settings,
    policy: Policy,
    gateway_port: u16,
    env: BTreeMap<String, String>,
    /// `None` if the harness lies in the workspace.
    harness: Option<Tree>,
    ready: OnceCell<Ready>,
}

struct Ready {
    /// A copy that commands can read and cannot change, and what finds its paths in a command.
    harness: Option<(WorkDir, Regex)>,
    launcher: Launcher,
}

impl Place {
    pub fn sandboxed(
        settings: &Settings,
        policy: Policy,
        gateway_port: u16,
        harness: Option<Tree>,
    ) -> Self {
        // Git is asked now, before the agent can have changed one that lies in its workspace.
        let env = if policy.lifted { own_places(settings) } else { git_identity(Path::new(".")) };
        Self::Sandboxed(Box::new(Sandboxed {
            env,
            settings: settings.clone(),
            policy,
            gateway_port,
            harness,
            ready: OnceCell::new(),
        }))
    }

    pub async fn start(&self, start: Start, streams: Streams) -> io::Result<Process> {
        match self {
            Self::Here => launcher::start_here(start, streams),
            Self::Sandboxed(sandboxed) => {
                sandboxed.ready().await?.launcher.start(start, streams).await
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
        let Some((copy, paths)) = &sandboxed.ready().await?.harness else {
            return Ok(command.to_owned());
        };
        let moved = |found: &Captures| match is_wanted(&found["path"]) {
            true => format!(
                "{}{}{}/{}",
                &found["before"],
                &found["quote"],
                copy.path().display(),
                &found["path"]
            ),
            false => found[0].to_owned(),
        };
        Ok(paths.replace_all(command, moved).into_owned())
    }

    /// Whether commands are kept from more than the agent itself is.
    pub fn is_confined(&self) -> bool {
        matches!(self, Self::Sandboxed(sandboxed) if !sandboxed.policy.lifted)
    }

    pub async fn close(&self) {
        if let Self::Sandboxed(sandboxed) = self
            && let Some(ready) = sandboxed.ready.get()
        {
            ready.launcher.close().await;
        }
    }
}

impl Sandboxed {
    async fn ready(&self) -> io::Result<&Ready> {
        let ready = self.ready.get_or_try_init(|| self.prepare()).await;
        ready.map_err(|error| io::Error::other(error.with_hint()))
    }

    async fn prepare(&self) -> Result<Ready> {
        let (settings, policy, port) =
            (self.settings.clone(), self.policy.clone(), self.gateway_port);
        let sandbox =
            blocking(move || Sandbox::new(&settings, policy, Packages::ByVariables, port)).await?;
        if self.policy.network == Network::Filtered {
            let proxy = Proxy::new(&self.policy.deny_hosts, &self.settings, |_| {});
            tokio::spawn(proxy.serve(sandbox.open(Door::Proxy)?));
        }
        let harness = self.harness.as_ref().map(|tree| copy(tree, &sandbox)).transpose()?.flatten();
        let launcher =
            Launcher::new(sandbox, harness.as_ref().map(|(copy, _)| copy), self.env.clone())?;
        Ok(Ready { harness, launcher })
    }
}

/// `None` if it has no file that a command would name.
fn copy(tree: &Tree, sandbox: &Sandbox) -> Result<Option<(WorkDir, Regex)>> {
    let paths = tree.contents().map(|(path, _)| path).filter(|path| path.contains('/'));
    let paths: Vec<_> = paths.map(regex::escape).collect();
    if paths.is_empty() {
        return Ok(None);
    }
    let copy = sandbox.work_dir()?;
    if text::shell_word(&copy.path().to_string_lossy()).contains(['\'', '"']) {
        return Err(Error::fatal(
            "the harness's scripts cannot run from a folder whose path needs quoting",
        )
        .hint("set HARNESS2_SCRATCH to a plain path"));
    }
    tree.write(copy.path())?;
    let before = r#"(?<before>^|[\s;|&(=])(?:"\$\{?CLAUDE_PROJECT_DIR\}?"/)?(?<quote>["']?)(?:\./|\$\{?CLAUDE_PROJECT_DIR\}?/)?"#;
    let finder = Regex::new(&format!(r"{before}(?<path>{})\b", paths.join("|")));
    Ok(Some((copy, finder.map_err(|error| Error::fatal(error.to_string()))?)))
}

/// With no sandbox, programs find the user's own set-up.
fn own_places(settings: &Settings) -> BTreeMap<String, String> {
    let home = settings.path("HOME").map(|home| ("HOME", home));
    let places = home.into_iter().chain([("TMPDIR", std::env::temp_dir())]);
    places.map(|(name, path): (_, PathBuf)| (name.to_owned(), path.display().to_string())).collect()
}

/// The sandbox's home is empty, and a commit needs an author. A repository's own setting is among those asked.
fn git_identity(dir: &Path) -> BTreeMap<String, String> {
    let value = |key: &str| {
        let output = Command::new("git")
            .args(["config", "--get", key])
            .current_dir(dir)
            .stdin(Stdio::null())
            .output()
            .ok()?;
        output.status.success().then(|| text::decode(&output.stdout).trim().to_owned())
    };
    let known = [("NAME", value("user.name")), ("EMAIL", value("user.email"))]
        .into_iter()
        .filter_map(|(field, value)| Some((field, value?)));
    known
        .flat_map(|(field, value)| {
            ["AUTHOR", "COMMITTER"].map(|role| (format!("GIT_{role}_{field}"), value.clone()))
        })
        .collect()
}
