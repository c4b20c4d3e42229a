//! The guard of `--protocol guarded`: the figures, identifiers, names and passages of one task's
//! input or answer stay out of harnesses and lessons.

mod dates;
mod figures;
mod finder;
mod names;
mod numbers;
mod sieve;
mod terms;
mod wording;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use itertools::Itertools;

use self::finder::Finder;
pub use self::finder::Leak;
use self::terms::Side;
use super::candidate::Observed;
use super::context::RunContext;
use super::guard::Guard;
use crate::base::error::Result;
use crate::base::store::hash::Key;
use crate::base::store::lock::lock;
use crate::base::store::{blocking, files};
use crate::base::text;
use crate::formats::document::{Document, Reader, Revisions};
use crate::formats::harness::Tree;
use crate::rollout::{FrozenTask, Rollout};
use crate::tasks::{Bench, Task, kinship};

/// How many other tasks are searched for what a task has in common with them.
const MAX_PEERS: usize = 30;
const MAX_PEER_FILES: usize = 50;
const MAX_TOLD: usize = 12;
const MAX_QUOTE: usize = 120;

/// A task that an edit must not give away, and its rollouts.
pub struct Source<'a> {
    pub task: &'a FrozenTask<'a>,
    pub guard: &'a Guard<'a>,
    pub rollouts: Vec<Observed>,
}

/// What to tell the improver. `places` names the texts that were searched.
pub fn describe(leaks: &[Leak], places: &[&str]) -> Vec<String> {
    let lines = leaks.iter().map(|leak| {
        let place = places[leak.text];
        let quote = text::one_line(text::head(&leak.quote, MAX_QUOTE));
        format!(
            "`{place}` has the {} \"{quote}\", which belongs to one task alone. Take it out, and say how to find such a thing in any task.",
            leak.kind
        )
    });
    lines.unique().take(MAX_TOLD).collect()
}

pub async fn problems_of(
    context: &RunContext<'_>,
    sources: &[Source<'_>],
    tree: &Tree,
) -> Result<Vec<String>> {
    let changed = tree.files().filter(|(path, text)| context.seed.get(path) != Some(text));
    let (paths, texts): (Vec<_>, Vec<_>) =
        changed.map(|(path, text)| (path, format!("{path}\n\n{text}"))).unzip();
    let mut leaks = Vec::new();
    for source in sources {
        if leaks.len() < MAX_TOLD {
            leaks.extend(find(context, source, &texts).await?);
        }
    }
    Ok(describe(&leaks, &paths))
}

/// Finds the leaks in `texts`. They are stored, since paid calls depend on them and tasks may change.
pub async fn find(
    context: &RunContext<'_>,
    source: &Source<'_>,
    texts: &[String],
) -> Result<Vec<Leak>> {
    if texts.iter().all(String::is_empty) {
        return Ok(Vec::new());
    }

    let rollouts = source.rollouts.iter().map(|rollout| &rollout.fingerprint);
    let key = Key::of(texts.iter().chain(rollouts))
        .with(&source.task.inputs.fingerprint)
        .with(context.seed.fingerprint());
    let path =
        context.layout.scope(&source.task.id).records.join(format!("leaks/{}.json", key.finish()));
    if let Some(leaks) = files::read_json(&path)? {
        return Ok(leaks);
    }
    let abort = context.runtime.abort();
    let leaks = abort.run_until_cancelled(search(context, source, texts)).await;
    let leaks =
        leaks.filter(|_| !abort.is_cancelled()).ok_or_else(|| context.runtime.abort_reason())??;
    files::write_json(&path, &leaks).map(|()| leaks)
}

async fn search(
    context: &RunContext<'_>,
    source: &Source<'_>,
    texts: &[String],
) -> Result<Vec<Leak>> {
    let (bench, task) = (context.rollouts.bench, source.task);
    let mut finder = Finder::new(texts.iter().map(String::as_str));
    finder.stop = context.runtime.abort();
    for (path, content) in context.seed.contents() {
        finder.compare(&format!("{path}\n\n{}", text::decode(content)), Side::Common);
    }
    // The words that every assignment is wrapped in, and the user's guidance, belong to no task.
    let blank = Task { text: String::new(), ..Task::clone(task) };
    finder.compare(&context.rollouts.assignment(&blank, ".".as_ref()), Side::Common);
    finder.compare(&bench.profile(task).workspace, Side::Common);
    context.recipe.guidance.iter().for_each(|guidance| finder.compare(guidance, Side::Common));

    for rollout in &source.rollouts {
        let side = if rollout.is_base() { Side::Answer } else { Side::Probe };
        rollout.check.iter().for_each(|said| finder.compare(said, Side::Answer));
        finder = compare_delivered(finder, Rollout::clone(rollout), side).await?;
    }
    finder = compare_task(bench, finder, task, task.inputs.dir.as_deref(), Side::Input).await?;

    // A path of the task's repository is no leak. Asking git is slow, so its answers are cached.
    let mut known = BTreeMap::new();
    let mut is_repository_path = |leak: &Leak| {
        *known.entry(leak.quote.clone()).or_insert_with(|| {
            task.repository().is_some_and(|repository| repository.has(leak.quote.as_ref()))
        })
    };
    let mut leaks = |finder: &Finder| {
        Vec::from_iter(finder.leaks().into_iter().filter(|leak| !is_repository_path(leak)))
    };
    let mut peers = 0;
    for other in
        others(bench, task).filter(|other| context.sealed.iter().all(|it| it.id != other.id))
    {
        if peers == MAX_PEERS || leaks(&finder).is_empty() {
            break;
        }
        if !is_kin(bench, task, other).await? {
            finder =
                compare_task(bench, finder, other, other.source.as_deref(), Side::Common).await?;
            peers += 1;
        }
    }
    Ok(leaks(&finder))
}

/// The other tasks, those of the same domain first.
fn others<'a>(bench: &'a dyn Bench, task: &Task) -> impl Iterator<Item = &'a Task> {
    let others = bench.tasks().iter().filter(|other| other.id != task.id);
    others.sorted_by_key(|other| other.domain != task.domain)
}

