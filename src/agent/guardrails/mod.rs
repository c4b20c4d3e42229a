//! The guardrail engine: which rules a call breaks. Rules catch mistakes; the sandbox is the boundary.

pub mod audit;
mod escapes;
mod programs;
mod reading;
mod syntax;

use std::sync::LazyLock;

use serde::Serialize;

pub use self::reading::subjects;
use crate::base::error::{Error, Result};
use crate::formats::harness::guardrails::{Guardrails, Rule, Severity, Subject};

/// The default rules are compiled at the first tool call, so that the first request does not wait for them.
static DEFAULTS: LazyLock<Guardrails> = LazyLock::new(|| {
    Guardrails::parse(include_str!("defaults.yaml")).expect("the default rules are valid")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Origin {
    Default,
    User,
    Harness,
}

/// A rule that a call breaks.
#[derive(Clone, Debug, Serialize, derive_more::Display)]
#[display("({category}): {reason}")]
pub struct Finding {
    pub origin: Origin,
    pub category: String,
    pub severity: Severity,
    pub reason: String,
    pub matched: String,
}

/// The rules in force. Each set only adds to the others.
#[derive(Default)]
pub struct Rulebook {
    has_defaults: bool,
    added: Vec<(Origin, Guardrails)>,
}

impl Rulebook {
    pub fn with_defaults() -> Self {
        Self { has_defaults: true, added: Vec::new() }
    }

    /// `name` says where the YAML comes from.
    pub fn add(&mut self, origin: Origin, name: &str, yaml: &str) -> Result<()> {
        let rules = Guardrails::parse(yaml).map_err(|problem| Error::fatal(problem).about(name))?;
        self.added.push((origin, rules));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        !self.has_defaults && self.added.is_empty()
    }

    pub fn rules(&self) -> impl Iterator<Item = (Origin, &Rule)> {
        self.sets().flat_map(|(origin, set)| set.rules().map(move |rule| (origin, rule)))
    }

    fn sets(&self) -> impl Iterator<Item = (Origin, &Guardrails)> {
        let defaults = self.has_defaults.then(|| (Origin::Default, &*DEFAULTS));
        defaults.into_iter().chain(self.added.iter().map(|(origin, rules)| (*origin, rules)))
    }

    /// The rules that a call breaks, the gravest first. `tools` are the names that the call's tool goes by.
    pub fn judge(&self, tools: &[&str], subjects: &[Subject]) -> Vec<Finding> {
        let broken = self.sets().flat_map(|(origin, rules)| {
            rules.broken_by(tools, subjects).map(move |(rule, subject)| Finding {
                origin,
                category: rule.category.clone(),
                severity: rule.severity,
                reason: rule.reason.clone(),
                matched: crate::base::text::head(&subject.text, 200).to_owned(),
            })
        });
        let mut findings: Vec<_> = broken.collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        findings
    }
}

#[cfg(test)]
mod tests;
