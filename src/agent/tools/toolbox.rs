//! The tools that one agent is offered, and how a call becomes an action.

use std::collections::BTreeMap;

use genai::chat::{Tool, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Action;
use super::catalog::{CORE, MORE, Need, Spec, WEB};
use super::mcp::Servers;
use crate::error::{Error, Result};
use crate::text;

/// The key of a policy for all tools that have none of their own.
const ANY_TOOL: &str = "*";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Web {
    pub reads: bool,
    pub searches: bool,
}

/// A policy comes on top of the guardrails, and lifts none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    Allow,
    Ask,
    Deny,
}

/// What decides a session's tools.
pub struct Offer {
    pub web: Web,
    pub has_person: bool,
    pub is_read_only: bool,
    /// Whether the sandbox can keep a command from writing.
    pub is_confined: bool,
    /// The only tools to offer. All, if empty.
    pub only: Vec<String>,
    pub policies: BTreeMap<String, Policy>,
    pub host_tools: Vec<Tool>,
}

#[derive(Default)]
pub struct Toolbox {
    built_in: Vec<Spec>,
    /// The host's, and those of MCP servers.
    foreign: Vec<Tool>,
    policies: BTreeMap<String, Policy>,
    pub servers: Servers,
}

impl Web {
    fn meets(self, need: Need) -> bool {
        (self.reads || need != Need::Web) && (self.searches || need != Need::Search)
    }
}

impl Toolbox {
    pub fn of_rollout(web: Web) -> Self {
        Self {
            built_in: CORE.into_iter().chain(WEB).filter(|spec| web.meets(spec.need)).collect(),
            ..Self::default()
        }
    }

    pub fn of_session(offer: Offer, servers: Servers) -> Result<Self> {
        let core = CORE.into_iter().filter(|core| MORE.iter().all(|more| more.name != core.name));
        let mut toolbox = Self {
            built_in: core.chain(MORE).chain(WEB).collect(),
            foreign: servers
                .tools()
                .map(|(tool, _)| tool.clone())
                .chain(offer.host_tools.clone())
                .collect(),
            policies: offer.policies,
            servers,
        };
        toolbox.require_sound_names(&offer.only)?;
        let is_wanted = |name: &str| {
            let is_hosts = offer.host_tools.iter().any(|tool| tool.name.as_str() == name);
            toolbox.policy(name) != Policy::Deny
                && (is_hosts || offer.only.is_empty() || offer.only.iter().any(|only| only == name))
        };
        let (mut built_in, mut foreign) = (toolbox.built_in.clone(), toolbox.foreign.clone());
        // Naming a tool to be asked about is how a read-only agent gets writes that are approved one by one.
        let may_write =
            |name: &str| !offer.is_read_only || toolbox.policies.get(name) == Some(&Policy::Ask);
        built_in.retain(|spec| {
            let is_met = match spec.need {
                Need::Writing => may_write(spec.name),
                Need::Commands => offer.is_confined || may_write(spec.name),
                Need::Person => offer.has_person,
                need => offer.web.meets(need),
            };
            spec.name == "finish" || (is_met && is_wanted(spec.name))
        });
        foreign.retain(|tool| {
            let name = tool.name.as_str();
            let writes = toolbox
                .servers
                .tools()
                .any(|(known, only_reads)| known.name.as_str() == name && !only_reads);
            is_wanted(name) && (!writes || may_write(name))
        });
        (toolbox.built_in, toolbox.foreign) = (built_in, foreign);
        Ok(toolbox)
    }

    /// A misspelt policy would deny nothing.
    fn require_sound_names(&self, also_named: &[String]) -> Result<()> {
        let names = self.names(false);
        if let Some((_, twice)) =
            names.iter().enumerate().find(|(place, name)| names[..*place].contains(name))
        {
            return Err(Error::fatal(format!("two tools are named `{twice}`"))
                .hint("give one of them another name"));
        }
        match self
            .policies
            .keys()
            .chain(also_named)
            .find(|name| *name != ANY_TOOL && !names.contains(&name.as_str()))
        {
            Some(unknown) => Err(Error::fatal(format!("there is no tool `{unknown}`"))
                .hint(format!("the tools are {}", names.join(", ")))),
            None => Ok(()),
        }
    }

    pub fn policy(&self, tool: &str) -> Policy {
        self.policies.get(tool).or(self.policies.get(ANY_TOOL)).copied().unwrap_or(Policy::Allow)
    }

    fn offered(&self, is_subagent: bool) -> impl Iterator<Item = &Spec> {
        self.built_in.iter().filter(move |spec| spec.is_for_subagents || !is_subagent)
    }

    pub fn names(&self, is_subagent: bool) -> Vec<&str> {
        self.offered(is_subagent)
            .map(|spec| spec.name)
            .chain(self.foreign.iter().map(|tool| tool.name.as_str()))
            .collect()
    }

    pub fn definitions(&self, is_subagent: bool) -> Vec<Tool> {
        self.offered(is_subagent).map(Spec::definition).chain(self.foreign.clone()).collect()
    }

    /// An error tells the model how to call the tool properly.
    pub fn parse(&self, call: &ToolCall, is_subagent: bool) -> Result<Action, String> {
        let names = self.names(is_subagent);
        if !names.contains(&call.fn_name.as_str()) {
            return Err(format!(
                "There is no tool `{}`. The tools are {}.",
                call.fn_name,
                names.join(", ")
            ));
        }
        let spec = self.offered(is_subagent).find(|spec| spec.name == call.fn_name);
        let parsed = match (&call.fn_arguments, spec) {
            (Value::Object(_), None) => Ok(Action::Foreign),
            (Value::Object(arguments), Some(spec)) => {
                let mut arguments = arguments.clone();
                // Models bring this spelling from other agents' tools.
                if let Some(path) = arguments.remove("file_path") {
                    arguments.entry("path").or_insert(path);
                }
                // They also write -1 for "no limit".
                arguments.retain(|name, value| spec.takes(name) && value.as_i64() != Some(-1));
                serde_json::from_value(json!({"tool": spec.name, "arguments": arguments}))
                    .map_err(|error| error.to_string())
            }
            _ => Err("they are not a JSON object".to_owned()),
        };
        parsed.map_err(|problem| {
            let usage = spec.map(|spec| format!(" {}.", spec.usage())).unwrap_or_default();
            format!("Bad arguments: {}.{usage}", text::head(&problem, 200))
        })
    }
}
