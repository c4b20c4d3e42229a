//! A rollout: one run of a task under one harness.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::records::RolloutRecord;
use super::task::Case;
use super::{all, contained};
use crate::bench::Venue;
use crate::bench::deliverables::{self, Delivery, OUTPUT};
use crate::budget::Role;
use crate::document::{self, Document, Room, reader};
use crate::error::{At, Result};
use crate::harness::Tree;
use crate::queue::{Attempt, Done, Job, JobKind, Order, Run};
use crate::store::hash::{Key, fingerprint_files};
use crate::store::layout::Mode;
use crate::store::{blocking, files};
use crate::text;

const BASE: &str = "base";

#[derive(Clone, Serialize, Deserialize)]
pub struct RolloutResult {
    pub label: String,
    #[serde(flatten)]
    pub run: Run,
    #[serde(flatten)]
    pub delivery: Delivery,
    harness_fingerprint: String,
}

pub type Rollout = Done<RolloutResult>;

impl Rollout {
    pub fn output(&self) -> PathBuf {
        self.dir.join(OUTPUT)
    }

    pub fn names(&self) -> Vec<PathBuf> {
        self.result.delivery.deliverables.iter().map(PathBuf::from).collect()
    }

    /// One of the deliverables.
    pub fn document(&self, name: &Path) -> Result<Document> {
        document(&self.dir, name)
    }

    /// All the deliverables as one text.
    pub fn render(&self, room: Room) -> Result<String> {
        document::render_files(&self.output(), &self.names(), room, |name| self.document(name))
    }

    pub fn delivered_same(&self, other: &Self) -> Result<bool> {
        let of = |rollout: &Self| fingerprint_files(&rollout.output(), &rollout.names());
        Ok(of(self)? == of(other)?)
    }

    pub fn is_base(&self) -> bool {
        self.result.label.starts_with(BASE)
    }

    pub fn delivered(&self) -> bool {
        !self.result.delivery.deliverables.is_empty() && !self.result.delivery.is_slight
    }
}

