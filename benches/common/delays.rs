//! The delay of each job of a run in parallel mode, and the schedules that follow from them.

use std::hash::{DefaultHasher, Hash, Hasher};

const ROLLOUT_MEDIAN: f64 = 3.0;
const IMPROVER_MEDIAN: f64 = 1.5;
const SIGMA: f64 = 0.5;

/// Stages count from 0: the general and the domain proposer of each round, and then the composers.
#[derive(Clone, Copy, Hash)]
pub enum Kind {
    Base(usize),
    Edit(usize),
    Rollout(usize),
    Selection,
    Reflection,
}

#[derive(Clone, Copy)]
pub struct Delays {
    pub domains: usize,
    pub tasks: usize,
    pub k: usize,
}

impl Delays {
    /// In seconds, and the same in every run.
    pub fn of(self, task: &str, kind: Kind) -> f64 {
        let mut hasher = DefaultHasher::new();
        (task, kind).hash(&mut hasher);
        let mut random = fastrand::Rng::with_seed(hasher.finish());
        let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt()
            * (std::f64::consts::TAU * random.f64()).cos();
        (SIGMA * normal).exp()
            * if matches!(kind, Kind::Base(_) | Kind::Rollout(_)) {
                ROLLOUT_MEDIAN
            } else {
                IMPROVER_MEDIAN
            }
    }

    /// A task's delays: base, propose, probe, compose, finals, select and reflect.
    fn steps(self, domain: usize, task: usize) -> [Vec<f64>; 7] {
        let (k, id) = (self.k, format!("d{domain:02}/t{task:04}"));
        let each = |numbers: std::ops::Range<usize>, kind: fn(usize) -> Kind| {
            numbers.map(|number| self.of(&id, kind(number))).collect()
        };
        [
            each(0..k, Kind::Base),
            each(0..2 * k, Kind::Edit),
            each(0..2 * k, Kind::Rollout),
            each(2 * k..3 * k, Kind::Edit),
            each(2 * k..3 * k, Kind::Rollout),
            each(0..usize::from(k > 1), |_| Kind::Selection),
            each(0..1, |_| Kind::Reflection),
        ]
    }

    fn all(self) -> impl Iterator<Item = f64> {
        (0..self.domains * self.tasks)
            .flat_map(move |number| self.steps(number / self.tasks, number % self.tasks))
            .flatten()
    }

    pub fn jobs(self) -> usize {
        self.all().count()
    }

    /// The larger of the critical path and the total work divided by the slots.
    pub fn lower_bound(self, slots: usize) -> f64 {
        let longest = |delays: &[f64]| delays.iter().copied().fold(0.0, f64::max);
        let paired = |edits: &[f64], runs: &[f64]| {
            edits.iter().zip(runs).map(|(edit, run)| edit + run).fold(0.0, f64::max)
        };
        let path = |domain| {
            (0..self.tasks).fold(0.0_f64, |before, task| {
                let [bases, proposals, probes, compositions, finals, selection, reflection] =
                    self.steps(domain, task);
                before.max(longest(&bases))
                    + paired(&proposals, &probes)
                    + paired(&compositions, &finals)
                    + longest(&selection)
                    + longest(&reflection)
            })
        };
        (0..self.domains).map(path).fold(self.all().sum::<f64>() / slots as f64, f64::max)
    }

    /// The Python reference's schedule: a barrier after each step, two items of a step at once, and two improver calls in all.
    /// It gets as many domains at once as the slots allow.
    pub fn reference(self, slots: usize) -> f64 {
        struct Domain {
            steps: Vec<(bool, Vec<f64>)>,
            /// When its two places are free.
            free: [f64; 2],
        }
        let open = |domain: usize, at: f64| {
            let steps = (0..self.tasks).flat_map(|task| {
                self.steps(domain, task)
                    .into_iter()
                    .zip([false, true, false, true, false, true, true])
            });
            Domain {
                steps: steps
                    .filter(|(delays, _)| !delays.is_empty())
                    .map(|(delays, is_call)| (is_call, delays))
                    .collect(),
                free: [at; 2],
            }
        };
        let mut waiting = 0..self.domains;
        let (mut running, mut callers, mut end) = (
            Vec::from_iter(waiting.by_ref().take(slots / 2).map(|domain| open(domain, 0.0))),
            [0.0_f64; 2],
            0.0_f64,
        );
        while let Some(next) =
            (0..running.len()).min_by(|a, b| running[*a].free[0].total_cmp(&running[*b].free[0]))
        {
            let Domain { steps, free } = &mut running[next];
            let (is_call, delays) = &mut steps[0];
            free[0] = free[0].max(if *is_call { callers[0] } else { 0.0 }) + delays.remove(0);
            if *is_call {
                callers[0] = free[0];
                callers.sort_by(f64::total_cmp);
            }
            free.sort_by(f64::total_cmp);
            if delays.is_empty() {
                *free = [free[1]; 2];
                steps.remove(0);
            }
            if steps.is_empty() {
                let at = running.swap_remove(next).free[1];
                end = end.max(at);
                running.extend(waiting.next().map(|domain| open(domain, at)));
            }
        }
        end
    }
}
