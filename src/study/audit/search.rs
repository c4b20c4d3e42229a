//! Finds the parts that help or harm, by tests that each speak of all parts at once.
//!
//! A test tosses a coin for each part, which splits them into two groups, and runs one task once without
//! each group. A part that does nothing is as likely to be missing from the better rollout as from the
//! worse, whatever the other parts do and however the task was chosen. So a bet on either side is fair.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::base::stats::{LEVEL, betting};

/// How many tests are run side by side. It is fixed, so that the result does not depend on `--jobs`.
const BATCH: usize = 4;
/// A smaller difference between two scores is a tie.
const TIE: f64 = 1e-6;
/// A part with so much evidence is a suspect.
const SUSPECT: f64 = 1.2;
/// A part with so much evidence keeps the search going.
const PROMISING: f64 = 20.0;
/// After a finding, the search ends when so many tests have brought no other.
const PATIENCE: usize = 48;

/// How a part's tests have ended.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub better_without: usize,
    pub better_with: usize,
    pub ties: usize,
}

impl Tally {
    /// The evidence that the part matters, in the direction in which its tests lean.
    fn evidence(&self) -> f64 {
        let (less, more) =
            (self.better_without.min(self.better_with), self.better_without.max(self.better_with));
        betting::of_signs(more, less)
    }

    /// Above zero if the agent has more often done better without the part.
    fn harm(&self) -> f64 {
        self.better_without as f64 - self.better_with as f64
    }

