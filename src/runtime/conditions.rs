//! The settings that can change a job's result. Stored work is reused only under the same ones.

use std::collections::BTreeMap;

use derive_more::Display;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::base::settings::Settings;
use crate::base::store::hash::Key;
use crate::base::text::pattern;
use crate::sandbox::Terms;

// A secret is replaced now and then, which must not make all work run again.
pattern!(SECRET_NAME, "(?i)key|token|secret|passw|credential|auth");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    #[display("the deadline")]
    Deadline,
    #[display("the agent program")]
    Agent,
    #[display("the agent's version")]
    AgentVersion,
    #[display("the model")]
    Model,
    #[display("the effort")]
    Effort,
    #[display("the model's context")]
    ContextTokens,
    #[display("the model's output limit")]
    OutputTokens,
    #[display("the limit on calls")]
    MaxCalls,
    #[display("the sandbox")]
    Confined,
    #[display("--allow-read")]
    AllowRead,
    #[display("--allow-write")]
    AllowWrite,
    #[display("the network")]
    Network,
    #[display("--deny-host")]
    DenyHosts,
    #[display("--allow-host")]
    AllowHosts,
    #[display("the web search")]
    WebSearch,
    #[display("--pass-env")]
    PassEnv,
    /// A hash of the values of those passed variables that are no secrets.
    #[display("the value of a passed variable")]
    PassedValues,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions(BTreeMap<Condition, String>);

impl Conditions {
    /// What the sandbox lets any job reach.
    pub(super) fn of_sandbox(terms: &Terms) -> Self {
        let policy = &terms.policy;
        Self::default()
            .with(Condition::Confined, [terms.confines_files()])
            .with(Condition::AllowRead, policy.allow_read.iter().map(|path| path.display()))
            .with(Condition::AllowWrite, policy.allow_write.iter().map(|path| path.display()))
            .with(Condition::Network, [policy.network])
            .with(Condition::DenyHosts, &policy.deny_hosts)
            .with(Condition::AllowHosts, &policy.allow_hosts)
            .with(Condition::PassEnv, &policy.pass_env)
    }

    pub(super) fn with_passed_values(self, names: &[String], settings: &Settings) -> Self {
        let plain = names.iter().filter(|name| !SECRET_NAME.is_match(name));
        let hashes =
            plain.filter_map(|name| Some(Key::of([name, settings.passed(name)?]).finish()));
        self.with(Condition::PassedValues, hashes)
    }

    /// Sets a condition to its values, in whatever order they come. One with no value is left out, so
    /// that a new condition does not change the identity of work that has no use for it.
    pub(super) fn with(
        mut self,
        condition: Condition,
        values: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        let joined = values.into_iter().map(|value| value.to_string()).sorted().dedup().join(", ");
        self.0.extend((!joined.is_empty()).then_some((condition, joined)));
        self
    }

    pub fn fingerprint(&self) -> String {
        Key::of([serde_json::json!(self).to_string()]).finish()
    }

    /// The conditions in which the two differ.
    pub(super) fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Condition> {
        let named = self.0.keys().chain(other.0.keys()).copied();
        named.filter(|condition| self.0.get(condition) != other.0.get(condition))
    }
}
