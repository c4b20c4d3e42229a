//! The environment of a job: what programs need in order to run, and no key.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::Result;
use crate::settings::Settings;
use crate::store::files;

const PASSED: &[&str] = &[
    "PATH",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "USER",
    "LD_LIBRARY_PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "PYTHONPATH",
    "PYTHONUSERBASE",
    "JAVA_HOME",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
];
const PROXIES: &[&str] = &["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];

#[derive(Clone, Debug)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn new(settings: &Settings) -> Self {
        let value = |name: &&str| Some(((*name).to_owned(), settings.get(name)?.to_owned()));
        let mut env: BTreeMap<_, _> = PASSED.iter().filter_map(value).collect();
        // A proxy address with a password in it is a key like any other.
        env.extend(PROXIES.iter().filter_map(value).filter(|(_, url)| !url.contains('@')));
        let direct = settings.get("no_proxy").or(settings.get("NO_PROXY"));
        let direct =
            ["127.0.0.1,localhost"].into_iter().chain(direct).collect::<Vec<_>>().join(",");
        env.extend(["no_proxy", "NO_PROXY"].map(|name| (name.to_owned(), direct.clone())));
        // A job has a home of its own, but still finds what `pip install --user` put in the real one.
        if let Some(home) = settings.get("HOME") {
            env.entry("PYTHONUSERBASE".to_owned()).or_insert_with(|| format!("{home}/.local"));
        }
        env.insert("PYTHONDONTWRITEBYTECODE".to_owned(), "1".to_owned());
        Self(env)
    }

    pub(super) fn for_job(&self, dir: &Path) -> Result<BTreeMap<String, String>> {
        let mut env = self.0.clone();
        for (name, folder) in [("HOME", "home"), ("TMPDIR", "tmp")] {
            files::create_dir(&dir.join(folder))?;
            env.insert(name.to_owned(), dir.join(folder).display().to_string());
        }
        Ok(env)
    }
}
