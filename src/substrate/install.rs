//! Where an agent program is, whether it can run here, and how to install it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use super::session::path_text;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::text;
use crate::sandbox::Program;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Registry {
    Npm,
    /// npm, with the package's own script run, which puts its native program in place.
    NpmWithScripts,
    Pypi,
}

/// An agent program's package, at the version that the tests run against.
pub struct Pin {
    pub title: &'static str,
    pub program: &'static str,
    /// The setting that names the user's own copy.
    pub setting: &'static str,
    pub registry: Registry,
    pub package: &'static str,
    pub version: &'static str,
    /// The oldest Node.js that the program runs on, if it does not run on all.
    pub node: Option<&'static str>,
}

/// A program that was found.
pub struct Installed {
    path: PathBuf,
    pub version: String,
    /// The folders that the program loads its code from.
    parts: Vec<PathBuf>,
}

impl Installed {
    /// Finds the program that the user names, else the one that `setup` installed, else one on the PATH.
    pub fn find(pin: &Pin, name: &str, settings: &Settings) -> Result<Self> {
        let Pin { title, setting, version: pinned, .. } = *pin;
        let setup = format!("harness2 setup custom --substrate {name}");
        let named = settings.get(setting);
        let path = match named {
            Some(word) if word.contains('/') => settings.path(setting),
            Some(word) => settings.find_program(word),
            None => Some(pin.installed_program(name, settings))
                .filter(|path| path.is_file())
                .or_else(|| settings.find_program(pin.program)),
        };
        let path = path.filter(|path| path.is_file()).ok_or_else(|| match named {
            Some(word) => Error::fatal(format!("{setting} is `{word}`, which is no program")),
            None => Error::fatal(format!("{title} is not installed"))
                .hint(format!("run `{setup}`; it needs {}", pin.needs())),
        })?;
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        if pin.node.is_some() || real.extension().is_some_and(|kind| kind == "js") {
            require_node(pin, settings)?;
        }
        let version = pin.version_of(&real);
        if let Some(other) = version.as_ref().filter(|found| *found != pinned && named.is_none()) {
            let path = path.display();
            let message =
                format!("`{path}` is {title} {other}, and harness2 is tested with {pinned}");
            let hint = format!("run `{setup}`, or name it in {setting} to use it all the same");
            return Err(Error::fatal(message).hint(hint));
        }
        let version = version.unwrap_or_else(|| "unknown".to_owned());
        Ok(Self { parts: parts_of(&real), version, path })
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
    /// The commands that are still needed to install the program of this name.
    pub fn steps(&self, name: &str, settings: &Settings) -> Vec<Step> {
        let Self { package, version, .. } = *self;
        let installed = self.installed_program(name, settings).canonicalize().ok();
        if installed.and_then(|program| self.version_of(&program)).as_deref() == Some(version) {
            return Vec::new();
        }
        let dir = path_text(&settings.dependencies_dir().join(name));
        let step = |words: &[&str]| Step::new(words, &self.needs());
        if self.registry == Registry::Pypi {
            return vec![
                step(&["python3", "-m", "venv", &dir]),
                step(&[&format!("{dir}/bin/pip"), "install", &format!("{package}=={version}")]),
            ];
        }
        let scripts = format!("--ignore-scripts={}", self.registry == Registry::Npm);
        let command = ["npm", "install", "--prefix", &dir, &scripts, "--no-audit", "--no-fund"];
        vec![step(&command).with(["--save-exact", &format!("{package}@{version}")])]
    }

    fn installed_program(&self, name: &str, settings: &Settings) -> PathBuf {
        let programs = if self.registry == Registry::Pypi { "bin" } else { "node_modules/.bin" };
        settings.dependencies_dir().join(name).join(programs).join(self.program)
    }

    fn needs(&self) -> String {
        match (&self.node, self.registry) {
            (Some(node), _) => format!("Node.js {} or later", node.trim_end_matches(".0")),
            (None, Registry::Npm | Registry::NpmWithScripts) => "Node.js".to_owned(),
            (None, Registry::Pypi) => "Python 3.10 or later, with venv".to_owned(),
        }
    }

    /// Reads the version from the package's own records, since starting a program takes seconds.
    fn version_of(&self, program: &Path) -> Option<String> {
        #[derive(Deserialize)]
        struct Package {
            name: String,
            version: String,
        }
        if self.registry != Registry::Pypi {
            let read = |dir: &Path| files::read_json::<Package>(&dir.join("package.json")).ok()?;
            let mut packages = program.ancestors().skip(1).filter_map(read);
            return Some(packages.find(|package| package.name == self.package)?.version);
        }
        let within = |dir: PathBuf| files::list(&dir).unwrap_or_default();
        let pythons = within(program.ancestors().nth(2)?.join("lib"));
        let prefix = format!("{}-", self.package.replace('-', "_"));
        let packages = |python: PathBuf| within(python.join("site-packages"));
        pythons.into_iter().flat_map(packages).find_map(|dir| {
            Some(files::name_of(&dir).strip_prefix(&prefix)?.strip_suffix(".dist-info")?.to_owned())
        })
    }
}

fn require_node(pin: &Pin, settings: &Settings) -> Result<()> {
    let number = |part: &str| part.parse::<u32>().unwrap_or(0);
    let numbers = |version: &str| version.split('.').map(number).collect::<Vec<_>>();
    let found = match node_version(settings) {
        Some(version) if numbers(&version) >= numbers(pin.node.unwrap_or("0")) => return Ok(()),
        Some(version) => format!("the one on the PATH is {version}"),
        None => "none is on the PATH".to_owned(),
    };
    Err(Error::fatal(format!("{} needs {}, and {found}", pin.title, pin.needs()))
        .hint("install a newer one from nodejs.org or conda-forge, and put it first on the PATH"))
}

fn node_version(settings: &Settings) -> Option<String> {
    let node = settings.find_program("node")?;
    let output = Command::new(node).arg("--version").stdin(Stdio::null()).output().ok()?;
    Some(text::decode(&output.stdout).trim().trim_start_matches('v').to_owned())
}

/// One command of an installation.
pub struct Step {
    pub words: Vec<String>,
    /// What the user must install to have the command.
    needs: String,
}

impl Step {
    pub fn new(words: &[&str], needs: &str) -> Self {
        Self { words: Vec::new(), needs: needs.to_owned() }.with(words.iter().copied())
    }

    pub fn with<'a>(mut self, words: impl IntoIterator<Item = &'a str>) -> Self {
        self.words.extend(words.into_iter().map(str::to_owned));
        self
    }

    pub fn run(&self) -> Result<()> {
        let program = &self.words[0];
        let mut command = Command::new(program);
        command.args(&self.words[1..]).stdin(Stdio::null()).stdout(std::io::stderr());
        match command.status() {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(Error::fatal(format!("`{program}` failed ({status})"))
                .hint("its messages are above; setup can be repeated")),
            Err(error) => Err(Error::fatal(format!("cannot run `{program}`: {error}"))
                .hint(format!("install {}", self.needs))),
        }
    }
}
