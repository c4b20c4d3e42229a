//! Starts an agent's programs in a sandbox that the agent's own process is not in.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use tokio::net::UnixStream;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::spawner::{self, Process, Start, Streams};
use super::{Program, Sandbox};
use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::base::store::scratch::WorkDir;

/// A sandbox with a spawner in it. The supervisor ends all that it started, also if this process dies.
pub struct Launcher {
    sandbox: Arc<Sandbox>,
    /// The home and temporary folder of the programs, which last for as long as the launcher.
    work: Arc<WorkDir>,
    program: Program,
    spawner: Mutex<Option<Spawner>>,
}

struct Spawner {
    connection: UnixStream,
    stop: CancellationToken,
    supervision: JoinHandle<Result<super::Ended>>,
}

impl Launcher {
    /// `shown` is a folder that the programs may read. `env` is added to the sandbox's environment.
    pub fn new(
        sandbox: Sandbox,
        shown: Option<&WorkDir>,
        env: BTreeMap<String, String>,
    ) -> Result<Self> {
        let work = Arc::new(sandbox.work_dir()?);
        files::create_dir(&work.workspace())?;
        let program =
            Program { env, is_interactive: true, ..Program::harness2(spawner::SUBCOMMAND)? }
                .reading(shown.map(|dir| dir.path().to_owned()));
        Ok(Self { sandbox: Arc::new(sandbox), work, program, spawner: Mutex::default() })
    }

    pub async fn start(&self, start: Start, streams: Streams) -> io::Result<Process> {
        let mut slot = self.spawner.lock().await;
        if let Some(spawner) = &*slot
            && let Ok(process) =
                Process::start_in_sandbox(&spawner.connection, &start, &streams).await
        {
            return Ok(process);
        }
        // There is no spawner yet, or a command has killed it.
        if let Some(dead) = slot.take() {
            dead.end().await;
        }
        let started = self.start_spawner().await;
        let spawner = slot.insert(started.map_err(|error| io::Error::other(error.with_hint()))?);
        Process::start_in_sandbox(&spawner.connection, &start, &streams).await
    }

    async fn start_spawner(&self) -> Result<Spawner> {
        let (dir, stop) = (self.work.workspace(), CancellationToken::new());
        files::remove(&dir.join(spawner::SOCKET))?;
        let listener = self.sandbox.listen(&dir, spawner::SOCKET)?;
        let (sandbox, work, program) =
            (Arc::clone(&self.sandbox), Arc::clone(&self.work), self.program.clone());
        let (stopped, abandoned) = (stop.clone().cancelled_owned(), stop.clone().drop_guard());
        let mut supervision =
            tokio::spawn(async move { sandbox.run(program, "", &work, stopped).await });
        let connection = tokio::select! {
            accepted = listener.accept() => accepted.at(&dir)?.0,
            ended = &mut supervision => {
                let ended = ended.at(&dir)??;
                return Err(Error::fatal(format!("the sandbox {}. {}", ended.exit, ended.stderr.trim())));
            }
        };
        abandoned.disarm();
        Ok(Spawner { connection, stop, supervision })
    }

    /// Ends the sandbox. No program that it started is alive on return.
    pub async fn close(&self) {
        if let Some(spawner) = self.spawner.lock().await.take() {
            spawner.end().await;
        }
    }
}

impl Spawner {
    async fn end(self) {
        self.stop.cancel();
        self.supervision.await.ok();
    }
}
