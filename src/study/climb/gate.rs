//! Holds a candidate against the best harness so far, on tasks that no editor has seen. Tasks are run
//! a few at a time, and only until the decision is clear.

use std::cmp::Ordering;

use futures::future::join_all;
use itertools::Itertools;

use super::allowance::{LAST_CHECK, Limits};
use super::attempt::Candidate;
use super::ground::{Ground, each, unless_stopped};
use super::lead::Lead;
use super::round::{Decision, Ending, GateScore, Round};
use super::standing::{NEUTRAL, Sample, Standing, storable};
use super::state::{Aim, Climb};
use super::surveying;
use crate::base::error::Result;
use crate::base::stats::mean;
use crate::rollout::LabelKind;

/// How many tasks a gate runs at a time, and how many a short gate does.
const BATCH: usize = 8;
const SHORT_BATCH: usize = 3;
/// More losses than these in one batch are no bad luck.
const MAX_RETRIED: usize = 3;
/// Two whole losses more than wins end the gate.
const CLEAR_LOSS: f64 = -1.4;
/// A larger difference on one task may be looked at a second time.
const LARGE_GAP: f64 = 0.4;
/// A smaller rise in the gate's mean is no progress.
const LEAST_PROGRESS: f64 = 0.02;
/// A lead that chance seldom gives.
const SURE_LEAD: f64 = 2.0;
/// With fewer rollouts left, they are better spent on further rounds than on doubting a win.
const PLENTY: usize = 150;
const MAX_LAST_CHECKS: usize = 24;

/// The candidate's rollouts on one task. `None` after a fault, which is no score. The candidate must be ahead even with that as a loss.
type Tried = (String, Option<Vec<Sample>>);

/// Makes the candidate the best harness if it earns that, and notes its gate in `round`.
pub async fn decide(
    ground: &impl Ground,
    climb: &mut Climb,
    limits: &Limits,
    (aim, candidate): (&Aim, Candidate),
    round: &mut Round,
) -> Result<Decision> {
    let Some(harness) = ground.rebase(&aim.start, &candidate.harness, &climb.best)? else {
        return Ok(Decision::Conflict);
    };
    round.harness = Some(harness.clone());
    if harness == climb.best || is_mended_since(ground, climb, limits, aim).await? {
        return Ok(Decision::Needless);
    }
    let mut tried = Vec::<Tried>::new();
    let is_short = aim.cause.is_some() && limits.has_short_gates(climb);
    let (tasks, least) = tasks_for(climb, aim, is_short);
    for batch in tasks.chunks(if is_short { SHORT_BATCH } else { BATCH }) {
        tried.extend(run_batch(ground, climb, limits, &harness, batch).await?);
        let strength = lead(climb, &tried).strength();
        if strength <= CLEAR_LOSS || strength >= 0.0 && tried.len() >= least {
            break;
        }
    }
    for (task, _) in &tried {
        climb.standings.entry(task.clone()).and_modify(|standing| standing.gated_in = aim.number);
    }
    round.gate = score(climb, &tried);
    let (lead, scored) =
        (lead(climb, &tried), tried.iter().filter(|(_, samples)| samples.is_some()));
    if lead.strength() < 0.0 && Lead::of(scored.map(|tried| gap(climb, tried))).strength() >= 0.0 {
        round.edit = format!("faults kept the gate from deciding on this edit: {}", round.edit);
        return Ok(Decision::Fault);
    }
    // A shorter harness has passed no screen, so it needs all its tasks.
    if lead.strength() < 0.0 || aim.cause.is_none() && tried.len() < least {
        return Ok(Decision::Gated);
    }
    climb.lead = climb.lead.and(lead);
    adopt(climb, aim, harness, candidate.samples, tried);
    Ok(Decision::Kept)
}

/// Whether a round that ended meanwhile has mended the same task. Once or twice may be luck.
async fn is_mended_since(
    ground: &impl Ground,
    climb: &mut Climb,
    limits: &Limits,
    aim: &Aim,
) -> Result<bool> {
    let Some(lead) = aim.overtaken_lead(&climb.best) else { return Ok(false) };
    let fails = |climb: &Climb| {
        let standing = &climb.standings[lead];
        standing.fresh > 0 && standing.is_failing || climb.faults.contains_key(lead)
    };
    for _ in climb.standings[lead].fresh..3 {
        if fails(climb) || limits.left(climb) <= BATCH {
            return Ok(false);
        }
        surveying::draw(ground, climb, std::slice::from_ref(lead)).await?;
    }
    Ok(!fails(climb))
}

