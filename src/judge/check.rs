//! Runs a task's `check.py` on a copy of the deliverables.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Metric, Score, Verdict};
use crate::bench::Task;
use crate::bench::deliverables::{self, OUTPUT};
use crate::error::Result;
use crate::queue::Attempt;
use crate::sandbox::{self, Ended, Exit, Program, Terms};
use crate::store::files;
use crate::store::hash::{Key, fingerprint_dir, fingerprint_files};
use crate::text::{self, pattern};

const TIMEOUT: Duration = Duration::from_secs(600);
const OPEN_FIRST_ARGUMENT: &str = "import sys; open(sys.argv[1])";
const MAX_REASON: usize = 2_000;

pattern!(FRAME, r#"(?m)^\s*File "(.*)", line \d+"#);
pattern!(MISSING_MODULE, r"^ModuleNotFoundError: No module named '(\w+)");
// The second is what the first version of Landlock makes of a rename between folders.
pattern!(
    DENIED,
    r#"\[Errno 1[38]\] (?:Permission denied|Invalid cross-device link)(?:: ['"]([^'"\n]+)['"])?"#
);
pattern!(OWN_BUG, "^(SyntaxError|IndentationError|TabError|NameError):");

/// A check may use anything in its task's folder, and helpers in the two folders above.
/// What it finds may also depend on what the sandbox lets it reach.
pub fn key(script: &Path, terms: &Terms) -> Result<Key> {
    let mut dirs = script.ancestors().skip(1);
    let mut key = Key::of(dirs.next().map(fingerprint_dir).transpose()?);
    for dir in dirs.take(2) {
        let helpers = files::list(dir)?
            .into_iter()
            .filter(|path| path.is_file() && path.extension().is_some_and(|kind| kind == "py"));
        key = key.with(fingerprint_files(
            dir,
            &helpers.map(|path| files::relative(&path, dir)).collect::<Vec<_>>(),
        )?);
    }
    Ok(with_reach(key, terms))
}

pub fn with_reach(key: Key, terms: &Terms) -> Key {
    let policy = &terms.policy;
    let opened =
        policy.allow_read.iter().chain(&policy.allow_write).map(|path| files::name_of(path));
    let reach =
        [terms.confines_files().to_string(), policy.network.to_string()].into_iter().chain(opened);
    reach.chain(policy.deny_hosts.iter().chain(&policy.pass_env).cloned()).fold(key, Key::with)
}

/// The folder of all tasks, and wherever the links in this one lead.
fn readable(script: &Path) -> Vec<PathBuf> {
    let dirs: Vec<_> = script.ancestors().skip(1).take(3).map(Path::to_owned).collect();
    let entries =
        dirs.iter().take(1).flat_map(|dir| walkdir::WalkDir::new(dir).follow_links(true)).flatten();
    let links = entries.filter(|entry| entry.path_is_symlink()).map(|entry| entry.into_path());
    links.chain(dirs.iter().cloned()).collect()
}

pub async fn run(
    attempt: &Attempt<'_>,
    python: &Path,
    script: &Path,
    task: &Task,
    output: &Path,
) -> Result<Verdict<Score>> {
    let (copy, names) = (attempt.work.workspace(), files::walk(output)?);
    files::copy_dir(output, &copy)?;
    let before = fingerprint_files(&copy, &names)?;
    let ended = attempt
        .run(
            Program::new(python).reading(readable(script)).arg(script).arg(&copy).heavy(),
            "",
            sandbox::after(TIMEOUT),
        )
        .await?;

    let unscored = |why: String| Ok(Verdict::Unscored(format!("check.py {why}")));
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
    if code != 0
        && let Some(denial) = denial(&ended, attempt)
    {
        return unscored(format!(
            "was denied something ({denial}); --allow-read or --allow-write opens a path"
        ));
    }
    if code != 0 && ended.stdout.is_empty() && !FRAME.is_match(&ended.stderr) {
        // Such a failure looks the same if Python never got as far as the check.
        let control = Program::new(python)
            .reading(readable(script))
            .args(["-c", OPEN_FIRST_ARGUMENT])
            .arg(script);
        let control = attempt.run(control, "", sandbox::after(TIMEOUT)).await?;
        if control.exit != Exit::Code(0) {
            return unscored(format!(
                "cannot start: {}",
                text::one_line(text::tail(&control.stderr, 300))
            ));
        }
    }
    let said = if ended.stdout.trim().is_empty() { &ended.stderr } else { &ended.stdout };
    let reason = text::tail(said.trim(), MAX_REASON).replace(&*copy.to_string_lossy(), OUTPUT);
    Ok(Verdict::Scored(Score::new(f64::from(code == 0), 1.0, Metric::Check, reason)))
}

/// Python's words for a refusal that may be the sandbox's. One about a deliverable is not.
fn denial<'a>(ended: &'a Ended, attempt: &Attempt) -> Option<&'a str> {
    let is_delivered = |path: &str| {
        let workspace = attempt.work.workspace();
        deliverables::inside(&workspace.join(path), &workspace).is_some()
    };
    let mut denials =
        DENIED.captures_iter(&ended.stderr).chain(DENIED.captures_iter(&ended.stdout));
    let denial = denials.find(|denial| {
        denial[0].contains("Errno 18")
            || !denial.get(1).is_some_and(|path| is_delivered(path.as_str()))
    });
    denial
        .filter(|_| attempt.sandbox().terms.confines_files())
        .map(|denial| denial.get_match().as_str())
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
        ![format!("{name}.py"), format!("{name}/"), format!("`{name}`")]
            .iter()
            .any(|mention| task.text.contains(mention))
    });
    (is_in_check && (lacks_library || OWN_BUG.is_match(last_line))).then_some(last_line)
}
