//! `harness2 init --from`: a project's harness, or a folder of briefs.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::base::{console, text};
use crate::formats::harness::{imported, locks};
use crate::project::init::Source;
use crate::substrate::Name;

#[derive(clap::Args)]
pub struct Flags {
    /// Your project, whose harness becomes the base; or a folder of briefs, which become tasks
    #[arg(long, value_name = "DIR")]
    pub from: Option<PathBuf>,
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

/// Gives the record for `--json`, and the lines for `.env` unless nothing was copied.
pub fn import(
    flags: &Flags,
    from: &Path,
    dir: &Path,
    say: impl Fn(String),
) -> Result<(Value, Option<String>)> {
    let source = Source::read(from, dir, flags.substrate, flags.briefs)?;
    let Source { from, harness, briefs, seed_dir, tasks_dir } = &source;
    let mut record = json!({"dir": dir.to_string_lossy(), "harness": null, "plan": serde_json::to_value(briefs).at(from)?, "tasks": 0});
    if let Some(import) = harness {
        let agent = import.agent.as_str();
        say(format!("The harness for {agent}, into {}:", seed_dir.display()));
        let is_record = |path: &&str| [locks::FILE, imported::FILE].contains(path);
        let files = Vec::from_iter(
            import.tree.contents().map(|(path, _)| path).filter(|it| !is_record(it)).sorted(),
        );
        for path in &files {
            let is_locked = import.tree.is_locked(path) || import.tree.get(path).is_none();
            say(format!("  {path}{}", if is_locked { " (locked)" } else { "" }));
        }
        import.notices().iter().for_each(|notice| say(format!("  {notice}")));
        record["harness"] =
            json!({"substrate": agent, "files": files, "left_out": import.left_out});
    }
    if let Some(briefs) = briefs {
        let shown = |path: &PathBuf| files::relative(path, from).display().to_string();
        say(format!("{}, into {}:", text::count(briefs.tasks.len(), "task"), tasks_dir.display()));
        for task in &briefs.tasks {
            let paths = [&task.path].into_iter().chain(&task.attachments);
            say(format!("  {}: {}", task.id, Vec::from_iter(paths.map(shown)).join(" + ")));
        }
        for (path, why) in &briefs.left_out {
            say(format!("  left out: {}: {why}", shown(path)));
        }
        if briefs.tasks.is_empty() {
            return Err(Error::fatal("this folder holds no brief")
                .hint("a brief is an md, txt, docx, pdf or eml file"));
        }
    }
    if flags.dry_run || !console::confirm("Copy these?") {
        return Ok((record, None));
    }
    record["tasks"] = json!(source.copy(say)?);
    Ok((record, Some(source.settings())))
}
