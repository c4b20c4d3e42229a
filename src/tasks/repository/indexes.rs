//! The package indexes that the user has configured, which a task's `setup` installs from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::text::pattern;
use crate::gateway::parse_allowed_host;
use crate::sandbox::Program;

pattern!(
    VARIABLE,
    "(?i)^((PIP|UV)_((EXTRA_)?INDEX(_URL)?|DEFAULT_INDEX|TRUSTED_HOST|INSECURE_HOST)|(P?NPM_CONFIG|YARN|BUN_CONFIG|COREPACK_NPM)_REGISTRY\
     |YARN_NPM_REGISTRY_SERVER|GO(PROXY|SUMDB|NOSUMDB)|CARGO_REGISTRIES_[A-Z0-9_]+_INDEX)$"
);
// A token is taken along only where the line names a variable for it, which the user must pass.
pattern!(
    SETTING_LINE,
    r"(?i)^(\[.*\]\s*$|((extra[-_])?index[-_]url|trusted[-_]host|(@\S+:)?registry|GO(PROXY|SUMDB|NOSUMDB))\s*[=:]|//\S+\s*=\s*\$\{\w+\}\s*$)"
);
pattern!(ADDRESS, r#"https?://[^\s"',|]+"#);
pattern!(PASSWORD, r"https?://(?:[^/@\s:]*:)?([^/@\s]+)@");

const TOML_KEYS: [&str; 5] = ["index", "index-url", "extra-index-url", "source", "registries"];
/// Cargo finds what it has downloaded only while it knows from where, so this file stays in the home.
const CARGO_FILE: &str = ".cargo/config.toml";
/// A company's name server may answer for these with its own mirror.
const USUAL: [&str; 6] = [
    "pypi.org",
    "pythonhosted.org",
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "crates.io",
    "golang.org",
];

#[derive(Clone, Debug, Default)]
pub struct Indexes {
    variables: BTreeMap<String, String>,
    /// The settings about indexes in each of the user's files, by the path that it has in a job's home.
    files: BTreeMap<&'static str, String>,
    /// The same from `/etc`, which jobs read where it lies.
    system: Vec<String>,
}

impl Indexes {
    pub fn of(settings: &Settings) -> Self {
        let in_home = |path: &str| Some(settings.path("HOME")?.join(path));
        let in_config =
            |path: &str| Some(settings.path("XDG_CONFIG_HOME").or(in_home(".config"))?.join(path));
        let npm = ["NPM_CONFIG_USERCONFIG", "npm_config_userconfig"]
            .iter()
            .find_map(|it| settings.path(it));
        let places = [
            (".pip/pip.conf", in_home(".pip/pip.conf")),
            (
                ".config/pip/pip.conf",
                settings.path("PIP_CONFIG_FILE").or(in_config("pip/pip.conf")),
            ),
            (".config/uv/uv.toml", settings.path("UV_CONFIG_FILE").or(in_config("uv/uv.toml"))),
            (".npmrc", npm.or(in_home(".npmrc"))),
            (".config/go/env", in_config("go/env")),
            (
                CARGO_FILE,
                settings.path("CARGO_HOME").or(in_home(".cargo")).map(|it| it.join("config.toml")),
            ),
        ];
        let files =
            places.into_iter().filter_map(|(name, path)| Some((name, about_indexes(&path?)?)));
        let system = ["pip.conf", "xdg/pip/pip.conf", "uv/uv.toml", "npmrc"]
            .map(|name| about_indexes(&PathBuf::from("/etc").join(name)));
        let variables = settings.all().filter(|(name, _)| VARIABLE.is_match(name));
        Self {
            variables: variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            files: files.collect(),
            system: system.into_iter().flatten().collect(),
        }
    }

    /// Tells `program`, whose home is `home`, of the indexes, and lets it reach them.
    pub fn open_to(&self, mut program: Program, home: &Path) -> Result<Program> {
        for (name, text) in &self.files {
            files::write(&home.join(name), text)?;
        }
        let texts = || self.variables.values().chain(self.files.values()).chain(&self.system);
        let addresses = texts().flat_map(|text| ADDRESS.find_iter(text)).map(|it| it.as_str());
        program.grants.hosts.extend(addresses.chain(USUAL).flat_map(parse_allowed_host));
        let passwords = texts().flat_map(|text| PASSWORD.captures_iter(text));
        program
            .secrets
            .extend(passwords.flat_map(|found| [found[0].to_owned(), found[1].to_owned()]));
        program.env.extend(self.variables.clone());
        Ok(program)
    }

    /// Takes the settings out of a home again, since rollouts get a copy of it.
    pub fn withdraw(&self, home: &Path) -> Result<()> {
        for (name, text) in &self.files {
            files::clear_way(home, name.as_ref())?;
            if *name == CARGO_FILE && !PASSWORD.is_match(text) {
                files::write(&home.join(name), text)?;
            }
        }
        Ok(())
    }
}

/// The part of a package manager's file that names indexes. `None` if it names none.
fn about_indexes(path: &Path) -> Option<String> {
    let text = files::read_text(path).ok()?;
    let kept = match path.extension().is_some_and(|kind| kind == "toml") {
        true => toml_about_indexes(&text)?,
        false => lines_about_indexes(&text),
    };
    ADDRESS.is_match(&kept).then_some(kept)
}

fn toml_about_indexes(text: &str) -> Option<String> {
    let mut table: toml::Table = text.parse().ok()?;
    table.retain(|key, _| TOML_KEYS.contains(&key));
    let registries = table.get_mut("registries").and_then(toml::Value::as_table_mut);
    for registry in registries.into_iter().flatten().filter_map(|(_, it)| it.as_table_mut()) {
        registry.retain(|key, _| key == "index");
    }
    Some(table.to_string())
}

fn lines_about_indexes(text: &str) -> String {
    let mut is_kept = false;
    let kept = text.split_inclusive('\n').filter(|line| {
        // An indented line that sets nothing goes on with the value above it.
        let goes_on = line.starts_with([' ', '\t']) && !line.contains('=');
        is_kept = SETTING_LINE.is_match(line.trim_start()) || goes_on && is_kept;
        is_kept
    });
    kept.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_indexes_are_taken_from_the_users_files() {
        let pip =
            "[global]\ncache-dir = /c\nextra-index-url =\n  https://a.test/simple\nlog =\n  /l\n";
        assert_eq!(
            lines_about_indexes(pip),
            "[global]\nextra-index-url =\n  https://a.test/simple\n"
        );
        let npm = "@us:registry=https://a.test/\n//a.test/:_authToken=${T}\n";
        assert_eq!(lines_about_indexes(&format!("{npm}//b.test/:_authToken=secret\n")), npm);
        let cargo = "[build]\njobs = 1\n[registries.us]\nindex = 'sparse+https://a.test/'\ntoken = 'secret'\n";
        let kept = toml_about_indexes(cargo).unwrap();
        assert_eq!(kept, "[registries.us]\nindex = \"sparse+https://a.test/\"\n");
    }
}
