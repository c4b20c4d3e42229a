//! `harness2 init --from`: a project's harness, or a folder of briefs.

use std::path::Path;

use serde_json::{Value, json};

use crate::bench::briefs::Plan;
use crate::error::{At, Error, Result};
use crate::harness::export;
use crate::project::{self, import::Import};
use crate::settings::TASKS_DIR;
use crate::store::files;
use crate::substrate::Name;
use crate::{console, text};

const SEED_DIR: &str = "base_harness";

#[derive(clap::Args)]
pub struct Flags {
    /// Your project, whose harness becomes the base; or a folder of briefs, which become tasks
    #[arg(long, value_name = "DIR")]
    pub from: Option<std::path::PathBuf>,
    /// Take the documents for briefs, though the folder looks like a project
    #[arg(long, requires = "from")]
    briefs: bool,
    /// The agent program to import for [default: the one that the project is set up for]
    #[arg(long, ignore_case = true, requires = "from")]
    substrate: Option<Name>,
    /// Show the plan, and copy nothing
    #[arg(long, requires = "from")]
    dry_run: bool,
}

pub struct Taken {
    pub record: Value,
    /// Lines for `.env`. `None` if nothing was copied.
    pub settings: Option<String>,
}

pub fn take(flags: &Flags, from: &Path, dir: &Path, say: impl Fn(String)) -> Result<Taken> {
    let from = from
        .canonicalize()
        .ok()
        .filter(|from| from.is_dir())
        .ok_or_else(|| Error::fatal(format!("`{}` is no folder", from.display())))?;
    let (tasks_dir, seed_dir, is_project) =
        (dir.join(TASKS_DIR), dir.join(SEED_DIR), project::is_project(&from));
    let agent = flags.substrate.unwrap_or_else(|| project::agent_of(&from));
    let import = is_project
        .then(|| Import::of(&from, agent, include_str!("../../seeds/custom/AGENTS.md")))
        .transpose()?;
    let own: Vec<_> = [
        dir,
        &tasks_dir,
        &seed_dir,
        &dir.join("runs"),
        &from.join("AGENTS.md"),
        &from.join("CLAUDE.md"),
    ]
    .iter()
    .filter_map(|path| path.canonicalize().ok())
    .collect();
    let briefs = (flags.briefs || !is_project).then(|| Plan::of(&from, &own)).transpose()?;
    let shown = |path: &Path| files::relative(path, &from).display().to_string();

    if let Some(import) = &import {
        say(format!("The harness for {}, into {}:", agent.as_str(), seed_dir.display()));
        import.files.keys().for_each(|path| {
            say(format!("  {path}{}", if import.is_locked(path) { " (locked)" } else { "" }))
        });
        import.left_out.iter().for_each(|reason| say(format!("  left out: {reason}")));
    }
    if let Some(plan) = &briefs {
        say(format!("{}, into {}:", text::count(plan.tasks.len(), "task"), tasks_dir.display()));
        for task in &plan.tasks {
            let names: Vec<_> =
                [&task.path].into_iter().chain(&task.attachments).map(|path| shown(path)).collect();
            say(format!("  {}: {}", task.id, names.join(" + ")));
        }
        plan.left_out
            .iter()
            .for_each(|(path, why)| say(format!("  left out: {}: {why}", shown(path))));
        if plan.tasks.is_empty() {
            return Err(Error::fatal("this folder holds no brief")
                .hint("a brief is an md, txt, docx, pdf or eml file"));
        }
    }
    let harness = import.as_ref().map(|import| json!({"substrate": agent.as_str(), "files": Vec::from_iter(import.files.keys()), "left_out": import.left_out}));
    let mut record = json!({"dir": dir.to_string_lossy(), "harness": harness, "plan": serde_json::to_value(&briefs).at(&from)?, "tasks": 0});
    if flags.dry_run || !console::confirm("Copy these?") {
        return Ok(Taken { record, settings: None });
    }

    let mut settings = String::new();
    if let Some(import) = import {
        if seed_dir.exists() {
            say(format!("Kept {} as it is; delete it to import again", seed_dir.display()));
        } else {
            let (tree, ancestry) = import.tree()?;
            export::export(
                &tree,
                &from,
                ancestry,
                &std::path::absolute(&seed_dir).at(dir)?,
                false,
            )?;
        }
        settings =
            format!("HARNESS2_CUSTOM_SEED={SEED_DIR}\nHARNESS2_SUBSTRATE={}\n", agent.as_str());
        if briefs.is_none() && from.join(".git").exists() && !tasks_dir.exists() {
            files::create_dir(&tasks_dir)?;
            let repo = toml::Value::from(
                files::relative(&from, &tasks_dir.canonicalize().at(&tasks_dir)?)
                    .to_string_lossy()
                    .as_ref(),
            );
            files::write(
                &tasks_dir.join("task.toml"),
                format!("repo = {repo}\n{}", include_str!("task.toml")),
            )?;
            say(format!(
                "Wrote {0}/task.toml. Give it your commands, and write each task in {0}/<name>/TASK.md",
                tasks_dir.display()
            ));
        }
    }
    if let Some(plan) = briefs {
        let copied = plan.carry_out(&tasks_dir)?;
        let kept = if copied < plan.tasks.len() {
            "; those that were there are kept as they are"
        } else {
            ""
        };
        say(format!(
            "Copied {}{kept}. With no check, they are rated by HARNESS2_JUDGE_MODEL",
            text::count(copied, "task")
        ));
        record["tasks"] = json!(copied);
    }
    Ok(Taken { record, settings: Some(settings) })
}