impl Case<'_> {
    pub async fn roll_out_base(
        &self,
        numbers: RangeInclusive<usize>,
        steps_left: usize,
    ) -> Result<Vec<Rollout>> {
        let roll_out = async |number| {
            self.roll_out(Mode::Parallel, &format!("{BASE}{number}"), self.lab.base, steps_left)
                .await
        };
        all(numbers.map(roll_out)).await
    }

    pub async fn roll_out(
        &self,
        mode: Mode,
        label: &str,
        tree: &Tree,
        steps_left: usize,
    ) -> Result<Rollout> {
        let lab = self.lab;
        let key = lab.solver.key().with(&self.inputs.fingerprint).with(tree.fingerprint());
        let key = key.with(lab.bench.assignment(self.task, ".".as_ref()));
        let grader =
            lab.grader.filter(|_| self.task.container().is_some_and(|spec| spec.asks_a_model()));
        let key = grader.iter().fold(key, |key, model| key.with(&model.name));
        let key = if lab.limits().conduct.uses_web && lab.queue.can_search() {
            key.with("search_web")
        } else {
            key
        };
        let is_shared = label.starts_with(BASE);
        let layout = if is_shared { &lab.layout.of_bases() } else { lab.layout };
        let job = |label: &str, expected| Job {
            role: Some(Role::Solver),
            priority: self.priority(steps_left),
            steps_left,
            expected,
            is_shared,
            ..Job::new(layout, JobKind::Rollout, mode, &self.task.id, label, key.clone())
        };
        let work = async |attempt: &Attempt| self.work(attempt, label, tree).await;
        let mut rollout = lab.queue.run(&job(label, true), work).await?;
        if !rollout.delivered() && lab.limits().has_second_try {
            let first_usage = rollout.usage;
            rollout = lab.queue.run(&job(&format!("{label}.r2"), false), work).await?;
            rollout.usage = rollout.usage + first_usage;
        }
        self.run_check(mode, &rollout).await.map(|()| rollout)
    }

    async fn work(&self, attempt: &Attempt<'_>, label: &str, tree: &Tree) -> Result<RolloutResult> {
        let (run, mut delivery) = match &self.task.venue {
            Venue::Folder | Venue::Repository(_) => self.work_in_folder(attempt, tree).await?,
            Venue::Container(spec) => contained::work(self, attempt, spec, tree).await?,
        };
        let (dir, least) = (attempt.dir().to_owned(), self.lab.limits().least_delivered);
        let delivery = blocking(move || {
            keep_texts(&dir, &delivery)?;
            let length = |name: &String| {
                document(&dir, name.as_ref())
                    .map_or(0, |document| document.text().map_or(least, text::length))
            };
            delivery.is_slight = least > 0
                && delivery.deliverables.iter().take(least).map(length).sum::<usize>() < least;
            Ok::<_, crate::error::Error>(delivery)
        });
        let (label, harness_fingerprint) = (label.to_owned(), tree.fingerprint());
        Ok(RolloutResult { label, run, delivery: delivery.await?, harness_fingerprint })
    }

    async fn work_in_folder(&self, attempt: &Attempt<'_>, tree: &Tree) -> Result<(Run, Delivery)> {
        let (lab, workspace) = (self.lab, attempt.work.workspace());
        let places = lab.bench.places();
        let copy = match self.task.repository() {
            Some(repository) => {
                let snapshot = repository.snapshot(attempt).await?;
                let ours = places.source.split('/').next().unwrap_or_default();
                Some((snapshot, snapshot.furnish(attempt, tree, ours).await?))
            }
            None => tree
                .write(&workspace)
                .and_then(|()| files::create_dir(&workspace.join(OUTPUT)))
                .map(|()| None)?,
        };
        places
            .brief
            .iter()
            .try_for_each(|brief| files::write(&workspace.join(brief), &self.task.text))?;
        let reader = places.has_reader.then(|| reader::install(&workspace.join(reader::SCRIPT)));
        let order = Order {
            prompt: &lab.bench.assignment(self.task, &workspace),
            harness: Some(tree),
            shown: reader
                .transpose()?
                .into_iter()
                .chain(copy.iter().map(|(snapshot, _)| snapshot.history.clone()))
                .collect(),
            views: Vec::from_iter(
                self.inputs.place(attempt.sandbox(), workspace.join(places.source)).await?,
            ),
            conduct: lab.limits().conduct,
            ..Order::default()
        };
        let run = lab.solver.run(attempt, order).await?;
        let (output, from) = match &copy {
            Some((snapshot, additions)) => {
                (attempt.dir().join(OUTPUT), snapshot.take_diff(attempt, additions).await?)
            }
            None => (attempt.dir().join(OUTPUT), workspace),
        };
        Ok((
            run,
            blocking(move || deliverables::collect(&from, &output, places.drops_dot_files)).await?,
        ))
    }

    pub fn record_of(&self, rollout: &Rollout) -> RolloutRecord {
        RolloutRecord {
            label: rollout.result.label.clone(),
            run_id: rollout.run_id.clone(),
            run_dir: self.lab.layout.relative(&rollout.dir),
            outcome: rollout.result.run.outcome,
            delivered: rollout.delivered(),
            confined: rollout.confined,
            usage: rollout.usage,
        }
    }
}

/// Documents are converted once, so that every later job sees the same text and keeps its key.
fn keep_texts(dir: &Path, delivery: &Delivery) -> Result<()> {
    for name in
        delivery.deliverables.iter().map(Path::new).filter(|name| document::is_document(name))
    {
        // A reader that could not start must not cost the rollout. It is tried again when needed.
        if let Ok(document) = Document::read(&dir.join(OUTPUT).join(name)) {
            files::write(&text_path(dir, name), serde_json::to_vec(&document).at(name)?)?;
        }
    }
    Ok(())
}

fn document(dir: &Path, name: &Path) -> Result<Document> {
    files::read_json(&text_path(dir, name))?
        .map_or_else(|| Document::read(&dir.join(OUTPUT).join(name)), Ok)
}

/// Where the text of a delivered document is kept.
pub fn text_path(dir: &Path, name: &Path) -> PathBuf {
    dir.join(format!("text/{}.json", Key::of([name.as_os_str().as_encoded_bytes()]).finish()))
}
