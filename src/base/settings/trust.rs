//! Settings from files that git tracks. One that could choose what runs, where keys go or what jobs
//! reach holds only once the user has accepted it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::known;
use crate::base::error::Error;
use crate::base::store::hash::Key;
use crate::base::store::{FormatVersion, files};
use crate::base::text::{self, pattern};

pub const ACCEPT_ALL: &str = "HARNESS2_TRUST";

pattern!(
    HARMLESS,
    "^HARNESS2_([A-Z]+_(MODEL|EFFORT)|MAX_[A-Z]+|IMPROVER_CHANNEL|SUBSTRATE|JUDGE_BATCH|PROVIDER_RETRIES|VERTEX_PROJECT\
     |JOBS|WORKERS|DEADLINE|FAILURE_MODE|DENY_HOST|WB_OFFICE_JUDGE|LAUNCHER|SLURM_(PARTITION|ACCOUNT|CPUS|MEMORY))$\
     |^GOOGLE_CLOUD_PROJECT$|_(WIRE|CONTEXT_TOKENS|OUTPUT_TOKENS)$|(?i:(^|_)(KEY|TOKEN|SECRET|PASSWORD))$"
);
pattern!(DATA_FOLDER, "^HARNESS2_(CUSTOM_TASKS|CUSTOM_SEED|(RUNS|JB|LAB)_DIR)$");
pattern!(NAMES_REGION, "^(GOOGLE_CLOUD_LOCATION|AWS_(DEFAULT_)?REGION)$");
pattern!(REGION, "^[a-z0-9-]+$");
pattern!(LOGIN, r"://[^/@\s]+@");

/// Whether a setting holds without being accepted. `dir` is the folder of the file that has it.
pub fn is_harmless(name: &str, value: &str, dir: &Path) -> bool {
    match name.strip_prefix(known::PREFIX) {
        Some("NETWORK") => !value.trim().eq_ignore_ascii_case("open"),
        Some(short) if known::names().all(|known| known != short) => true,
        _ if NAMES_REGION.is_match(name) => REGION.is_match(value),
        _ if DATA_FOLDER.is_match(name) => {
            let is_plain = !value.starts_with('~') && !value.contains("..");
            is_plain && files::resolve(&dir.join(value)).starts_with(files::resolve(dir))
        }
        _ => HARMLESS.is_match(name),
    }
}

/// A setting that waits to be accepted.
#[derive(Clone)]
pub struct Held {
    pub file: &'static str,
    pub value: String,
}

impl Held {
    /// The line that shows it, without any login in an address.
    pub fn line(&self, name: &str) -> String {
        let value = if name.ends_with("_HEADERS") {
            "…".into()
        } else {
            LOGIN.replace_all(&self.value, "://")
        };
        format!("{}: {name}={}", self.file, text::one_line(&value))
    }
}

pub fn refusal(held: &BTreeMap<&String, &Held>) -> Error {
    let lines: String =
        held.iter().map(|(name, held)| format!("\n  {}", held.line(name))).collect();
    Error::fatal(format!("git tracks these settings, and you have not accepted them:{lines}")).hint(format!(
        "they can choose what runs, where keys go or what jobs reach; if they are right, run `harness2 trust`, or in CI set {ACCEPT_ALL}=1"
    ))
}

/// What the user has accepted in one folder. It is kept outside that folder, as hashes, since a value may hold a login.
#[derive(Default, Serialize, Deserialize)]
pub struct Accepted {
    format_version: FormatVersion,
    settings: BTreeSet<String>,
}

impl Accepted {
    /// The file for the folder `dir`, within harness2's folder of settings.
    pub fn file(config_dir: &Path, dir: &Path) -> PathBuf {
        config_dir
            .join(format!("trusted/{}.json", Key::of([dir.to_string_lossy().as_bytes()]).finish()))
    }

    pub fn has(&self, name: &str, value: &str) -> bool {
        self.settings.contains(&fingerprint(name, value))
    }

    pub fn add(&mut self, name: &str, value: &str) {
        self.settings.insert(fingerprint(name, value));
    }
}

/// A whole SHA-256, since a repository's author could find another value with the same short hash.
fn fingerprint(name: &str, value: &str) -> String {
    hex::encode(Sha256::digest(format!("{name}={value}")))
}
