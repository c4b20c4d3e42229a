//! The flags of `run` that change the method.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use super::flags::{self, Variant};
use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::{Identity, Layout, Mode, Protocol};
use crate::base::text;
use crate::method::config::Config;
use crate::method::prompts::Templates;
use crate::method::recipe::{Ablation, Recipe};
use crate::tasks::benchmark::BenchName;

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
        let usual = if bench.is_own() { Protocol::Guarded } else { Protocol::Paper };
        let protocol = self.protocol.unwrap_or(usual);
        Layout::new(&settings.runs_dir(), Identity { protocol, variant, ..identity })
    }

    pub fn recipe(&self, layout: &Layout, modes: &[Mode], settings: &Settings) -> Result<Recipe> {
        if self.use_checks && layout.identity.protocol == Protocol::Paper {
            let message = "under --protocol paper no score may reach the method";
            return Err(
                Error::new(Kind::Usage, message).hint("--use-checks needs --protocol guarded")
            );
        }
        if self.ablate.contains(&Ablation::Compose) && modes.contains(&Mode::Sequential) {
            let message = "without a composer, a round leaves the next nothing to build on";
            return Err(
                Error::new(Kind::Usage, message).hint("--ablate compose needs --mode parallel")
            );
        }
        let prompts = self.prompts.as_ref().map(|dir| Templates::load(&settings.expand(dir)));
        Ok(Recipe {
            ablate: self.ablate.iter().copied().collect(),
            use_checks: self.use_checks,
            guidance: self.guidance.as_ref().map(|given| guidance(given, settings)).transpose()?,
            prompts: prompts.transpose()?.unwrap_or_default(),
            window: self.window.or_else(|| Config::recorded_window(layout)),
        })
    }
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
