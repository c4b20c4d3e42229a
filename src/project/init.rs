//! What `harness2 init` sets up in a folder: a project's harness as the seed, tasks, and a `.env`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::import::Import;
use crate::base::error::{At, Error, Result};
use crate::base::settings::TASKS_DIR;
use crate::base::store::files;
use crate::base::text;
use crate::formats::harness::export::export;
use crate::substrate::Name;
use crate::tasks::briefs::BriefImport;

use crate::tasks::repository::AGENT_FILES;

const SEED_DIR: &str = "base_harness";

/// What a folder of the user's offers to import, and where that goes.
pub struct Source {
    pub from: PathBuf,
    pub harness: Option<Import>,
    pub briefs: Option<BriefImport>,
    pub seed_dir: PathBuf,
    pub tasks_dir: PathBuf,
}

impl Source {
    /// Reads `from` for the folder `to`. A project's documents are taken for briefs only `with_briefs`.
    pub fn read(from: &Path, to: &Path, agent: Option<Name>, with_briefs: bool) -> Result<Self> {
        let real = from.canonicalize().ok().filter(|from| from.is_dir());
        let from =
            real.ok_or_else(|| Error::fatal(format!("`{}` is no folder", from.display())))?;
        let is_project = AGENT_FILES.iter().chain(&[".git"]).any(|name| from.join(name).exists());
        let written = ["", TASKS_DIR, SEED_DIR, "runs"].map(|name| to.join(name));
        let harness = is_project.then(|| Import::of(&from, agent, &written[1..])).transpose()?;
        let skipped = written.into_iter().chain([from.join("AGENTS.md"), from.join("CLAUDE.md")]);
        let skipped: Vec<_> = skipped.filter_map(|path| path.canonicalize().ok()).collect();
        let briefs =
            (with_briefs || !is_project).then(|| BriefImport::of(&from, &skipped)).transpose()?;
        let seed_dir = to.join(SEED_DIR);
        Ok(Self { from, harness, briefs, seed_dir, tasks_dir: to.join(TASKS_DIR) })
    }

    /// Copies what is not there yet, and tells `say` of each part. Gives the number of tasks copied.
    pub fn copy(&self, say: impl Fn(String)) -> Result<usize> {
        let Self { from, seed_dir, tasks_dir, .. } = self;
        if let Some(import) = &self.harness {
            if seed_dir.exists() {
                say(format!("Kept {} as it is; delete it to import again", seed_dir.display()));
            } else {
                let to = std::path::absolute(seed_dir).at(seed_dir)?;
                export(&import.tree, from, import.ancestry.clone(), &to, false)?;
            }
        }
        if let Some(briefs) = &self.briefs {
            let copied = briefs.execute(tasks_dir)?;
            let kept = (copied < briefs.tasks.len())
                .then_some("; those that were there are kept as they are");
            let tasks = text::count(copied, "task") + kept.unwrap_or_default();
            say(format!("Copied {tasks}. With no check, they are rated by HARNESS2_JUDGE_MODEL"));
            return Ok(copied);
        }
        if from.join(".git").exists() && !tasks_dir.exists() {
            files::create_dir(tasks_dir)?;
            let repo = files::relative(from, &tasks_dir.canonicalize().at(tasks_dir)?);
            let repo = toml::Value::from(&*repo.to_string_lossy());
            let config = format!("repo = {repo}\n{}", include_str!("task.toml"));
            files::write(&tasks_dir.join("task.toml"), config)?;
            say(format!(
                "Wrote {0}/task.toml. Give it your commands, and write each task in {0}/<name>/TASK.md",
                tasks_dir.display()
            ));
        }
        Ok(0)
    }

    /// The lines for `.env` that make the imported harness the seed.
    pub fn settings(&self) -> String {
        let Some(Import { agent, .. }) = self.harness else { return String::new() };
        format!("HARNESS2_CUSTOM_SEED={SEED_DIR}\nHARNESS2_SUBSTRATE={}\n", agent.as_str())
    }
}

/// Writes a private `.env` that ends with `settings`, unless there is one. Gives whether it did.
pub fn write_env(path: &Path, settings: &str) -> Result<bool> {
    if path.symlink_metadata().is_ok() {
        return Ok(false);
    }
    let text = format!("{}\n{settings}", include_str!("../../.env.example"));
    files::write(path, format!("{}\n", text.trim_end()))?;
    fs::set_permissions(path, Permissions::from_mode(0o600)).at(path).map(|()| true)
}
