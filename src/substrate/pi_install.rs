//! Where Pi is, whether it can run here, and how to install it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::store::files;
use crate::text;

const SETUP: &str = "harness2-setup custom --substrate pi";

#[derive(Deserialize)]
struct Pins {
    pi: Pin,
}

#[derive(Deserialize)]
pub struct Pin {
    package: String,
    pub version: String,
    node: String,
}

pub static PIN: LazyLock<Pin> = LazyLock::new(|| {
    toml::from_str::<Pins>(include_str!("../../dependencies/pins.toml"))
        .expect("the pins are valid")
        .pi
});

fn install_dir(settings: &Settings) -> PathBuf {
    settings.dependencies_dir().join("pi")
}

fn installed_program(settings: &Settings) -> PathBuf {
    install_dir(settings).join("node_modules/.bin/pi")
}

/// The program named by the user, else the one that `setup` installed, else one on the PATH.
pub fn locate(settings: &Settings) -> Result<PathBuf> {
    let program = match settings.get("HARNESS2_PI_BIN") {
        Some(name) => {
            let found = if name.contains('/') {
                settings.path("HARNESS2_PI_BIN")
            } else {
                settings.find_program(name)
            };
            found.filter(|path| path.is_file()).ok_or_else(|| {
                Error::fatal(format!("HARNESS2_PI_BIN is `{name}`, which is no program"))
            })?
        }
        None => Some(installed_program(settings))
            .filter(|path| path.is_file())
            .or_else(|| settings.find_program("pi"))
            .ok_or_else(|| {
                Error::fatal("Pi is not installed").hint(format!(
                    "run `{SETUP}`; it needs Node.js {} or later",
                    PIN.node.trim_end_matches(".0")
                ))
            })?,
    };
    require_node(settings)?;
    match package_version(&program) {
        Some(version) if version != PIN.version && settings.get("HARNESS2_PI_BIN").is_none() => {
            Err(Error::fatal(format!(
                "`{}` is Pi {version}, and harness2 is tested with {}",
                program.display(),
                PIN.version
            ))
            .hint(format!("run `{SETUP}`, or name it in HARNESS2_PI_BIN to use it all the same")))
        }
        _ => Ok(program),
    }
}

/// The folder that holds the program with all the packages that it loads.
pub fn installation(program: &Path) -> Option<PathBuf> {
    let program = program.canonicalize().ok()?;
    let outermost = program.ancestors().filter(|dir| dir.ends_with("node_modules")).last();
    let package = || program.ancestors().take(4).find(|dir| dir.join("package.json").is_file());
    outermost.or_else(package).map(Path::to_owned)
}

/// Read from the package's manifest, since starting Pi takes a second.
pub fn package_version(program: &Path) -> Option<String> {
    #[derive(Deserialize)]
    struct Package {
        name: String,
        version: String,
    }
    let program = program.canonicalize().ok()?;
    let mut packages = program
        .ancestors()
        .skip(1)
        .filter_map(|dir| files::read_json::<Package>(&dir.join("package.json")).ok()?);
    packages.find(|package| package.name == PIN.package).map(|package| package.version)
}

fn require_node(settings: &Settings) -> Result<()> {
    let numbers = |version: &str| {
        version.split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>()
    };
    let output = settings
        .find_program("node")
        .and_then(|node| Command::new(node).arg("--version").stdin(Stdio::null()).output().ok());
    let found =
        output.map(|output| text::decode(&output.stdout).trim().trim_start_matches('v').to_owned());
    if found.as_ref().is_some_and(|version| numbers(version) >= numbers(&PIN.node)) {
        return Ok(());
    }
    let found = found.map_or("none is on the PATH".to_owned(), |version| {
        format!("the one on the PATH is {version}")
    });
    Err(Error::fatal(format!(
        "Pi needs Node.js {} or later, and {found}",
        PIN.node.trim_end_matches(".0")
    ))
    .hint("install a newer one from nodejs.org or conda-forge, and put it first on the PATH"))
}

/// The commands that are still needed to install Pi.
pub fn install_steps(settings: &Settings) -> Vec<Vec<String>> {
    if package_version(&installed_program(settings)).as_ref() == Some(&PIN.version) {
        return Vec::new();
    }
    let (dir, package) =
        (super::text_of(&install_dir(settings)), format!("{}@{}", PIN.package, PIN.version));
    let words = [
        "npm",
        "install",
        "--prefix",
        &dir,
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "--save-exact",
        &package,
    ];
    vec![words.map(str::to_owned).to_vec()]
}
