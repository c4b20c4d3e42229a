//! Debian's Chromium on a report page.

use serde_json::{Value, json};

use super::project::Ran;
use super::{Project, require_no_network, tool};

/// Goes through every view, which must bring no error and no outside request. Gives what `drive.mjs` has met.
pub fn browse(project: &Project, url: &str) -> Value {
    require_no_network();
    let mut node = project.command(tool("node/bin/node"));
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/drive.mjs"))
        .arg(tool("browser/node_modules"))
        .arg(url);
    let met = Ran::from(node.output().unwrap()).ok().json();
    assert_eq!(met["problems"], json!([]));
    met
}
