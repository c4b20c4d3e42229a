//! Goes through a source's candidates in their order, until enough have become tasks.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::miner::Miner;
use super::pace::Pace;
use super::record::{Candidate, Outcome, Record, STATE_DIR, Source};

use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::base::{console, text};
use crate::mining::folder::{self, Folder};
use crate::mining::reason::{Dropped, Reason};

/// Mining ends when the tests of so many candidates in a row cannot run, since those of older ones will not either.
const MAX_UNUSABLE: usize = 25;

/// What one command has come to.
pub struct Mined {
    pub source: Source,
    pub record: Record,
    /// The ids of the tasks that it has added.
    pub added: Vec<String>,
    pub seconds: f64,
    /// Why it has ended with candidates left, other than that there are enough tasks.
    pub given_up: Option<String>,
    /// The cap, the interrupt or the fault that has stopped it.
    pub stop: Option<Error>,
}

/// The work on one source.
pub(super) struct Run<'a> {
    pub miner: &'a Miner<'a>,
    wanted: usize,
    started: Instant,
    /// Why earlier commands have dropped each candidate. Stored jobs give the same reason again at once.
    dropped_before: BTreeMap<String, Reason>,
    pace: RefCell<Pace>,
    state: RefCell<Mined>,
}

/// A candidate's id and title, and what is needed to work on it.
pub(super) type Entry<T> = (String, String, T);

impl<'a> Run<'a> {
    pub fn begin(miner: &'a Miner<'a>, source: Source, wanted: usize) -> Result<Self> {
        let record = Record::load(miner.dir, source)?;
        Miner::layout(miner.dir).keep_out_of_git()?;
        miner.runtime.begin_step(&format!("Mining {source}"));
        let dropped = record.dropped().filter(|(_, dropped)| dropped.reason != Reason::Fault);
        let dropped_before = dropped.map(|(it, dropped)| (it.id.clone(), dropped.reason)).collect();
        if let made @ 1.. = record.tasks().len() {
            console::talk(format!("Going on from {}.", text::count(made, "earlier task")));
        }
        let mined =
            Mined { source, record, added: Vec::new(), seconds: 0.0, given_up: None, stop: None };
        Ok(Self {
            miner,
            wanted,
            started: Instant::now(),
            dropped_before,
            pace: RefCell::default(),
            state: RefCell::new(mined),
        })
    }

    pub fn end(self) -> Result<Mined> {
        self.strike_out_flaky()?;
        let mined = self.state.into_inner();
        mined.record.store(self.miner.dir, mined.source)?;
        Ok(Mined { seconds: self.started.elapsed().as_secs_f64(), ..mined })
    }

    /// Begins to estimate the time that is left. `candidates` is how many need their tests run.
    pub fn expect(&self, candidates: usize) {
        self.pace.replace(Pace::of(candidates));
    }

    /// The id of each task that was made before, by that of its candidate.
    pub fn known(&self) -> BTreeMap<String, String> {
        self.state.borrow().record.tasks()
    }

    pub fn has_like(&self, likeness: &str) -> bool {
        self.state.borrow().record.has_like(likeness)
    }

    /// Writes a task, unless one like it has been made meanwhile. Gives its id.
    pub fn write(
        &self,
        task: String,
        likeness: String,
        folder: &Folder,
    ) -> Result<Result<String, Dropped>> {
        if self.has_like(&likeness) {
            return Ok(Err(Reason::Repeat.into()));
        }
        folder.write(&self.miner.dir.join(&task))?;
        self.state.borrow_mut().record.likenesses.insert(likeness);
        Ok(Ok(task))
    }

    /// Notes tests that were seen to be flaky, and takes all known ones out of `lists`.
    pub fn leave_out_flaky(&self, seen: &BTreeSet<String>, lists: [&mut Vec<String>; 2]) {
        let flaky = &mut self.state.borrow_mut().record.flaky;
        flaky.extend(seen.iter().cloned());
        lists.into_iter().for_each(|list| list.retain(|name| !flaky.contains(name)));
    }

