//! `harness2 apply`

use std::path::PathBuf;

use serde_json::json;

use super::exit::Status;
use crate::base::error::{Error, Result};
use crate::base::{console, text};

use crate::project::apply::{ChangeSet, Purpose};
use crate::project::record::{self, Change};
use crate::substrate::Name;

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
    // An undo takes a stopped apply back as it would a finished one.
    let is_wanted = |rest: &ChangeSet| !args.undo || rest.purpose == Purpose::FinishUndo;
    if let Some(rest) = ChangeSet::to_finish(&args.to)?.filter(is_wanted) {
        let what = if rest.purpose == Purpose::FinishUndo { "undo" } else { "apply" };
        console::say(
            json,
            format!("An earlier {what} was stopped half way. Its rest comes first."),
        );
        if args.undo || args.dry_run || !rest.conflicts.is_empty() {
            return carry_out(rest, args, json);
        }
        rest.changes.iter().for_each(|change| console::say(json, line(change)));
        rest.execute()?;
        console::say(json, format!("That {what} is finished."));
    }
    carry_out(plan(args)?, args, json)
}

fn plan(args: &Args) -> Result<ChangeSet> {
    match args.dir.as_ref().filter(|_| !args.undo) {
        Some(dir) => ChangeSet::to_apply(dir, args.substrate, &args.to),
        None => ChangeSet::to_undo(&args.to),
    }
}

fn line(change: &Change) -> String {
    format!("{:<7}{}", change.verb(), change.path)
}

/// Shows the changes, and makes them unless there is a reason not to.
fn carry_out(change_set: ChangeSet, args: &Args, json: bool) -> Result<Status> {
    let say = |line: String| console::say(json, line);
    let ChangeSet { changes, conflicts, left_out, .. } = &change_set;
    for change in changes {
        say(if args.dry_run { change.diff() } else { line(change) });
    }
    for (path, conflict) in conflicts {
        say(format!("CONFLICT in {path}:\n{conflict}"));
    }
    if !left_out.is_empty() {
        let paths = left_out.join("\n  ");
        say(format!("Not carried over, as this agent has no place for them:\n  {paths}"));
    }
    let code: Vec<_> =
        changes.iter().filter(|change| change.is_code).map(|change| change.path.as_str()).collect();
    if !code.is_empty() {
        say(format!(
            "To review, since they run with your rights (--dry-run shows them):\n  {}",
            code.join("\n  ")
        ));
    }
    let is_wanted = !args.dry_run
        && conflicts.is_empty()
        && (code.is_empty() || args.yes || console::confirm("Apply?"));
    let changes: Vec<_> = changes
        .iter()
        .map(|change| json!({"path": change.path, "action": change.verb(), "diff": change.diff()}))
        .collect();
    let conflicts: Vec<_> = conflicts
        .iter()
        .map(|(path, conflict)| json!({"path": path, "conflict": conflict}))
        .collect();
    let record = json!({"applied": is_wanted, "changes": changes, "conflicts": conflicts, "review": code, "left_out": left_out});
    if is_wanted {
        change_set.execute()?;
    }
    if json {
        console::json(&record);
    }
    if !conflicts.is_empty() {
        let conflicts = text::count(conflicts.len(), "conflict");
        return Err(Error::fatal(format!("{conflicts}, so nothing was changed"))
            .hint("do what each says, or make those lines the same in the project and the harness, and try again"));
    }
    say(match (changes.len(), is_wanted) {
        (0, _) => "Nothing to change.".to_owned(),
        (_, false) => "Nothing was changed.".to_owned(),
        (count, true) if args.undo => {
            format!("Took back the changes to {}.", text::count(count, "file"))
        }
        (count, true) => format!(
            "Changed {}. `{}` notes that and what the harness has learned from, so commit it too.\nTo take it back: harness2 apply --undo --to {}",
            text::count(count, "file"),
            record::FILE,
            text::shell_word(&args.to.to_string_lossy())
        ),
    });
    Ok(Status::Success)
}
