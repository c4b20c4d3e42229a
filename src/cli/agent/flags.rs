//! The flags of `harness2 agent` that are also the keys of the server's config.

use std::path::PathBuf;

use crate::agent::session::{FolderFlags, Folders, Setup, trusted_settings};
use crate::base::console;
use crate::base::error::Result;
use crate::cli::safety::{BudgetFlags, SandboxFlags};
use crate::gateway::model::{Effort, Model};
use crate::sandbox::Network;

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    folders: FolderFlags,
    /// As provider/model [default: the solver's]
    #[arg(long)]
    model: Option<String>,
    /// Show the model's reasoning; a level also sets how hard it thinks
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, ignore_case = true)]
    pub thinking: Option<Option<Effort>>,
    /// Say yes where a `block` rule would ask; `block_always` still holds
    #[arg(long)]
    auto_approve: bool,
    /// Let it change nothing in the workspace
    #[arg(long)]
    read_only: bool,
    /// Offer only these tools, as for a small model
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tools: Vec<String>,
    /// MCP servers, as JSON with `mcpServers` [default: mcp.json in the data folder]
    #[arg(long, value_name = "FILE")]
    mcp: Option<PathBuf>,
    #[command(flatten)]
    budget: BudgetFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
}

impl Flags {
    pub fn setup(&self) -> Result<Setup> {
        let settings = trusted_settings()?;
        let folders = Folders::open(&self.folders, &settings)?;
        let model = Setup::model_name(self.model.as_deref(), &settings)?;
        let (policy, warnings) = self.sandbox.policy(&settings, Network::Public, None)?;
        folders.warnings.iter().chain(&warnings).for_each(console::warn);
        let effort = self.thinking.flatten();
        Ok(Setup {
            model: Model::resolve(model, &settings)?,
            vision: Setup::vision_model(&settings)?,
            effort: settings.flag_or(effort, "HARNESS2_SOLVER_EFFORT")?.unwrap_or_default(),
            caps: self.budget.caps(&settings)?,
            mcp: Setup::mcp_servers(self.mcp.as_deref(), &folders, &settings)?,
            tools: self.tools.iter().map(|name| name.trim().to_owned()).collect(),
            auto_approve: self.auto_approve,
            is_read_only: self.read_only,
            policy,
            folders,
            settings,
        })
    }
}
