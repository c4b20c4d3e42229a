//! The settings in the working directory's `.env` and `harness2.toml`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::tracked::is_tracked;
use super::trust::{self, ACCEPT_ALL, Accepted, Held};
use super::{Settings, TOML_FILE, dotenv, known};
use crate::base::error::{Error, Result};
use crate::base::store::files;
use crate::base::text::{self, pattern};

const ENV_FILE: &str = ".env";

pattern!(OWN, "^HARNESS2_|(?i)^https?_proxy$");
// A project's `.env` has many variables of its own, which harness2 would not have used anyway.
pattern!(
    FOR_PROGRAMS,
    "(?i)PATH$|HOME$|^PYENV_|^VIRTUAL_ENV$|CERT|_CA_|^(PIP|UV|NPM|YARN|CARGO)_|^GOPROXY$"
);

type Values = Vec<(String, String)>;

impl Settings {
    pub fn without_stored_keys() -> Result<Self> {
        let mut settings = Self::from_environment()?;
        // These are read first, so that the files cannot set them.
        let accepts_all = settings.is_on(ACCEPT_ALL)?;
        let accepted = settings.accepted_file().map(|file| files::read_json(&file)).transpose()?;
        let accepted: Accepted = accepted.flatten().unwrap_or_default();
        let (of_env, of_toml) = (settings.read_env()?, settings.read_toml()?);
        for (file, mut values) in [(ENV_FILE, of_env), (TOML_FILE, of_toml)] {
            values.retain(|(name, value)| {
                !value.trim().is_empty() && settings.passed(name).is_none()
            });
            let waits = |(name, value): &(String, String)| {
                !trust::is_harmless(name, value.trim(), &settings.dir) && !accepted.has(name, value)
            };
            if !accepts_all
                && values.iter().any(waits)
                && is_tracked(&settings.dir.join(file), None)
            {
                for (name, value) in values.extract_if(.., |setting| waits(setting)) {
                    settings.held.entry(name).or_insert(Held { file, value });
                }
            }
            settings.add_defaults(values);
        }
        Ok(settings)
    }

    fn read_env(&self) -> Result<Values> {
        let file = self.dir.join(ENV_FILE);
        // A folder named `.env` is a Python virtual environment.
        if !file.is_file() {
            return Ok(Values::new());
        }
        let values = dotenv::parse(&files::read_text(&file)?).map_err(|line| {
            Error::fatal(format!("line {line} of `.env` is not of the form NAME=value"))
                .hint("close any open quote, and start a comment with `#`")
        })?;
        Ok(values.into_iter().collect())
    }

    fn read_toml(&mut self) -> Result<Values> {
        let file = self.dir.join(TOML_FILE);
        if file.exists() { self.parse_toml(&files::read_text(&file)?) } else { Ok(Values::new()) }
    }

    /// Takes the prices, and gives the other settings.
    fn parse_toml(&mut self, text: &str) -> Result<Values> {
        let mut values = Values::new();
        for (key, value) in files::parse_toml::<toml::Table>(TOML_FILE, text)? {
            let name = key.to_ascii_uppercase().replace('-', "_");
            let value = match value {
                toml::Value::Table(prices) if name == "PRICES" => {
                    self.prices = prices;
                    continue;
                }
                toml::Value::Array(items) => {
                    let items = items.into_iter().map(|item| scalar_text(&key, item));
                    items.collect::<Result<Vec<_>>>()?.join(",")
                }
                value => scalar_text(&key, value)?,
            };
            values.push((variable_for(name), value));
        }
        Ok(values)
    }

    /// Refuses to go on without a tracked setting that `matters`. With its default, a key could go elsewhere.
    pub fn require_accepted(&self, matters: impl Fn(&str) -> bool) -> Result<()> {
        let held = BTreeMap::from_iter(self.held.iter().filter(|(name, _)| matters(name)));
        if held.is_empty() { Ok(()) } else { Err(trust::refusal(&held)) }
    }

    pub(super) fn require_own_accepted(&self) -> Result<()> {
        let is_waiting = self.held.keys().any(|name| OWN.is_match(name));
        self.require_accepted(|name| {
            is_waiting && (OWN.is_match(name) || name.ends_with("_BASE_URL"))
        })
    }

