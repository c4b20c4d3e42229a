//! The tools that one agent is offered, and how a call becomes an action.

mod action;
mod catalog;
pub mod mcp;

use std::collections::BTreeMap;

use genai::chat::{Tool, ToolCall};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::action::{Action, Output, TaskAction, given};
pub use self::catalog::main_argument;
use self::catalog::{CORE, Requirement, SESSION, ToolSpec, WEB};
use self::mcp::Servers;
use crate::base::error::{Error, Result};
use crate::base::text;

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

/// What decides which tools a session is offered.
pub struct ToolOptions {
    pub web: Web,
    pub has_user: bool,
    pub is_read_only: bool,
    /// Whether the sandbox can keep a command from writing.
    pub is_confined: bool,
    /// The only tools to offer. If empty, all are offered.
    pub only: Vec<String>,
    pub policies: BTreeMap<String, Policy>,
    pub host_tools: Vec<Tool>,
}

#[derive(Default)]
pub struct ToolSet {
    built_in: Vec<ToolSpec>,
    /// The tools of the host and of MCP servers.
    external: Vec<Tool>,
    policies: BTreeMap<String, Policy>,
    pub servers: Servers,
}

impl Web {
    fn meets(self, requirement: Requirement) -> bool {
        (self.reads || requirement != Requirement::Web)
            && (self.searches || requirement != Requirement::Search)
    }
}

impl ToolSet {
    pub fn of_rollout(web: Web) -> Self {
        let built_in = CORE.into_iter().chain(WEB).filter(|spec| web.meets(spec.requirement));
        Self { built_in: built_in.collect(), ..Self::default() }
    }

    pub fn of_session(options: ToolOptions, servers: Servers) -> Result<Self> {
        let core =
            CORE.into_iter().filter(|core| SESSION.iter().all(|more| more.name != core.name));
        let external = servers.tools().map(|(tool, _)| tool).chain(&options.host_tools).cloned();
        let mut tools = Self {
            built_in: core.chain(SESSION).chain(WEB).collect(),
            external: external.collect(),
            policies: options.policies,
            servers,
        };
        tools.check_names(&options.only)?;
        let is_wanted = |name: &str| {
            let is_host_tool = options.host_tools.iter().any(|tool| tool.name.as_str() == name);
            let is_listed = options.only.is_empty() || options.only.iter().any(|only| only == name);
            tools.policy(name) != Policy::Deny && (is_host_tool || is_listed)
        };
        let (mut built_in, mut external) = (tools.built_in.clone(), tools.external.clone());
        // Naming a tool to be asked about is how a read-only agent gets writes that are approved one by one.
        let may_write =
            |name: &str| !options.is_read_only || tools.policies.get(name) == Some(&Policy::Ask);
        built_in.retain(|spec| {
            let is_met = match spec.requirement {
                Requirement::Writing => may_write(spec.name),
                Requirement::Commands => options.is_confined || may_write(spec.name),
                Requirement::User => options.has_user,
                requirement => options.web.meets(requirement),
            };
            spec.name == "finish" || (is_met && is_wanted(spec.name))
        });
        external.retain(|tool| {
            let name = tool.name.as_str();
            let mut of_servers = tools.servers.tools();
            let writes = of_servers.any(|(it, only_reads)| it.name.as_str() == name && !only_reads);
            is_wanted(name) && (!writes || may_write(name))
        });
        (tools.built_in, tools.external) = (built_in, external);
        Ok(tools)
    }

    /// Refuses two tools of one name, and a name that no tool has: a misspelt policy would deny nothing.
    fn check_names(&self, also_named: &[String]) -> Result<()> {
        let names = self.names(false);
        if let Some(twice) = names.iter().duplicates().next() {
            return Err(Error::fatal(format!("two tools are named `{twice}`"))
                .hint("give one of them another name"));
        }
        let mut named = self.policies.keys().chain(also_named);
        match named.find(|name| *name != ANY_TOOL && !names.contains(&name.as_str())) {
            Some(unknown) => Err(Error::fatal(format!("there is no tool `{unknown}`"))
                .hint(format!("the tools are {}", names.join(", ")))),
            None => Ok(()),
        }
    }

    pub fn policy(&self, tool: &str) -> Policy {
        self.policies.get(tool).or(self.policies.get(ANY_TOOL)).copied().unwrap_or(Policy::Allow)
    }

    fn offered(&self, is_subagent: bool) -> impl Iterator<Item = &ToolSpec> {
        self.built_in.iter().filter(move |spec| spec.is_for_subagents || !is_subagent)
    }

    pub fn names(&self, is_subagent: bool) -> Vec<&str> {
        let external = self.external.iter().map(|tool| tool.name.as_str());
        self.offered(is_subagent).map(|spec| spec.name).chain(external).collect()
    }

    pub fn definitions(&self, is_subagent: bool) -> Vec<Tool> {
        self.offered(is_subagent).map(ToolSpec::definition).chain(self.external.clone()).collect()
    }

    /// An error tells the model how to call the tool properly.
    pub fn parse(&self, call: &ToolCall, is_subagent: bool) -> Result<Action, String> {
        let names = self.names(is_subagent);
        if !names.contains(&call.fn_name.as_str()) {
            let names = names.join(", ");
            return Err(format!("There is no tool `{}`. The tools are {names}.", call.fn_name));
        }
        let spec = self.offered(is_subagent).find(|spec| spec.name == call.fn_name);
        let parsed = match (&call.fn_arguments, spec) {
            (Value::Object(_), None) => Ok(Action::HostOrMcpTool),
            (Value::Object(arguments), Some(spec)) => {
                let mut arguments = arguments.clone();
                // Models bring the name `file_path` from other agents' tools.
                if let Some(path) = arguments.remove("file_path") {
                    arguments.entry("path").or_insert(path);
                }
                // Models also write -1 for "no limit".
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
