//! Builds a session's state from what the user and the host ask for.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use genai::chat::Tool;
use itertools::Itertools;
use tokio::sync::mpsc::UnboundedSender;

use super::folders::Folders;
use crate::agent::event::Signal;
use crate::agent::executor::Executor;
use crate::agent::guardrails::audit::Audit;
use crate::agent::history::History;
use crate::agent::models::Models;
use crate::agent::state::journal::Journal;
use crate::agent::state::knowledge::Knowledge;
use crate::agent::state::{SessionState, SharedState};
use crate::agent::toolset::{self, ToolOptions, ToolSet, Web, mcp};
use crate::base::error::{At, Error, Result};
use crate::base::settings::Settings;
use crate::gateway::budget::{Budget, Caps};
use crate::gateway::model::{Effort, Model};
use crate::gateway::{self, Gateway};
use crate::sandbox::{Network, Policy, Secrets};

const USUAL_OUTPUT_TOKENS: u32 = gateway::USUAL_OUTPUT_LIMIT as u32;
const LEAST_OUTPUT_TOKENS: u32 = 500;

/// What the user has set. It holds for every conversation of this process.
pub struct Setup {
    pub folders: Folders,
    pub settings: Settings,
    pub model: Model,
    pub vision: Option<Model>,
    pub effort: Effort,
    pub policy: Policy,
    pub caps: Caps,
    pub auto_approve: bool,
    pub is_read_only: bool,
    /// The only tools to offer. If empty, all are offered.
    pub tools: Vec<String>,
    pub mcp: BTreeMap<String, mcp::Config>,
}

/// What the program that runs one conversation adds.
#[derive(Default)]
pub struct Host {
    pub resume: Option<String>,
    pub grants_permissions: bool,
    pub answers_questions: bool,
    /// Whether the session goes on after its first request is done.
    pub takes_more_requests: bool,
    pub instructions: String,
    /// More guardrails, in YAML.
    pub rules: String,
    pub policies: BTreeMap<String, toolset::Policy>,
    pub tools: Vec<Tool>,
    pub max_tokens: Option<u64>,
}

impl Setup {
    pub fn model_name<'a>(given: Option<&'a str>, settings: &'a Settings) -> Result<&'a str> {
        given.or(settings.get("HARNESS2_SOLVER_MODEL")).ok_or_else(|| {
            Error::fatal("no model is named")
                .hint("give --model provider/model, or set HARNESS2_SOLVER_MODEL")
        })
    }

    pub fn vision_model(settings: &Settings) -> Result<Option<Model>> {
        let model =
            settings.get("HARNESS2_VISION_MODEL").map(|name| Model::resolve(name, settings));
        model.transpose().map_err(|error| error.about("HARNESS2_VISION_MODEL"))
    }

    /// The MCP servers in `file`, else in the one that the settings name, else in the data folder's.
    pub fn mcp_servers(
        file: Option<&Path>,
        folders: &Folders,
        settings: &Settings,
    ) -> Result<BTreeMap<String, mcp::Config>> {
        let usual = || Some(folders.data_dir.join("mcp.json")).filter(|path| path.exists());
        let given = file.map(|path| settings.expand(path));
        let file = given.or_else(|| settings.path("HARNESS2_MCP")).or_else(usual);
        Ok(file.map(|path| mcp::load(&path, settings)).transpose()?.unwrap_or_default())
    }

