//! The search for a cheaper harness in a simulated world, of which it knows nothing.

use std::hash::{DefaultHasher, Hash, Hasher};

use futures::executor::block_on;

use super::*;
use crate::base::error::Result;
use crate::gateway::model::{Spend, Tokens};
use crate::rollout::Label;

/// A harness is a letter for each of its sections, which have 100 tokens each.
const SEED: &str = "abcdefghijklmnopqrstuvwxyz0123";
/// The section that each task needs, by its number. A dash stands for none.
const NEEDS: &[u8] = b"ccccmmmvv-";
/// The tokens of a task, beside those of the harness.
const WORK: u64 = 500;

struct Bloated {
    seed: u64,
    /// The chance of a pass without the section that a task needs, and with it.
    chances: [f64; 2],
    /// How many rollouts fit in the time before the verdict.
    time: usize,
}

impl Bloated {
    fn chance(&self, harness: &str, task: usize) -> f64 {
        let need = NEEDS[task % NEEDS.len()];
        self.chances[usize::from(need == b'-' || harness.contains(char::from(need)))]
    }

    fn search(&self) -> Climb {
        let ids = |range: std::ops::Range<usize>| range.map(|id| id.to_string()).collect();
        let climb = Climb {
            learn: ids(0..20),
            gate: ids(20..30),
            seed: SEED.into(),
            best: SEED.into(),
            ..Climb::default()
        };
        let most = Limits::most_for_saving(30);
        let limits = Limits { rounds: None, rollouts: Some(most), window: 1, k: 1 };
        let climb = block_on(save(self, climb, &limits)).unwrap();
        assert!(climb.rollouts <= most);
        climb
    }

    fn tokens(harness: &str) -> u64 {
        WORK + 100 * harness.len() as u64
    }
}

impl Ground for Bloated {
    async fn run(
        &self,
        task: &str,
        harness: &str,
        draw: Label,
        _: Option<&Sample>,
    ) -> Result<Sample> {
        let mut hasher = DefaultHasher::new();
        (task, harness, draw.to_string(), self.seed).hash(&mut hasher);
        let mut rng = fastrand::Rng::with_seed(hasher.finish());
        let input = Self::tokens(harness) * rng.u64(70..130) / 100;
        Ok(Sample {
            score: (rng.f64() < self.chance(harness, task.parse().unwrap())).into(),
            usage: Spend::of_call(Tokens { input, ..Tokens::default() }, None),
            ..Sample::default()
        })
    }

    async fn diagnose(
        &self,
        _: &str,
        _: &[(&str, &Sample)],
        _: &[&Cause],
    ) -> Result<(Vec<Group>, Spend)> {
        unreachable!()
    }

    /// The improver deletes a section blindly.
    async fn edit(&self, aim: &Aim, label: Label, _: &[Probe]) -> Result<Edit> {
        let harness = self
            .without(&aim.start, &[label.number % aim.start.len()])
            .map_err(|_| Decision::NoEdit);
        Ok(Edit {
            label,
            harness,
            notes: String::new(),
            diff: String::new(),
            size: 0,
            usage: Spend::default(),
        })
    }

    fn rebase(&self, _: &str, _: &str, _: &str) -> Result<Option<String>> {
        unreachable!()
    }

    fn size(&self, _: &str) -> Result<usize> {
        unreachable!()
    }

    fn affords_round(&self, _: &Climb) -> bool {
        true
    }

    fn store(&self, _: &Climb) -> Result<()> {
        Ok(())
    }

    fn announce(&self, _: &Round) {}
}

impl Cutting for Bloated {
    fn parts(&self, harness: &str) -> Result<Vec<usize>> {
        Ok(vec![100; harness.len()])
    }

    fn without(&self, harness: &str, parts: &[usize]) -> Result<String> {
        Ok(harness.char_indices().filter(|(at, _)| !parts.contains(at)).map(|(_, it)| it).collect())
    }

    fn names(&self, _: &str, _: &[usize]) -> Result<String> {
        Ok(String::new())
    }

    fn has_time_for(&self, climb: &Climb, rollouts: usize) -> bool {
        climb.rollouts + rollouts <= self.time
    }

    fn note(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn diff(&self, _: &str, _: &str) -> Result<String> {
        Ok(String::new())
    }
}

/// With `--nocapture`, it prints the figures of the docs.
#[test]
#[expect(clippy::print_stdout)]
fn it_halves_the_tokens_of_a_bloated_harness_and_seldom_loses_anything() {
    for (chances, least_halved, most_lost) in
        [([0.0, 1.0], 100, 0), ([0.2, 0.9], 85, 5), ([0.3, 0.8], 50, 20)]
    {
        let (mut halved, mut lost, mut tokens, mut rollouts) = (0, 0, 0, 0);
        for seed in 0..100 {
            let world = Bloated { seed, chances, time: usize::MAX };
            let climb = world.search();
            halved += usize::from(2 * Bloated::tokens(&climb.best) <= Bloated::tokens(SEED));
            lost += usize::from(
                (0..NEEDS.len()).any(|task| world.chance(&climb.best, task) < chances[1]),
            );
            (tokens, rollouts) = (tokens + Bloated::tokens(&climb.best), rollouts + climb.rollouts);
        }
        println!(
            "{chances:?}: halved {halved}, lost {lost}, {}% of the tokens, {} rollouts",
            tokens / Bloated::tokens(SEED),
            rollouts / 100
        );
        assert!(halved >= least_halved && lost <= most_lost);
    }
}

#[test]
fn it_begins_no_round_in_the_verdicts_time_and_keeps_no_cut_that_loses() {
    let search = |time| Bloated { seed: 0, chances: [0.0, 1.0], time }.search();
    let whole = search(usize::MAX);
    let hurried = search(whole.rollouts * 3 / 4);
    assert_eq!(hurried.ending, Some(Ending::Cap));
    assert!(hurried.rounds.len() < whole.rounds.len());
    assert!(whole.best.chars().all(|needed| hurried.best.contains(needed)));
    assert!(search(0).rounds.is_empty());
}
