//! Systems other than Linux. The probe finds nothing, so the run says that jobs are not confined.

use std::io;
use std::path::Path;
use std::process::{Child, Command};

use tokio::net::{UnixListener, UnixStream};

use super::Grants;

pub fn probe_namespaces() -> (bool, bool) {
    (false, false)
}

pub fn probe_landlock() -> u32 {
    0
}

pub fn enter(_own_network: bool, _own_devices: bool, _views: &[(&Path, &Path)]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn spawn_confined(_: &mut Command, _: &Grants, _: Option<&[u16]>) -> io::Result<Child> {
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
