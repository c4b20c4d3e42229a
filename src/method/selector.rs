//! Asks the selector which of some rollouts is best, without saying where they came from.

use std::cmp::Ordering;

use super::call::{CallLabel, Choice, VoteLabel};
use super::candidate::Observed;
use super::evidence::Evidence;
use super::guard::Guard;
use super::improver::{Answer, Improver, Request};
use super::prompts::{Facts, Role};
use super::recipe::CLOSING_STEPS;
use super::replies;
use crate::base::error::{Error, Result};
use crate::base::store::layout::TaskScope;
use crate::gateway::model::Spend;
use crate::rollout::many::all;
use crate::rollout::{FrozenTask, Rollout};
use crate::runtime::Urgency;

pub struct Selector<'a> {
    pub improver: &'a Improver<'a>,
    pub task: &'a FrozenTask<'a>,
    pub guard: &'a Guard<'a>,
    pub scope: TaskScope,
    pub facts: Facts,
    pub urgency: Urgency,
}

pub struct Vote {
    /// The place of the rollout that it picked and its reason, or why it picked none.
    pub picked: Result<(usize, String), String>,
    pub usage: Spend,
}

impl Vote {
    pub fn place(&self) -> Option<usize> {
        self.picked.as_ref().ok().map(|(place, _)| *place)
    }
}

impl Selector<'_> {
    /// Asks once for each of one or two orders.
    pub async fn vote_in_each(
        &self,
        choice: Choice,
        orders: impl IntoIterator<Item = Vec<&Observed>>,
    ) -> Result<Vec<Vote>> {
        let labels = [false, true].map(|is_second| VoteLabel { choice, is_second });
        all(labels.into_iter().zip(orders).map(|(label, order)| self.vote(label, order))).await
    }

    async fn vote(&self, label: VoteLabel, order: Vec<&Observed>) -> Result<Vote> {
        let ids: Vec<_> = (0..order.len()).map(letters).collect();
        let mut evidence = Evidence::of_task(self.task, self.task.inputs.clone());
        for (id, rollout) in ids.iter().zip(order) {
            evidence.add_anonymous(id, rollout)?;
            evidence.add_check(id, rollout);
        }
        self.guard.check_evidence(&evidence).map_err(Error::failed)?;
        evidence.store(&self.scope.records.join(format!("selection/{label}")))?;
        let request = Request {
            scope: &self.scope,
            label: CallLabel::Vote(label),
            role: Role::Selector,
            task: Some(self.task),
            facts: Facts { ids: ids.clone(), ..self.facts.clone() },
            evidence: &evidence,
            editing: None,
            library: None,
            urgency: self.urgency,
        };
        let mut calls = Vec::new();
        let read = async |answer: Answer| Ok(replies::choice(&answer.reply, &ids));
        let picked = self.improver.consult(request, &mut calls, read).await?;
        if let Err(failure) = &picked {
            self.improver.forget(&calls, failure)?;
        }
        Ok(Vote { picked, usage: calls.iter().map(|call| call.usage).sum() })
    }
}

impl Improver<'_> {
    /// Compares the two rollouts of an evaluation's `repeat`, blind. It is `Greater` if the first is
    /// preferred in both orders. Empty or identical deliverables need no call.
    pub async fn compare(
        &self,
        task: &FrozenTask<'_>,
        repeat: usize,
        rollouts: [&Rollout; 2],
    ) -> Result<Ordering> {
        let [a, b] = &rollouts.map(|rollout| Observed { rollout: rollout.clone(), check: None });
        let delivered = [has_content(a)?, has_content(b)?];
        if delivered != [true, true] || a.delivered_same(b)? {
            return Ok(delivered[0].cmp(&delivered[1]));
        }
        let selector = Selector {
            improver: self,
            task,
            guard: &self.guard(task),
            scope: self.layout.scope(&task.id),
            facts: self.facts_about(task),
            urgency: Urgency { priority: CLOSING_STEPS, steps_left: CLOSING_STEPS },
        };
        let votes = selector.vote_in_each(Choice::Pair(repeat), [vec![a, b], vec![b, a]]).await?;
        let mut wins = 0;
        for (place_of_first, vote) in votes.into_iter().enumerate() {
            wins += usize::from(vote.picked.map_err(Error::failed)?.0 == place_of_first);
        }
        Ok(wins.cmp(&1))
    }
}

pub fn has_content(rollout: &Rollout) -> Result<bool> {
    for name in rollout.result.delivery.deliverables.iter().filter(|_| rollout.delivered()) {
        if !rollout.document(name.as_ref())?.is_blank() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The name of a place in an order: A, B, … Z, AA, AB, …
pub fn letters(position: usize) -> String {
    let before = if position < 26 { String::new() } else { letters(position / 26 - 1) };
    format!("{before}{}", char::from(b'A' + (position % 26) as u8))
}