/// The tasks to gate on, those that have waited longest first, and how many of them must be run.
/// A short gate begins with the tasks that the best harness passes, as harm shows only there, and ends with those that it fails.
fn tasks_for(climb: &Climb, aim: &Aim, is_short: bool) -> (Vec<String>, usize) {
    let targets = Vec::from_iter(aim.targets.iter().map(|target| &target.task));
    let others = climb
        .gating()
        .iter()
        .filter(|task| !targets.contains(task) && !climb.faults.contains_key(*task));
    let others = others.sorted_by_key(|task| {
        let standing = climb.standings.get(*task);
        let against_neutral = standing.map_or(Ordering::Equal, |it| NEUTRAL.total_cmp(&it.mean));
        (is_short.then_some(against_neutral), standing.map_or(0, |it| it.gated_in))
    });
    match aim.cause {
        Some(_) => (others.cloned().collect(), SHORT_BATCH),
        None => {
            let least = targets.len() + others.len().min(BATCH);
            (targets.into_iter().chain(others).cloned().collect(), least)
        }
    }
}

/// Runs as many of `tasks` as the rollouts allow. The best harness is run only where it has not been, and again where the candidate loses.
async fn run_batch(
    ground: &impl Ground,
    climb: &mut Climb,
    limits: &Limits,
    harness: &str,
    tasks: &[String],
) -> Result<Vec<Tried>> {
    let mut left = limits.left(climb);
    let fits = |task: &&String| {
        let needed = 1 + usize::from(!climb.standings.contains_key(*task));
        left.checked_sub(needed).map(|rest| left = rest).is_some()
    };
    let tasks = Vec::from_iter(tasks.iter().take_while(fits).cloned());
    let unseen =
        Vec::from_iter(tasks.iter().filter(|task| !climb.standings.contains_key(*task)).cloned());
    let mut tried = run_both(ground, climb, (harness, &tasks), &unseen).await?;

    // A win over an earlier harness's score may be the doing of an edit that has been kept since.
    let is_stale_win =
        |tried: &&Tried| climb.standings[&tried.0].fresh == 0 && gap(climb, tried) > LARGE_GAP;
    let stale = Vec::from_iter(
        tried
            .iter()
            .filter(is_stale_win)
            .map(|(task, _)| task.clone())
            .filter(|_| limits.left(climb) > PLENTY),
    );
    stale
        .iter()
        .for_each(|task| drop(climb.standings.entry(task.clone()).and_modify(Standing::forget)));
    let lost =
        tried.iter().filter(|tried| gap(climb, tried) < -LARGE_GAP).map(|(task, _)| task.clone());
    let mut lost = Vec::from_iter(lost.take(limits.left(climb) / 2));
    if lost.len() > MAX_RETRIED {
        lost.clear();
    }
    let for_best = [stale, lost.clone()].concat();
    for (task, again) in run_both(ground, climb, (harness, &lost), &for_best).await? {
        let first = tried.iter_mut().find(|(other, _)| *other == task).map(|(_, samples)| samples);
        first
            .into_iter()
            .zip(again)
            .for_each(|(first, again)| first.get_or_insert_default().extend(again));
    }
    Ok(tried)
}

/// Runs the candidate on its tasks, and the best harness on `for_best` at the same time. A task on which the best has no score is left out.
async fn run_both(
    ground: &impl Ground,
    climb: &mut Climb,
    (harness, tasks): (&str, &[String]),
    for_best: &[String],
) -> Result<Vec<Tried>> {
    let runs = Vec::from_iter(tasks.iter().map(|task| {
        let rival = climb.standings.get(task).map(|standing| standing.latest.clone());
        // A pair has one number, so that the seed's first rollout is the one that other runs have stored.
        let number = match for_best.contains(task) {
            true => climb.draws.get(task).map_or(1, |draws| draws + 1),
            false => climb.next_draw(task),
        };
        (task, LabelKind::Harness.numbered(number), rival)
    }));
    let running =
        runs.iter().map(|(task, draw, rival)| ground.run(task, harness, *draw, rival.as_ref()));
    let samples = surveying::draw_beside(ground, climb, for_best, each(running)).await?;
    climb.book(samples.len(), samples.iter().flatten().map(|sample| sample.usage).sum());

    let scored = runs.iter().zip(samples).filter_map(|((task, draw, rival), sample)| {
        let best = &climb.standings.get(*task)?.latest;
        Some(async move {
            // Work with no score is compared once the best harness's work is there. The rollout is stored, so it is not run again.
            let sample = match sample {
                Ok(sample) if sample.is_blind && rival.is_none() => {
                    unless_stopped(ground.run(task, harness, *draw, Some(best)).await)?
                }
                sample => sample,
            };
            Ok(((*task).clone(), sample.ok().map(|sample| vec![sample])))
        })
    });
    join_all(scored).await.into_iter().collect()
}

