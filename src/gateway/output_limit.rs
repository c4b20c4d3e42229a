//! Chooses a request's output limit: within the user's setting, what the model takes, and what the caps allow.

use std::iter::successors;

use super::budget::{Budget, WorstCase};
use crate::base::text::pattern;
use crate::gateway::model::Model;

/// The output limit of one reply under a cap, if neither the request nor the user states one.
pub const USUAL_OUTPUT_LIMIT: u64 = 32_000;
const LEAST_AFTER_REJECTION: u64 = 256;
const LEAST_UNDER_CAP: u64 = 2_000;
/// A cap should pay for this many of the longest replies.
const REPLIES_IN_CAP: f64 = 4.0;

pattern!(
    ABOUT_LIMIT,
    r"(?i)max_?(output_?|completion_?|new_?)?tokens|in the (completion|output)|output tokens"
);
pattern!(
    TOO_HIGH,
    r"(?i)too (large|high|big|many|long)|exceed|greater|larger|maximum|at most|less than|above|range|between|[<>]"
);
pattern!(WANTS_NEW_NAME, r"(?i)use .?max_completion_tokens");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct OutputLimit {
    pub tokens: u64,
    /// Whether to send `max_completion_tokens`. Some servers ignore that name, and some reject `max_tokens`.
    pub by_new_name: bool,
}

/// A limit that the gateway set below what the job and the user asked for.
#[derive(Clone, Copy)]
pub(super) struct Lowered {
    pub tokens: u64,
    pub is_for_cap: bool,
}

impl OutputLimit {
    pub fn usual_for(model: &Model) -> Self {
        let bounds = [model.context().map(|it| it / 4), model.abilities.map(|it| it.output)];
        let usual = bounds.into_iter().flatten().map(u64::from).fold(USUAL_OUTPUT_LIMIT, u64::min);
        Self { tokens: model.output_tokens.map_or(usual, u64::from), by_new_name: false }
    }

    /// The limit that a job asked for, within the user's setting.
    pub fn wanted(asked: Option<Self>, model: &Model) -> Option<Self> {
        let set = model.output_tokens.map(|_| Self::usual_for(model));
        asked.map(|asked| set.map_or(asked, |set| asked.within(set))).or(set)
    }

    pub fn within(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.min(other.tokens),
            by_new_name: self.by_new_name || other.by_new_name,
        }
    }

    /// Halves the limit until a call with this much `input` fits in what is left of the caps.
    /// It stays above a fixed budget for `thinking`, since less thinking would change the result unseen.
    pub fn fitted(self, input: u64, thinking: Option<u64>, model: &Model, budget: &Budget) -> Self {
        let cost = |input, output| WorstCase::new(input, output, model.price.as_ref()).amount();
        let fits = |tokens: u64| {
            let is_modest = || budget.caps.allow(cost(0, tokens).times(REPLIES_IN_CAP));
            budget.has_room_for(cost(input, tokens))
                && (model.output_tokens.is_some() || is_modest())
        };
        let least = thinking.map_or(0, |tokens| tokens.saturating_add(1)).max(LEAST_UNDER_CAP);
        let mut halves = successors(Some(self.tokens), |tokens| Some(tokens / 2));
        let tokens = halves.find(|&tokens| tokens / 2 < least || fits(tokens));
        Self { tokens: tokens.unwrap_or(self.tokens), ..self }
    }

    /// The limit to try next, if the rejection is about this one. The agent must not be blamed for it.
    pub fn after(self, rejection: &str) -> Option<Self> {
        if WANTS_NEW_NAME.is_match(rejection) && !self.by_new_name {
            return Some(Self { by_new_name: true, ..self });
        }
        let (tokens, is_too_high) =
            (self.tokens / 2, ABOUT_LIMIT.is_match(rejection) && TOO_HIGH.is_match(rejection));
        (is_too_high && tokens >= LEAST_AFTER_REJECTION).then_some(Self { tokens, ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::request::tests::model;

    #[test]
    fn our_own_limit_gives_way_to_each_providers_wording() {
        let first = OutputLimit::usual_for(&model("ollama/m"));
        for rejection in [
            "max_tokens is too large: 32000",
            "a maxOutputTokens value of 32000 but the supported range is from 1",
            "maximum context length is 8192 (200 in the messages, 32000 in the completion)",
        ] {
            assert_eq!(first.after(rejection), Some(OutputLimit { tokens: 16_000, ..first }));
        }
        let renamed = "'max_tokens' is not supported. Use 'max_completion_tokens' instead.";
        assert!(first.after(renamed).unwrap().by_new_name);
        assert_eq!(first.after("prompt is too long"), None);
        assert_eq!(first.after("cannot be processed (max_tokens=32000)"), None);
    }
}
