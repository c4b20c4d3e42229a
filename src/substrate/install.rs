//! Where an agent program is, whether it can run here, and how to install it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde::Deserialize;

use super::{Name, text_of};
use crate::error::{Error, Result};
use crate::sandbox::Program;
use crate::settings::Settings;
use crate::store::files;
use crate::text;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Registry {
    Npm,
    Pypi,
}

#[derive(Deserialize)]
struct Pin {
    title: String,
    program: String,
    setting: String,
    registry: Registry,
    package: String,
    version: String,
    /// The least version that it needs, if it is not content with any.
    node: Option<String>,
    /// The package's own script puts its native program in place.
    #[serde(default)]
    install_scripts: bool,
}

static PINS: LazyLock<BTreeMap<String, Pin>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../dependencies/pins.toml")).expect("the pins are valid")
});

/// A program that was found.
pub struct Installed {
    path: PathBuf,
    pub version: String,
    /// What it loads.
    parts: Vec<PathBuf>,
}

impl Installed {
    /// The program named by the user, else the one that `setup` installed, else one on the PATH.
    pub fn find(name: Name, settings: &Settings) -> Result<Self> {
        let pin = &PINS[name.as_str()];
        let (title, setup) =
            (&pin.title, format!("harness2 setup custom --substrate {}", name.as_str()));
        let named = settings.get(&pin.setting);
        let path = match named {
            Some(word) => {
                let found = if word.contains('/') {
                    settings.path(&pin.setting)
                } else {
                    settings.find_program(word)
                };
                found.filter(|path| path.is_file()).ok_or_else(|| {
                    Error::fatal(format!("{} is `{word}`, which is no program", pin.setting))
                })?
            }
            None => (Some(pin.installed_program(name, settings)).filter(|path| path.is_file()))
                .or_else(|| settings.find_program(&pin.program))
                .ok_or_else(|| {
                    Error::fatal(format!("{title} is not installed"))
                        .hint(format!("run `{setup}`; it needs {}", pin.needs()))
                })?,
        };
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        if pin.node.is_some() || real.extension().is_some_and(|kind| kind == "js") {
            require_node(pin, settings)?;
        }
        let version = pin.version_of(&real);
        if let Some(other) =
            version.as_ref().filter(|version| **version != pin.version && named.is_none())
        {
            let message = format!(
                "`{}` is {title} {other}, and harness2 is tested with {}",
                path.display(),
                pin.version
            );
            return Err(Error::fatal(message).hint(format!(
                "run `{setup}`, or name it in {} to use it all the same",
                pin.setting
            )));
        }
        Ok(Self {
            parts: parts_of(&real),
            version: version.unwrap_or_else(|| "unknown".to_owned()),
            path,
        })
    }

    pub fn program(&self) -> Program {
        Program::new(&self.path).reading(self.parts.clone())
    }
}

/// The packages around a program, or its virtual environment with the Python behind that.
fn parts_of(program: &Path) -> Vec<PathBuf> {
    let outermost = program.ancestors().filter(|dir| dir.ends_with("node_modules")).last();
    let is_package =
        |dir: &&Path| dir.join("package.json").is_file() || dir.join("pyvenv.cfg").is_file();
    let root = outermost.or_else(|| program.ancestors().take(4).find(is_package));
    let python = root.and_then(|root| root.join("bin/python").canonicalize().ok());
    let python_prefix = python.as_deref().and_then(|python| python.ancestors().nth(2));
    let python_parts =
        python_prefix.into_iter().flat_map(|prefix| ["bin", "lib"].map(|part| prefix.join(part)));
    root.map(Path::to_owned).into_iter().chain(python_parts).collect()
}

impl Pin {
    fn installed_program(&self, name: Name, settings: &Settings) -> PathBuf {
        let programs = if self.registry == Registry::Npm { "node_modules/.bin" } else { "bin" };
        settings.dependencies_dir().join(name.as_str()).join(programs).join(&self.program)
    }

    fn needs(&self) -> String {
        match (&self.node, self.registry) {
            (Some(node), _) => format!("Node.js {} or later", node.trim_end_matches(".0")),
            (None, Registry::Npm) => "Node.js".to_owned(),
            (None, Registry::Pypi) => "Python 3.10 or later, with venv".to_owned(),
        }
    }

    /// Read from the package's own records, since starting a program takes seconds.
    fn version_of(&self, program: &Path) -> Option<String> {
        #[derive(Deserialize)]
        struct Package {
            name: String,
            version: String,
        }
        if self.registry == Registry::Npm {
            let manifest =
                |dir: &Path| files::read_json::<Package>(&dir.join("package.json")).ok()?;
            let mut packages = program.ancestors().skip(1).filter_map(manifest);
            return packages
                .find(|package| package.name == self.package)
                .map(|package| package.version);
        }
        let within = |dir: PathBuf| files::list(&dir).unwrap_or_default();
        let pythons = within(program.ancestors().nth(2)?.join("lib"));
        let prefix = format!("{}-", self.package.replace('-', "_"));
        let mut records =
            pythons.into_iter().flat_map(|python| within(python.join("site-packages")));
        records.find_map(|dir| {
            Some(files::name_of(&dir).strip_prefix(&prefix)?.strip_suffix(".dist-info")?.to_owned())
        })
    }
}

fn require_node(pin: &Pin, settings: &Settings) -> Result<()> {
    let numbers = |version: &str| {
        version.split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>()
    };
    let output = settings
        .find_program("node")
        .and_then(|node| Command::new(node).arg("--version").stdin(Stdio::null()).output().ok());
    let found =
        output.map(|output| text::decode(&output.stdout).trim().trim_start_matches('v').to_owned());
    if found
        .as_ref()
        .is_some_and(|version| numbers(version) >= numbers(pin.node.as_deref().unwrap_or("0")))
    {
        return Ok(());
    }
    let found = found.map_or("none is on the PATH".to_owned(), |version| {
        format!("the one on the PATH is {version}")
    });
    Err(Error::fatal(format!("{} needs {}, and {found}", pin.title, pin.needs()))
        .hint("install a newer one from nodejs.org or conda-forge, and put it first on the PATH"))
}

/// One command of an installation.
pub struct Step {
    pub words: Vec<String>,
    /// What brings that command.
    pub needs: String,
}

/// The commands that are still needed to install a program.
pub fn steps(name: Name, settings: &Settings) -> Vec<Step> {
    let Some(pin) = PINS.get(name.as_str()) else { return Vec::new() };
    let installed = pin.installed_program(name, settings).canonicalize().ok();
    if installed.and_then(|program| pin.version_of(&program)).as_ref() == Some(&pin.version) {
        return Vec::new();
    }
    let dir = text_of(&settings.dependencies_dir().join(name.as_str()));
    let step = |words: &[&str]| Step {
        words: words.iter().map(|word| (*word).to_owned()).collect(),
        needs: pin.needs(),
    };
    match pin.registry {
        Registry::Npm => {
            let (scripts, package) = (
                format!("--ignore-scripts={}", !pin.install_scripts),
                format!("{}@{}", pin.package, pin.version),
            );
            vec![step(&[
                "npm",
                "install",
                "--prefix",
                &dir,
                &scripts,
                "--no-audit",
                "--no-fund",
                "--save-exact",
                &package,
            ])]
        }
        Registry::Pypi => vec![
            step(&["python3", "-m", "venv", &dir]),
            step(&[
                &format!("{dir}/bin/pip"),
                "install",
                &format!("{}=={}", pin.package, pin.version),
            ]),
        ],
    }
}
