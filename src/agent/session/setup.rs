//! From what the user and the host ask for to a runtime.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use genai::chat::Tool;
use tokio::sync::mpsc::UnboundedSender;

use super::{Journal, Site};
use crate::agent::event::Signal;
use crate::agent::guardrails::audit::Audit;
use crate::agent::history::History;
use crate::agent::models::Models;
use crate::agent::place::Place;
use crate::agent::runtime::{Attended, Runtime};
use crate::agent::tools::{self, Knowledge, Offer, Toolbox, Web, mcp};
use crate::budget::{Budget, Caps};
use crate::error::{At, Result};
use crate::gateway::{self, Gateway};
use crate::model::{Effort, Model};
use crate::sandbox::{Kernel, Network, Policy, Secrets};
use crate::settings::Settings;

const USUAL_OUTPUT_TOKENS: u32 = gateway::USUAL_OUTPUT_LIMIT as u32;
const LEAST_OUTPUT_TOKENS: u32 = 500;

/// What the user has set. It holds for every conversation of this process.
pub struct Setup {
    pub site: Site,
    pub settings: Settings,
    pub model: Model,
    pub vision: Option<Model>,
    pub effort: Effort,
    pub policy: Policy,
    pub caps: Caps,
    pub auto_approve: bool,
    pub is_read_only: bool,
    /// The only tools to offer. All, if empty.
    pub tools: Vec<String>,
    pub mcp: BTreeMap<String, mcp::Config>,
}

/// What the program that runs one conversation adds.
#[derive(Default)]
pub struct Host {
    pub resume: Option<String>,
    pub grants_permissions: bool,
    pub answers_questions: bool,
    /// It goes on after the first request is done.
    pub stays: bool,
    pub instructions: String,
    /// YAML.
    pub rules: String,
    pub policies: BTreeMap<String, tools::Policy>,
    pub tools: Vec<Tool>,
    pub max_tokens: Option<u64>,
}

impl Setup {
    /// The MCP servers in `file`, else in the one that the settings name, else in the data folder's.
    pub fn mcp_servers(
        file: Option<&Path>,
        site: &Site,
        settings: &Settings,
    ) -> Result<BTreeMap<String, mcp::Config>> {
        let usual = || Some(site.data_dir.join("mcp.json")).filter(|path| path.exists());
        let file = file
            .map(|path| settings.expand(path))
            .or_else(|| settings.path("HARNESS2_MCP"))
            .or_else(usual);
        Ok(file.map(|path| mcp::load(&path, settings)).transpose()?.unwrap_or_default())
    }

    pub(super) async fn runtime(
        &self,
        host: Host,
        signals: UnboundedSender<Signal>,
    ) -> Result<(Runtime, History, Arc<Budget>)> {
        let Self { site, settings, policy, .. } = self;
        // File tools take relative paths from here, as in a rollout.
        std::env::set_current_dir(site.dir()).at(site.dir())?;
        let kit = site.kit(&host.rules)?;
        let caps =
            Caps { tokens: self.caps.tokens.into_iter().chain(host.max_tokens).min(), ..self.caps };
        for model in [&self.model].into_iter().chain(&self.vision) {
            caps.require_price(model)?;
        }
        let (journal, history) = Journal::open(&site.project_dir(), host.resume.as_deref())?;
        let budget = Budget::open(&journal.ledger(), caps, settings)?;
        let mut options = gateway::Options::new(settings, policy)?;
        options.search.iter_mut().for_each(|search| search.is_required = false);
        let remarks = signals.clone();
        let gateway = Gateway::start(options, Arc::clone(&budget), move |_, notice| {
            notice
                .describe()
                .into_iter()
                .for_each(|words| drop(remarks.send(Signal::Remark(words))));
        })
        .await?;

        let is_confined = !policy.lifted && Kernel::here()?.landlock > 0;
        let attended = Attended {
            auto_approve: self.auto_approve,
            is_asked: host.grants_permissions,
            stays: host.stays,
            briefing: self.briefing(is_confined, &host.instructions),
            audit: Audit::new(&site.data_dir, &journal.id),
            knowledge: Knowledge(site.project_dir().join("knowledge")),
            journal,
        };
        let offer = Offer {
            web: Web { reads: policy.network != Network::Model, searches: gateway.can_search() },
            has_person: host.answers_questions,
            is_read_only: self.is_read_only,
            is_confined,
            only: self.tools.clone(),
            policies: host.policies,
            host_tools: host.tools,
        };
        let toolbox = Toolbox::of_session(
            offer,
            mcp::Servers::start(&self.mcp, settings, site.dir()).await?,
        )?;
        let is_elsewhere =
            site.workspace.bounds.as_ref().is_some_and(|bounds| bounds.harness.is_some());
        let place = Place::sandboxed(
            settings,
            self.policy_of_commands(),
            gateway.port,
            is_elsewhere.then(|| site.tree.clone()),
        );
        let models = Models::Leased {
            gateway,
            main: fitted(&self.model, caps),
            vision: self.vision.as_ref().map(|model| fitted(model, caps)),
        };
        let runtime = Runtime {
            effort: self.effort,
            place,
            secrets: Secrets::of(settings),
            attended: Some(attended),
            ..Runtime::new(models, kit, toolbox, site.workspace.clone(), move |signal| {
                drop(signals.send(signal))
            })
        };
        Ok((runtime, history, budget))
    }

    fn policy_of_commands(&self) -> Policy {
        let mut policy = self.policy.clone();
        let granted =
            if self.is_read_only { &mut policy.allow_read } else { &mut policy.allow_write };
        granted.extend(self.site.workspace.roots.iter().cloned());
        policy
    }

    fn briefing(&self, is_confined: bool, instructions: &str) -> String {
        let others: Vec<_> =
            self.site.workspace.roots[1..].iter().map(|root| root.display().to_string()).collect();
        let lines = [
            (true, format!("The working directory is {}.", self.site.dir().display())),
            (!others.is_empty(), format!("You may also work in {}.", others.join(" and "))),
            (
                self.is_read_only,
                "Commands cannot change the workspace: it is read-only.".to_owned(),
            ),
            (is_confined, "Commands run in a sandbox. Use $TMPDIR, not /tmp.".to_owned()),
            (!instructions.is_empty(), format!("\n{instructions}")),
        ];
        lines
            .into_iter()
            .filter_map(|(holds, line)| holds.then_some(line))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

/// A call reserves its longest reply, which must leave room under a small cap.
fn fitted(model: &Model, caps: Caps) -> Box<Model> {
    let is_too_long = |tokens: u32| {
        caps.tokens.is_some_and(|cap| u64::from(tokens) * 4 > cap)
            || caps
                .usd
                .zip(model.price.as_ref())
                .is_some_and(|(cap, price)| price.at_most(0, tokens.into()) * 4.0 > cap)
    };
    let mut model = Box::new(model.clone());
    if model.output_tokens.is_none()
        && model.context_tokens.is_none()
        && is_too_long(USUAL_OUTPUT_TOKENS)
    {
        let halves = std::iter::successors(Some(USUAL_OUTPUT_TOKENS), |tokens| Some(tokens / 2));
        model.output_tokens = halves
            .into_iter()
            .find(|tokens| *tokens <= LEAST_OUTPUT_TOKENS || !is_too_long(*tokens));
    }
    model
}