    /// `work` makes a candidate's task and gives its id. `elsewhere` is how many tasks count that are not among the `entries`.
    /// No more are begun than may be needed, so the result does not depend on which ends first.
    pub async fn go_through<T>(
        &self,
        entries: impl IntoIterator<Item = Entry<T>>,
        elsewhere: usize,
        work: impl AsyncFn(T) -> Result<Result<String, Dropped>>,
    ) -> Result<()> {
        let known = self.known();
        self.state
            .borrow_mut()
            .record
            .candidates
            .retain(|candidate| known.contains_key(&candidate.id));
        let (mut entries, mut open, work) = (entries.into_iter(), FuturesUnordered::new(), &work);
        let (mut tasks, mut unusable) = (elsewhere, 0);
        loop {
            while open.len() < self.miner.runtime.width()
                && tasks + open.len() < self.wanted
                && !self.has_ended()
            {
                match entries.next() {
                    Some((id, ..)) if known.contains_key(&id) => (tasks, unusable) = (tasks + 1, 0),
                    Some((id, title, entry)) => {
                        open.push(async move { (id, title, work(entry).await) })
                    }
                    None => break,
                }
            }
            let Some((id, title, result)) = open.next().await else { return Ok(()) };
            let outcome = match result {
                Ok(Ok(task)) => Outcome::Task(task),
                Ok(Err(dropped)) => Outcome::Dropped(dropped),
                Err(stop) if stop.ends_run() => {
                    self.state.borrow_mut().stop.get_or_insert(stop);
                    continue;
                }
                Err(fault) => Outcome::Dropped(Reason::Fault.because(fault.with_hint())),
            };
            match &outcome {
                Outcome::Task(_) => (tasks, unusable) = (tasks + 1, 0),
                Outcome::Dropped(Dropped {
                    reason: Reason::NoSuite | Reason::SetupFails | Reason::TestsFail,
                    ..
                }) => unusable += 1,
                Outcome::Dropped(dropped) if dropped.reason <= Reason::Repeat => {}
                Outcome::Dropped(_) => unusable = 0,
            }
            if unusable == MAX_UNUSABLE {
                let why = format!(
                    "the tests of {MAX_UNUSABLE} candidates in a row could not run, so older ones were not tried"
                );
                self.state.borrow_mut().given_up = Some(why);
            }
            self.note(
                Candidate {
                    id,
                    title: text::head(&text::one_line(&title), 100).to_owned(),
                    outcome,
                },
                tasks,
            )?;
        }
    }

    fn has_ended(&self) -> bool {
        let state = self.state.borrow();
        state.stop.is_some() || state.given_up.is_some()
    }

    fn note(&self, candidate: Candidate, tasks: usize) -> Result<()> {
        let (state, mut pace) = (&mut *self.state.borrow_mut(), self.pace.borrow_mut());
        state.record.candidates.push(candidate.clone());
        match &candidate.outcome {
            // Most commits are ruled out by the names of their files, and would bury the others.
            Outcome::Dropped(dropped) if dropped.reason <= Reason::Repeat => return Ok(()),
            Outcome::Dropped(it) if self.dropped_before.get(&candidate.id) == Some(&it.reason) => {
                pace.skip();
                return Ok(());
            }
            outcome => pace.note(outcome),
        }
        let left = pace.time_left(self.wanted - tasks.min(self.wanted));
        let left = left.map(|time| format!(", about {} left", text::duration(time)));
        let count = format!("[{tasks}/{}{}]", self.wanted, left.unwrap_or_default());
        match candidate.outcome {
            Outcome::Task(task) => {
                console::talk(format!("{count} {task}: {}", candidate.title));
                state.added.push(task);
                state.record.store(self.miner.dir, state.source)
            }
            Outcome::Dropped(Dropped { reason, .. }) => {
                console::talk(format!(
                    "{count} dropped {:.7} ({reason}): {}",
                    candidate.id, candidate.title
                ));
                Ok(())
            }
        }
    }

    /// A test that one candidate has shown to be flaky may have been steady, by luck, for an earlier one.
    fn strike_out_flaky(&self) -> Result<()> {
        let Mined { record, added, .. } = &mut *self.state.borrow_mut();
        for candidate in record.candidates.iter_mut().filter(|_| !record.flaky.is_empty()) {
            let Outcome::Task(task) = &candidate.outcome else { continue };
            let (dir, aside) = (
                self.miner.dir.join(task),
                self.miner.dir.join(STATE_DIR).join("flaky").join(task),
            );
            if !folder::strike_out(&dir, &record.flaky)? {
                files::create_parent(&aside)?;
                std::fs::rename(&dir, &aside).at(&dir)?;
                added.retain(|other| other != task);
                candidate.outcome = Outcome::Dropped(
                    Reason::Flaky.because(format!("moved to `{}`", aside.display())),
                );
            }
        }
        Ok(())
    }
}
