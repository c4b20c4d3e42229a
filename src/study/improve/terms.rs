//! What the user has asked of `improve`, beside the caps.

use serde::Serialize;

use super::budget_shares::{self, Shares};
use crate::base::error::{Error, Kind, Result};
use crate::gateway::budget::Caps;
use crate::study::claim::Claim;

#[derive(Clone, Copy, Serialize)]
pub struct Terms {
    pub claim: Claim,
    pub repeats: usize,
    /// What a rollout of the rival arm is likely to cost, in rollouts of the solver.
    #[serde(skip)]
    pub rivals_price: f64,
    pub rounds: Option<usize>,
    pub max_rollouts: Option<usize>,
}

impl Terms {
    /// Tells a later command whether anything has changed.
    pub fn with_caps(&self, caps: Caps) -> String {
        serde_json::json!([caps.usd, caps.tokens, self]).to_string()
    }

    /// How `--max-rollouts` is shared out, if it is given.
    pub fn shares(&self, sealed: usize, k: usize) -> Result<Option<Shares>> {
        let share = |most: usize| {
            budget_shares::of_count(
                most as f64,
                sealed,
                (2 * self.repeats) as f64,
                (2 * k + 2) as f64,
            )
        };
        self.max_rollouts.map(share).transpose().map_err(|needed| {
            Error::new(Kind::Usage, "--max-rollouts is too low for one round and a verdict")
                .hint(format!("give at least {needed}"))
        })
    }
}
