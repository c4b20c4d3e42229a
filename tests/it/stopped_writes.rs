//! No file of the user's is torn or harmed, wherever a command is stopped.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::PathBuf;

use serde_json::json;

use crate::support::project::Ran;
use crate::support::*;

const APPLY: &str = "apply harness --to mine";
const UNDO: &str = "apply --undo --to mine";
const RECORD: &str = ".harness2-applied.json";
/// Every kind of system call by which a file or a folder changes.
const WRITES: [&str; 9] = [
    "write",
    "fchmod",
    "fsync",
    "/^rename",
    "/^mkdir",
    "/^unlink",
    "/^rmdir",
    "fchown",
    "ftruncate",
];

/// The mode and the content of each file and folder.
type State = BTreeMap<PathBuf, (u32, Option<Vec<u8>>)>;

fn state(project: &Project) -> State {
    let dir = project.path("mine");
    let entries = walkdir::WalkDir::new(&dir).into_iter().map(|entry| entry.unwrap().into_path());
    let about = |path: PathBuf| {
        let mode = path.symlink_metadata().unwrap().mode();
        (path.strip_prefix(&dir).unwrap().to_owned(), (mode, fs::read(&path).ok()))
    };
    entries.map(about).collect()
}

fn with_harness() -> Project {
    let project = Project::empty("native", standard);
    project.write("harness/AGENTS.md", "A rule.\n");
    project.write(
        "harness/.agents/skills/s/SKILL.md",
        "---\nname: s\ndescription: Use it.\n---\nDo it.\n",
    );
    project.write("harness/scripts/a.py", "#!/usr/bin/env python3\n");
    project.write("mine/AGENTS.md", "# Mine\n");
    project
}

/// Runs `line`, and kills it at the `nth` use of `call`. Gives whether it got that far.
fn is_killed(project: &Project, line: &str, call: &str, nth: usize) -> bool {
    let mut strace = project.command("strace");
    strace.args(["-f", "-o", "/dev/null", "-e", &format!("inject={call}:signal=KILL:when={nth}")]);
    let ran = Ran::from(
        strace
            .arg(env!("CARGO_BIN_EXE_harness2"))
            .args(shlex::split(line).unwrap())
            .output()
            .unwrap(),
    );
    ran.code.is_none() || ran.ok().code.is_none()
}

#[test]
#[ignore = "needs strace"]
fn apply_and_undo_killed_at_every_write_end_wholly_old_or_wholly_new() {
    let whole = with_harness();
    let old = state(&whole);
    whole.harness2(APPLY).ok();
    let mut new = state(&whole);
    new.remove(&PathBuf::from(RECORD));
    let mut kills = 0;
    for (stopped, then) in [(APPLY, APPLY), (APPLY, UNDO), (UNDO, UNDO), (UNDO, APPLY)] {
        for call in WRITES {
            for nth in 1.. {
                let project = with_harness();
                if stopped == UNDO {
                    project.harness2(APPLY).ok();
                }
                if !is_killed(&project, stopped, call, nth) {
                    break;
                }
                kills += 1;
                let at = format!("`{stopped}` at {call} {nth}, then `{then}`");
                for (path, found) in
                    state(&project).iter().filter(|(path, _)| new.contains_key(*path))
                {
                    assert!(
                        new[path] == *found || old.get(path) == Some(found),
                        "{path:?} is torn by {at}"
                    );
                }
                let ran = project.harness2(then);
                assert!(
                    ran.code == Some(0) || ran.stderr.contains("nothing has been applied"),
                    "{at}: {}",
                    ran.stderr
                );
                if then == APPLY {
                    let mut now = state(&project);
                    assert!(
                        now.remove(&PathBuf::from(RECORD)).is_some() && now == new,
                        "{at}: {now:?}"
                    );
                    project.harness2(UNDO).ok();
                }
                assert_eq!(state(&project), old, "{at}");
            }
        }
    }
    assert!(kills > 80, "{kills}");
}

