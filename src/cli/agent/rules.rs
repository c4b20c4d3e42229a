//! `harness2 agent rules`

use serde_json::json;

use crate::agent::guardrails::Finding;
use crate::agent::session::{FolderFlags, Folders, trusted_settings};
use crate::base::error::Result;
use crate::base::{console, text};
use crate::cli::exit::Status;
use crate::formats::harness::guardrails::{Aspect, Rule, Severity};

#[derive(clap::Args)]
pub struct Args {
    /// Explain the verdict on this command; nothing is run
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    test: Option<String>,
    #[command(flatten)]
    folders: FolderFlags,
}

pub fn rules(args: &Args, json: bool) -> Result<Status> {
    let folders = Folders::open(&args.folders, &trusted_settings()?)?;
    folders.warnings.iter().for_each(console::warn);
    match &args.test {
        Some(command) => explain(&folders, command, json)?,
        None => list(&folders, json)?,
    }
    Ok(Status::Success)
}

fn list(folders: &Folders, json: bool) -> Result<()> {
    let rulebook = folders.rulebook()?;
    if json {
        let rules = rulebook.rules().map(|(origin, rule)| json!({"origin": origin, "rule": rule}));
        console::json(&rules.collect::<Vec<_>>());
    } else {
        for (origin, Rule { category, severity, reason, .. }) in rulebook.rules() {
            console::data(format!("{origin:<8}{category:<10}{severity:<13}{reason}"));
        }
    }
    Ok(())
}

fn explain(folders: &Folders, command: &str, json: bool) -> Result<()> {
    let (subjects, findings) = folders.judge(command)?;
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
    for finding @ Finding { origin, severity, matched, .. } in &findings {
        let matched = text::one_line(matched);
        console::data(format!("  {origin} rule, {severity} {finding}\n    matched: {matched}"));
    }
    console::data("Read as:");
    for subject in subjects.iter().filter(|subject| subject.aspect != Aspect::Text) {
        let aspect = format!("{:?}", subject.aspect).to_lowercase();
        console::data(format!("  {aspect:<9}{}", subject.text));
    }
    Ok(())
}