/// What a task shares with its copies or its group is still its own.
async fn is_kin(bench: &dyn Bench, task: &Task, other: &Task) -> Result<bool> {
    let own = kinship::marks_in_background(task, bench).await?;
    let others = kinship::marks_in_background(other, bench).await.unwrap_or_default();
    Ok(own.iter().any(|mark| others.contains(mark)))
}

/// Held while a large file is in memory, so that searches at the same time do not add up.
fn turn_for(path: &Path) -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    path.metadata().is_ok_and(|file| file.len() > files::MAX_TEXT_BYTES).then(|| lock(&TURN))
}

async fn compare_delivered(mut finder: Finder, rollout: Rollout, side: Side) -> Result<Finder> {
    blocking(move || {
        for name in rollout.names() {
            let _turn = turn_for(&rollout.output().join(&name));
            finder.compare(rollout.document(&name)?.text().unwrap_or_default(), side);
        }
        Ok(finder)
    })
    .await
}

async fn compare_task(
    bench: &dyn Bench,
    mut finder: Finder,
    task: &Task,
    dir: Option<&Path>,
    side: Side,
) -> Result<Finder> {
    finder.compare(&task.text, side);
    let Some(dir) = dir.map(Path::to_owned) else { return Ok(finder) };
    // An unreadable file of another task must not fail this one.
    let is_peer = side == Side::Common;
    let mut names =
        if is_peer { files::walk(&dir).unwrap_or_default() } else { files::walk(&dir)? };
    names.retain(|name| !bench.answer_keys().is_match(name));
    names.truncate(if is_peer { MAX_PEER_FILES } else { usize::MAX });
    blocking(move || {
        let mut reader = Reader::new(Revisions::Accepted);
        for name in names {
            let _turn = turn_for(&dir.join(&name));
            let document = match Document::read_with(&dir.join(&name), &mut reader) {
                Err(_) if is_peer => continue,
                read => read?,
            };
            for text in [&files::name_of(&name), document.text().unwrap_or_default()] {
                if is_peer { finder.compare_peer(text) } else { finder.compare(text, side) }
            }
        }
        Ok(finder)
    })
    .await
}
