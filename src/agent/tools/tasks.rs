//! Work that goes on beside a conversation, and sends it a message when it ends.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use super::Output;
use crate::agent::inbox::Inbox;
use crate::agent::shell::Capture;
use crate::store::lock::lock;

const MAX_RUNNING: usize = 32;
const DEFAULT_WAIT_SECONDS: u64 = 300;
/// How long a program has to take its input, and then to answer it.
const INPUT_PATIENCE: Duration = Duration::from_secs(5);
const ANSWER_PAUSE: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    List,
    Status,
    Wait,
    Input,
    #[serde(alias = "kill", alias = "cancel")]
    Stop,
}

pub enum Kind {
    Command(Pipes),
    Timer,
    Cron,
    Subagent,
}

pub struct Pipes {
    input: tokio::sync::Mutex<pipe::Sender>,
    output: Capture,
}

pub struct Task {
    id: String,
    label: String,
    kind: Kind,
    inbox: Arc<Inbox>,
    stop: CancellationToken,
    report: SetOnce<String>,
    started: Instant,
}

#[derive(Default)]
pub struct Tasks(Mutex<Vec<Arc<Task>>>);

pub fn patience(seconds: Option<u64>) -> Duration {
    Duration::from_secs(
        seconds.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_WAIT_SECONDS).min(86_400),
    )
}

impl Pipes {
    pub fn new(input: pipe::Sender, output: Capture) -> Self {
        Self { input: input.into(), output }
    }
}

impl Tasks {
    /// What `work` gives is sent to `inbox`. Gives the task's id, which is made up unless it is given.
    pub fn start(
        &self,
        kind: Kind,
        id: Option<&str>,
        label: String,
        inbox: &Arc<Inbox>,
        work: impl Future<Output = String> + Send + 'static,
    ) -> Result<String, String> {
        if self.running().len() >= MAX_RUNNING {
            return Err(format!("{MAX_RUNNING} tasks are running. Stop one first."));
        }
        let id = id.map_or_else(|| format!("task-{}", lock(&self.0).len() + 1), str::to_owned);
        let (inbox, stop, report) = (Arc::clone(inbox), CancellationToken::new(), SetOnce::new());
        let task = Arc::new(Task {
            id: id.clone(),
            label,
            kind,
            inbox,
            stop,
            report,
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

    pub fn count(&self, is_of_kind: impl Fn(&Kind) -> bool) -> usize {
        self.running().iter().filter(|task| is_of_kind(&task.kind)).count()
    }

    /// Gives the ids of those that were running.
    pub async fn stop(&self, is_of_kind: impl Fn(&Kind) -> bool) -> Vec<String> {
        let tasks: Vec<_> =
            self.running().into_iter().filter(|task| is_of_kind(&task.kind)).collect();
        tasks.iter().for_each(|task| task.stop.cancel());
        for task in &tasks {
            task.report.wait().await;
        }
        tasks.iter().map(|task| task.id.clone()).collect()
    }

    pub async fn manage(
        &self,
        verb: Verb,
        id: Option<&str>,
        text: Option<&str>,
        patience: Duration,
    ) -> Output {
        let lines: Vec<_> =
            self.running().iter().map(|task| format!("{}: {}", task.id, task.label)).collect();
        let running = if lines.is_empty() {
            "Nothing is running.".to_owned()
        } else {
            format!("Running:\n{}", lines.join("\n"))
        };
        if verb == Verb::List {
            return Ok(running);
        }
        let task = lock(&self.0).iter().rfind(|task| Some(task.id.as_str()) == id).cloned();
        let task = task.ok_or_else(|| format!("Give the id of a task. {running}"))?;
        match verb {
            Verb::List | Verb::Status => {}
            Verb::Wait => drop(tokio::time::timeout(patience, task.report.wait()).await),
            Verb::Input => task.feed(text.unwrap_or_default()).await?,
            Verb::Stop => {
                task.stop.cancel();
                task.report.wait().await;
            }
        }
        Ok(task.status())
    }
}

impl Task {
    async fn feed(&self, text: &str) -> Result<(), String> {
        let Kind::Command(pipes) = &self.kind else {
            return Err("Only a command takes input.".to_owned());
        };
        let line = format!("{}\n", text.strip_suffix('\n').unwrap_or(text));
        let written = tokio::time::timeout(INPUT_PATIENCE, async {
            pipes.input.lock().await.write_all(line.as_bytes()).await
        })
        .await;
        written.ok().and_then(Result::ok).ok_or("It does not take input.")?;
        tokio::time::timeout(ANSWER_PAUSE, self.report.wait()).await.ok();
        Ok(())
    }

    fn status(&self) -> String {
        let output =
            if let Kind::Command(pipes) = &self.kind { pipes.output.take() } else { String::new() };
        let state = self.report.get().inspect(|_| self.inbox.discard(&self.id));
        // With the time in it, patient waiting does not look like a loop.
        let running = format!("It is still running, after {} s.", self.started.elapsed().as_secs());
        format!("{}\n{output}", state.unwrap_or(&running)).trim_end().to_owned()
    }
}
