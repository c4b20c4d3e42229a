//! The guard of `--protocol guarded`: the figures, identifiers, names and passages of one task's
//! input or answer stay out of harnesses and lessons.

mod dates;
mod figures;
mod names;
mod numbers;
mod sieve;
mod terms;
mod wording;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub use self::sieve::Leak;
use self::sieve::Sieve;
use self::terms::Side;
use super::rollout::Rollout;
use super::task::Case;
use crate::bench::{Inputs, Task};
use crate::document::{Document, Reader, Revisions};
use crate::error::Result;
use crate::harness::Tree;
use crate::store::hash::Key;
use crate::store::layout::Mode;
use crate::store::{blocking, files};
use crate::text;

/// How many other tasks are searched for what a task has in common with them.
const MAX_PEERS: usize = 30;
const MAX_PEER_FILES: usize = 50;
const MAX_TOLD: usize = 12;
const MAX_QUOTE: usize = 120;

/// A task that an edit must not give away, and its rollouts.
pub struct Source<'a> {
    pub case: &'a Case<'a>,
    pub rollouts: Vec<Rollout>,
}

impl Leak {
    fn in_words(&self) -> String {
        let quote = text::one_line(text::head(&self.quote, MAX_QUOTE));
        format!("the {} \"{quote}\"", self.kind.in_words())
    }
}

/// What to tell the improver. `places` names the texts that were searched.
pub fn tell(leaks: &[Leak], places: &[&str]) -> Vec<String> {
    let lines = leaks.iter().map(|leak| {
        format!(
            "`{}` has {}, which belongs to one task alone. Take it out, and say how to find such a thing in any task.",
            places[leak.text],
            leak.in_words()
        )
    });
    let mut told = BTreeSet::new();
    lines.filter(|line| told.insert(line.clone())).take(MAX_TOLD).collect()
}

pub async fn problems_of(sources: &[Source<'_>], base: &Tree, tree: &Tree) -> Result<Vec<String>> {
    let changed = tree.files().filter(|(path, text)| base.get(path) != Some(text));
    let (paths, texts): (Vec<_>, Vec<_>) =
        changed.map(|(path, text)| (path, format!("{path}\n\n{text}"))).unzip();
    let mut leaks = Vec::new();
    for source in sources {
        if leaks.len() < MAX_TOLD {
            leaks.extend(find(source, &texts).await?);
        }
    }
    Ok(tell(&leaks, &paths))
}

/// Findings are stored, since paid calls rest on them and the other tasks may change.
pub async fn find(source: &Source<'_>, texts: &[String]) -> Result<Vec<Leak>> {
    if texts.iter().all(String::is_empty) {
        return Ok(Vec::new());
    }
    let Case { lab, task, inputs, .. } = source.case;
    let rollouts = source.rollouts.iter().map(|rollout| &rollout.fingerprint);
    let key = Key::of(texts.iter().chain(rollouts))
        .with(&inputs.fingerprint)
        .with(lab.base.fingerprint());
    let path =
        lab.layout.task_dir(Mode::Parallel, &task.id).join(format!("leaks/{}.json", key.finish()));
    if let Some(leaks) = files::read_json(&path)? {
        return Ok(leaks);
    }
    let leaks = search(source, texts).await?;
    files::write_json(&path, &leaks).map(|()| leaks)
}

async fn search(Source { case, rollouts }: &Source<'_>, texts: &[String]) -> Result<Vec<Leak>> {
    let (lab, task) = (case.lab, case.task);
    let mut sieve = Sieve::new(texts.iter().map(String::as_str));
    for (path, content) in lab.base.contents() {
        sieve.compare(&format!("{path}\n\n{}", text::decode(content)), Side::Common);
    }
    // The words that every assignment is wrapped in, and the user's own.
    let blank = Task { text: String::new(), ..task.clone() };
    sieve.compare(&lab.bench.assignment(&blank, ".".as_ref()), Side::Common);
    sieve.compare(&lab.bench.profile(task).workspace, Side::Common);
    lab.recipe.guidance.iter().for_each(|guidance| sieve.compare(guidance, Side::Common));

    for rollout in rollouts {
        let side = if rollout.is_base() { Side::Answer } else { Side::Probe };
        case.check_of(rollout).iter().for_each(|said| sieve.compare(said, Side::Answer));
        sieve = compare_delivered(sieve, rollout.clone(), side).await?;
    }
    sieve = compare_task(case, sieve, task, case.inputs.dir.as_deref(), Side::Input).await?;

    // Each answer takes a call of git.
    let mut known = BTreeMap::new();
    let mut is_convention = |leak: &Leak| {
        *known.entry(leak.quote.clone()).or_insert_with(|| {
            task.repository().is_some_and(|repository| repository.has(leak.quote.as_ref()))
        })
    };
    let mut leaks = |sieve: &Sieve| {
        Vec::from_iter(sieve.leaks().into_iter().filter(|leak| !is_convention(leak)))
    };
    for peer in peers(case) {
        if leaks(&sieve).is_empty() {
            break;
        }
        sieve = compare_task(case, sieve, peer, peer.source.as_deref(), Side::Common).await?;
    }
    Ok(leaks(&sieve))
}

/// Those of its own domain first. The same task under another id is no other task.
fn peers<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Task> {
    let (bench, task, inputs) = (case.lab.bench, case.task, case.inputs);
    let mut others: Vec<_> = bench.tasks().iter().filter(|other| other.id != task.id).collect();
    others.sort_by_key(|other| other.domain != task.domain);
    let is_twin = move |other: &Task| {
        other.text == task.text
            && Inputs::fingerprint_of(other, bench.answer_keys())
                .is_ok_and(|fingerprint| fingerprint == inputs.fingerprint)
    };
    others.into_iter().filter(move |other| !is_twin(other)).take(MAX_PEERS)
}

async fn compare_delivered(mut sieve: Sieve, rollout: Rollout, side: Side) -> Result<Sieve> {
    blocking(move || {
        for name in rollout.names() {
            sieve.compare(rollout.document(&name)?.text().unwrap_or_default(), side);
        }
        Ok(sieve)
    })
    .await
}

async fn compare_task(
    case: &Case<'_>,
    mut sieve: Sieve,
    task: &Task,
    dir: Option<&Path>,
    side: Side,
) -> Result<Sieve> {
    sieve.compare(&task.text, side);
    let Some(dir) = dir.map(Path::to_owned) else { return Ok(sieve) };
    // Another task's trouble is not this one's.
    let is_peer = side == Side::Common;
    let mut names =
        if is_peer { files::walk(&dir).unwrap_or_default() } else { files::walk(&dir)? };
    names.retain(|name| !case.lab.bench.answer_keys().is_match(name));
    names.truncate(if is_peer { MAX_PEER_FILES } else { usize::MAX });
    blocking(move || {
        let mut reader = Reader::new(Revisions::Accepted);
        for name in names {
            let text = Document::read_with(&dir.join(&name), &mut reader).map(|document| {
                format!("{}\n{}", files::name_of(&name), document.text().unwrap_or_default())
            });
            match is_peer {
                true => sieve.compare_peer(&text.unwrap_or_default()),
                false => sieve.compare(&text?, side),
            }
        }
        Ok(sieve)
    })
    .await
}