    pub(super) async fn start(
        &self,
        host: Host,
        signals: UnboundedSender<Signal>,
    ) -> Result<(SharedState, History, Arc<Budget>)> {
        let Self { folders, settings, policy, .. } = self;
        // File tools take relative paths from here, as in a rollout.
        std::env::set_current_dir(folders.dir()).at(folders.dir())?;
        let harness = folders.harness(&host.rules)?;
        let caps =
            Caps { tokens: self.caps.tokens.into_iter().chain(host.max_tokens).min(), ..self.caps };
        for model in [&self.model].into_iter().chain(&self.vision) {
            caps.require_price(model)?;
        }
        let (journal, history) = Journal::open(&folders.project_dir(), host.resume.as_deref())?;
        let budget = Budget::open(&journal.ledger(), caps, settings)?;
        let mut options = gateway::Options::new(settings, policy)?;
        options.search.iter_mut().for_each(|search| search.is_required = false);
        let notices = signals.clone();
        let gateway = Gateway::start(options, Arc::clone(&budget), move |_, notice| {
            if let Some(words) = notice.describe() {
                notices.send(Signal::ProviderNotice(words)).ok();
            }
        })
        .await?;

        let is_confined = !policy.lifted;
        let session = SessionState {
            auto_approve: self.auto_approve,
            host_grants_permissions: host.grants_permissions,
            takes_more_requests: host.takes_more_requests,
            prompt_addition: self.prompt_addition(is_confined, &host.instructions),
            audit: Audit::new(&folders.data_dir, &journal.id),
            knowledge: Knowledge(folders.project_dir().join("knowledge")),
            journal,
        };
        let options = ToolOptions {
            web: Web { reads: policy.network != Network::Model, searches: gateway.can_search() },
            has_user: host.answers_questions,
            is_read_only: self.is_read_only,
            is_confined,
            only: self.tools.clone(),
            policies: host.policies,
            host_tools: host.tools,
        };
        let servers = mcp::Servers::start(&self.mcp, settings, folders.dir()).await?;
        let tools = ToolSet::of_session(options, servers)?;
        let harness_dir = folders.workspace.bounds.as_ref().and_then(|it| it.harness.as_ref());
        let to_copy = harness_dir.map(|_| folders.tree.clone());
        let executor =
            Executor::sandboxed(settings, self.policy_of_commands(), gateway.port, to_copy);
        let served = gateway.served_context(&self.model).await;
        let main =
            Model { context_tokens: served.or(self.model.context_tokens), ..self.model.clone() };
        let models = Models::Leased {
            gateway,
            main: fitted_to_caps(&main, caps),
            vision: self.vision.as_ref().map(|model| fitted_to_caps(model, caps)),
        };
        let sink = move |signal| drop(signals.send(signal));
        let shared = SharedState {
            effort: self.effort,
            executor,
            secrets: Secrets::of(settings),
            session: Some(session),
            ..SharedState::new(models, harness, tools, folders.workspace.clone(), sink)
        };
        Ok((shared, history, budget))
    }

    fn policy_of_commands(&self) -> Policy {
        let mut policy = self.policy.clone();
        let granted =
            if self.is_read_only { &mut policy.allow_read } else { &mut policy.allow_write };
        granted.extend(self.folders.workspace.roots.iter().cloned());
        policy
    }

    fn prompt_addition(&self, is_confined: bool, instructions: &str) -> String {
        let others =
            self.folders.workspace.roots[1..].iter().map(|root| root.display()).join(" and ");
        let mut text = format!("The working directory is {}.", self.folders.dir().display());
        if !others.is_empty() {
            text += &format!("\nYou may also work in {others}.");
        }
        if self.is_read_only {
            text += "\nCommands cannot change the workspace: it is read-only.";
        }
        if is_confined {
            text += "\nCommands run in a sandbox. Use $TMPDIR, not /tmp.";
        }
        if !instructions.is_empty() {
            text += &format!("\n\n{instructions}");
        }
        text
    }
}

/// Lowers the model's output limit under a small cap, since each call reserves the cost of its longest reply.
fn fitted_to_caps(model: &Model, caps: Caps) -> Box<Model> {
    let is_too_long = |tokens: u32| {
        let cost = model.price.as_ref().map(|price| price.at_most(0, tokens.into()));
        caps.tokens.is_some_and(|cap| u64::from(tokens) * 4 > cap)
            || caps.usd.zip(cost).is_some_and(|(cap, cost)| cost * 4.0 > cap)
    };
    let mut model = Box::new(model.clone());
    let has_limits = model.output_tokens.is_some() || model.context_tokens.is_some();
    if !has_limits && is_too_long(USUAL_OUTPUT_TOKENS) {
        let mut halves = std::iter::successors(Some(USUAL_OUTPUT_TOKENS), |it| Some(it / 2));
        model.output_tokens = halves.find(|it| *it <= LEAST_OUTPUT_TOKENS || !is_too_long(*it));
    }
    model
}
