//! The flags that say what jobs may touch and what they may spend.

use std::path::PathBuf;

use crate::budget::{Caps, Dollars, Seconds, TokenCount};
use crate::error::{Error, Kind, Result};
use crate::gateway::parse_host;
use crate::sandbox::{Kernel, Network, Policy};
use crate::settings::Settings;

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
            usd: settings.unless(self.max_usd, "HARNESS2_MAX_USD")?.map(|usd| usd.0),
            tokens: settings.unless(self.max_tokens, "HARNESS2_MAX_TOKENS")?.map(|tokens| tokens.0),
            seconds: settings.unless(self.max_time, "HARNESS2_MAX_TIME")?.map(|time| time.0),
        })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sandbox")]
pub struct SandboxFlags {
    /// What jobs may reach [default: filtered on jb, model on lab, else open]
    #[arg(long, ignore_case = true)]
    network: Option<Network>,
    /// Also block this host and its subdomains; an open network becomes filtered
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
    /// Also gives warnings. `usual` is the benchmark's network. `earlier` is the policy of the run being judged, whose network is kept.
    pub fn policy(
        &self,
        settings: &Settings,
        usual: Network,
        earlier: Option<&Policy>,
    ) -> Result<(Policy, Vec<String>)> {
        let mut deny_hosts = self.deny_host.clone();
        for host in settings.list("HARNESS2_DENY_HOST") {
            let refuse = |why| Error::fatal(format!("HARNESS2_DENY_HOST holds `{host}`: {why}"));
            deny_hosts.push(parse_host(host).map_err(refuse)?);
        }
        let network = match settings.unless(self.network, "HARNESS2_NETWORK")? {
            _ if self.no_sandbox => Network::Open,
            Some(Network::Open) if !deny_hosts.is_empty() => {
                return Err(Error::new(Kind::Usage, "an open network blocks no host")
                    .hint("use --network filtered with --deny-host"));
            }
            Some(network) => network,
            None => {
                deny_hosts
                    .extend(earlier.into_iter().flat_map(|earlier| earlier.deny_hosts.clone()));
                let closed = earlier
                    .map(|earlier| earlier.network)
                    .filter(|network| *network != Network::Open);
                closed.unwrap_or(if deny_hosts.is_empty() || usual == Network::Model {
                    usual
                } else {
                    Network::Filtered
                })
            }
        };
        let policy = Policy {
            lifted: self.no_sandbox,
            network,
            deny_hosts: if network == Network::Filtered { deny_hosts } else { Vec::new() },
            allow_read: paths(&self.allow_read, "HARNESS2_ALLOW_READ", settings)?,
            allow_write: paths(&self.allow_write, "HARNESS2_ALLOW_WRITE", settings)?,
            pass_env: names(&self.pass_env, settings)?,
        };
        let warnings =
            Kernel::here()?.vet(&policy)?.into_iter().chain(exposures(&policy, settings)).collect();
        Ok((policy, warnings))
    }
}

fn paths(flags: &[PathBuf], setting: &str, settings: &Settings) -> Result<Vec<PathBuf>> {
    let given = flags.iter().cloned().chain(settings.list(setting).map(PathBuf::from));
    let real = given.map(|path| {
        settings.expand(&path).canonicalize().map_err(|error| {
            Error::fatal(format!("jobs cannot be given `{}`: {error}", path.display()))
                .hint("name a file or folder that exists")
        })
    });
    real.collect()
}

fn names(flags: &[String], settings: &Settings) -> Result<Vec<String>> {
    let given = flags.iter().map(|name| name.trim()).chain(settings.list("HARNESS2_PASS_ENV"));
    let checked = given.map(|name| match name.contains('=') {
        // The value may be a secret, so it is not repeated.
        true => Err(Error::fatal("--pass-env takes a name without a value")
            .hint("set the variable in the environment or in `.env`")),
        false => Ok(name.to_owned()),
    });
    checked.collect()
}

/// The user's wish is granted, but they should know what it lets out.
fn exposures(policy: &Policy, settings: &Settings) -> Vec<String> {
    let mut warnings = Vec::new();
    for allowed in policy.allow_read.iter().chain(&policy.allow_write) {
        let is_exposed = |place: &PathBuf| {
            let place = place.canonicalize().unwrap_or_else(|_| place.clone());
            place.starts_with(allowed) || allowed.starts_with(place)
        };
        let mut exposed: Vec<_> = settings
            .private_places()
            .into_iter()
            .filter(|(_, place)| is_exposed(place))
            .map(|(what, _)| what)
            .collect();
        exposed.dedup();
        if !exposed.is_empty() {
            warnings.push(format!(
                "`{}` opens these to jobs: {}",
                allowed.display(),
                exposed.join(", ")
            ));
        }
    }
    for name in &policy.pass_env {
        if settings.get(name).is_none() {
            warnings.push(format!("jobs are to get {name}, but it is not set"));
        } else if name.ends_with("_API_KEY") {
            warnings.push(format!("jobs get {name}; what they spend with it is outside any cap"));
        }
    }
    warnings
}
