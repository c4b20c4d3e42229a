//! What `run --dry-run` and `judge --dry-run` show.

use std::time::Duration;

use indicatif::HumanCount;
use itertools::Itertools;
use serde_json::json;

use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::layout::Protocol;
use crate::base::{console, text};
use crate::gateway::budget::{Bill, Caps};
use crate::gateway::model::{Model, dollars};
use crate::judge;
use crate::method::config::Config;
use crate::method::forecast::{Forecast, ModelNames, Workload};
use crate::runtime::{JobCount, workers};
use crate::substrate::Name;

pub fn show_run(
    workload: &Workload,
    substrate: Name,
    caps: &Caps,
    settings: &Settings,
    json: bool,
) -> Result<()> {
    let Workload { layout, domains, modes, slots, .. } = workload;
    let stream: Vec<_> =
        domains.iter().flat_map(|domain| &domain.tasks).map(|task| &task.id).collect();
    let all: JobCount = stream.iter().map(|_| workload.per_task()).sum();
    let namespaces: Vec<_> = modes.iter().map(|mode| layout.identity.namespace(*mode)).collect();
    let recorded = Config::load(layout)?.map(|config| config.models);
    let names = workers::model_names(substrate, settings)
        .or(recorded.as_ref().map(|models| (models.executor.as_str(), models.improver.as_str())));
    let mut models = names
        .into_iter()
        .flat_map(<[&str; 2]>::from)
        .flat_map(|name| Model::resolve(name, settings));
    if let Err(refusal) = models.try_for_each(|model| caps.require_price(&model)) {
        console::warn(refusal.with_hint());
    }
    let forecast = workload
        .forecast(names.map(|(solver, improver)| ModelNames { solver, improver }), settings);
    let bill = Bill::load(&layout.ledger(), settings)?;
    if json {
        console::json(&json!({
            "namespaces": namespaces, "tasks": stream, "rollouts": all.rollouts,
            "improver_calls": all.improver_calls, "forecast": forecast, "bill": bill,
        }));
        return Ok(());
    }
    let libraries: Vec<_> =
        modes.iter().map(|mode| settings.show(&layout.library_dir(*mode))).collect();
    let flags = layout.identity.flags();
    console::data(format!("Settings:   {flags} --mode {} --jobs {slots}", modes.iter().join(",")));
    console::data(format!("Namespaces: {}", namespaces.join(", ")));
    console::data(format!("Summaries:  {}/<task>/summary.json", settings.show(&layout.run_dir())));
    console::data(format!("Library:    {}\n", libraries.join(", ")));
    for (number, id) in (1..).zip(&stream) {
        console::data(format!("{number:>4}. {id}"));
    }
    let sizes: Vec<_> =
        domains.iter().map(|domain| format!("{} {}", domain.name, domain.tasks.len())).collect();
    console::data(format!("\n{}: {}", text::count(stream.len(), "task"), sizes.join(", ")));
    let bound = if layout.identity.protocol == Protocol::Guarded { "at most " } else { "" };
    console::data(format!("From the start, and retries aside: {bound}{}", jobs(all)));
    if bill.total.calls > 0 || forecast.left != all {
        let left = jobs(forecast.left);
        console::data(format!("Spent so far: {}. Left to do: {bound}{left}", bill.total));
    }
    if forecast.left != JobCount::default() {
        console::data(in_words(&forecast));
    }
    let passes_usd =
        forecast.usd.zip(caps.usd).is_some_and(|(usd, cap)| bill.counted.usd + usd > cap);
    let passes_tokens = forecast
        .tokens
        .zip(caps.tokens)
        .is_some_and(|(tokens, cap)| bill.counted.tokens + tokens > cap);
    let passes_time =
        forecast.seconds.zip(caps.seconds).is_some_and(|(seconds, cap)| seconds > cap);
    for (flag, passes) in
        [("--max-usd", passes_usd), ("--max-tokens", passes_tokens), ("--max-time", passes_time)]
    {
        if passes {
            console::data(format!("The run is likely to stop at {flag} before it is done."));
        }
    }
    Ok(())
}

fn jobs(count: JobCount) -> String {
    let rollouts = text::count(count.rollouts, "rollout");
    format!("{rollouts} and {}", text::count(count.improver_calls, "improver call"))
}

fn in_words(forecast: &Forecast) -> String {
    let Some((tokens, seconds)) = forecast.tokens.zip(forecast.seconds) else {
        return "No job of these models has been measured yet. A run with --max-tasks 1 gives a forecast, and its work is kept.".to_owned();
    };
    let cost = forecast.usd.map_or("cost unknown".to_owned(), dollars);
    format!(
        "Likely to take: {} tokens, {cost}, {}; going by the mean of {}",
        HumanCount(tokens),
        text::duration(Duration::try_from_secs_f64(seconds).unwrap_or_default()),
        jobs(forecast.measured)
    )
}

pub fn of_judging(forecast: &judge::Forecast) -> String {
    let judge::Forecast {
        rollouts, checks, calls, stored_calls, input_tokens, output_tokens, ..
    } = *forecast;
    let mut text = format!(
        "{}: {} to make, retries aside",
        text::count(rollouts, "rollout"),
        text::count(calls, "judge call")
    );
    text.extend((stored_calls > 0).then(|| format!("; {stored_calls} already made")));
    text.extend((checks > 0).then(|| format!("; {}", text::count(checks, "check"))));
    if calls > 0 {
        let cost = match forecast.usd.map(dollars).zip(forecast.usd_without_cache.map(dollars)) {
            Some((cached, fresh)) if cached != fresh => {
                format!("{cached}, or {fresh} if the provider caches nothing")
            }
            Some((cost, _)) => cost,
            None => "cost unknown".to_owned(),
        };
        text += &format!(
            ".\nLikely to take: {} tokens in, {} out, {cost}",
            HumanCount(input_tokens),
            HumanCount(output_tokens)
        );
    }
    text + "."
}
