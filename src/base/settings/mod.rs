//! Settings: the environment, then `.env`, then `harness2.toml`, then the stored keys.
//! Commands put their flags on top.

mod dotenv;
mod folder;
mod keys;
pub mod known;
mod shims;
pub mod tracked;
mod trust;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::Metadata;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

pub use self::keys::Keys;
use crate::base::error::{At, Error, Result};

use crate::base::store::scratch;

pub const TASKS_DIR: &str = "custom_tasks";
const TOML_FILE: &str = "harness2.toml";
const PINS: &str = "pins.toml";

#[derive(Clone, Default)]
pub struct Settings {
    values: BTreeMap<String, String>,
    /// Kept apart from `values`, since a key set under any of its provider's names wins over a stored one.
    stored_keys: BTreeMap<String, String>,
    /// The settings of tracked files that are not in force, since the user has not accepted them.
    held: BTreeMap<String, trust::Held>,
    /// Whether this is a checkout of harness2, whose `dependencies/` holds only what `setup` installed.
    is_checkout: bool,
    has_project_seed: bool,
    /// The `[prices]` table of `harness2.toml`.
    pub prices: toml::Table,
    /// The repositories of tasks, whose later commits no job may see.
    pub repositories: Vec<PathBuf>,
    dir: PathBuf,
}

impl Settings {
    pub fn load() -> Result<Self> {
        let settings = Self::without_stored_keys()?;
        settings.require_own_accepted().and_then(|()| settings.with_stored_keys())
    }

    pub fn with_stored_keys(self) -> Result<Self> {
        let stored = self.keys_file().map(|path| Keys::load(&path)).transpose()?;
        Ok(Self { stored_keys: stored.unwrap_or_default().keys, ..self })
    }

