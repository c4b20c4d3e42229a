mod acts;
pub mod browser;
pub mod engine;
pub mod faults;
pub mod hub;
pub mod model;
pub mod own_agent;
pub mod project;
pub mod public;
pub mod script;
pub mod sections;
mod sleeper;
pub mod slurm;
mod system;
pub mod terminal;
pub mod web;
mod wire;
pub mod world;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use self::acts::{Acts, python};
pub use self::model::{Model, Reply, Request, Role};
pub use self::project::Project;
pub use self::script::{RULE, standard};
pub use self::sleeper::Sleeper;
pub use self::system::System;

/// Turns each `fn(substrate: &str)` into one test for each agent program.
macro_rules! on_every_program {
    ($tests:tt) => {
        on_every_program!(native, $tests);
        on_every_program!(cmd, $tests);
        on_every_program!(pi, $tests, #[ignore = "needs Pi"]);
        on_every_program!(dsh, $tests, #[ignore = "needs DeepSeek Harness"]);
        on_every_program!(oc, $tests, #[ignore = "needs OpenCode"]);
        on_every_program!(cx, $tests, #[ignore = "needs Codex"]);
        on_every_program!(cc, $tests, #[ignore = "needs Claude Code"]);
    };
    ($name:ident, [$($test:ident),* $(,)?]) => {
        mod $name { $(#[test] fn $test() { super::$test(stringify!($name)) })* }
    };
    ($name:ident, [$($test:ident),* $(,)?], #[$ignore:meta]) => {
        mod $name { $(#[test] #[$ignore] fn $test() { super::$test(stringify!($name)) })* }
    };
}

/// The same, for the built-in agent and Pi alone.
macro_rules! on_each_substrate {
    ($($test:ident),* $(,)?) => {
        mod native {
            $(#[test] fn $test() { super::$test("native") })*
        }
        mod pi {
            $(#[test] #[ignore = "needs Pi"] fn $test() { super::$test("pi") })*
        }
    };
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(120), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A path under the folder that `.ci/install` fills.
pub fn tool(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(".ci/tools").join(path);
    assert!(path.exists(), "{} is missing: run .ci/install", path.display());
    path
}

/// Agent programs call their makers unless there is no way out.
pub fn require_no_network() {
    let devices = std::fs::read_to_string("/proc/net/route").unwrap();
    assert!(devices.lines().count() <= 1, "run this test under .ci/isolated");
}

pub fn files_under(dir: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(dir).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}
