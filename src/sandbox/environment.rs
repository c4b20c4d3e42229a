//! The environment of a job: what programs need in order to run, and no key.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Network, Policy};
use crate::base::settings::Settings;
use crate::base::settings::known::is_programs_variable;
use crate::base::text::pattern;

const PASSED: &[&str] = &[
    "PATH",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "USER",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "PYTHONPATH",
    "PYTHONUSERBASE",
];
/// Variables that are passed too, and whose paths a job may read.
pub const PATH_VARIABLES: [&str; 7] = [
    "LD_LIBRARY_PATH",
    "JAVA_HOME",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
];
pub const PROXIES: [&str; 4] = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];

// Withheld even without a sandbox: keys, and what would lead an agent program to the user's own set-up.
pattern!(
    WITHHELD,
    "(?i)_API_KEY$|_BASE_URL$|_PROXY$|^(HARNESS2|XDG|ANTHROPIC)_|^CLAUDECODE$|^(OLD)?PWD$"
);

pub type Variables = BTreeMap<String, String>;

pub fn job_variables(settings: &Settings, policy: &Policy) -> Variables {
    let value = |name: &str| Some((name.to_owned(), settings.get(name)?.to_owned()));
    let mut env: Variables =
        PASSED.iter().copied().chain(PATH_VARIABLES).filter_map(value).collect();
    if policy.lifted {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let names = names.filter(|name| !WITHHELD.is_match(name) && !is_programs_variable(name));
        env.extend(names.filter_map(|name| value(&name)));
    }
    let mut direct = vec!["127.0.0.1", "localhost", "0.0.0.0", "::1"];
    if policy.network == Network::Open {
        // A proxy address with a password in it is a secret, and is not passed.
        env.extend(PROXIES.into_iter().filter_map(value).filter(|(_, url)| !url.contains('@')));
        direct.extend(settings.get("no_proxy").or(settings.get("NO_PROXY")));
    }
    // A job has a home of its own, but still finds what `pip install --user` put in the real one.
    if let Some(home) = settings.get("HOME") {
        env.entry("PYTHONUSERBASE".to_owned()).or_insert_with(|| format!("{home}/.local"));
    }
    if let Some(dir) = rustup_home(settings) {
        env.insert("RUSTUP_HOME".to_owned(), dir.display().to_string());
    }
    env.insert("PYTHONDONTWRITEBYTECODE".to_owned(), "1".to_owned());
    let passed = |name: &String| Some((name.clone(), settings.passed(name)?.to_owned()));
    env.extend(policy.pass_env.iter().filter_map(passed));
    env.extend(["no_proxy", "NO_PROXY"].map(|name| (name.to_owned(), direct.join(","))));
    env
}

/// Where rustup keeps the toolchains that `cargo` starts. Logins are elsewhere, in Cargo's home.
pub fn rustup_home(settings: &Settings) -> Option<PathBuf> {
    let usual = || Some(settings.path("HOME")?.join(".rustup"));
    settings.path("RUSTUP_HOME").or_else(usual).filter(|dir| dir.join("toolchains").is_dir())
}
