//! `harness2 apply`

use std::path::PathBuf;

use serde_json::json;

use super::Status;
use crate::bench::seed;
use crate::error::{Error, Result};
use crate::harness::Tree;
use crate::harness::export::Manifest;
use crate::project::apply::Plan;
use crate::substrate::Name;
use crate::{console, text};

#[derive(clap::Args)]
pub struct Args {
    /// The harness
    #[arg(required_unless_present = "undo")]
    dir: Option<PathBuf>,
    /// The top folder of your project
    #[arg(long, value_name = "PROJECT")]
    to: PathBuf,
    /// The agent program that is to load it [default: the one that it was made for]
    #[arg(long, ignore_case = true)]
    substrate: Option<Name>,
    /// Show the diff, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take the latest apply back
    #[arg(long)]
    undo: bool,
    /// Do not ask before adding scripts and plugins
    #[arg(long)]
    yes: bool,
}

pub fn apply(args: &Args, json: bool) -> Result<Status> {
    let plan = match args.dir.as_ref().filter(|_| !args.undo) {
        Some(dir) => {
            let made_for = seed::substrate_of(dir)?;
            let (tree, ancestry) =
                (Tree::load(dir, made_for.surface())?.tree, Manifest::load(dir)?.ancestry);
            Plan::to_apply(
                &tree,
                (made_for, &ancestry),
                args.substrate.unwrap_or(made_for),
                &args.to,
            )?
        }
        None => Plan::to_undo(&args.to)?,
    };
    let say = |line: String| if json { console::talk(line) } else { console::data(line) };
    for change in &plan.changes {
        say(if args.dry_run {
            change.diff()
        } else {
            format!("{:<7}{}", change.verb(), change.path)
        });
    }
    plan.conflicts
        .iter()
        .for_each(|(path, conflict)| say(format!("CONFLICT in {path}:\n{conflict}")));
    if !plan.left_out.is_empty() {
        say(format!(
            "Not carried over, as this agent has no place for them:\n  {}",
            plan.left_out.join("\n  ")
        ));
    }
    let code: Vec<_> = plan
        .changes
        .iter()
        .filter(|change| change.is_code)
        .map(|change| change.path.as_str())
        .collect();
    if !code.is_empty() {
        say(format!(
            "To review, since they run with your rights (--dry-run shows them):\n  {}",
            code.join("\n  ")
        ));
    }
    let is_wanted = !args.dry_run
        && plan.conflicts.is_empty()
        && (code.is_empty() || args.yes || console::confirm("Apply?"));
    let changes: Vec<_> = plan
        .changes
        .iter()
        .map(|change| json!({"path": change.path, "action": change.verb(), "diff": change.diff()}))
        .collect();
    let conflicts: Vec<_> = plan
        .conflicts
        .iter()
        .map(|(path, conflict)| json!({"path": path, "conflict": conflict}))
        .collect();
    let record = json!({"applied": is_wanted, "changes": changes, "conflicts": conflicts, "review": code, "left_out": plan.left_out});
    if is_wanted {
        plan.carry_out()?;
    }
    if json {
        console::json(&record);
    }
    if !conflicts.is_empty() {
        return Err(Error::fatal(format!(
            "{}, so nothing was changed",
            text::count(conflicts.len(), "conflict")
        ))
        .hint("make those lines the same in the project and the harness, and try again"));
    }
    say(match (changes.len(), is_wanted) {
        (0, _) => "Nothing to change.".to_owned(),
        (_, false) => "Nothing was changed.".to_owned(),
        (count, true) if args.undo => {
            format!("Took back the changes to {}.", text::count(count, "file"))
        }
        (count, true) => format!(
            "Changed {}. To take it back: harness2 apply --undo --to {}",
            text::count(count, "file"),
            text::shell_word(&args.to.to_string_lossy())
        ),
    });
    Ok(Status::Success)
}
