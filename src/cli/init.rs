//! `harness2 init`

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use serde_json::json;

use super::Status;
use crate::error::{At, Result};
use crate::settings::TASKS_DIR;
use crate::store::files;
use crate::{console, text};

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/benchmarks/custom/tasks");

#[derive(clap::Args)]
pub struct Args {
    /// The folder to set up; nothing in it is overwritten
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn init(args: &Args, json: bool) -> Result<Status> {
    let (tasks_dir, env_file) = (args.dir.join(TASKS_DIR), args.dir.join(".env"));
    // Examples among the user's own tasks would be run, and paid for, with them.
    let copies_tasks = !tasks_dir.exists() || files::list(&tasks_dir)?.is_empty();
    let writes_env = env_file.symlink_metadata().is_err();
    if copies_tasks {
        copy_out(&EXAMPLES, &tasks_dir)?;
    }
    if writes_env {
        files::write(&env_file, include_str!("../../.env.example"))?;
        fs::set_permissions(&env_file, Permissions::from_mode(0o600)).at(&env_file)?;
    }
    let tasks = if copies_tasks { EXAMPLES.dirs().flat_map(Dir::dirs).count() } else { 0 };
    if json {
        console::json(
            &json!({"dir": args.dir.to_string_lossy(), "tasks": tasks, "wrote_env": writes_env}),
        );
        return Ok(Status::Success);
    }
    let kept = |path: &Path| format!("Kept {} as it is", path.display());
    console::data(if copies_tasks {
        format!("Copied {tasks} example tasks to {}", tasks_dir.display())
    } else {
        kept(&tasks_dir)
    });
    console::data(if writes_env {
        format!("Wrote {}; keep it out of version control", env_file.display())
    } else {
        kept(&env_file)
    });
    let enter = if args.dir == Path::new(".") {
        String::new()
    } else {
        format!("cd {}, ", text::shell_word(&args.dir.to_string_lossy()))
    };
    console::data(format!(
        "Next: {enter}name a model and its key in .env, and run `harness2 check --live`"
    ));
    Ok(Status::Success)
}

/// Writes files that are compiled into the binary.
pub fn copy_out(dir: &Dir, to: &Path) -> Result<()> {
    dir.files().try_for_each(|file| files::write(&to.join(file.path()), file.contents()))?;
    dir.dirs().try_for_each(|dir| copy_out(dir, to))
}
