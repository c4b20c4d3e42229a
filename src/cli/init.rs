//! `harness2 init`

use std::path::{Component, Path, PathBuf};

use serde_json::json;

use super::{Status, init_from};
use crate::base::error::Result;
use crate::base::settings::TASKS_DIR;
use crate::base::store::files;
use crate::base::{console, text};
use crate::method::prompts::Templates;
use crate::project::init::write_env;
use crate::tasks::examples;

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
    let say = |line: String| console::say(json, line);
    if let Some(folder) = &args.prompts {
        let dir = args.dir.join(folder);
        let dir: PathBuf = dir.components().skip_while(|part| *part == Component::CurDir).collect();
        let (written, shown) = (Templates::write_built_in(&dir)?, dir.to_string_lossy());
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
    let tasks_dir = args.dir.join(TASKS_DIR);
    let (mut record, settings) = if let Some(from) = &args.from.from {
        init_from::import(&args.from, from, &args.dir, say)?
    } else {
        let tasks = examples::copy_to(&tasks_dir)?;
        say(match tasks {
            0 => format!("Kept {} as it is", tasks_dir.display()),
            _ => format!("Copied {tasks} example tasks to {}", tasks_dir.display()),
        });
        (json!({"dir": args.dir.to_string_lossy(), "tasks": tasks}), Some(String::new()))
    };
    if let Some(settings) = settings {
        let env_file = args.dir.join(".env");
        let wrote_env = write_env(&env_file, &settings)?;
        record["wrote_env"] = json!(wrote_env);
        say(match env_file.display() {
            path if wrote_env => format!("Wrote {path}; keep it out of version control"),
            path if settings.is_empty() => format!("Kept {path} as it is"),
            path => format!("Kept {path} as it is. Add to it:\n{settings}"),
        });
        let mut next = "Next: ".to_owned();
        if args.dir != Path::new(".") {
            next += &format!("cd {}, ", text::shell_word(&args.dir.to_string_lossy()));
        }
        if files::folders(&tasks_dir).unwrap_or_default().is_empty() {
            next += &format!("write a task in {TASKS_DIR}/<name>/TASK.md, ");
        }
        say(next + "name a model and its key in .env, and run `harness2 check --live`");
    }
    if json {
        console::json(&record);
    }
    Ok(Status::Success)
}
