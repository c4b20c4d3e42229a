//! The demo: two small tasks, a harness with a flaw, and a scripted model.

pub mod held_out;
mod model;

use include_dir::{Dir, include_dir};

use super::harness::Harness;
use super::setup::Setup;
use crate::base::error::{At, Error, Result};
use crate::base::settings::Settings;
use crate::base::store::layout::Layout;
use crate::formats::harness::NATIVE;
use crate::formats::harness::export::Ancestry;
use crate::gateway::model::{Effort, Model, scripted};
use crate::runtime::Worker;
use crate::runtime::workers::IMPROVER_DEADLINE;
use crate::study::harness::Origin;
use crate::substrate::{Name, Part, Route};
use crate::tasks::Bench;
use crate::tasks::benchmark::BenchName;
use crate::tasks::custom::{self, Custom};
use crate::tasks::order::Domain;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/benchmarks/demo");
const DOMAIN: &str = "accounting";
const REFINED: [&str; 2] = ["ledger-1", "ledger-2"];

/// The tasks that are refined.
pub fn domain(setup: &Setup) -> Domain {
    Domain { name: DOMAIN.to_owned(), tasks: setup.bench.tasks()[..REFINED.len()].to_vec() }
}

/// Writes the tasks and the harness, and starts the model.
pub async fn prepare(layout: &Layout, settings: &Settings) -> Result<Setup> {
    let python = settings.find_program("python3");
    let python = python.ok_or_else(|| {
        Error::fatal("the demo runs Python scripts")
            .hint("install Python 3, so that python3 is on the PATH")
    })?;
    FILES.extract(&layout.root).at(&layout.root)?;
    let sources = layout.root.join("sources");
    let ids = REFINED.map(str::to_owned).into_iter().chain(held_out::write_tasks(&sources)?);
    let tasks = ids.map(|id| custom::read_task(&sources.join(&id), &id, DOMAIN).transpose());
    let bench =
        Custom::new(tasks.flatten().collect::<Result<_>>()?, Some(layout.root.join("base")))?;

    let mut model_settings = Settings::default();
    model_settings
        .add_defaults([("SCRIPTED_BASE_URL".to_owned(), scripted::serve(model::reply).await?)]);
    let route = Route::Gateway(Box::new(Model::resolve("scripted/demo", &model_settings)?));
    let worker = || -> Result<_> {
        Ok(Worker {
            substrate: Name::Native.open(Part::Solver, settings)?,
            route: route.clone(),
            effort: Effort::Off,
            deadline: IMPROVER_DEADLINE,
            is_deadline_fixed: false,
        })
    };
    let tree = bench.base_tree(&NATIVE)?.0;
    Ok(Setup {
        name: BenchName::Custom,
        bench: Box::new(bench),
        seed: Harness { tree, origin: Origin::Seed, ancestry: Ancestry::default() },
        rival: None,
        solver: worker()?,
        improver: Some(worker()?),
        judge: None,
        engine: None,
        python: Some(python),
    })
}