    /// Settings from the environment alone, for a command that the user's files must not affect.
    pub fn from_environment() -> Result<Self> {
        let mut settings = Self { dir: std::env::current_dir().at(".")?, ..Self::default() };
        let installed = settings.absolute("dependencies");
        settings.is_checkout =
            installed.join(PINS).is_file() && !tracked::is_tracked(&installed, Some(PINS));
        settings.add_defaults(std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        }));
        Ok(settings)
    }

    /// Adds the values whose names have none yet. An empty value counts as unset.
    pub fn add_defaults<S: Into<String>>(&mut self, values: impl IntoIterator<Item = (S, S)>) {
        for (name, value) in values {
            let value: String = value.into();
            if !value.trim().is_empty() {
                self.values.entry(name.into()).or_insert_with(|| value.trim().to_owned());
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// A variable that the user has named for jobs, which needs no other acceptance.
    pub fn passed(&self, name: &str) -> Option<&str> {
        self.get(name).or_else(|| Some(&self.held.get(name)?.value))
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.get(name).map(|value| {
            value.parse().map_err(|error| Error::fatal(format!("{name} is `{value}`: {error}")))
        });
        parsed.transpose()
    }

    pub fn is_on(&self, name: &str) -> Result<bool> {
        match self.get(name).map(str::to_lowercase).as_deref() {
            None | Some("0" | "false" | "no" | "off") => Ok(false),
            Some("1" | "true" | "yes" | "on") => Ok(true),
            Some(other) => Err(Error::fatal(format!("{name} is `{other}`: use true or false"))),
        }
    }

    /// The flag's value if it was given, else the setting's.
    pub fn flag_or<T: FromStr<Err: Display>>(
        &self,
        flag: Option<T>,
        name: &str,
    ) -> Result<Option<T>> {
        if flag.is_some() { Ok(flag) } else { self.parse(name) }
    }

    /// The items of a comma-separated setting.
    pub fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.get(name).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    pub fn stored_key(&self, name: &str) -> Option<&str> {
        self.stored_keys.get(name).map(String::as_str)
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.values.iter().chain(&self.stored_keys);
        all.map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        Some(self.expand(self.get(name)?.as_ref()))
    }

    /// Makes a path absolute and expands `~`, which no shell has done for a value in a file.
    pub fn expand(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.get("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => self.absolute(path),
        }
    }

    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        self.dir.join(path).components().collect()
    }

    /// A path as short as it can be written from the working directory.
    pub fn show(&self, path: &Path) -> String {
        let short = path.strip_prefix(&self.dir).ok().filter(|short| !short.as_os_str().is_empty());
        short.unwrap_or(path).display().to_string()
    }

    pub fn runs_dir(&self) -> PathBuf {
        self.path("HARNESS2_RUNS_DIR").unwrap_or_else(|| self.absolute("runs"))
    }

    pub fn tasks_dir(&self) -> PathBuf {
        self.path("HARNESS2_CUSTOM_TASKS").unwrap_or_else(|| self.absolute(TASKS_DIR))
    }

    /// A benchmark's data: the folder that `setting` names, else the one that `setup` fills.
    pub fn data_dir(&self, setting: &str, bench: &str) -> PathBuf {
        self.path(setting).unwrap_or_else(|| self.dependencies_dir().join(bench))
    }

    /// Sets aside the seed that a setting names, since the command has a project's own harness.
    pub fn take_seed_from_project(&mut self) {
        self.values.remove("HARNESS2_CUSTOM_SEED");
        self.has_project_seed = true;
    }

    pub fn has_seed(&self) -> bool {
        self.has_project_seed || self.get("HARNESS2_CUSTOM_SEED").is_some()
    }

    pub fn put_first_on_path(&mut self, dir: &Path) {
        let rest = self.get("PATH").map(|path| format!(":{path}")).unwrap_or_default();
        self.values.insert("PATH".to_owned(), format!("{}{rest}", dir.display()));
    }

    pub fn keys_file(&self) -> Option<PathBuf> {
        Some(self.xdg_dir("XDG_CONFIG_HOME", ".config")?.join("keys.json"))
    }

    /// The paths that jobs must not see, each with a description for the user.
    pub fn private_places(&self) -> Vec<(&'static str, PathBuf)> {
        let with_keys =
            [self.absolute(".env"), self.absolute(TOML_FILE)].into_iter().chain(self.keys_file());
        let with_keys = with_keys.filter(|file| file.is_file());
        let mut places: Vec<_> = with_keys.map(|file| ("your settings and keys", file)).collect();
        let logins = known::login_folders().filter_map(|name| self.path(name));
        places.extend(logins.map(|dir| ("your logins", dir)));
        let benches =
            [("HARNESS2_JB_DIR", "jb"), ("HARNESS2_LAB_DIR", "lab"), ("HARNESS2_WB_DIR", "wb")];
        for (setting, bench) in benches {
            let copies = [self.path(setting), Some(self.dependencies_dir().join(bench))];
            let existing = copies.into_iter().flatten().filter(|dir| dir.exists());
            places.extend(existing.map(|dir| ("a benchmark's answers", dir)));
        }
        places.extend(self.path("HARNESS2_HARBOR_TASKS").map(|dir| ("the tasks' checks", dir)));
        let cache = Some(self.cache_dir()).filter(|dir| dir.exists());
        let repositories = self.repositories.iter().cloned().chain(cache);
        places.extend(repositories.map(|dir| ("a repository's later commits", dir)));
        places.extend([
            ("the tasks' checks", self.tasks_dir()),
            ("other jobs' work", self.runs_dir()),
            ("other jobs' work", self.scratch_dir()),
        ]);
        places
    }

    /// Where repositories are kept, checked out and set up.
    pub fn cache_dir(&self) -> PathBuf {
        self.path("HARNESS2_CACHE_DIR")
            .or_else(|| self.xdg_dir("XDG_CACHE_HOME", ".cache"))
            .unwrap_or_else(|| self.scratch_dir().join("cache"))
    }

    /// Hardened systems let no program run from their temporary folder, so the next place that does is taken.
    pub fn scratch_dir(&self) -> PathBuf {
        self.path("HARNESS2_SCRATCH").unwrap_or_else(|| {
            let usual = std::env::temp_dir();
            let cache = self.xdg_dir("XDG_CACHE_HOME", ".cache");
            let mut places = [usual.clone(), "/var/tmp".into()].into_iter().chain(cache);
            places
                .find(|place| scratch::allows_programs(place))
                .unwrap_or(usual)
                .join("harness2-scratch")
        })
    }

    /// Where `setup` installs programs: in a checkout its `dependencies/`, else the data directory.
    pub fn dependencies_dir(&self) -> PathBuf {
        let in_checkout = self.absolute("dependencies");
        self.path("HARNESS2_DEPENDENCIES_DIR")
            .or_else(|| self.is_checkout.then(|| in_checkout.clone()))
            .or_else(|| Some(self.shared_dir()?.join("dependencies")))
            .unwrap_or(in_checkout)
    }

    /// Where `harness2 agent` keeps conversations, knowledge, the user's rules and the audit log.
    pub fn agent_dir(&self) -> Option<PathBuf> {
        self.path("HARNESS2_DATA_DIR").or_else(|| Some(self.shared_dir()?.join("agent")))
    }

    pub fn shared_dir(&self) -> Option<PathBuf> {
        self.xdg_dir("XDG_DATA_HOME", ".local/share")
    }

    /// harness2's folder within the one that `variable` names, else within `in_home`.
    fn xdg_dir(&self, variable: &str, in_home: &str) -> Option<PathBuf> {
        let base = self.path(variable).or_else(|| Some(self.path("HOME")?.join(in_home)))?;
        Some(base.join("harness2"))
    }

    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        let is_program = |file: Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
        let dirs = std::env::split_paths(self.get("PATH")?);
        let mut candidates = dirs.map(|dir| self.absolute(dir).join(name));
        candidates.find(|path| path.metadata().is_ok_and(is_program))
    }

    pub fn notices(&self) -> Vec<String> {
        let open_keys = self.keys_file().filter(|file| Keys::is_open_to_others(file));
        let open_keys = open_keys
            .map(|file| format!("other users can read `{}`; give it mode 0600", file.display()));
        let is_misnamed = self.dir.join(".env.txt").exists() && !self.dir.join(".env").exists();
        let misnamed =
            is_misnamed.then(|| "`.env.txt` is not read; rename it to `.env`".to_owned());
        let unknown = self.values.keys().filter_map(|name| known::notice(name));
        unknown.chain(open_keys).chain(misnamed).chain(self.notice_of_held()).collect()
    }
}

#[cfg(test)]
impl Settings {
    pub fn of(values: &[(&str, &str)]) -> Self {
        let mut settings = Self::default();
        settings.add_defaults(values.iter().copied());
        settings
    }
}
