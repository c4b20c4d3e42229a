//! The guard of `--protocol guarded`: the figures, identifiers, names and passages of one task's
//! input or answer stay out of harnesses and lessons.

mod dates;
mod figures;
mod names;
mod numbers;
mod sieve;
mod terms;
mod wording;

use std::collections::BTreeSet;
use std::path::Path;

pub use self::sieve::Leak;
use self::sieve::Sieve;
use self::terms::Side;
use super::rollout::Rollout;
use super::trial::{Candidate, Trial};
use crate::bench::{Inputs, Task};
use crate::document::{Document, Reader, Revisions};
use crate::error::Result;
use crate::harness::Tree;
use crate::store::{blocking, files};
use crate::text;

/// How many other tasks are searched for what a task has in common with them.
const MAX_PEERS: usize = 30;
const MAX_PEER_FILES: usize = 50;
const MAX_TOLD: usize = 12;
const MAX_QUOTE: usize = 120;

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
            "`{}` has {}, which belongs to this task alone. Take it out, and say how to find such a thing in any task.",
            places[leak.text],
            leak.in_words()
        )
    });
    let mut told = BTreeSet::new();
    lines.filter(|line| told.insert(line.clone())).take(MAX_TOLD).collect()
}

pub async fn problems_of(
    trial: &Trial<'_>,
    pool: &[Candidate],
    tree: &Tree,
) -> Result<Vec<String>> {
    let base = trial.case.lab.base;
    let changed = tree.files().filter(|(path, text)| base.get(path) != Some(text));
    let (paths, texts): (Vec<_>, Vec<_>) =
        changed.map(|(path, text)| (path, format!("{path}\n\n{text}"))).unzip();
    Ok(tell(&find(trial, pool, &texts).await?, &paths))
}

pub async fn find(trial: &Trial<'_>, pool: &[Candidate], texts: &[String]) -> Result<Vec<Leak>> {
    let (lab, task) = (trial.case.lab, trial.case.task);
    if !lab.is_guarded() {
        return Ok(Vec::new());
    }
    let mut sieve = Sieve::new(texts.iter().map(String::as_str));
    for (path, content) in lab.base.contents() {
        sieve.compare(&format!("{path}\n\n{}", text::decode(content)), Side::Common);
    }
    // The words that every assignment is wrapped in, and the user's own.
    let blank = Task { text: String::new(), ..task.clone() };
    sieve.compare(&lab.bench.assignment(&blank, ".".as_ref()), Side::Common);
    sieve.compare(&lab.bench.profile(task).workspace, Side::Common);
    lab.recipe.guidance.iter().for_each(|guidance| sieve.compare(guidance, Side::Common));

    let probes = pool.iter().filter(|candidate| candidate.has_own_rollout());
    let probes = probes.map(|candidate| (&candidate.rollout, Side::Probe));
    for (rollout, side) in trial.bases.iter().map(|base| (base, Side::Answer)).chain(probes) {
        trial.case.check_of(rollout).iter().for_each(|said| sieve.compare(said, Side::Probe));
        sieve = compare_delivered(sieve, rollout.clone(), side).await?;
    }
    sieve = compare_task(trial, sieve, task, trial.case.inputs.dir.as_deref(), Side::Input).await?;

    let is_convention = |leak: &Leak| {
        task.repository().is_some_and(|repository| repository.has(leak.quote.as_ref()))
    };
    let leaks = |sieve: &Sieve| {
        Vec::from_iter(sieve.leaks().into_iter().filter(|leak| !is_convention(leak)))
    };
    for peer in peers(trial) {
        if leaks(&sieve).is_empty() {
            break;
        }
        sieve = compare_task(trial, sieve, peer, peer.source.as_deref(), Side::Common).await?;
    }
    Ok(leaks(&sieve))
}

/// Those of its own domain first. The same task under another id is no other task.
fn peers<'a>(trial: &Trial<'a>) -> impl Iterator<Item = &'a Task> {
    let (bench, task, inputs) = (trial.case.lab.bench, trial.case.task, trial.case.inputs);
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
    trial: &Trial<'_>,
    mut sieve: Sieve,
    task: &Task,
    dir: Option<&Path>,
    side: Side,
) -> Result<Sieve> {
    sieve.compare(&task.text, side);
    let Some(dir) = dir.map(Path::to_owned) else { return Ok(sieve) };
    let mut names = files::walk(&dir)?;
    names.retain(|name| !trial.case.lab.bench.answer_keys().is_match(name));
    names.truncate(if side == Side::Common { MAX_PEER_FILES } else { usize::MAX });
    blocking(move || {
        let mut reader = Reader::new(Revisions::Accepted);
        for name in names {
            let document = Document::read_with(&dir.join(&name), &mut reader)?;
            let text = document.text().unwrap_or_default();
            sieve.compare(&format!("{}\n{text}", files::name_of(&name)), side);
        }
        Ok(sieve)
    })
    .await
}
