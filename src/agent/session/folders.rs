//! A session's folders and what is read from them: its workspaces, its harness and its data folder.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::agent::guardrails::{self, Finding, Origin, Rulebook};
use crate::agent::harness::LoadedHarness;
use crate::agent::workspace::{Bounds, Workspace};
use crate::base::error::{At, Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::base::text;
use crate::formats::harness::guardrails::Subject;
use crate::formats::harness::{Component, NATIVE, Tree, export, validate};

const RULES_FILE: &str = "guardrails.yaml";

#[derive(Clone, Default, clap::Args)]
pub struct FolderFlags {
    /// The harness to work with [default: the workspace's own, without its hooks]
    #[arg(long, value_name = "DIR")]
    pub harness: Option<PathBuf>,
    /// A folder to work in; repeat it for more [default: here]
    #[arg(long, value_name = "DIR")]
    pub workspace: Vec<PathBuf>,
    /// Holds conversations, notes, your rules and the audit log [default: ~/.local/share/harness2/agent]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// More guardrails, in YAML
    #[arg(long, value_name = "FILE")]
    pub rules: Vec<PathBuf>,
}

pub struct Folders {
    pub(super) workspace: Workspace,
    pub(super) tree: Tree,
    pub data_dir: PathBuf,
    /// The name and text of each file of the user's rules.
    rules: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

impl Folders {
    pub fn open(flags: &FolderFlags, settings: &Settings) -> Result<Self> {
        let folder = |path: &PathBuf, flag: &str| {
            let real = settings.expand(path).canonicalize().ok().filter(|real| real.is_dir());
            real.ok_or_else(|| {
                Error::fatal(format!("`{}` is not a folder", path.display()))
                    .hint(format!("give {flag} one that exists"))
            })
        };
        let given =
            if flags.workspace.is_empty() { &[PathBuf::from(".")][..] } else { &flags.workspace };
        let roots =
            given.iter().map(|path| folder(path, "--workspace")).collect::<Result<Vec<_>>>()?;
        let harness = flags.harness.as_ref().map(|path| folder(path, "--harness")).transpose()?;
        let data_dir = flags.data_dir.as_ref().map(|path| settings.expand(path));
        let data_dir = data_dir.or_else(|| settings.agent_dir()).ok_or_else(|| {
            Error::fatal("HOME is not set, so there is no data folder").hint("give --data-dir")
        })?;
        DirBuilder::new().recursive(true).mode(0o700).create(&data_dir).at(&data_dir)?;
        let data_dir = data_dir.canonicalize().at(&data_dir)?;
        if roots.iter().any(|root| root.starts_with(&data_dir)) {
            return Err(Error::fatal("the data folder holds a workspace")
                .hint("give --data-dir a folder of its own"));
        }

        let mut warnings = Vec::new();
        let tree = match &harness {
            Some(dir) => chosen_harness(dir, &mut warnings)?,
            None => own_harness(&roots[0], &mut warnings)?,
        };
        let mut rule_files = Vec::from_iter(files::find_ignoring_case(&data_dir, RULES_FILE));
        rule_files.extend(flags.rules.iter().map(|path| settings.expand(path)));
        let rules =
            rule_files.iter().map(|path| Ok((settings.show(path), files::read_text(path)?)));
        let rules = rules.collect::<Result<Vec<_>>>()?;
        let blank = rules.iter().filter(|(_, yaml)| yaml.trim().is_empty());
        warnings.extend(blank.map(|(name, _)| format!("`{name}` is empty, so it adds no rule")));
        let closed = [data_dir.clone()].into_iter().chain(settings.keys_file()).chain(rule_files);
        let closed: Vec<_> = closed.filter_map(|path| path.canonicalize().ok()).collect();
        let is_exposed = |place: &&PathBuf| roots.iter().any(|root| place.starts_with(root));
        if let Some(exposed) = closed.iter().find(is_exposed) {
            let risk = "lies in the workspace, where commands can read and change it";
            warnings.push(format!("`{}` {risk}", settings.show(exposed)));
        }
        let home = settings.path("HOME").map(|home| home.canonicalize().unwrap_or(home));
        let bounds = Bounds { harness: harness.filter(|dir| *dir != roots[0]), closed };
        let workspace = Workspace { roots, home, bounds: Some(bounds) };
        let folders = Self { workspace, tree, data_dir, rules, warnings };
        folders.harness("").map(|_| folders)
    }

    pub fn dir(&self) -> &Path {
        self.workspace.dir()
    }

    /// The folder that keeps the first workspace's conversations and notes.
    pub fn project_dir(&self) -> PathBuf {
        let key = Key::of([self.dir().as_os_str().as_encoded_bytes()]).finish();
        let name = format!("{}-{key}", text::head(&files::name_of(self.dir()), 40));
        self.data_dir.join("projects").join(name)
    }

    /// The harness with the default rules, the user's, and `host_rules`, which is YAML and may be empty.
    pub(super) fn harness(&self, host_rules: &str) -> Result<LoadedHarness> {
        let mut rules = Rulebook::with_defaults();
        self.rules.iter().try_for_each(|(name, yaml)| rules.add(Origin::User, name, yaml))?;
        rules.add(Origin::User, "the host's rules", host_rules)?;
        LoadedHarness::load(&self.tree, rules)
    }

    pub fn rulebook(&self) -> Result<Rulebook> {
        Ok(self.harness("")?.rules)
    }

    /// How a command is read, and the rules that it breaks.
    pub fn judge(&self, command: &str) -> Result<(Vec<Subject>, Vec<Finding>)> {
        let subjects = guardrails::subjects(command, self.dir(), &self.workspace);
        let findings = self.rulebook()?.judge(&["run_command"], &subjects);
        Ok((subjects, findings))
    }
}

fn chosen_harness(dir: &Path, warnings: &mut Vec<String>) -> Result<Tree> {
    let mut reading = Tree::load(dir, &NATIVE)?;
    reading.strays.retain(|path| ![export::MANIFEST, ".git/"].contains(&path.as_str()));
    if !reading.strays.is_empty() {
        let warning = "the built-in agent does not load these parts of the harness";
        warnings.push(format!("{warning}: {}", text::some_names(&reading.strays)));
    }
    warnings.extend(validate::problems(&reading.tree));
    Ok(reading.tree)
}

/// The workspace's own harness, without its hooks: starting in a folder does not mean that the user trusts it.
fn own_harness(dir: &Path, warnings: &mut Vec<String>) -> Result<Tree> {
    let reading = Tree::load_parts(dir, &NATIVE)?;
    let parts = reading.tree.components().filter(|(component, path, text)| {
        let why_not = match component {
            _ if text.is_empty() || !files::is_within(dir, path) => return false,
            Component::Plugin => "its hooks run only with `--harness .`",
            Component::Guardrails => return true,
            _ if !validate::is_editable(&NATIVE, path, text.as_bytes()) => {
                "its header is not valid"
            }
            _ => return true,
        };
        warnings.push(format!("`{path}` is not loaded: {why_not}"));
        false
    });
    Ok(Tree::new(&NATIVE, parts.map(|(_, path, text)| (path, text))))
}
