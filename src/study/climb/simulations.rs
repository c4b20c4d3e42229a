//! The search in simulated worlds, of which it knows nothing.

use std::cell::{Cell, RefCell};

use futures::executor::block_on;
use itertools::Itertools;

use super::*;
use crate::base::error::{Error, Kind, Result};
use crate::base::stats::{Conclusion, Paired, betting, mean};
use crate::base::store::hash::Key;
use crate::gateway::model::Spend;
use crate::rollout::{Label, LabelKind};

/// A harness is a list of words: `f3` mends cause 3, and `h` does harm.
#[derive(Default)]
struct World {
    seed: u64,
    /// The cause of each task is its number's place in this list, which is repeated.
    causes: &'static [usize],
    /// The chance of a pass without the mending word, and with it.
    chances: [f64; 2],
    useful: f64,
    harmful: f64,
    names_causes: bool,
    rollouts: Cell<usize>,
    /// The run is interrupted once so many rollouts have been asked for.
    stops_at: Cell<Option<usize>>,
    stored: RefCell<String>,
}

impl World {
    fn ordinary(seed: u64) -> Self {
        let causes = &[0, 1, 0, 2, 0, 1, 3, 0, 1, 2, 4];
        Self {
            seed,
            causes,
            chances: [0.2, 0.9],
            useful: 0.56,
            harmful: 0.17,
            names_causes: seed.is_multiple_of(2),
            ..Self::default()
        }
    }

    fn coin(&self, parts: &[&str]) -> f64 {
        let hash = Key::of(parts).with(self.seed.to_string()).finish();
        u64::from_str_radix(&hash, 16).unwrap() as f64 / u64::MAX as f64
    }

    fn cause(&self, task: &str) -> usize {
        self.causes[task.parse::<usize>().unwrap() % self.causes.len()]
    }

    fn chance(&self, harness: &str, cause: usize) -> f64 {
        let is_mended = harness.split(' ').contains(&&*format!("f{cause}"));
        self.chances[usize::from(is_mended)] * 0.8_f64.powi(harness.matches('h').count() as i32)
    }

    fn worth(&self, harness: &str) -> f64 {
        100.0 * mean(self.causes.iter().map(|cause| self.chance(harness, *cause))).unwrap()
    }

    fn passes(&self, task: &str, harness: &str, draw: &str) -> f64 {
        (self.coin(&[task, harness, draw]) < self.chance(harness, self.cause(task))).into()
    }

    fn fresh_climb() -> Climb {
        let ids = |range: std::ops::Range<usize>| range.map(|id| id.to_string()).collect();
        Climb { learn: ids(0..40), gate: ids(40..60), ..Climb::default() }
    }

    /// Gives the climb as it ends, with the harness that comes of it.
    fn search(&self, mut state: Climb, limits: Limits) -> Result<(Climb, String)> {
        block_on(climb(self, &mut state, &limits))?;
        block_on(conclude(self, &mut state, &limits))?;
        let harness = state.result().unwrap_or_default().to_owned();
        Ok((state, harness))
    }
}

impl Ground for World {
    async fn run(
        &self,
        task: &str,
        harness: &str,
        draw: Label,
        _: Option<&Sample>,
    ) -> Result<Sample> {
        if self.stops_at.get().is_some_and(|at| self.rollouts.get() >= at) {
            return Err(Error::new(Kind::Interrupted, ""));
        }
        self.rollouts.update(|count| count + 1);
        Ok(Sample {
            harness: harness.into(),
            score: self.passes(task, harness, &draw.to_string()),
            ..Sample::default()
        })
    }

    async fn diagnose(
        &self,
        _: &str,
        failures: &[(&str, &Sample)],
        _: &[&Cause],
    ) -> Result<(Vec<Group>, Spend)> {
        let group = |(task, _): &(&str, &Sample)| Group {
            name: self.cause(task).to_string(),
            promise: 3,
            tasks: vec![task.to_string()],
        };
        Ok((failures.iter().filter(|_| self.names_causes).map(group).collect(), Spend::default()))
    }

    async fn edit(&self, aim: &Aim, label: Label, _: &[Probe]) -> Result<Edit> {
        let coin = |what: &str| self.coin(&[what, &label.to_string()]);
        let harness = match label.kind {
            LabelKind::Cut => aim.start.split(' ').filter(|word| coin(word) > 0.3).join(" "),
            _ => {
                let kind = if coin("use") < self.useful { "f" } else { "n" };
                let harm = if coin("harm") < self.harmful { " h" } else { "" };
                format!("{} {kind}{}{harm}", aim.start, self.cause(&aim.targets[0].task))
            }
        };
        // Length does not give harm away.
        let size = (100.0 * coin("size")) as usize;
        Ok(Edit {
            label,
            harness: Ok(harness),
            notes: String::new(),
            diff: String::new(),
            size,
            usage: Spend::default(),
        })
    }

    fn rebase(&self, start: &str, edited: &str, onto: &str) -> Result<Option<String>> {
        Ok(if start == onto {
            Some(edited.into())
        } else {
            edited.strip_prefix(start).map(|added| format!("{onto}{added}"))
        })
    }

