//! Systems other than Linux. The probe finds nothing, so jobs run only with `--no-sandbox`.

use std::io;
use std::path::Path;
use std::process::{Child, Command};

use tokio::net::{UnixListener, UnixStream};

use super::Grants;
use super::restrictions::Restrictions;

pub fn probe_namespaces() -> (bool, bool) {
    (false, false)
}

pub fn probe_landlock() -> u32 {
    0
}

pub fn probe_broker() -> bool {
    false
}

pub fn enter(_: &Restrictions) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn spawn_confined(_: &mut Command, _: &Restrictions) -> io::Result<Child> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn confine_thread(_: &Grants) -> io::Result<()> {
    Ok(())
}

pub fn listen_in(dir: &Path, name: &str) -> io::Result<UnixListener> {
    UnixListener::bind(dir.join(name))
}

pub async fn connect_in(dir: &Path, name: &str) -> io::Result<UnixStream> {
    UnixStream::connect(dir.join(name)).await
}
