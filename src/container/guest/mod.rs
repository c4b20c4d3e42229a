//! harness2 inside a task's container. It arrives as root, works as the agent's user, and leaves as root.

mod changes;
mod overlay;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use self::overlay::Overlay;
use crate::error::{At, Error, Result};
use crate::sandbox::Door;
use crate::sandbox::supervisor::{self, Plan};
use crate::store::files;

pub const SUBCOMMAND: &str = "__guest";
/// All that is ours in a container lies under this.
pub(super) const ROOT: &str = "/.harness2";
pub(super) const MOUNTED: &str = "/.harness2/job";
pub(super) const PROGRAM: &str = crate::sandbox::GUEST_PROGRAM;
pub(super) const VISIT: &str = "visit.json";
/// The host closes this socket to end the agent, and is told over it how the agent ended.
pub(super) const LIFELINE: &str = "lifeline.sock";
/// Exists if the agent left a server running.
pub(super) const SERVERS: &str = "servers";
const STATE: &str = "state.json";
const TESTS: &str = "/tests";

#[derive(Serialize, Deserialize)]
pub(super) struct Visit {
    /// The name of the agent's own folder.
    pub job: String,
    /// Stands for the container's working directory, which the host does not know.
    pub host_workspace: PathBuf,
    /// Paths of the host, each with its place here.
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
    let visit: Visit = read(&mounted.join(VISIT))?;
    let (workdir, job) = (std::env::current_dir().at(".")?, mounted.join(&visit.job));
    std::env::set_current_dir(&job).at(&job)?;
    match std::env::args().nth(2).unwrap_or_default().as_str() {
        "arrive" => arrive(&visit, &workdir, &job),
        "work" => work(&visit).await,
        "leave" => leave(&visit, &workdir),
        _ => {
            Door::Gateway.relay_from(visit.port, "..".as_ref()).await.at("the gateway's port")?;
            // Closing the pipe tells `leave` that the port is open.
            rustix::stdio::dup2_stdout(fs::File::open("/dev/null").at("/dev/null")?)
                .at("stdout")?;
            std::future::pending().await
        }
    }
}

fn read<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    files::read_json(path)?.ok_or_else(|| Error::fatal(format!("`{}` is gone", path.display())))
}

fn arrive(visit: &Visit, workdir: &Path, job: &Path) -> Result<()> {
    let moves = [(&visit.host_workspace, workdir)]
        .into_iter()
        .chain(visit.moves.iter().map(|(from, to)| (from, &**to)));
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
    Plan::load()?.with_paths(relocate).store(job)?;
    let overlay = Overlay::lay(&job.join("ws"), workdir)?;
    files::write_json(
        &Path::new(MOUNTED).join(STATE),
        &State { overlay, had_tests: Path::new(TESTS).exists() },
    )
}

async fn work(visit: &Visit) -> Result<()> {
    let path = Path::new(MOUNTED).join(LIFELINE);
    Door::Gateway.relay_from(visit.port, "..".as_ref()).await.at("the gateway's port")?;
    let mut plan = Plan::load()?;
    let env = &mut plan.program.env;
    for (name, value) in std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
    {
        env.entry(name).or_insert(value);
    }
    env.entry("PATH".to_owned()).and_modify(|path| *path += &format!(":{MOUNTED}/tools"));
    for name in ["no_proxy", "NO_PROXY"] {
        env.entry(name.to_owned())
            .and_modify(|hosts| *hosts += ",127.0.0.1")
            .or_insert_with(|| "127.0.0.1".to_owned());
    }
    // Tasks count on the user's own home, but a bare uid may have none.
    if env
        .get("HOME")
        .is_none_or(|home| rustix::fs::access(home, rustix::fs::Access::WRITE_OK).is_err())
    {
        env.insert("HOME".to_owned(), format!("{MOUNTED}/{}/home", visit.job));
    }
    let lifeline = UnixStream::connect(&path).at(&path)?;
    let exit = supervisor::carry_out(plan, lifeline.try_clone().at(&path)?).await;
    if supervisor::has_descendants() {
        files::write(&Path::new(MOUNTED).join(SERVERS), "")?;
    }
    serde_json::to_writer(&lifeline, &exit).at(&path)?;
    lifeline.shutdown(std::net::Shutdown::Both).at(&path)
}

fn leave(visit: &Visit, workdir: &Path) -> Result<()> {
    let mounted = Path::new(MOUNTED);
    let State { overlay, had_tests } = read(&mounted.join(STATE))?;
    if visit.keeps_changes {
        changes::keep(
            workdir,
            &mounted.join(STATE),
            |path| overlay.has(path),
            &mounted.join("output"),
        )?;
    }
    overlay.lift()?;
    // Whatever lies in these now is the agent's, and must not pass for the verifier's.
    let planted = files::list("/logs/verifier".as_ref())?
        .into_iter()
        .chain((!had_tests).then(|| TESTS.into()));
    for path in planted {
        files::remove(&path)?;
    }
    // The host's user may be none of the container's.
    open_to_all(mounted);
    if visit.has_judge {
        let mut relay = Command::new(PROGRAM);
        relay
            .args([SUBCOMMAND, "relay"])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut ready = relay.process_group(0).spawn().at(PROGRAM)?.stdout.expect("it is piped");
        std::io::copy(&mut ready, &mut std::io::sink()).at(PROGRAM)?;
    }
    Ok(())
}

pub(super) fn open_to_all(dir: &Path) {
    for entry in WalkDir::new(dir).into_iter().flatten().filter(|entry| !entry.path_is_symlink()) {
        let executable =
            entry.path().metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0);
        fs::set_permissions(
            entry.path(),
            Permissions::from_mode(if executable { 0o777 } else { 0o666 }),
        )
        .ok();
    }
}