    fn size(&self, harness: &str) -> Result<usize> {
        Ok(harness.len())
    }

    fn affords_round(&self, _: &Climb) -> bool {
        true
    }

    fn store(&self, climb: &Climb) -> Result<()> {
        if self.stops_at.get().is_some() {
            self.stored.replace(serde_json::to_string(climb).unwrap());
        }
        Ok(())
    }

    fn announce(&self, _: &Round) {}
}

fn limits(rollouts: usize) -> Limits {
    Limits { rounds: None, rollouts: Some(rollouts), window: 4, k: 1 }
}

#[test]
fn it_climbs_within_its_rollouts_and_seldom_ends_below_the_seed() {
    for (rollouts, least_mean) in [(30, 30.0), (105, 65.0), (210, 70.0)] {
        let worths = Vec::from_iter((0..100).map(|seed| {
            let world = World::ordinary(seed);
            let (climb, harness) = world.search(World::fresh_climb(), limits(rollouts)).unwrap();
            assert!(world.rollouts.get() <= rollouts && world.rollouts.get() == climb.rollouts);
            world.worth(&harness)
        }));
        let (mean, below) = (
            mean(worths.iter().copied()).unwrap(),
            worths.iter().filter(|it| **it < 19.99).count(),
        );

        assert!(
            mean >= least_mean && below <= 5,
            "{mean} at {rollouts}, and {below} below the seed"
        );
    }
}

#[test]
fn a_strong_seed_is_seldom_replaced_by_a_worse_harness() {
    for rollouts in [105, 210] {
        let is_below = |seed: &u64| {
            let world = World { chances: [0.7, 0.95], useful: 0.45, ..World::ordinary(*seed) };
            let (_, harness) = world.search(World::fresh_climb(), limits(rollouts)).unwrap();
            world.worth(&harness) < 69.99
        };
        let below = (0..400).filter(is_below).count();
        assert!(below <= 20, "{below} below the seed at {rollouts}");
    }
}

#[test]
fn where_no_edit_can_help_few_runs_end_in_better_and_all_stop_by_themselves() {
    let (mut better, mut below) = (0, 0);
    for seed in 0..400 {
        let world = World { chances: [0.5, 0.5], ..World::ordinary(seed) };
        let (climb, harness) = world.search(World::fresh_climb(), limits(100_000)).unwrap();
        assert!(climb.rollouts < 1_500, "{}", climb.rollouts);
        below += usize::from(world.worth(&harness) < 50.0);
        let gap = |task: usize| {
            world.passes(&task.to_string(), &harness, "a")
                - world.passes(&task.to_string(), "", "b")
        };
        let gaps = Vec::from_iter((60..120).map(gap));
        let paired =
            Paired::of_sequence(&gaps[..betting::stop(&gaps).unwrap_or(gaps.len())]).unwrap();
        better += usize::from(!harness.is_empty() && paired.verdict == Conclusion::Better);
    }
    assert!(better <= 20 && below <= 20, "{better} better, and {below} below the seed");
}

#[test]
fn with_no_limit_it_takes_at_most_four_rollouts_for_a_task() {
    for tasks in 1..30 {
        let (world, mut climb) = (World::ordinary(tasks as u64), World::fresh_climb());
        climb.learn.truncate(tasks - tasks / 3);
        climb.gate.truncate(tasks / 3);
        world.search(climb, Limits { rollouts: None, ..limits(0) }).unwrap();
        assert!(world.rollouts.get() <= 4 * tasks);
    }
}

#[test]
fn a_climb_that_is_stopped_anywhere_ends_as_one_that_is_not() {
    for seed in 0..20 {
        let (whole, _) = World::ordinary(seed).search(World::fresh_climb(), limits(200)).unwrap();
        let world = World::ordinary(seed);
        world.stops_at.set(Some(whole.rollouts * seed as usize / 20));
        assert!(world.search(World::fresh_climb(), limits(200)).is_err());
        world.stops_at.set(None);
        let stored = serde_json::from_str(&world.stored.take()).unwrap_or(World::fresh_climb());
        let (resumed, _) = world.search(stored, limits(200)).unwrap();
        assert_eq!(
            serde_json::json!([resumed.rounds, resumed.best]),
            serde_json::json!([whole.rounds, whole.best])
        );
    }
}

#[test]
fn gates_are_short_only_where_the_seed_is_weak_and_rollouts_are_few() {
    let shortest_gate = |chances, rollouts| {
        let climbs = (0..10).map(|seed| {
            let world = World { chances, ..World::ordinary(seed) };
            world.search(World::fresh_climb(), limits(rollouts)).unwrap().0
        });
        // The last gates may be cut short by the limit.
        let first_gates = climbs.filter_map(|climb| climb.rounds.iter().find_map(|it| it.gate));
        first_gates.map(|gate| gate.tasks).min().unwrap()
    };
    assert_eq!(shortest_gate([0.1, 0.9], 200), 3);
    assert_eq!(shortest_gate([0.1, 0.9], 400), 8);
    assert_eq!(shortest_gate([0.8, 1.0], 200), 8);
}