    pub(super) fn notice_of_held(&self) -> Option<String> {
        let names = Vec::from_iter(self.held.keys().filter(|name| FOR_PROGRAMS.is_match(name)));
        let names = (!names.is_empty()).then(|| text::some_names(&names))?;
        Some(format!(
            "git tracks the file that sets {names}, so that holds only after `harness2 trust`"
        ))
    }

    /// Takes over what waits to be accepted in `other`, so that [`Self::require_accepted`] knows of it.
    pub fn keep_held_of(&mut self, other: &Self) {
        self.held.clone_from(&other.held);
    }

    /// A line for each setting that waits to be accepted.
    pub fn held_lines(&self) -> Vec<String> {
        self.held.iter().map(|(name, held)| held.line(name)).collect()
    }

    /// Accepts those settings for this folder, with the values that they have now.
    pub fn accept_held(&self) -> Result<()> {
        let file = Self::from_environment()?.accepted_file().ok_or_else(|| {
            Error::fatal("there is no home to keep the answer in")
                .hint(format!("set HOME, or {ACCEPT_ALL}=1"))
        })?;
        let mut accepted: Accepted = files::read_json(&file)?.unwrap_or_default();
        self.held.iter().for_each(|(name, held)| accepted.add(name, &held.value));
        files::write_privately(&file, &accepted)
    }

    /// Forgets all that has been accepted for this folder.
    pub fn revoke_accepted() -> Result<()> {
        Self::from_environment()?.accepted_file().iter().try_for_each(|file| files::remove(file))
    }

    fn accepted_file(&self) -> Option<PathBuf> {
        Some(Accepted::file(&self.xdg_dir("XDG_CONFIG_HOME", ".config")?, &self.dir))
    }
}

fn scalar_text(key: &str, value: toml::Value) -> Result<String> {
    match value {
        toml::Value::String(text) => Ok(text),
        toml::Value::Integer(_) | toml::Value::Float(_) | toml::Value::Boolean(_) => {
            Ok(value.to_string())
        }
        _ => Err(Error::fatal(format!(
            "`{key}` in `{TOML_FILE}` must be a string, a number or a list of them"
        ))),
    }
}

/// In `harness2.toml` our own settings drop their prefix, and a provider's keep their full name.
fn variable_for(name: String) -> String {
    const PROVIDER_SUFFIXES: [&str; 5] =
        ["_API_KEY", "_BASE_URL", "_WIRE", "_CONTEXT_TOKENS", "_OUTPUT_TOKENS"];
    let is_full_name = name.starts_with(known::PREFIX)
        || ["GOOGLE_", "AZURE_", "AWS_", "BEDROCK_"].iter().any(|cloud| name.starts_with(cloud))
        || PROVIDER_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
    let is_kept = is_full_name && known::names().all(|known| known != name);
    if is_kept { name } else { format!("{}{name}", known::PREFIX) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_toml_file_has_the_last_word_only_where_nothing_else_spoke() {
        let mut settings = Settings::of(&[("HARNESS2_JOBS", "2"), ("HARNESS2_SOLVER_MODEL", " ")]);
        let file = "jobs = 9\nsolver-model = 'a/b'\nlocal_base_url = 'u'\njudge_base_url = 'j'";
        let values = settings.parse_toml(file).unwrap();
        settings.add_defaults(values);
        assert_eq!(settings.get("HARNESS2_JOBS"), Some("2"));
        assert_eq!(settings.get("HARNESS2_SOLVER_MODEL"), Some("a/b"));
        assert_eq!(settings.get("LOCAL_BASE_URL"), Some("u"));
        assert_eq!(settings.get("HARNESS2_JUDGE_BASE_URL"), Some("j"));
    }

    #[test]
    fn a_broken_line_is_named_but_not_quoted() {
        let error =
            Settings::default().parse_toml("jobs = 1\nopenai_api_key = sk-secret").unwrap_err();
        assert!(error.message.starts_with("line 2 of") && !error.message.contains("sk-secret"));
    }
}
