//! Fits one request to its model over the tries of an exchange. A change is kept for other
//! requests only once a request with it has been answered.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use super::account::Account;
use super::amendments::{AMENDMENTS, amend};
use super::budget::Budget;
use super::output_limit::{Lowered, OutputLimit};
use super::request::Request;
use crate::base::store::lock::lock;
use crate::gateway::model::Model;
use crate::gateway::model::failure::Failure;

/// What each model, by its name, has been found to need.
#[derive(Default)]
pub(super) struct KnownNeeds(Mutex<HashMap<String, Needs>>);

#[derive(Clone, Default)]
struct Needs {
    /// Positions in `AMENDMENTS`.
    amendments: BTreeSet<usize>,
    limit: Option<OutputLimit>,
}

pub(super) struct Fitting {
    /// The amendments that have changed this request.
    applied: Vec<usize>,
    /// The limit of the job or the user.
    wanted: Option<OutputLimit>,
    /// The limit before the caps lower it.
    limit: Option<OutputLimit>,
    /// A limit that the model asked for whatever the request's size.
    lasting_limit: Option<OutputLimit>,
    lowered: Option<Lowered>,
}

impl Fitting {
    /// Makes the changes that the model is known to need.
    pub fn start(
        request: &mut Request,
        model: &Model,
        known: &KnownNeeds,
        is_capped: bool,
    ) -> Self {
        let needs = lock(&known.0).get(&model.name).cloned().unwrap_or_default();
        let applied =
            needs.amendments.into_iter().filter(|&it| (AMENDMENTS[it].apply)(request)).collect();
        let wanted = OutputLimit::wanted(request.output_limit(model.wire), model);
        let limit = wanted.or(is_capped.then(|| OutputLimit::usual_for(model)));
        let limit = limit.map(|limit| needs.limit.map_or(limit, |known| limit.within(known)));
        Self { applied, wanted, limit, lasting_limit: None, lowered: None }
    }

    /// Sets the output limit for the next try.
    pub fn limit_output(
        &mut self,
        request: &mut Request,
        model: &Model,
        budget: &Budget,
    ) -> Option<Lowered> {
        let limit = self.limit?;
        let sent = match budget.caps.limits_spend() {
            true => limit.fitted(
                request.worst_case(model).input,
                request.thinking_budget(),
                model,
                budget,
            ),
            false => limit,
        };
        if request.output_limit(model.wire) != Some(sent) {
            request.limit_output(model.wire, sent);
        }
        let is_lowered = self.wanted.is_none_or(|wanted| sent.tokens < wanted.tokens);
        self.lowered =
            is_lowered.then_some(Lowered { tokens: sent.tokens, is_for_cap: sent != limit });
        self.lowered
    }

    /// Changes the request as a rejection asks. Says whether there is anything new to try.
    pub fn answer(
        &mut self,
        request: &mut Request,
        model: &Model,
        failure: Failure,
        rejection: &str,
    ) -> bool {
        if !matches!(failure, Failure::BadRequest | Failure::ContextFull) {
            return false;
        }
        if let Some(sent) = request.output_limit(model.wire)
            && let Some(next) = sent.after(rejection)
        {
            // A new name says nothing of the number, and a limit that fits the context depends on the request.
            let tokens = if next.tokens < sent.tokens { next.tokens } else { u64::MAX };
            let learned = OutputLimit { tokens, ..next };
            let before = self.limit;
            self.limit = Some(before.unwrap_or(next).within(learned));
            if failure == Failure::BadRequest {
                self.lasting_limit =
                    Some(self.lasting_limit.map_or(learned, |it| it.within(learned)));
            }
            return self.limit != before;
        }
        let amended =
            (failure == Failure::BadRequest).then(|| amend(request, rejection, &self.applied));
        amended.flatten().inspect(|&position| self.applied.push(position)).is_some()
    }

    /// Keeps the changes after an answer, and notes them in the job's record. Gives the names of new amendments.
    pub fn keep(self, model: &Model, known: &KnownNeeds, account: &Account) -> Vec<&'static str> {
        if let Some(Lowered { tokens, .. }) = self
            .lowered
            .filter(|it| self.wanted.is_some() || it.tokens < OutputLimit::usual_for(model).tokens)
        {
            account.note_change(format!("with an output limit of {tokens} tokens"));
        }
        self.applied.iter().for_each(|&it| account.note_change(AMENDMENTS[it].name.to_owned()));
        let mut known = lock(&known.0);
        let needs = known.entry(model.name.clone()).or_default();
        needs.limit = needs.limit.into_iter().chain(self.lasting_limit).reduce(OutputLimit::within);
        let lasting = self.applied.into_iter().filter(|&it| AMENDMENTS[it].is_lasting);
        lasting.filter(|&it| needs.amendments.insert(it)).map(|it| AMENDMENTS[it].name).collect()
    }
}
