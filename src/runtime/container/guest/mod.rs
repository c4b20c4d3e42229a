//! harness2 inside a task's container. It prepares as root, works as the agent's user, and restores as root.

mod changes;
mod overlay;
pub(super) mod paths;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use self::overlay::Overlay;
use self::paths::{CONFIG, CONTROL_SOCKET, MOUNTED, PROGRAM, SERVERS};
use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::sandbox::relay_to_gateway;
use crate::sandbox::supervisor::{self, LaunchSpec};

pub const SUBCOMMAND: &str = "__guest";
const STATE: &str = "state.json";
const TESTS: &str = "/tests";

#[derive(Serialize, Deserialize)]
pub(super) struct Config {
    /// The name of the agent's own folder.
    pub job: String,
    /// The host's path that stands for the container's working directory, which the host does not know.
    pub host_workspace: PathBuf,
    /// Paths of the host, each with its place in the container.
    pub moves: Vec<(PathBuf, PathBuf)>,
    pub port: u16,
    pub keeps_changes: bool,
    pub has_judge: bool,
}

#[derive(Serialize, Deserialize)]
struct State {
    overlay: Overlay,
    had_tests: bool,
}

pub async fn main() -> Result<()> {
    let mounted = Path::new(MOUNTED);
    let config: Config = read(&mounted.join(CONFIG))?;
    let (workdir, job) = (std::env::current_dir().at(".")?, mounted.join(&config.job));
    std::env::set_current_dir(&job).at(&job)?;
    match std::env::args().nth(2).unwrap_or_default().as_str() {
        "prepare" => prepare(&config, &workdir, &job),
        "work" => work(&config).await,
        "restore" => restore(&config, &workdir),
        _ => {
            open_gateway_port(&config).await?;
            // Closing the pipe tells `restore` that the port is open.
            rustix::stdio::dup2_stdout(fs::File::open("/dev/null").at("/dev/null")?)
                .at("stdout")?;
            std::future::pending().await
        }
    }
}

async fn open_gateway_port(config: &Config) -> Result<()> {
    let relay = relay_to_gateway(config.port, "..".as_ref());
    relay.await.at("the gateway's port").map(drop)
}

fn read<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    files::read_json(path)?.ok_or_else(|| Error::fatal(format!("`{}` is gone", path.display())))
}

fn prepare(config: &Config, workdir: &Path, job: &Path) -> Result<()> {
    let others = config.moves.iter().map(|(from, to)| (from, to.as_path()));
    let moves = [(&config.host_workspace, workdir)].into_iter().chain(others);
    let moves: Vec<_> =
        moves.map(|(from, to)| (from.to_string_lossy(), to.to_string_lossy())).collect();
    let relocate = |text: &str| {
        moves.iter().fold(text.to_owned(), |text, (from, to)| text.replace(&**from, to))
    };
    for entry in WalkDir::new(job.join("home")).into_iter().flatten() {
        let path = entry.path();
        if let Ok(target) = fs::read_link(path) {
            fs::remove_file(path).at(path)?;
            files::link(relocate(&target.to_string_lossy()).as_ref(), path)?;
        } else if let Ok(text) = fs::read_to_string(path) {
            files::write(path, relocate(&text))?;
        }
    }
    LaunchSpec::load()?.with_paths(relocate).store(job)?;
    let overlay = Overlay::apply(&job.join("ws"), workdir)?;
    let state = State { overlay, had_tests: Path::new(TESTS).exists() };
    files::write_json(&Path::new(MOUNTED).join(STATE), &state)
}

async fn work(config: &Config) -> Result<()> {
    let path = Path::new(MOUNTED).join(CONTROL_SOCKET);
    open_gateway_port(config).await?;
    let mut spec = LaunchSpec::load()?;
    let env = &mut spec.program.env;
    for (name, value) in std::env::vars_os() {
        let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) else { continue };
        env.entry(name).or_insert(value);
    }
    env.entry("PATH".to_owned()).and_modify(|path| *path += &format!(":{MOUNTED}/tools"));
    for name in ["no_proxy", "NO_PROXY"] {
        env.entry(name.to_owned())
            .and_modify(|hosts| *hosts += ",127.0.0.1")
            .or_insert_with(|| "127.0.0.1".to_owned());
    }
    // Tasks count on the user's own home, but a bare uid may have none.
    let is_writable = |home| rustix::fs::access(home, rustix::fs::Access::WRITE_OK).is_ok();
    if !env.get("HOME").is_some_and(is_writable) {
        env.insert("HOME".to_owned(), format!("{MOUNTED}/{}/home", config.job));
    }
    let control = UnixStream::connect(&path).at(&path)?;
    let exit = supervisor::execute(spec, control.try_clone().at(&path)?).await;
    if supervisor::has_descendants() {
        files::write(&Path::new(MOUNTED).join(SERVERS), "")?;
    }
    serde_json::to_writer(&control, &exit).at(&path)?;
    control.shutdown(std::net::Shutdown::Both).at(&path)
}

fn restore(config: &Config, workdir: &Path) -> Result<()> {
    let mounted = Path::new(MOUNTED);
    let State { overlay, had_tests } = read(&mounted.join(STATE))?;
    if config.keeps_changes {
        let is_ours = |path: &Path| overlay.has(path);
        changes::keep(workdir, &mounted.join(STATE), is_ours, &mounted.join("output"))?;
    }
    overlay.undo()?;
    // Whatever lies in the verifier's folders now is the agent's, and must not pass for the verifier's.
    files::list("/logs/verifier".as_ref())?.iter().try_for_each(|path| files::remove(path))?;
    if !had_tests {
        files::remove(TESTS.as_ref())?;
    }
    // The host's user must read these files, and may have another uid than their owner.
    open_to_all(mounted);
    if config.has_judge {
        let mut relay = Command::new(PROGRAM);
        relay.args([SUBCOMMAND, "relay"]);
        relay.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut ready = relay.process_group(0).spawn().at(PROGRAM)?.stdout.expect("it is piped");
        std::io::copy(&mut ready, &mut std::io::sink()).at(PROGRAM)?;
    }
    Ok(())
}

pub(super) fn open_to_all(dir: &Path) {
    for entry in WalkDir::new(dir).into_iter().flatten().filter(|entry| !entry.path_is_symlink()) {
        let executable =
            entry.path().metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0);
        let mode = if executable { 0o777 } else { 0o666 };
        fs::set_permissions(entry.path(), Permissions::from_mode(mode)).ok();
    }
}
