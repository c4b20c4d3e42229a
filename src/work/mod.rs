//! Unattended plans: steps that a harness works through in a user's folder, on the same queue as a run.

mod changes;
mod draft;
mod folder;
mod landing;
mod plan;
mod prompts;
mod source;
mod step;

use futures::future::join_all;
use serde::Serialize;
use serde_json::json;
use tokio::sync::{Mutex, RwLock, SetOnce};

pub use self::draft::draft;
pub use self::folder::Folder;
use self::landing::{Landed, Landings};
pub use self::plan::{Plan, Step};
use self::prompts::Earlier;
pub use self::source::Source;
use self::step::Blockage;
use crate::error::{Error, Result};
use crate::harness::Tree;
use crate::queue::{FailureMode, Queue, Retries, Worker};
use crate::store::files;
use crate::store::hash::Key;
use crate::store::layout::Layout;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Done,
    /// It has used up its tries, or a step that it depends on has.
    Blocked,
    /// It met a fault.
    Failed,
    /// The command stopped first.
    Pending,
}

/// What became of a step.
#[derive(Clone, Serialize)]
pub struct Report {
    pub id: String,
    pub state: State,
    /// The agent's last words if it is done, and otherwise why it is not.
    pub note: String,
    pub tries: Option<u32>,
    pub files: Vec<String>,
    #[serde(skip)]
    pub is_in_conflict: bool,
}

pub struct Crew<'a> {
    queue: &'a Queue,
    layout: &'a Layout,
    worker: &'a Worker,
    harness: &'a Tree,
    /// The harness's paths that the folder had at the start.
    own_files: Vec<&'a str>,
    folder: &'a Folder,
    plan: &'a Plan,
    retries: Retries,
    landings: Landings<'a>,
    gate_line: Mutex<()>,
    /// Held to write while the folder changes.
    steady: RwLock<()>,
}

impl Report {
    pub fn is_done(&self) -> bool {
        self.state == State::Done
    }

    fn of(Landed { id, tries, files, reply, .. }: Landed) -> Self {
        Self {
            id,
            state: State::Done,
            note: reply,
            tries: Some(tries),
            files,
            is_in_conflict: false,
        }
    }

    fn undone(step: &Step, state: State, note: String) -> Self {
        Self {
            id: step.id.clone(),
            state,
            note,
            tries: None,
            files: Vec::new(),
            is_in_conflict: false,
        }
    }
}

impl<'a> Crew<'a> {
    pub fn new(
        queue: &'a Queue,
        layout: &'a Layout,
        worker: &'a Worker,
        (folder, harness): (&'a Folder, &'a Tree),
        plan: &'a Plan,
    ) -> Self {
        let (landings, retries) =
            (Landings { records: layout.run_dir(), folder: &folder.dir }, queue.retries());
        Self {
            queue,
            layout,
            worker,
            harness,
            own_files: harness
                .contents()
                .map(|(path, _)| path)
                .filter(|path| files::is_within(&folder.dir, path))
                .collect(),
            folder,
            plan,
            retries,
            landings,
            gate_line: Mutex::default(),
            steady: RwLock::default(),
        }
    }

    /// Gives a report on each step, the review last. `listener` gets each as it comes.
    pub async fn run(&self, listener: &dyn Fn(&Report)) -> Result<Vec<Report>> {
        self.landings.finish()?;
        let steps = &self.plan.steps;
        self.queue.expect(steps.len() + 1);
        let ends: Vec<_> = steps.iter().map(|_| SetOnce::<Report>::new()).collect();
        let run_step = async |(step, end): (&'a Step, &SetOnce<Report>)| {
            let mut before = Vec::new();
            for need in &step.needs {
                before.push(Earlier {
                    step: &steps[*need],
                    report: ends[*need].wait().await.clone(),
                });
            }
            let missing = before.iter().find(|earlier| !earlier.report.is_done());
            let report = self
                .settle(
                    step,
                    &before,
                    missing.map(|earlier| format!("it depends on `{}`", earlier.step.id)),
                )
                .await;
            listener(&report);
            end.set(report.clone()).ok();
            Earlier { step, report }
        };
        let all = join_all(steps.iter().zip(&ends).map(run_step)).await;

        let done: Vec<_> = all
            .iter()
            .filter(|earlier| earlier.report.is_done())
            .map(|earlier| &earlier.step.key)
            .collect();
        let review = Step {
            key: Key::of([&self.plan.review.key].into_iter().chain(done.iter().copied())).finish(),
            ..self.plan.review.clone()
        };
        let report =
            self.settle(&review, &all, done.is_empty().then(|| "no step is done".to_owned())).await;
        listener(&report);
        Ok(all.into_iter().map(|earlier| earlier.report).chain([report]).collect())
    }

    async fn settle(
        &self,
        step: &Step,
        before: &[Earlier<'_>],
        obstacle: Option<String>,
    ) -> Report {
        let result = match (self.landings.of(&step.id, &step.key), obstacle) {
            (Ok(Some(landed)), _) => {
                self.queue.spare(1);
                self.queue.skip(1);
                return Report::of(landed);
            }
            (Err(error), _) => Err(error),
            (Ok(None), Some(why)) => {
                self.queue.require_running().map(|()| Err(Blockage { why, is_conflict: false }))
            }
            (Ok(None), None) => self
                .carry_out(step, before)
                .await
                .inspect(|ending| self.queue.expect(usize::from(ending.is_err()))),
        };
        match result {
            Ok(Ok(landed)) => Report::of(landed),
            Ok(Err(Blockage { why, is_conflict })) => {
                self.queue.block(1);
                self.queue.decide("blocked", &why, json!({"job": step.id}));
                if self.retries.mode == FailureMode::FailFast {
                    self.queue.halt(&Error::fatal(format!(
                        "the step `{}` is blocked, and the plan is to fail fast",
                        step.id
                    )));
                }
                Report { is_in_conflict: is_conflict, ..Report::undone(step, State::Blocked, why) }
            }
            Err(stop) if stop.ends_run() => {
                self.queue.halt(&stop);
                Report::undone(step, State::Pending, "the command stopped first".to_owned())
            }
            Err(fault) => Report::undone(step, State::Failed, fault.with_hint()),
        }
    }
}
