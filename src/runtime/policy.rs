//! Works out what jobs may touch, from the user's flags and settings.

use std::path::PathBuf;

use itertools::Itertools;

use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::gateway::parse_host;
use crate::sandbox::{Kernel, Network, Policy};

/// Completes what the flags `asked` for, and gives warnings. `chosen` is the network that the user
/// named. Without one, the closed network of an `earlier` command is kept, or else that of `asked`.
pub fn resolve(
    asked: &Policy,
    chosen: Option<Network>,
    earlier: Option<&Policy>,
    settings: &Settings,
) -> Result<(Policy, Vec<String>)> {
    let mut deny_hosts = asked.deny_hosts.clone();
    for host in settings.list("HARNESS2_DENY_HOST") {
        let refuse = |why| Error::fatal(format!("HARNESS2_DENY_HOST holds `{host}`: {why}"));
        deny_hosts.push(parse_host(host).map_err(refuse)?);
    }
    let network = match settings.flag_or(chosen, "HARNESS2_NETWORK")? {
        _ if asked.lifted => Network::Open,
        Some(Network::Open) if !deny_hosts.is_empty() => {
            return Err(Error::new(Kind::Usage, "an open network blocks no host")
                .hint("use --network filtered with --deny-host"));
        }
        Some(network) => network,
        None => {
            deny_hosts.extend(earlier.into_iter().flat_map(|earlier| earlier.deny_hosts.clone()));
            let closed =
                earlier.map(|earlier| earlier.network).filter(|network| *network != Network::Open);
            closed.unwrap_or(if deny_hosts.is_empty() || asked.network == Network::Model {
                asked.network
            } else {
                Network::Filtered
            })
        }
    };
    let policy = Policy {
        lifted: asked.lifted,
        network,
        deny_hosts: if network == Network::Filtered { deny_hosts } else { Vec::new() },
        allow_read: paths(&asked.allow_read, "HARNESS2_ALLOW_READ", settings)?,
        allow_write: paths(&asked.allow_write, "HARNESS2_ALLOW_WRITE", settings)?,
        pass_env: names(&asked.pass_env, settings)?,
    };
    let warnings =
        Kernel::here()?.check(&policy)?.into_iter().chain(exposures(&policy, settings)).collect();
    Ok((policy, warnings))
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
    let names: Vec<_> = given.map(str::to_owned).collect();
    if names.iter().any(|name| name.contains('=')) {
        // The value may be a secret, so it is not repeated.
        return Err(Error::fatal("--pass-env takes a name without a value")
            .hint("set the variable in the environment or in `.env`"));
    }
    Ok(names)
}

/// Warns of the private files and keys that the policy opens to jobs.
fn exposures(policy: &Policy, settings: &Settings) -> Vec<String> {
    let mut warnings = Vec::new();
    for allowed in policy.allow_read.iter().chain(&policy.allow_write) {
        let is_exposed = |place: &PathBuf| {
            let place = place.canonicalize().unwrap_or_else(|_| place.clone());
            place.starts_with(allowed) || allowed.starts_with(place)
        };
        let exposed = settings.private_places().into_iter().filter(|(_, place)| is_exposed(place));
        let exposed = exposed.map(|(what, _)| what).dedup().join(", ");
        if !exposed.is_empty() {
            warnings.push(format!("`{}` opens these to jobs: {exposed}", allowed.display()));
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
