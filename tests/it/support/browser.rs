//! Debian's Chromium or Firefox on a report page.

use std::process::Command;

use serde_json::{Value, json};

use super::project::Ran;
use super::{Project, require_no_network, tool};

/// One of the scripts in `tests/browser`. It leaves screenshots in `target/tmp/screenshots`, if that folder is there.
pub fn script(project: &Project, name: &str, browser: &str, url: &str) -> Command {
    require_no_network();
    let mut node = project.command(tool("node/bin/node"));
    node.arg(format!("{}/tests/browser/{name}.mjs", env!("CARGO_MANIFEST_DIR")))
        .arg(tool("playwright/node_modules"))
        .args([browser, url]);
    let pictures = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
    node.args(pictures.is_dir().then_some(pictures));
    node
}

/// [`browse_in`] Chromium.
pub fn browse(project: &Project, url: &str) -> Value {
    browse_in(project, "chromium", url)
}

/// Goes through every view, which must bring no error and no outside request. Gives what `drive.mjs` has met.
pub fn browse_in(project: &Project, browser: &str, url: &str) -> Value {
    let met = Ran::from(script(project, "drive", browser, url).output().unwrap()).ok().json();
    assert_eq!(met["problems"], json!([]));
    met
}
