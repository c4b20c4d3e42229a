//! Work that goes on beside a conversation, and sends it a message when it ends.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use itertools::Itertools;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use crate::agent::inbox::Inbox;
use crate::agent::process::Capture;
use crate::agent::toolset::{Output, TaskAction};
use crate::base::store::lock::lock;

const MAX_RUNNING: usize = 32;
const DEFAULT_WAIT_SECONDS: u64 = 300;
const MAX_WAIT_SECONDS: u64 = 86_400;
/// How long a program has to take its input.
const INPUT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a program has to answer its input before its output is read.
const ANSWER_PAUSE: Duration = Duration::from_millis(300);

pub enum TaskKind {
    Command { input: tokio::sync::Mutex<pipe::Sender>, output: Capture },
    Timer,
    Cron,
    Subagent,
}

struct Task {
    id: String,
    label: String,
    kind: TaskKind,
    inbox: Arc<Inbox>,
    stop: CancellationToken,
    report: SetOnce<String>,
    started: Instant,
}

#[derive(Default)]
pub struct Tasks(Mutex<Vec<Arc<Task>>>);

impl Tasks {
    /// Starts `work`, whose result is sent to `inbox`. Gives the task's id: `id`, or else a new one.
    pub fn start(
        &self,
        kind: TaskKind,
        id: Option<&str>,
        label: String,
        inbox: &Arc<Inbox>,
        work: impl Future<Output = String> + Send + 'static,
    ) -> Result<String, String> {
        if self.running().len() >= MAX_RUNNING {
            return Err(format!("{MAX_RUNNING} tasks are running. Stop one first."));
        }
        let id = id.map_or_else(|| format!("task-{}", lock(&self.0).len() + 1), str::to_owned);
        let task = Arc::new(Task {
            id: id.clone(),
            label,
            kind,
            inbox: Arc::clone(inbox),
            stop: CancellationToken::new(),
            report: SetOnce::new(),
            started: Instant::now(),
        });
        lock(&self.0).push(Arc::clone(&task));
        tokio::spawn(async move {
            let report = task.stop.run_until_cancelled(work).await;
            if let Some(report) = &report {
                task.inbox
                    .post(&task.id, format!("{} ({}) has ended. {report}", task.id, task.label));
            }
            task.report.set(report.unwrap_or_else(|| "It was stopped.".to_owned())).ok();
        });
        Ok(id)
    }

    fn running(&self) -> Vec<Arc<Task>> {
        lock(&self.0).iter().filter(|task| !task.report.initialized()).cloned().collect()
    }

    pub fn count(&self, is_of_kind: impl Fn(&TaskKind) -> bool) -> usize {
        self.running().iter().filter(|task| is_of_kind(&task.kind)).count()
    }

    /// Stops the running tasks of some kinds, and gives their ids.
    pub async fn stop(&self, is_of_kind: impl Fn(&TaskKind) -> bool) -> Vec<String> {
        let tasks = self.running().into_iter().filter(|task| is_of_kind(&task.kind)).collect_vec();
        tasks.iter().for_each(|task| task.stop.cancel());
        for task in &tasks {
            task.report.wait().await;
        }
        tasks.iter().map(|task| task.id.clone()).collect()
    }

    pub async fn manage(
        &self,
        action: TaskAction,
        id: Option<&str>,
        text: Option<&str>,
        wait_seconds: Option<u64>,
    ) -> Output {
        let lines = self.running().iter().map(|it| format!("{}: {}", it.id, it.label)).join("\n");
        let running = match lines.is_empty() {
            true => "Nothing is running.".to_owned(),
            false => format!("Running:\n{lines}"),
        };
        if action == TaskAction::List {
            return Ok(running);
        }
        let task = lock(&self.0).iter().rfind(|task| Some(task.id.as_str()) == id).cloned();
        let task = task.ok_or_else(|| format!("Give the id of a task. {running}"))?;
        match action {
            TaskAction::List | TaskAction::Status => {}
            TaskAction::Wait => {
                let seconds = wait_seconds.filter(|it| *it > 0).unwrap_or(DEFAULT_WAIT_SECONDS);
                let limit = Duration::from_secs(seconds.min(MAX_WAIT_SECONDS));
                tokio::time::timeout(limit, task.report.wait()).await.ok();
            }
            TaskAction::Input => task.send_input(text.unwrap_or_default()).await?,
            TaskAction::Stop => {
                task.stop.cancel();
                task.report.wait().await;
            }
        }
        Ok(task.status())
    }
}

impl Task {
    async fn send_input(&self, text: &str) -> Result<(), String> {
        let TaskKind::Command { input, .. } = &self.kind else {
            return Err("Only a command takes input.".to_owned());
        };
        let line = format!("{}\n", text.strip_suffix('\n').unwrap_or(text));
        let writing = async { input.lock().await.write_all(line.as_bytes()).await };
        let written = tokio::time::timeout(INPUT_TIMEOUT, writing).await;
        written.ok().and_then(Result::ok).ok_or("It does not take input.")?;
        tokio::time::timeout(ANSWER_PAUSE, self.report.wait()).await.ok();
        Ok(())
    }

    fn status(&self) -> String {
        let output = match &self.kind {
            TaskKind::Command { output, .. } => output.take(),
            _ => String::new(),
        };
        let state = self.report.get().inspect(|_| self.inbox.discard(&self.id));
        // The elapsed time makes each answer differ, so that repeated waits are not taken for a loop.
        let running = format!("It is still running, after {} s.", self.started.elapsed().as_secs());
        format!("{}\n{output}", state.unwrap_or(&running)).trim_end().to_owned()
    }
}
