//! A task outside the loop: plain rollouts of it, and a blind comparison of two.

use std::cmp::Ordering;

use super::Lab;
use super::library::View;
use super::rollout::Rollout;
use super::select::{self, Entrant};
use super::task::Case;
use super::trial::Trial;
use crate::bench::{Inputs, Task};
use crate::error::Result;
use crate::harness::Tree;
use crate::store::layout::Mode;

pub struct Plain<'a>(Case<'a>);

impl<'a> Plain<'a> {
    pub fn new(lab: &'a Lab<'a>, task: &'a Task, inputs: &'a Inputs) -> Self {
        Self(Case::bare(lab, task, inputs))
    }

    pub async fn roll_out(&self, label: &str, tree: &Tree) -> Result<Rollout> {
        self.0.roll_out(Mode::Parallel, label, tree, 1).await
    }

    /// One that refining this task will find done.
    pub async fn roll_out_base(&self, number: usize) -> Result<Rollout> {
        Ok(self.0.roll_out_base(number..=number, 1).await?.remove(0))
    }

    /// `Greater` if the selector prefers the first in both orders.
    pub async fn compare(&self, name: &str, rollouts: [&Rollout; 2]) -> Result<Ordering> {
        let trial = Trial { case: &self.0, mode: Mode::Parallel, bases: &[], view: &View::none() };
        select::compare(
            &trial,
            name,
            rollouts.map(|rollout| Entrant::base(rollout, self.0.lab.base)),
        )
        .await
    }
}
