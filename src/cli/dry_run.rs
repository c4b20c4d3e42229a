//! `harness2 run --dry-run`

use std::time::Duration;

use indicatif::HumanCount;
use serde_json::json;

use super::preflight;
use crate::budget::{Bill, Caps};
use crate::error::Result;
use crate::method::config::Config;
use crate::method::forecast::{Cast, Forecast, Question};
use crate::model::{Model, dollars};
use crate::queue::Plan;
use crate::settings::Settings;
use crate::store::layout::{Mode, Protocol};
use crate::substrate::Name;
use crate::{console, text};

pub fn show(
    question: &Question,
    substrate: Name,
    caps: &Caps,
    settings: &Settings,
    json: bool,
) -> Result<()> {
    let Question { layout, domains, modes, slots, .. } = question;
    let stream: Vec<_> =
        domains.iter().flat_map(|domain| &domain.tasks).map(|task| &task.id).collect();
    let all: Plan = stream.iter().map(|_| question.per_task()).sum();
    let namespaces: Vec<_> = modes.iter().map(|mode| layout.identity.namespace(*mode)).collect();
    let recorded = Config::load(layout)?.map(|config| config.models);
    let cast = preflight::model_names(substrate, settings)
        .or(recorded.as_ref().map(|models| (models.executor.as_str(), models.improver.as_str())));
    let mut models = cast
        .into_iter()
        .flat_map(<[&str; 2]>::from)
        .flat_map(|name| Model::resolve(name, settings));
    if let Err(refusal) = models.try_for_each(|model| caps.require_price(&model)) {
        console::warn(refusal.with_hint());
    }
    let forecast =
        question.forecast(cast.map(|(solver, improver)| Cast { solver, improver }), settings);
    let bill = Bill::load(&layout.ledger(), settings)?;
    if json {
        console::json(&json!({
            "namespaces": namespaces, "tasks": stream, "rollouts": all.rollouts,
            "improver_calls": all.improver_calls, "forecast": forecast, "bill": bill,
        }));
        return Ok(());
    }
    let names: Vec<_> = modes.iter().map(Mode::to_string).collect();
    let libraries: Vec<_> =
        modes.iter().map(|mode| settings.show(&layout.library_dir(*mode))).collect();
    console::data(format!(
        "Settings:   {} --mode {} --jobs {slots}",
        layout.identity.flags(),
        names.join(",")
    ));
    console::data(format!("Namespaces: {}", namespaces.join(", ")));
    console::data(format!("Summaries:  {}/<task>/summary.json", settings.show(&layout.run_dir())));
    console::data(format!("Library:    {}\n", libraries.join(", ")));
    stream
        .iter()
        .enumerate()
        .for_each(|(index, id)| console::data(format!("{:>4}. {id}", index + 1)));
    let sizes: Vec<_> =
        domains.iter().map(|domain| format!("{} {}", domain.name, domain.tasks.len())).collect();
    console::data(format!("\n{}: {}", text::count(stream.len(), "task"), sizes.join(", ")));
    let bound = if layout.identity.protocol == Protocol::Guarded { "at most " } else { "" };
    console::data(format!("From the start, and retries aside: {bound}{}", jobs(all)));
    if bill.total.calls > 0 || forecast.left != all {
        console::data(format!(
            "Spent so far: {}. Left to do: {bound}{}",
            bill.total,
            jobs(forecast.left)
        ));
    }
    if forecast.left != Plan::default() {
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

fn jobs(plan: Plan) -> String {
    format!(
        "{} and {}",
        text::count(plan.rollouts, "rollout"),
        text::count(plan.improver_calls, "improver call")
    )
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
