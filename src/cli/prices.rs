//! `harness2 prices`

use serde_json::json;

use super::exit::Status;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::{console, text};
use crate::gateway::model::{Price, Tokens, catalogue, likely_model};

#[derive(clap::Args)]
pub struct Args {
    /// Models, as provider/model. Without any, and without --update, those of your settings
    #[arg(value_name = "MODEL")]
    models: Vec<String>,
    /// Fetch newer prices first
    #[arg(long)]
    update: bool,
    /// Take them from this address or file, a copy of genai-prices' feed
    #[arg(long, value_name = "SOURCE", requires = "update")]
    from: Option<String>,
}

pub async fn prices(args: Args, settings: &Settings, json: bool) -> Result<Status> {
    if args.update {
        let source = args.from.as_deref().unwrap_or(catalogue::USUAL_SOURCE);
        let models = catalogue::update(source, settings).await?;
        console::talk(format!("Fetched the prices of {}.", text::count(models, "model")));
    }
    let mut names = args.models;
    if names.is_empty() && !args.update {
        let roles = ["HARNESS2_SOLVER_MODEL", "HARNESS2_IMPROVER_MODEL", "HARNESS2_JUDGE_MODEL"];
        names.extend(roles.iter().filter_map(|role| settings.get(role)).map(str::to_owned));
        names.dedup();
    }
    if names.is_empty() && !args.update {
        return Err(
            Error::fatal("no model is set").hint("name one, such as anthropic/claude-sonnet-5")
        );
    }
    let mut rows = Vec::new();
    for name in &names {
        let price = Price::find(settings, name)?.ok_or_else(|| {
            let likely = text::did_you_mean(likely_model(name));
            Error::fatal(format!("the price of `{name}` is not known")).hint(format!(
                "{likely}try --update, or add [prices.\"{name}\"] to `harness2.toml`"
            ))
        })?;
        // A short call is priced, since a long one may be in a dearer tier.
        let rate = |input, cached, output| {
            let usd = price.of(&Tokens { input, cached, output, ..Tokens::default() });
            (usd * 1e8).round() / 1e5
        };
        let (input, cached, output) = (rate(1000, 0, 0), rate(1000, 1000, 0), rate(0, 0, 1000));
        rows.push(json!({"model": name, "input": input, "cached": cached, "output": output}));
        if !json {
            console::data(format!(
                "{name}: ${input} input, ${cached} cached and ${output} output, per million tokens"
            ));
        }
    }
    if json {
        console::json(&json!({"prices": rows}));
    }
    Ok(Status::Success)
}
