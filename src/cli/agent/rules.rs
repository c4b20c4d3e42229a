//! `harness2 agent rules`

use serde_json::json;

use crate::agent::session::{Site, SiteFlags};
use crate::cli::Status;
use crate::error::Result;
use crate::harness::guardrails::{Aspect, Severity};
use crate::settings::Settings;
use crate::{console, text};

#[derive(clap::Args)]
pub struct Args {
    /// Explain the verdict on this command; nothing is run
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    test: Option<String>,
    #[command(flatten)]
    site: SiteFlags,
}

pub fn rules(args: &Args, settings: &Settings, json: bool) -> Result<Status> {
    let site = Site::open(&args.site, settings)?;
    site.warnings.iter().for_each(console::warn);
    match &args.test {
        Some(command) => explain(&site, command, json)?,
        None => list(&site, json)?,
    }
    Ok(Status::Success)
}

fn list(site: &Site, json: bool) -> Result<()> {
    let rulebook = site.rulebook()?;
    let rules =
        rulebook.sets().flat_map(|(origin, set)| set.rules().map(move |rule| (origin, rule)));
    if json {
        console::json(
            &rules
                .map(|(origin, rule)| json!({"origin": origin, "rule": rule}))
                .collect::<Vec<_>>(),
        );
    } else {
        rules.for_each(|(origin, rule)| {
            console::data(format!(
                "{origin:<8}{:<10}{:<13}{}",
                rule.category, rule.severity, rule.reason
            ))
        });
    }
    Ok(())
}

fn explain(site: &Site, command: &str, json: bool) -> Result<()> {
    let (subjects, findings) = site.judge(command)?;
    let gravest = findings.first().map(|finding| finding.severity);
    let verdict = gravest.map_or_else(|| "allow".to_owned(), |severity| severity.to_string());
    if json {
        console::json(&json!({"verdict": verdict, "rules": findings, "read_as": subjects}));
        return Ok(());
    }
    let meaning = match gravest {
        None => "no rule matches",
        Some(Severity::Warn) => "it runs, and the model is warned",
        Some(Severity::Block) => "it runs only if you approve",
        Some(Severity::BlockAlways) => "it never runs",
    };
    console::data(format!("{verdict}: {meaning}"));
    for finding in &findings {
        console::data(format!(
            "  {} rule, {} {finding}\n    matched: {}",
            finding.origin,
            finding.severity,
            text::one_line(&finding.matched)
        ));
    }
    console::data("Read as:");
    for subject in subjects.iter().filter(|subject| subject.aspect != Aspect::Text) {
        console::data(format!(
            "  {:<9}{}",
            format!("{:?}", subject.aspect).to_lowercase(),
            subject.text
        ));
    }
    Ok(())
}
