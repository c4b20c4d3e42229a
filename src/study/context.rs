//! What every study is given: the command's one runtime, and the means to run, score and refine.

use std::rc::Rc;

use super::judging::rows;
use super::setup::Setup;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::layout::{Layout, Mode};
use crate::judge::{Grader, Judge};
use crate::method::config::Config;
use crate::method::recipe::Recipe;
use crate::method::{Improver, RunContext};
use crate::rollout::{Presentation, Runner};
use crate::runtime::{Options, Runtime};
use crate::tasks::choice::Chosen;

#[derive(Clone)]
pub struct Study<'a> {
    pub setup: &'a Setup,
    pub layout: &'a Layout,
    pub runtime: Rc<Runtime>,
    presentation: Presentation,
}

impl<'a> Study<'a> {
    /// Opens the runtime, which stays open until this and all its clones are dropped.
    pub async fn open(
        setup: &'a Setup,
        layout: &'a Layout,
        settings: &Settings,
        mut options: Options,
    ) -> Result<Self> {
        layout.keep_out_of_git()?;
        let presentation = Presentation::of(layout)?;
        presentation.keep_network(&mut options.policy);
        let runtime = Rc::new(Runtime::open(layout, settings, options).await?);
        Ok(Self { setup, layout, runtime, presentation })
    }

    /// The same study, on the same bill, with its jobs and records in another place.
    pub fn within(&self, layout: &'a Layout) -> Self {
        Self { layout, ..self.clone() }
    }

    pub fn rollouts(&self) -> Runner<'_> {
        Runner {
            runtime: &self.runtime,
            layout: self.layout,
            bench: self.setup.bench.as_ref(),
            solver: &self.setup.solver,
            presentation: self.presentation,
            engine: self.setup.engine.as_ref(),
            grader: self.setup.grader(),
            python: self.setup.python.as_deref(),
        }
    }

    pub fn judge(&self) -> Judge<'_> {
        let (model, python) = (self.setup.judge.as_ref(), self.setup.python.as_deref());
        Judge {
            runtime: &self.runtime,
            grader: Grader { layout: self.layout, model, python, batch: 1 },
        }
    }

    pub fn improver<'s>(&'s self, recipe: &'s Recipe) -> Improver<'s> {
        let worker = self.setup.improver.as_ref();
        Improver {
            runtime: &self.runtime,
            layout: self.layout,
            bench: self.setup.bench.as_ref(),
            worker: worker.expect("a command that refines sets up an improver"),
            seed: &self.setup.seed.tree,
            recipe,
        }
    }

    pub fn refining<'s>(&'s self, recipe: &'s Recipe, modes: &'s [Mode]) -> RunContext<'s> {
        RunContext {
            runtime: &self.runtime,
            layout: self.layout,
            seed: &self.setup.seed.tree,
            recipe,
            modes,
            has_control: false,
            sealed: &[],
            rollouts: self.rollouts(),
            improver: self.improver(recipe),
            judge: self.judge(),
        }
    }

    /// Records the run's settings, and makes sure that its seed loads.
    pub async fn begin_run(&self, context: &RunContext<'_>, chosen: Chosen) -> Result<Config> {
        // Ratings of two judges do not compare, so the judge that has rated stays on record.
        let is_rated = rows::has_ratings(self.layout)?;
        let judge = self.setup.judge.as_ref().filter(|_| !is_rated);
        let config = Config::record(context, chosen, &self.setup.seed.ancestry, judge)?;
        context.rollouts.clear_containers().await?;
        context.rollouts.require_valid(context.seed, "the seed").await.map(|()| config)
    }
}
