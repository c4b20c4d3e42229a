//! A process in the sandbox that starts programs for an agent outside it. They all share that one
//! sandbox, so a later command can reach or end an earlier one.
//!
//! For each program it is sent four descriptors: stdin, stdout, stderr and a control socket. On that socket it
//! reads what to start and writes the exit status. Closing the socket kills the program.

use std::collections::BTreeMap;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream as BlockingStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;

use crate::base::error::{At, Result};
use crate::base::store::blocking;

pub const SUBCOMMAND: &str = "__spawn";
pub(super) const SOCKET: &str = "spawner.sock";
const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(4));

#[derive(Default, Serialize, Deserialize)]
pub struct Start {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub dir: PathBuf,
    pub env: BTreeMap<String, String>,
}

/// Stdin, stdout and stderr.
pub type Streams = [OwnedFd; 3];

/// A running program. Dropping it before its end kills its process group.
pub enum Process {
    Child(Box<tokio::process::Child>),
    InSandbox(Lines<BufReader<UnixStream>>),
}

impl Process {
    /// Starts a child of this process.
    pub fn start(start: Start, [stdin, stdout, stderr]: Streams) -> io::Result<Self> {
        let mut command = tokio::process::Command::new(start.program);
        command.args(start.args).current_dir(start.dir).envs(start.env).process_group(0);
        Ok(Self::Child(Box::new(command.stdin(stdin).stdout(stdout).stderr(stderr).spawn()?)))
    }

    /// Has a spawner start the program. `spawner` is the connection to it.
    pub(super) async fn start_in_sandbox(
        spawner: impl AsFd,
        start: &Start,
        streams: &Streams,
    ) -> io::Result<Self> {
        let (mut control, spawners_end) = UnixStream::pair()?;
        let descriptors =
            [streams[0].as_fd(), streams[1].as_fd(), streams[2].as_fd(), spawners_end.as_fd()];
        {
            let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
            let mut attached = SendAncillaryBuffer::new(&mut space);
            attached.push(SendAncillaryMessage::ScmRights(&descriptors));
            let data = [IoSlice::new(&[0])];
            rustix::net::sendmsg(spawner, &data, &mut attached, SendFlags::empty())?;
        }
        drop(spawners_end);
        control.write_all((serde_json::to_string(start)? + "\n").as_bytes()).await?;
        Ok(Self::InSandbox(BufReader::new(control).lines()))
    }

    /// Waits for the exit status. As in a shell, a death by signal is 128 plus the signal's number.
    pub async fn wait(&mut self) -> io::Result<i32> {
        match self {
            Self::Child(child) => {
                let status = child.wait().await?;
                Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
            }
            Self::InSandbox(control) => {
                let report = control.next_line().await?;
                let report = report.ok_or_else(|| io::Error::other("its sandbox was ended"))?;
                serde_json::from_str::<Result<i32, String>>(&report)?.map_err(io::Error::other)
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Self::Child(child) = self
            && let Some(group) = child.id().and_then(|id| Pid::from_raw(id.cast_signed()))
        {
            rustix::process::kill_process_group(group, Signal::KILL).ok();
        }
    }
}

pub async fn main() -> Result<()> {
    let agent = Arc::new(BlockingStream::connect(SOCKET).at(SOCKET)?);
    loop {
        let agent = Arc::clone(&agent);
        let received = blocking(move || receive(&agent)).await;
        let Some([stdin, stdout, stderr, control]) = received else { return Ok(()) };
        tokio::spawn(serve(control, [stdin, stdout, stderr]));
    }
}

fn receive(agent: &BlockingStream) -> Option<[OwnedFd; 4]> {
    let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(agent, &mut [IoSliceMut::new(&mut [0])], &mut attached, flags)
    })
    .ok()?;
    let RecvAncillaryMessage::ScmRights(descriptors) = attached.drain().next()? else {
        return None;
    };
    descriptors.collect::<Vec<_>>().try_into().ok()
}

async fn serve(control: OwnedFd, streams: Streams) -> io::Result<()> {
    let mut control = BufReader::new(UnixStream::from_std(control.into())?);
    let mut request = String::new();
    control.read_line(&mut request).await?;
    let run = async { Process::start(serde_json::from_str(&request)?, streams)?.wait().await };
    let status = tokio::select! {
        status = run => status.map_err(|error| error.to_string()),
        _ = control.read_u8() => return Ok(()),
    };
    control.write_all((serde_json::to_string(&status)? + "\n").as_bytes()).await
}
