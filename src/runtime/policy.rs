//! Works out what jobs may touch, from the user's flags and settings.

use std::path::PathBuf;

use itertools::Itertools;

use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::gateway::{parse_allowed_host, parse_host};
use crate::sandbox::{Kernel, Network, Policy};

/// Completes what the flags `asked` for, and gives warnings. `chosen` is the network that the user
/// named. Without one, the network of an `earlier` command in the sandbox is kept, or else that of `asked`.
pub fn resolve(
    asked: &Policy,
    chosen: Option<Network>,
    earlier: Option<&Policy>,
    settings: &Settings,
) -> Result<(Policy, Vec<String>)> {
    let chosen = settings.flag_or(chosen, "HARNESS2_NETWORK")?;
    let earlier = earlier.filter(|earlier| !earlier.lifted && chosen.is_none());
    let mut deny_hosts = hosts(&asked.deny_hosts, "HARNESS2_DENY_HOST", parse_host, settings)?;
    let mut allow_hosts =
        hosts(&asked.allow_hosts, "HARNESS2_ALLOW_HOST", parse_allowed_host, settings)?;
    if let Some(earlier) = earlier {
        deny_hosts.extend_from_slice(&earlier.deny_hosts);
        allow_hosts.extend_from_slice(&earlier.allow_hosts);
    }
    let usual = earlier.map_or(asked.network, |earlier| earlier.network);
    let network = match (chosen, usual) {
        _ if asked.lifted => Network::Open,
        (Some(named @ (Network::Open | Network::Public)), _) if !deny_hosts.is_empty() => {
            let what = if named == Network::Open { "an open network" } else { "--network public" };
            return Err(Error::new(Kind::Usage, format!("{what} blocks no host by name"))
                .hint("use --network filtered with --deny-host"));
        }
        (Some(named), _) => named,
        (None, Network::Open | Network::Public) if !deny_hosts.is_empty() => Network::Filtered,
        (None, usual) => usual,
    };
    if network == Network::Model && !asked.allow_hosts.is_empty() {
        return Err(Error::new(Kind::Usage, "--network model reaches no host but the gateway")
            .hint("use --network filtered or public with --allow-host"));
    }
    let policy = Policy {
        lifted: asked.lifted,
        network,
        is_network_named: chosen.is_some() || !allow_hosts.is_empty(),
        allow_hosts: if network.has_proxy() { allow_hosts } else { Vec::new() },
        deny_hosts: if network == Network::Filtered { deny_hosts } else { Vec::new() },
        allow_read: paths(&asked.allow_read, "HARNESS2_ALLOW_READ", settings)?,
        allow_write: paths(&asked.allow_write, "HARNESS2_ALLOW_WRITE", settings)?,
        pass_env: names(&asked.pass_env, settings)?,
    };
    let warnings =
        Kernel::here()?.check(&policy)?.into_iter().chain(exposures(&policy, settings)).collect();
    Ok((policy, warnings))
}

fn hosts<T: Clone>(
    flags: &[T],
    setting: &str,
    parse: fn(&str) -> Result<T, &'static str>,
    settings: &Settings,
) -> Result<Vec<T>> {
    let parsed = settings.list(setting).map(|host| {
        parse(host).map_err(|why| Error::fatal(format!("{setting} holds `{host}`: {why}")))
    });
    flags.iter().cloned().map(Ok).chain(parsed).collect()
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
        if settings.passed(name).is_none() {
            warnings.push(format!("jobs are to get {name}, but it is not set"));
        } else if name.ends_with("_API_KEY") {
            warnings.push(format!("jobs get {name}; what they spend with it is outside any cap"));
        }
    }
    warnings
}
