//! Runs a task's `check.py` on a copy of the deliverables.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::helpers;
use super::score::{MAX_REASON, Score};
use super::signs::Failed;
use super::subject::{Checked, Subject};
use crate::base::error::{At, Result};
use crate::base::store::files;
use crate::base::store::hash::{Key, fingerprint_dir, fingerprint_files};
use crate::base::text::{self, pattern};
use crate::runtime::Attempt;
use crate::sandbox::{self, Ended, Exit, Program};
use crate::tasks::Task;
use crate::tasks::deliverables::{self, OUTPUT};

const TIMEOUT: Duration = Duration::from_secs(600);
const OPEN_FIRST_ARGUMENT: &str = "import sys; open(sys.argv[1])";

pattern!(FRAME, r#"(?m)^\s*File "(.*)", line \d+"#);
pattern!(MISSING_MODULE, r"^ModuleNotFoundError: No module named '(\w+)");
pattern!(
    DENIED,
    r#"\[Errno (?:13|30)\] (?:Permission denied|Read-only file system)(?:: ['"]([^'"\n]+)['"])?"#
);
pattern!(OWN_BUG, "^(SyntaxError|IndentationError|TabError|NameError):");

/// A check may use anything in its task's folder, and its helpers.
pub fn key(script: &Path, task: &Task) -> Result<Key> {
    let mut key = Key::of(script.parent().map(fingerprint_dir).transpose()?);
    for helper in helpers::of(task, script)? {
        key = key.with(match helper.parent().zip(helper.file_name()) {
            Some((dir, name)) if helper.is_file() => fingerprint_files(dir, &[name])?,
            _ => fingerprint_dir(&helper)?,
        });
    }
    Ok(key)
}

/// A check runs deliverables, so it reads only its task's folder, the targets of its links, and its helpers.
fn interpreter(python: &Path, script: &Path, task: &Task) -> Result<Program> {
    let (own, helpers) = (script.parent().unwrap_or(script), helpers::of(task, script)?);
    let entries = walkdir::WalkDir::new(own).follow_links(true).into_iter().flatten();
    let links = entries.filter(|entry| entry.path_is_symlink()).map(|entry| entry.into_path());
    let mut program = Program::new(python).reading(links.chain([own.to_owned()]));
    // Python finds a module by listing its folder.
    let shared =
        helpers::folders(task, script).filter(|dir| helpers.iter().any(|it| it.starts_with(dir)));
    program.grants.list.extend(shared.map(Path::to_owned));
    Ok(program.reading(helpers))
}

pub async fn run(
    attempt: &Attempt<'_>,
    python: &Path,
    script: &Path,
    task: &Task,
    subject: Subject<'_>,
) -> Result<Checked> {
    let work = &attempt.sandbox().work_dir()?;
    let copy = work.workspace();
    files::create_dir(&copy)?;
    subject.deliverables(work)?.iter().try_for_each(|dir| files::copy_dir(dir, &copy))?;
    let names = files::walk(&copy)?;
    let before = fingerprint_files(&copy, &names)?;
    let interpreter = interpreter(python, script, task)?;
    let program = interpreter.clone().arg(script).arg(&copy).heavy();
    let ended = attempt.run_in(work, program, sandbox::after(TIMEOUT)).await?;
    let unscored = |why: String| Ok(Checked::Broken(format!("check.py {why}")));
    let Exit::Code(code) = ended.exit else { return unscored(ended.exit.to_string()) };
    let still_files = names.iter().all(|name| {
        deliverables::inside(&copy.join(name), &copy).is_some_and(|path| path.is_file())
    });
    if !still_files || fingerprint_files(&copy, &names).ok() != Some(before) {
        return unscored("changed the deliverables that it was given".to_owned());
    }
    if let Some(bug) = own_failure(&ended.stderr, script, task).filter(|_| code != 0) {
        return unscored(format!("cannot run: {bug}"));
    }
    if let Some(denial) = denial(&ended, attempt, &copy).filter(|_| code != 0) {
        return unscored(format!(
            "was denied something ({denial}); --allow-read or --allow-write opens a path"
        ));
    }
    if code != 0 && ended.stdout.is_empty() && !FRAME.is_match(&ended.stderr) {
        // Such a failure looks the same if Python never got as far as the check.
        let control = interpreter.args(["-c", OPEN_FIRST_ARGUMENT]).arg(script);
        let control = attempt.run_in(work, control, sandbox::after(TIMEOUT)).await?;
        if control.exit != Exit::Code(0) {
            let said = text::one_line(text::tail(&control.stderr, 300));
            return unscored(format!("cannot start: {said}"));
        }
    }
    let said = if ended.stdout.trim().is_empty() { &ended.stderr } else { &ended.stdout };
    let reason = text::tail(said.trim(), MAX_REASON).replace(&*copy.to_string_lossy(), OUTPUT);
    let source = &text::decode(&std::fs::read(script).at(script)?);
    // A check may catch the error, and so not tell of the denial.
    let terms = &attempt.sandbox().terms;
    let is_closed =
        |path: &PathBuf| terms.confines_files() && !terms.policy.opens(&files::resolve(path));
    if code != 0
        && let Some(data) =
            helpers::shared_data(task, script, source, &copy).into_iter().find(is_closed)
    {
        return unscored(format!(
            "names `{}`, which it cannot read; link that into the task's folder, or give --allow-read",
            data.display()
        ));
    }
    let failed = Failed {
        ended: &ended,
        brief: &task.text,
        source,
        workspace: &copy,
        own_dir: script.parent(),
    };
    let score = Score::of_check(code == 0, reason);
    Ok(match (code != 0).then(|| failed.outage().or_else(|| failed.missing_part())).flatten() {
        Some(sign) => Checked::Doubtful(score, sign),
        None => Checked::Scored(score),
    })
}

/// Finds a permission error that the sandbox may have caused. One about a deliverable is ignored.
fn denial<'a>(ended: &'a Ended, attempt: &Attempt, workspace: &Path) -> Option<&'a str> {
    let is_delivered =
        |path: &str| deliverables::inside(&workspace.join(path), workspace).is_some();
    let mut denials =
        DENIED.captures_iter(&ended.stderr).chain(DENIED.captures_iter(&ended.stdout));
    let denial =
        denials.find(|denial| !denial.get(1).is_some_and(|path| is_delivered(path.as_str())));
    attempt.sandbox().terms.confines_files().then_some(denial?.get_match().as_str())
}

/// The last line of a traceback that no deliverable could have avoided. Other exceptions, such as
/// a file that is missing or does not parse, are how many checks say "fail".
fn own_failure<'a>(stderr: &'a str, script: &Path, task: &Task) -> Option<&'a str> {
    let last_line = stderr.lines().next_back()?;
    let is_in_check = match FRAME.captures_iter(stderr).last() {
        Some(frame) => Path::new(&frame[1]).starts_with(script.parent()?),
        // Python gives no frame for a file in another encoding.
        None => last_line.contains(script.to_str()?),
    };
    // A module that the brief asks for is a deliverable.
    let lacks_library = MISSING_MODULE.captures(last_line).is_some_and(|module| {
        let name = &module[1];
        let mentions = [format!("{name}.py"), format!("{name}/"), format!("`{name}`")];
        !mentions.iter().any(|mention| task.text.contains(mention))
    });
    (is_in_check && (lacks_library || OWN_BUG.is_match(last_line))).then_some(last_line)
}
