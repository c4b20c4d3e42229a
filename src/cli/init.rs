//! `harness2 init`

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use include_dir::{Dir, include_dir};
use serde_json::json;

use super::{Status, init_from};
use crate::error::{At, Result};
use crate::method::prompts::TEMPLATES;
use crate::settings::TASKS_DIR;
use crate::store::files;
use crate::{console, text};

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/benchmarks/custom/tasks");

#[derive(clap::Args)]
pub struct Args {
    /// The folder to set up; nothing in it is overwritten
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Only write the improver's prompt templates, to edit and pass to `run --prompts`
    #[arg(long, value_name = "FOLDER", num_args = 0..=1, default_missing_value = "prompts", conflicts_with = "from")]
    prompts: Option<PathBuf>,
    #[command(flatten)]
    from: init_from::Flags,
}

pub fn init(args: &Args, json: bool) -> Result<Status> {
    let say = |line: String| if json { console::talk(line) } else { console::data(line) };
    if let Some(folder) = &args.prompts {
        let dir: PathBuf = args
            .dir
            .join(folder)
            .components()
            .skip_while(|part| *part == Component::CurDir)
            .collect();
        let (written, shown) = (copy_out(&TEMPLATES, &dir, false)?, dir.to_string_lossy());
        say(format!(
            "Wrote {} to {shown}; none was overwritten\nNext: edit some, delete the rest, and run with --prompts {} --variant NAME",
            text::count(written, "template"),
            text::shell_word(&shown)
        ));
        if json {
            console::json(&json!({"dir": shown, "templates": written}));
        }
        return Ok(Status::Success);
    }
    let init_from::Taken { mut record, settings } = match &args.from.from {
        Some(from) => init_from::take(&args.from, from, &args.dir, say)?,
        None => copy_examples(&args.dir, say)?,
    };
    if let Some(settings) = settings {
        let env_file = args.dir.join(".env");
        let writes_env = env_file.symlink_metadata().is_err();
        if writes_env {
            files::write(
                &env_file,
                format!("{}\n{settings}", include_str!("../../.env.example")).trim_end().to_owned()
                    + "\n",
            )?;
            fs::set_permissions(&env_file, Permissions::from_mode(0o600)).at(&env_file)?;
            say(format!("Wrote {}; keep it out of version control", env_file.display()));
        } else {
            say(format!(
                "Kept {} as it is{}",
                env_file.display(),
                if settings.is_empty() {
                    String::new()
                } else {
                    format!(". Add to it:\n{settings}")
                }
            ));
        }
        record["wrote_env"] = json!(writes_env);
        let enter = if args.dir == Path::new(".") {
            String::new()
        } else {
            format!("cd {}, ", text::shell_word(&args.dir.to_string_lossy()))
        };
        let has_tasks = files::folders(&args.dir.join(TASKS_DIR)).is_ok_and(|all| !all.is_empty());
        let write = if has_tasks {
            String::new()
        } else {
            format!("write a task in {TASKS_DIR}/<name>/TASK.md, ")
        };
        say(format!(
            "Next: {enter}{write}name a model and its key in .env, and run `harness2 check --live`"
        ));
    }
    if json {
        console::json(&record);
    }
    Ok(Status::Success)
}

fn copy_examples(dir: &Path, say: impl Fn(String)) -> Result<init_from::Taken> {
    let (tasks_dir, mut tasks) = (dir.join(TASKS_DIR), 0);
    // Examples among the user's own tasks would be run, and paid for, with them.
    if !tasks_dir.exists() || files::list(&tasks_dir)?.is_empty() {
        copy_out(&EXAMPLES, &tasks_dir, false)?;
        tasks = EXAMPLES.dirs().flat_map(Dir::dirs).count();
        say(format!("Copied {tasks} example tasks to {}", tasks_dir.display()));
    } else {
        say(format!("Kept {} as it is", tasks_dir.display()));
    }
    Ok(init_from::Taken {
        record: json!({"dir": dir.to_string_lossy(), "tasks": tasks}),
        settings: Some(String::new()),
    })
}

/// Writes files that are compiled into the binary, and counts them.
pub fn copy_out(dir: &Dir, to: &Path, overwrite: bool) -> Result<usize> {
    let is_free = |path: &Path| overwrite || to.join(path).symlink_metadata().is_err();
    let missing = dir.files().filter(|file| is_free(file.path()));
    let written =
        missing.map(|file| files::write(&to.join(file.path()), file.contents()).map(|()| 1));
    written.chain(dir.dirs().map(|dir| copy_out(dir, to, overwrite))).sum()
}
