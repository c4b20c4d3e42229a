//! The verdicts of a runs folder. None is ever overwritten, and each is a look at its tasks that the
//! later ones allow for.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use itertools::Itertools;
use jiff::Timestamp;

use super::measurement::{EarlierLook, Look, Measurement};
use super::verdict::Verdict;
use crate::base::error::{At, Result};
use crate::base::stats::LEAST_DIFFERING;
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::base::store::layout::Layout;
use crate::base::store::lock::Lock;
use crate::formats::harness::export::Learned;

/// Allows for the earlier looks, and stores the verdict as the latest of its run or evaluation.
pub fn keep(mut verdict: Verdict, layout: &Layout) -> Result<Verdict> {
    let _alone = Lock::wait(&layout.verdicts_lock())?;
    if let Some((earlier, at)) =
        verdict.measurement().and_then(|measured| earlier_looks(measured, layout))
    {
        verdict.allow_for(earlier, at);
    }
    let path = layout.verdict();
    let record = serde_json::to_string_pretty(&verdict).at(&path)? + "\n";
    if fs::read(&path).is_ok_and(|stored| stored == record.as_bytes()) {
        return Ok(verdict);
    }
    if path.exists() {
        let place = layout.next_earlier_verdict();
        files::create_parent(&place)?;
        for file in [path.with_extension("md"), layout.verdict_page(), path.clone()]
            .iter()
            .filter(|file| file.exists())
        {
            fs::rename(file, place.with_extension(file.extension().unwrap_or_default()))
                .at(file)?;
        }
    }
    files::write_atomically(&path, record).map(|()| verdict)
}

/// The tasks that any verdict has been on, other than those stored in the folder `but`.
pub fn seen(layout: &Layout, but: Option<&Path>) -> Learned {
    let paths = layout
        .all_verdicts()
        .into_iter()
        .filter(|path| but.is_none_or(|dir| !path.starts_with(dir)));
    let mut seen = Learned::default();
    for verdict in paths.filter_map(|path| files::read_json::<Verdict>(&path).ok()?) {
        let Some(measured) = verdict.measurement() else { continue };
        seen.kin.extend(measured.look.iter().flat_map(|look| look.tasks.clone()));
        seen.kin.extend(measured.pairs.iter().map(|pair| Learned::mark_of_id(&pair.task)));
    }
    seen
}

/// The looks before this one that share a task with it, and when this one was first taken.
fn earlier_looks(measured: &Measurement, layout: &Layout) -> Option<(Vec<EarlierLook>, Timestamp)> {
    let own = measured.look.as_ref()?;
    let stored =
        layout.all_verdicts().into_iter().filter_map(|path| stored_look(&path, measured, own));
    let mut looks =
        stored.sorted_by_key(|(_, look)| look.at).unique_by(|(id, _)| id.clone()).peekable();
    let before = looks.peeking_take_while(|(id, _)| *id != own.id).map(|(_, look)| look);
    let earlier = before.filter(|look| look.tasks > 0).collect();
    Some((earlier, looks.next().map_or(own.at, |(_, look)| look.at)))
}

/// The look of the verdict at `path`, with its id. Its count of tasks is of those that it shares with `own`.
fn stored_look(path: &Path, now: &Measurement, own: &Look) -> Option<(String, EarlierLook)> {
    let verdict: Verdict = files::read_json(path).ok()??;
    let then = verdict.measurement()?;
    let (id, at, tasks) = match &then.look {
        Some(look) => (look.id.clone(), look.at, look.tasks.intersection(&own.tasks).count()),
        // Release 0.1.0 recorded no look, but the same things follow from its pairs.
        None => {
            let rollouts =
                then.pairs.iter().flat_map(|pair| &pair.rollouts).map(|dir| files::name_of(dir));
            let at = path.metadata().and_then(|file| file.modified()).ok()?.try_into().ok()?;
            (Key::of(BTreeSet::from_iter(rollouts)).finish(), at, 0)
        }
    };
    let [ids_then, ids_now] = [then, now]
        .map(|measured| BTreeSet::from_iter(measured.pairs.iter().map(|pair| &pair.task)));
    let tasks = tasks.max(ids_then.intersection(&ids_now).count());
    // So few tasks gave these same harnesses no chance of a lucky verdict.
    let is_harmless = then.tasks < LEAST_DIFFERING
        && then.look.as_ref().is_some_and(|look| look.harnesses == own.harnesses);
    Some((
        id,
        EarlierLook {
            at,
            harness: then.harness.name.clone(),
            tasks: if is_harmless { 0 } else { tasks },
        },
    ))
}