    fn add(&mut self, gain_without: f64) {
        *match gain_without {
            gain if gain > TIE => &mut self.better_without,
            gain if gain < -TIE => &mut self.better_with,
            _ => &mut self.ties,
        } += 1;
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Batch {
    pub tests: Vec<Test>,
    /// Whether its tasks were taken in turn, and not chosen for a suspect.
    is_in_turn: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Test {
    pub task: usize,
    /// The parts that each of the two rollouts goes without.
    pub left_out: [Vec<usize>; 2],
}

#[derive(Clone, Default)]
pub struct Record {
    pub tally: Tally,
    /// Whether it harms, once it has been shown to matter.
    pub is_harmful: Option<bool>,
    by_task: Vec<Tally>,
    /// Its tests on tasks that were taken in turn.
    in_turn: Tally,
}

pub struct Search {
    pub parts: Vec<Record>,
    /// How many tests have been handed out.
    pub tests: usize,
    tasks: usize,
    batches: usize,
    next_task: usize,
    is_in_turn: bool,
    last_finding: Option<usize>,
    rng: fastrand::Rng,
}

impl Search {
    pub fn new(parts: usize, tasks: usize, seed: u64) -> Self {
        Self {
            parts: vec![
                Record { by_task: vec![Tally::default(); tasks], ..Record::default() };
                parts
            ],
            tests: 0,
            tasks,
            batches: 0,
            next_task: 0,
            is_in_turn: true,
            last_finding: None,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// The next tests, within `most` in all. Every other batch looks where the likeliest suspect has mattered.
    pub fn plan(&mut self, most: usize) -> Batch {
        let evidence = Vec::from_iter(self.parts.iter().map(|part| part.tally.evidence()));
        let mut open =
            Vec::from_iter(self.parts.iter().positions(|part| part.is_harmful.is_none()));
        let lead = open.iter().copied().max_by(|a, b| evidence[*a].total_cmp(&evidence[*b]));
        let is_quiet =
            self.last_finding.is_some_and(|at| self.tests - at >= PATIENCE.max(2 * self.tasks));
        let Some(lead) = lead.filter(|lead| !is_quiet || evidence[*lead] >= PROMISING) else {
            return Batch::default();
        };
        // Harm is what a user acts on, so its likeliest suspect goes first two times in three.
        let may_harm = |it: &usize| self.parts[*it].tally.harm() > 0.0 && evidence[*it] >= SUSPECT;
        let harming = open
            .iter()
            .copied()
            .filter(may_harm)
            .max_by(|a, b| evidence[*a].total_cmp(&evidence[*b]));
        let lead = harming.filter(|_| self.batches % 6 != 5).unwrap_or(lead);
        let mut tasks =
            Vec::from_iter((0..self.tasks).map(|it| (self.next_task + it) % self.tasks));
        let is_in_turn = self.batches.is_multiple_of(2) || evidence[lead] < SUSPECT;
        if !is_in_turn {
            let suspect = &self.parts[lead];
            let promise = |task: &usize| {
                let tally = suspect.by_task[*task];
                let tests = tally.better_without + tally.better_with + tally.ties;
                (tally.harm() * suspect.tally.harm().signum() + 0.3) / (tests + 1) as f64
            };
            tasks.sort_by(|a, b| promise(b).total_cmp(&promise(a)));
            // Leaving out a part that helps could hide what the suspect does.
            open.retain(|it| {
                *it == lead || evidence[*it] < SUSPECT || self.parts[*it].tally.harm() > 0.0
            });
        }
        tasks.truncate(BATCH.min(most.saturating_sub(self.tests)));
        let harmful =
            Vec::from_iter(self.parts.iter().positions(|part| part.is_harmful == Some(true)));
        let test = |task: usize| {
            let mut left_out = [harmful.clone(), harmful.clone()];
            open.iter().for_each(|part| left_out[usize::from(self.rng.bool())].push(*part));
            Test { task, left_out }
        };
        Batch { tests: tasks.into_iter().map(test).collect(), is_in_turn }
    }

    /// Hands out a batch, which this command or an earlier one has planned.
    pub fn begin(&mut self, batch: &Batch) {
        (self.batches, self.tests) = (self.batches + 1, self.tests + batch.tests.len());
        self.next_task += if batch.is_in_turn { batch.tests.len() } else { 0 };
        self.is_in_turn = batch.is_in_turn;
    }

    /// Takes in the scores of a test of the latest batch.
    pub fn add(&mut self, test: &Test, scores: [f64; 2]) {
        // Each part has two chances of a false finding, and all of them share the level.
        let needed = 2.0 * self.parts.len() as f64 / LEVEL;
        for (arm, left_out) in test.left_out.iter().enumerate() {
            for place in left_out {
                let (part, gain) = (&mut self.parts[*place], scores[arm] - scores[1 - arm]);
                if part.is_harmful.is_some() || test.left_out[1 - arm].contains(place) {
                    continue;
                }
                part.tally.add(gain);
                part.by_task[test.task].add(gain);
                if self.is_in_turn {
                    part.in_turn.add(gain);
                }
                // A part that harms on the chosen tasks may help on the others.
                if gain.abs() > TIE
                    && part.tally.evidence() >= needed
                    && part.tally.harm() * part.in_turn.harm() > 0.0
                {
                    (part.is_harmful, self.last_finding) =
                        (Some(part.tally.harm() > 0.0), Some(self.tests));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The chance of a pass on a task, given which parts are there. Part 0 harms, and parts 1 to 3 may help.
    type World = fn(&dyn Fn(usize) -> bool, usize) -> f64;

    /// With `--nocapture`, it prints the figures of the docs.
    #[test]
    #[expect(clippy::print_stdout)]
    fn it_finds_the_harmful_part_with_half_the_rollouts_of_leaving_out_each_and_seldom_names_another()
     {
        const TASKS: usize = 24;
        let worlds: [(&str, World, usize); 4] = [
            ("80 to 30 everywhere", |has, _| if has(0) { 0.3 } else { 0.8 }, 95),
            (
                "90 to 15 on a third",
                |has, task| if has(0) && task % 3 == 0 { 0.15 } else { 0.9 },
                80,
            ),
            (
                "among three helpful",
                |has, task| {
                    [0.2, 0.9][usize::from(has(1 + task % 3))] * if has(0) { 0.4 } else { 1.0 }
                },
                65,
            ),
            ("90 to 60 everywhere", |has, _| if has(0) { 0.6 } else { 0.9 }, 50),
        ];
        for ((name, chance, least), parts) in worlds.into_iter().cartesian_product([12, 40]) {
            let (mut found, mut misnamed, mut rollouts) = (0, 0, 0);
            for seed in 0..100 {
                let (mut search, mut rng) =
                    (Search::new(parts, TASKS, seed), fastrand::Rng::with_seed(!seed));
                loop {
                    let batch = search.plan(((parts + 1) * TASKS / 4).min(200));
                    search.begin(&batch);
                    let tests = batch.tests;
                    for test in &tests {
                        let passes = |out: &Vec<usize>| {
                            f64::from(rng.f64() < chance(&|part| !out.contains(&part), test.task))
                        };
                        search.add(test, test.left_out.each_ref().map(passes));
                    }
                    if tests.is_empty() {
                        break;
                    }
                }
                let may_help = |part: usize| name.contains("helpful") && part <= 3;
                let mut others = search.parts.iter().enumerate().skip(1);
                found += usize::from(search.parts[0].is_harmful == Some(true));
                misnamed += usize::from(others.any(|(place, it)| {
                    it.is_harmful.is_some_and(|harms| harms || !may_help(place))
                }));
                rollouts += 2 * search.tests;
            }
            println!(
                "{name}, {parts} parts: found {found}, another named {misnamed}, {} rollouts",
                rollouts / 100
            );
            assert!(found >= least && misnamed <= 5);
        }
    }
}
