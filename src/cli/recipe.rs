//! The flags of `run` that change the method.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use super::flags::{self, BenchName, Variant};
use crate::bench::{Bench, Task};
use crate::error::{Error, Kind, Result};
use crate::harness::Surface;
use crate::method::config::Config;
use crate::method::prompts::Templates;
use crate::method::recipe::{Ablation, Recipe};
use crate::settings::Settings;
use crate::store::files;
use crate::store::layout::{Identity, Layout, Mode, Protocol};
use crate::{console, text};

const MAX_GUIDANCE: usize = 20_000;

#[derive(clap::Args)]
#[command(next_help_heading = "The method")]
pub struct MethodFlags {
    /// [default: guarded on custom and harbor, else paper]
    #[arg(long, ignore_case = true)]
    protocol: Option<Protocol>,
    /// Tell the improver what to aim for or to leave alone
    #[arg(long, value_name = "TEXT|FILE")]
    guidance: Option<String>,
    /// Show the checks' results to the improver and the selector; no gain is then claimed
    #[arg(long)]
    use_checks: bool,
    /// Add the fair rival: as many base rollouts as the method has, and the same selector
    #[arg(long)]
    pub control: bool,
    /// Leave out parts of the method, with commas between
    #[arg(long, value_name = "PARTS", ignore_case = true, value_delimiter = ',')]
    ablate: Vec<Ablation>,
    /// Use the templates in this folder in place of ours; see `init --prompts`
    #[arg(long, value_name = "DIR")]
    prompts: Option<PathBuf>,
    /// Tasks of a domain at once; each sees the lessons of those at least N places before it [default: 1]
    #[arg(long, value_name = "N")]
    window: Option<NonZeroUsize>,
    /// Keep this run beside others, with which it shares the base rollouts
    #[arg(long, value_name = "NAME", value_parser = flags::variant)]
    variant: Option<Variant>,
}

impl MethodFlags {
    /// Adds the protocol and the variant to `identity`.
    pub fn layout(&self, bench: BenchName, identity: Identity, settings: &Settings) -> Layout {
        let variant = self.variant.clone().and_then(|variant| variant.0);
        let under = |protocol| {
            let identity = Identity { protocol, variant: variant.clone(), ..identity.clone() };
            Layout::new(&settings.runs_dir(), identity)
        };
        let (paper, guarded) = (under(Protocol::Paper), under(Protocol::Guarded));
        match self.protocol {
            Some(protocol) => under(protocol),
            None if !bench.is_own() => paper,
            None if matches!(Config::load(&paper.of_bases()), Ok(Some(run)) if run.predates_guarded) =>
            {
                console::talk(
                    "This run began under --protocol paper, and goes on so. --protocol guarded starts one beside it.",
                );
                paper
            }
            None => guarded,
        }
    }

    pub fn recipe(&self, layout: &Layout, modes: &[Mode], settings: &Settings) -> Result<Recipe> {
        if self.use_checks && layout.identity.protocol == Protocol::Paper {
            return Err(Error::new(
                Kind::Usage,
                "under --protocol paper no score may reach the method",
            )
            .hint("--use-checks needs --protocol guarded"));
        }
        if self.ablate.contains(&Ablation::Compose) && modes.contains(&Mode::Sequential) {
            return Err(Error::new(
                Kind::Usage,
                "without a composer, a round leaves the next nothing to build on",
            )
            .hint("--ablate compose needs --mode parallel"));
        }
        let prompts = self.prompts.as_ref().map(|dir| Templates::load(&settings.expand(dir)));
        Ok(Recipe {
            ablate: self.ablate.iter().copied().collect(),
            use_checks: self.use_checks,
            guidance: self.guidance.as_ref().map(|given| guidance(given, settings)).transpose()?,
            prompts: prompts.transpose()?.unwrap_or_default(),
            window: self.window.or_else(|| recorded_window(layout)),
        })
    }
}

/// A run keeps its window, whatever its later commands' width.
pub fn recorded_window(layout: &Layout) -> Option<NonZeroUsize> {
    Config::load(layout).ok()?.map(|config| config.recipe.window.unwrap_or(NonZeroUsize::MIN))
}

pub fn guidance(given: &str, settings: &Settings) -> Result<String> {
    let path = settings.expand(Path::new(given));
    // A slip in a file's name must not become the guidance.
    let is_file_name = !given.contains(char::is_whitespace)
        && path.extension().is_some_and(|extension| !extension.is_empty());
    let text = match path.is_file() || is_file_name {
        true => files::read_text(&path).map_err(|error| error.about("--guidance"))?,
        false => text::decode(given.as_bytes()),
    };
    match text::length(text.trim()) {
        1..=MAX_GUIDANCE => Ok(text.trim().to_owned()),
        length => Err(Error::fatal(format!("--guidance has {length} characters"))
            .hint(format!("give from 1 to {MAX_GUIDANCE}"))),
    }
}

/// Whether the recipe can work on these tasks.
pub fn vet(recipe: &Recipe, bench: &dyn Bench, task: &Task, surface: &Surface) -> Result<()> {
    if recipe.use_checks && !bench.tasks().iter().any(Task::has_check) {
        return Err(Error::fatal("--use-checks: no task has a check")
            .hint("give the tasks a check.py, or a `check` in task.toml"));
    }
    recipe.prompts.vet(bench.profile(task), task, surface)
}
