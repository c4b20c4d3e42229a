//! One task of a run: its rollouts, and how urgent its jobs are.

use std::ops::RangeInclusive;

use super::candidate::{Observed, check_page};
use super::context::RunContext;
use super::guard::Guard;
use super::prompts::Facts;
use super::recipe::chain_length;

use crate::base::error::Result;
use crate::base::store::files;
use crate::base::store::layout::Mode;
use crate::formats::harness::Tree;
use crate::rollout::many::all;
use crate::rollout::{Draw, FrozenTask, Rollout};
use crate::runtime::Urgency;

pub struct TaskRun<'a> {
    pub context: &'a RunContext<'a>,
    pub task: &'a FrozenTask<'a>,
    pub guard: Guard<'a>,
    /// The length of the longest chain of tasks that waits for this one.
    pub followers: usize,
}

impl<'a> TaskRun<'a> {
    pub fn new(context: &'a RunContext<'a>, task: &'a FrozenTask<'a>, followers: usize) -> Self {
        Self { context, task, guard: context.improver.guard(task), followers }
    }

    /// The longest chain of this task's jobs after its base rollouts.
    pub fn chain_length(&self) -> usize {
        let lengths = self.context.modes.iter().map(|mode| chain_length(*mode, self.context.k()));
        lengths.max().unwrap_or(0)
    }

    pub fn urgency(&self, steps_left: usize) -> Urgency {
        Urgency { priority: self.followers * self.chain_length() + steps_left, steps_left }
    }

    pub fn facts(&self, mode: Mode, bases: &[Observed]) -> Facts {
        Facts {
            sequential: mode == Mode::Sequential,
            bases: bases.iter().map(|base| base.label().to_string()).collect(),
            ..self.context.improver.facts_about(self.task)
        }
    }

    pub async fn run_seed(
        &self,
        numbers: RangeInclusive<usize>,
        steps_left: usize,
    ) -> Result<Vec<Observed>> {
        let RunContext { layout, seed, .. } = self.context;
        let draws = numbers.map(|number| Draw {
            urgency: self.urgency(steps_left),
            ..Draw::base(layout, &self.task.id, number)
        });
        all(draws.map(|draw| self.run(Mode::Parallel, seed, draw))).await
    }

    pub async fn run(&self, mode: Mode, harness: &Tree, draw: Draw) -> Result<Observed> {
        let rollout = self.context.rollouts.run(self.task, harness, &draw).await?;
        let check = match self.context.recipe.shows_check(self.task) {
            true => self.check(mode, &draw, &rollout).await?,
            false => None,
        };
        Ok(Observed { rollout, check })
    }

    /// Gives the page with the check's result. It is stored, since the keys of paid calls depend
    /// on it and the check may change later.
    async fn check(&self, mode: Mode, draw: &Draw, rollout: &Rollout) -> Result<Option<String>> {
        let dir = self.context.layout.scope_in(mode, &self.task.id).records.join("check_results");
        let path = dir.join(format!("{}.json", files::name_of(&rollout.dir)));
        if let Some(page) = files::read_json(&path)? {
            return Ok(page);
        }
        let score = self.context.judge.score(self.task, draw, rollout).await?;
        let page = Some(check_page(&score));
        files::write_json(&path, &page).map(|()| page)
    }
}
