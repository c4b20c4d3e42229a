//! Harbor and the container engine on this machine.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use crate::base::error::{At, Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::{console, text};
use crate::substrate::install::Step;

/// A Python package of the environment that Harbor runs in.
pub struct Package<'a> {
    /// The name of its installation record, without `.dist-info`.
    pub record: &'a str,
    pub requirement: &'a str,
}

/// The version that WorkBuddy's runtime is built on.
pub const HARBOR: Package = Package { record: "harbor-0.18.0", requirement: "harbor==0.18.0" };

const TIMEOUT: Duration = Duration::from_secs(120);
/// The variables that Harbor and the engine's client get, beside `DOCKER_*`.
const PASSED: [&str; 7] =
    ["PATH", "HOME", "LANG", "XDG_RUNTIME_DIR", "PYTHONPATH", "SSH_AUTH_SOCK", "BUILDX_BUILDER"];
const PODMAN_HINT: &str = "start Docker; or for podman run `podman system service -t 0 unix://PATH`, and set DOCKER_HOST to that address";

pub struct Engine {
    pub(super) harbor: PathBuf,
    docker: PathBuf,
    pub(super) env: BTreeMap<String, String>,
    /// The host's programs that an agent program may need, by name.
    pub(super) helpers: BTreeMap<&'static str, PathBuf>,
}

fn home(settings: &Settings) -> PathBuf {
    settings.dependencies_dir().join("harbor")
}

impl Package<'_> {
    pub fn is_installed(&self, settings: &Settings) -> bool {
        let pythons = files::list(&home(settings).join("lib")).unwrap_or_default();
        let record = format!("site-packages/{}.dist-info", self.record);
        pythons.iter().any(|dir| dir.join(&record).is_dir())
    }
}

/// The commands that are still needed to install these packages.
pub fn steps(packages: &[Package], settings: &Settings) -> Vec<Step> {
    if packages.iter().all(|package| package.is_installed(settings)) {
        return Vec::new();
    }
    let dir = home(settings).to_string_lossy().into_owned();
    let step = |words: &[&str]| Step::new(words, "Python 3.12 or later, or uv");
    let installers = ["python3.12", "python3.13", "python3.14", "uv"];
    let found = installers.into_iter().find(|name| settings.find_program(name).is_some());
    let create = match found.unwrap_or("python3.12") {
        "uv" => step(&["uv", "venv", "--allow-existing", "--seed", "--python", "3.12", &dir]),
        python => step(&[python, "-m", "venv", &dir]),
    };
    let install = step(&[&format!("{dir}/bin/python"), "-m", "pip", "install"]);
    vec![create, install.with(packages.iter().map(|package| package.requirement))]
}

impl Engine {
    /// Finds Harbor and the engine. The error lists all that is missing.
    pub fn find(settings: &Settings) -> Result<Self, Vec<Error>> {
        let mut problems = Vec::new();
        let mut report = |what: &str, hint: &str| problems.push(Error::fatal(what).hint(hint));
        if !HARBOR.is_installed(settings) {
            report("Harbor is not installed", "run `harness2 setup harbor`");
        }
        let Some(docker) = settings.find_program("docker") else {
            let hint = "install Docker; podman needs its client too, with the Compose plugin";
            report("there is no `docker` on the PATH", hint);
            return Err(problems);
        };
        let passed =
            settings.all().filter(|(name, _)| PASSED.contains(name) || name.starts_with("DOCKER_"));
        let passed = passed.chain([("HARBOR_TELEMETRY", "0")]);
        let find_helper = |name: &'static str| Some((name, settings.find_program(name)?));
        let mut engine = Self {
            harbor: home(settings).join("bin/harbor"),
            docker,
            env: passed.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            helpers: ["node", "rg"].into_iter().filter_map(find_helper).collect(),
        };
        let ask = |args: &[&str]| stdout_of(engine.command(args).output());
        if ask(&["compose", "version"]).is_err() {
            let hint = "install the Compose plugin, version 2 or later";
            report("`docker compose` is not installed", hint);
        }
        match ask(&["version"]) {
            // Podman has no BuildKit.
            Ok(versions) if versions.contains("Podman") => {
                engine.env.insert("DOCKER_BUILDKIT".to_owned(), "0".to_owned());
                engine.env.insert("COMPOSE_BAKE".to_owned(), "false".to_owned());
            }
            Ok(_) => {}
            Err(why) => report(&format!("no container engine answers: {why}"), PODMAN_HINT),
        }
        if problems.is_empty() { Ok(engine) } else { Err(problems) }
    }

    fn command(&self, args: &[&str]) -> std::process::Command {
        let mut command = std::process::Command::new(&self.docker);
        // The command has a process group of its own, so that Ctrl-C does not end the clearing up.
        command.args(args).env_clear().envs(&self.env).stdin(Stdio::null()).process_group(0);
        command
    }

    async fn docker(&self, args: &[&str]) -> Result<String, String> {
        let output = tokio::process::Command::from(self.command(args)).kill_on_drop(true).output();
        stdout_of(tokio::time::timeout(TIMEOUT, output).await.map_err(|_| "it does not answer")?)
    }

    /// Removes all that a trial made, and then `record`, the file that is named after it.
    pub(super) async fn clear(&self, record: &Path) {
        let name = files::name_of(record);
        match self.remove(&format!("{name}__env")).await {
            Ok(()) => drop(std::fs::remove_file(record)),
            Err(why) => console::warn(format!(
                "the container of {name} may be left, until this run is resumed: {why}"
            )),
        }
    }

    async fn remove(&self, project: &str) -> Result<(), String> {
        let label = format!("label=com.docker.compose.project={project}");
        for (kind, list, remove) in
            [("container", "-aq", "-fv"), ("network", "-q", "--"), ("volume", "-q", "--")]
        {
            let found = self.docker(&[kind, "ls", list, "--filter", &label]).await?;
            if !found.trim().is_empty() {
                let args = [kind, "rm", remove].into_iter().chain(found.split_whitespace());
                self.docker(&Vec::from_iter(args)).await?;
            }
        }
        let tag = format!("{project}-main");
        if self.docker(&["image", "inspect", &tag]).await.is_ok() {
            // The layers stay, for the task's next build.
            self.docker(&["image", "rm", "--no-prune", &tag]).await?;
        }
        Ok(())
    }

    /// Clears the trials that a crash left. The caller must hold the run's lock.
    pub async fn clear_all(&self, records: &Path) -> Result<()> {
        std::fs::create_dir_all(records).at(records)?;
        for record in files::list(records)? {
            self.clear(&record).await;
        }
        Ok(())
    }
}

fn stdout_of(output: std::io::Result<std::process::Output>) -> Result<String, String> {
    let output = output.map_err(|error| error.to_string())?;
    match output.status.success() {
        true => Ok(text::decode(&output.stdout)),
        false => Err(text::one_line(text::tail(&text::decode(&output.stderr), 300))),
    }
}