#[test]
#[ignore = "needs strace"]
fn the_agent_and_a_plan_replace_a_file_in_one_step() {
    let arguments = json!({"path": "AGENTS.md", "content": "New."});
    for line in ["agent --workspace mine -p Go.", "work plan.yaml --workspace mine"] {
        let mut kills = 0;
        for (call, nth) in ["fchmod", "/^rename", "pwrite64", "ftruncate"]
            .iter()
            .flat_map(|call| (1..4).map(move |nth| (call, nth)))
        {
            let (project, arguments) = (with_harness(), arguments.clone());
            project.write("plan.yaml", "steps:\n- id: a\n  task: Rewrite it.\n");
            project.model.switch_to(move |request| match request.is_first() {
                true => Reply::call("write_to_file", arguments.clone()),
                false => Reply::say("Done."),
            });
            let mut strace = project.command("strace");
            strace.args([
                "-f",
                "-o",
                "/dev/null",
                "-e",
                &format!("inject={call}:signal=KILL:when={nth}"),
            ]);
            let ended =
                strace.arg(env!("CARGO_BIN_EXE_harness2")).args(line.split(' ')).output().unwrap();
            kills += usize::from(ended.status.code().is_none());
            assert!(
                ["# Mine\n", "New."].contains(&&*project.read("mine/AGENTS.md")),
                "{line} at {call} {nth}"
            );
            project.harness2(line).ok();
            assert_eq!(project.read("mine/AGENTS.md"), "New.");
        }
        assert!(kills > 1, "{line}");
    }
}

#[test]
#[ignore = "needs a mount namespace"]
fn an_apply_that_a_full_disk_stopped_is_finished_by_the_same_command() {
    let project = with_harness();
    let steps = "mkdir small && mount -t tmpfs -o size=12k tmpfs small && echo Mine > small/AGENTS.md \
        && ! \"$0\" apply harness --to small && mount -o remount,size=1m small && \"$0\" apply harness --to small \
        && cat small/AGENTS.md small/scripts/a.py";
    let mut command = project.command("unshare");
    command.args(["--mount", "--map-root-user", "sh", "-c", steps, env!("CARGO_BIN_EXE_harness2")]);
    let ran = Ran::from(command.output().unwrap())
        .ok()
        .says("the same command finishes it")
        .says("That apply is finished");
    assert!(ran.stdout.ends_with("Mine\n\nA rule.\n#!/usr/bin/env python3\n"), "{}", ran.stdout);
}

#[test]
fn bytes_that_are_not_edited_stay() {
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for (before, after) in [
        (b"a\r\nb\nc\r\n".to_vec(), b"a\r\nb\nc\r\n\r\nA rule.\r\n".to_vec()),
        (b"a\nb\r\nc  \n\n\n".to_vec(), b"a\nb\r\nc  \n\n\nA rule.\n".to_vec()),
        (b"\xef\xbb\xbfa".to_vec(), b"\xef\xbb\xbfa\n\nA rule.\n".to_vec()),
        (utf16("\u{feff}é\r\n"), utf16("\u{feff}é\r\n\r\nA rule.\r\n")),
    ] {
        let project = with_harness();
        project.write("mine/AGENTS.md", &before);
        for (line, expected) in [(APPLY, after), (UNDO, before)] {
            project.harness2(line).ok();
            assert_eq!(fs::read(project.path("mine/AGENTS.md")).unwrap(), expected);
        }
    }
    let project = with_harness();
    let hooks = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}});
    project.write("harness/.codex/hooks.json", hooks.to_string());
    let start = "{\n\t\"z\": [1.50,  2],\n\t\"a\": \"\\u00e9\"";
    project.write("mine/.claude/settings.json", format!("{start}\n}}"));
    project.harness2(&format!("{APPLY} --substrate cc")).ok();
    assert!(project.read("mine/.claude/settings.json").starts_with(start));
    assert_eq!(project.json("mine/.claude/settings.json")["hooks"], hooks["hooks"]);
}

#[test]
fn a_file_keeps_its_owner_its_mode_and_its_link() {
    let project = with_harness();
    let (link, real) = (project.path("mine/AGENTS.md"), project.path("mine/rules.md"));
    fs::rename(&link, &real).and_then(|()| symlink("rules.md", &link)).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    // Only root can give a file away, and only root can replace one that is another's.
    chown(&real, Some(1234), Some(1234)).ok();
    let about =
        || real.metadata().map(|it| (it.uid(), it.gid(), it.mode(), link.is_symlink())).unwrap();
    let before = about();
    project.harness2(APPLY).ok();
    assert_eq!((about(), &*project.read(&real)), (before, "# Mine\n\nA rule.\n"));
    project.harness2(UNDO).ok();
    assert_eq!(about(), before);
}

#[test]
fn a_file_that_would_be_harmed_is_refused_by_name() {
    let (encoded, linked) = (with_harness(), with_harness());
    encoded.write("mine/AGENTS.md", b"# R\xe8gles\n");
    fs::hard_link(linked.path("mine/AGENTS.md"), linked.path("mine/copy.md")).unwrap();
    for (project, why) in [(encoded, "not UTF-8"), (linked, "hard links")] {
        let before = state(&project);
        project.harness2(APPLY).exits(1).says("in AGENTS.md").says(why);
        assert_eq!(state(&project), before);
    }
}
