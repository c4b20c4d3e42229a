//! A prompt profile: all that the improver's prompts know of a benchmark.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};

/// Words that would turn the improver's mind from the work to how the work is marked.
const FORBIDDEN: [&str; 5] = ["benchmark", "evaluation", "grader", "rubric", "score"];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pack {
    /// Verified facts about the workspace may go into the harness.
    Adapt,
    /// Nothing specific to the task may go into the harness.
    Tts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pack: Pack,
    work: String,
    domain_word: String,
    deliverable_word: String,
    pub workspace: String,
    #[serde(default)]
    general_hints: Vec<String>,
    #[serde(default)]
    domain_hints: Vec<String>,
    /// What a sound process looks like in this work.
    yardstick: Option<String>,
    /// What matters in particular, by domain or type of work.
    #[serde(default)]
    pub lenses: BTreeMap<String, String>,
    #[serde(default)]
    selection_checks: Vec<String>,
    lead_criterion: Option<String>,
}

impl Profile {
    pub fn parse(toml: &str) -> Result<Self> {
        let lower = toml.to_lowercase();
        if let Some(word) = FORBIDDEN.iter().find(|word| lower.contains(**word)) {
            let message = format!("a prompt profile may not contain the word `{word}`");
            return Err(Error::fatal(message));
        }
        toml::from_str(toml)
            .map_err(|error| Error::fatal(format!("the prompt profile is not valid: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_may_not_speak_of_marking() {
        let profile = include_str!("../../benchmarks/custom/profile.toml");
        assert!(Profile::parse(profile).is_ok());
        let error = Profile::parse(&profile.replace("brief", "Rubric")).unwrap_err();
        assert!(error.message.contains("`rubric`"));
    }
}
