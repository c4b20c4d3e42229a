//! Compares two harnesses on tasks that neither has seen.

use std::collections::BTreeSet;

use super::claim::Claim;
use super::context::Study;
use super::harness::Harness;
use super::sample::Sample;
use super::setup::{Setup, require_judges_price};
use super::verdict::{MadeFor, Verdict};
use super::{evaluation, history};
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::layout::Layout;
use crate::base::{console, text};
use crate::gateway::model::Spend;
use crate::method::recipe::Recipe;
use crate::runtime::Options;
use crate::tasks::choice::TaskFilter;
use crate::tasks::kinship::Kinship;

pub struct Eval<'a> {
    setup: &'a Setup,
    /// The harness under test, then its rival.
    arms: [&'a Harness; 2],
    claim: Claim,
    kinship: Kinship<'a>,
    pub sample: Sample<'a>,
    pub layout: Layout,
}

impl<'a> Eval<'a> {
    /// Picks the tasks, which costs nothing.
    pub fn new(
        setup: &'a Setup,
        (arms, claim): ([&'a Harness; 2], Claim),
        filter: &TaskFilter,
        settings: &Settings,
    ) -> Result<Self> {
        let key = arms.iter().fold(setup.solver.key(), |key, arm| key.with(arm.tree.fingerprint()));
        let key = setup.rival.iter().fold(key, |key, rival| key.with(rival.route.name()));
        let layout = Layout::new(&settings.runs_dir(), setup.identity())
            .for_evaluations(Some(&key.finish()));
        let (candidates, kinship) =
            (filter.candidates(setup.bench.as_ref())?, Kinship::of(setup.bench.as_ref())?);
        let mut sample = Sample::of(&candidates, &kinship, arms, filter);
        if !claim.is_of_revisions {
            warn_of_doubts(arms[0], &sample, settings);
        }
        if arms[0].tree == arms[1].tree && setup.rival.is_none() {
            sample.tasks.clear();
        }
        Ok(Self { setup, arms, claim, kinship, sample, layout })
    }

    /// Whether the two harnesses are the same, so that nothing will run.
    pub fn is_needless(&self) -> bool {
        self.sample.tasks.is_empty()
    }

    /// Gives the stored verdict, and what this command has spent on it. With `made_for`, a recommended verdict says how to apply the harness.
    pub async fn run(
        self,
        (repeats, made_for): (usize, Option<MadeFor>),
        settings: &Settings,
        options: Options,
    ) -> Result<(Verdict, Spend)> {
        if self.is_needless() {
            let verdict = Verdict::of_identical(self.claim);
            return Ok((history::keep(verdict, &self.layout)?, Spend::default()));
        }
        let Self { setup, arms, claim, kinship, sample, layout } = self;
        require_judges_price(setup.judge.as_ref(), setup.bench.as_ref(), &options.caps)?;
        let study = Study::open(setup, &layout, settings, options).await?;
        study.rollouts().clear_containers().await?;
        for arm in arms {
            study.rollouts().require_valid(&arm.tree, &arm.name(settings)).await?;
        }
        let evaluation =
            evaluation::evaluate(&study, &Recipe::default(), arms, sample, repeats).await;
        let mut verdict = Verdict::of(evaluation, (arms, claim), (&study, &kinship), settings)?;
        verdict.made_for = made_for.filter(|_| verdict.recommended);
        Ok((history::keep(verdict, &layout)?, study.runtime.spent()))
    }
}

/// A harness's record knows tasks by their contents, so it cannot vouch for an edited task.
fn warn_of_doubts(harness: &Harness, sample: &Sample, settings: &Settings) {
    let (name, sources) =
        (harness.name(settings), BTreeSet::from_iter(harness.ancestry.learned.tasks.values()));
    let ids = sample.tasks.iter().map(|task| &task.id);
    let namesakes: Vec<_> = ids.filter(|id| sample.held_out && sources.contains(id)).collect();
    if sources.is_empty() {
        console::warn(format!(
            "`{name}` has no record of tasks that it came from, so all count as held out"
        ));
    } else if !namesakes.is_empty() {
        console::warn(format!(
            "these count as held out since they have changed, but `{name}` came from tasks of the same ids: {}",
            text::some_names(&namesakes)
        ));
    }
}
