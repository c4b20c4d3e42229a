//! The flags that say what jobs may touch and what they may spend.

use std::path::PathBuf;

use crate::base::error::Result;
use crate::base::findings::Findings;
use crate::base::settings::Settings;
use crate::gateway::budget::{Caps, Dollars, Seconds, TokenCount};
use crate::gateway::{parse_allowed_host, parse_host};
use crate::runtime::policy;
use crate::sandbox::{AllowedHost, Network, Policy};

#[derive(clap::Args)]
#[command(next_help_heading = "Budget")]
pub struct BudgetFlags {
    /// Stop before the run's bill passes this; earlier commands' spend counts
    #[arg(long, value_name = "DOLLARS")]
    max_usd: Option<Dollars>,
    /// The same in tokens, such as 500k or 20M
    #[arg(long, value_name = "N")]
    max_tokens: Option<TokenCount>,
    /// Stop this command after so long: seconds, or such as 45m or 8h
    #[arg(long, value_name = "TIME")]
    max_time: Option<Seconds>,
}

impl BudgetFlags {
    pub fn caps(&self, settings: &Settings) -> Result<Caps> {
        Ok(Caps {
            usd: settings.flag_or(self.max_usd, "HARNESS2_MAX_USD")?.map(|usd| usd.0),
            tokens: settings
                .flag_or(self.max_tokens, "HARNESS2_MAX_TOKENS")?
                .map(|tokens| tokens.0),
            seconds: settings.flag_or(self.max_time, "HARNESS2_MAX_TIME")?.map(|time| time.0),
        })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sandbox")]
pub struct SandboxFlags {
    /// What jobs may reach [default: public; filtered on jb, model on lab, open in containers]
    #[arg(long, ignore_case = true)]
    network: Option<Network>,
    /// Let jobs reach this host on your intranet, or localhost:PORT
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = parse_allowed_host)]
    allow_host: Vec<AllowedHost>,
    /// Also block this host and its subdomains; the network becomes filtered
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = parse_host)]
    deny_host: Vec<String>,
    /// Let jobs read this file or folder
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<PathBuf>,
    /// Let jobs read and write this file or folder
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<PathBuf>,
    /// Give jobs this variable
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pass_env: Vec<String>,
    /// Run what the model writes with all your rights, and on an open network
    #[arg(long)]
    no_sandbox: bool,
}

impl SandboxFlags {
    /// Gives the policy, and warnings about it. `usual` is the network if the user names none.
    pub fn policy(
        &self,
        settings: &Settings,
        usual: Network,
        earlier: Option<&Policy>,
    ) -> Result<(Policy, Vec<String>)> {
        let asked = Policy {
            lifted: self.no_sandbox,
            network: usual,
            is_network_named: false,
            allow_hosts: self.allow_host.clone(),
            deny_hosts: self.deny_host.clone(),
            allow_read: self.allow_read.clone(),
            allow_write: self.allow_write.clone(),
            pass_env: self.pass_env.clone(),
        };
        policy::resolve(&asked, self.network, earlier, settings)
    }
}

/// What jobs may touch and spend. `usual` is the network if the user names none.
pub fn limits(
    sandbox: &SandboxFlags,
    budget: &BudgetFlags,
    usual: Network,
    settings: &Settings,
    findings: &mut Findings,
) -> Option<(Policy, Caps)> {
    let policy = findings.keep_with_warnings(sandbox.policy(settings, usual, None));
    policy.zip(findings.keep(budget.caps(settings)))
}