fn gap(climb: &Climb, (task, samples): &Tried) -> f64 {
    mean(samples.iter().flatten().map(|sample| climb.standings[task].gap(sample))).unwrap_or(-1.0)
}

fn lead(climb: &Climb, tried: &[Tried]) -> Lead {
    Lead::of(tried.iter().map(|tried| gap(climb, tried)))
}

fn score(climb: &Climb, tried: &[Tried]) -> Option<GateScore> {
    let scored = tried
        .iter()
        .filter_map(|(task, samples)| Some((&climb.standings[task], samples.as_ref()?)));
    let candidate =
        scored.clone().filter_map(|(_, samples)| mean(samples.iter().map(|sample| sample.score)));
    Some(GateScore {
        best: storable(100.0 * mean(scored.clone().map(|(standing, _)| standing.mean))?),
        candidate: storable(100.0 * mean(candidate)?),
        tasks: scored.count(),
        tokens: None,
    })
}

fn adopt(
    climb: &mut Climb,
    aim: &Aim,
    harness: String,
    screened: Vec<(String, Sample)>,
    tried: Vec<Tried>,
) {
    climb.best = harness;
    let mended = aim.cause.as_ref().map(|(place, _)| *place);
    for (task, standing) in &mut climb.standings {
        standing.age();
        // The other tasks of the cause count as mended, until a later survey finds otherwise.
        if mended.is_some() && standing.cause == mended {
            (standing.is_failing, standing.cause) = (false, None);
        }
        let won = tried
            .iter()
            .filter(|(other, _)| other == task)
            .flat_map(|(_, samples)| samples.iter().flatten());
        let is_won =
            mean(won.map(|sample| standing.gap(sample))).is_some_and(|gap| gap > LARGE_GAP);
        if is_won || screened.iter().any(|(screened, _)| screened == task) {
            standing.forget();
        }
    }
    let gated = tried.into_iter().flat_map(|(task, samples)| {
        samples.into_iter().flatten().map(move |it| (task.clone(), it))
    });
    screened.into_iter().chain(gated).for_each(|(task, sample)| climb.add(&task, sample));
    let level =
        mean(climb.gating().iter().filter_map(|task| Some(climb.standings.get(task)?.mean)));
    if let Some(level) = level.filter(|level| *level > climb.peak.0 + LEAST_PROGRESS) {
        climb.peak = (level, climb.rounds.len());
    }
}

/// Whether the best harness's lead over the seed is more than the luck that the gates have picked out.
pub async fn beats_seed(ground: &impl Ground, climb: &mut Climb, limits: &Limits) -> Result<bool> {
    // Each gate keeps only what is ahead, which alone adds to the lead.
    if climb.lead.strength() >= SURE_LEAD + (climb.kept().count() as f64).sqrt() {
        return Ok(true);
    }
    let most = if climb.ending == Some(Ending::Cap) { LAST_CHECK / 2 } else { MAX_LAST_CHECKS };
    // Half are the gate's tasks, and the others begin with those that were mended.
    let mended = climb.kept().filter_map(|round| round.task.as_ref());
    let tasks = climb.gate.iter().interleave(mended.chain(&climb.learn).unique());
    let tasks = tasks
        .filter(|task| !climb.faults.contains_key(*task))
        .take(most.min(limits.left(climb) / 2));
    let (tasks, mut gaps) = (Vec::from_iter(tasks.cloned()), Vec::new());
    for batch in tasks.chunks(BATCH / 2) {
        let draws = Vec::from_iter(batch.iter().map(|task| climb.next_draw(task)));
        let pairs = batch.iter().zip(draws).map(async |(task, draw)| {
            let theirs =
                ground.run(task, &climb.seed, LabelKind::Against.numbered(draw), None).await?;
            Ok([
                ground
                    .run(task, &climb.best, LabelKind::Harness.numbered(draw), Some(&theirs))
                    .await?,
                theirs,
            ])
        });
        let pairs = each(pairs).await?;
        climb.book(
            2 * pairs.len(),
            pairs.iter().flatten().flatten().map(|sample| sample.usage).sum(),
        );
        let faults = batch
            .iter()
            .zip(&pairs)
            .filter_map(|(task, pair)| Some((task.clone(), pair.clone().err()?)));
        climb.faults.extend(faults);
        gaps.extend(pairs.iter().flatten().map(|[ours, theirs]| ours.score - theirs.score));
        if Lead::of(gaps.iter().copied()).strength() >= SURE_LEAD {
            return Ok(true);
        }
    }
    // A few tasks can show little, so there it is enough not to lose.
    let needed = if gaps.len() < MAX_LAST_CHECKS / 2 { 0.0 } else { 1.0 };
    Ok(Lead::of(gaps).strength() >= needed)
}
