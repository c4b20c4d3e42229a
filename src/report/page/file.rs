//! The page as one file. Each task is a compressed block that the script opens when it is looked at.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Page, Row, rollout};

/// Characters for all tasks together, before compression. A browser still opens that at once.
const MAX_CHARS: usize = 60_000_000;
const MAX_ROLLOUT: usize = 400_000;
/// If a task's rollouts would each get fewer characters, only the two that it opens with are kept.
const LEAST_ROLLOUT: usize = 20_000;
const STYLE: &str = include_str!("assets/page.css");
/// The scripts, each after those that it imports.
const MODULES: [&str; 10] = [
    include_str!("assets/dom.js"),
    include_str!("assets/patch.js"),
    include_str!("assets/address.js"),
    include_str!("assets/source.js"),
    include_str!("assets/charts.js"),
    include_str!("assets/overview.js"),
    include_str!("assets/lists.js"),
    include_str!("assets/studies.js"),
    include_str!("assets/task.js"),
    include_str!("assets/main.js"),
];

/// With no `blocks`, the script asks the server that the page came from. The policy allows nothing else.
pub fn html(blocks: Option<&str>) -> String {
    let lines = MODULES
        .iter()
        .flat_map(|module| module.lines())
        .filter(|line| !line.starts_with("import "));
    let script: String =
        lines.map(|line| format!("{}\n", line.trim_start_matches("export "))).collect();
    let hash =
        |source: &str| format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(source)));
    let server = if blocks.is_some() { "" } else { "; connect-src 'self'" };
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; style-src {}; script-src {}{server}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>harness2</title>\n<link rel=\"icon\" href=\"data:,\">\n\
         <style>{STYLE}</style>\n</head>\n<body>\n<header></header>\n<main tabindex=\"-1\"><noscript>This page needs JavaScript.</noscript></main>\n{}\
         <script type=\"module\">{script}</script>\n</body>\n</html>\n",
        hash(STYLE),
        hash(&script),
        blocks.unwrap_or_default()
    )
}

/// Base64 has no character that means anything to HTML.
fn block(name: &str, data: &Value) -> String {
    let mut packer = GzEncoder::new(Vec::new(), Compression::new(3));
    let packed = packer
        .write_all(data.to_string().as_bytes())
        .and_then(|()| packer.finish())
        .expect("it writes to memory");
    format!(
        "<script type=\"text/plain\" id=\"data-{name}\">{}</script>\n",
        BASE64_STANDARD.encode(packed)
    )
}

impl Page {
    pub fn to_html(&self) -> String {
        let chars = MAX_CHARS / self.rows.len().max(1);
        let tasks = self.rows.iter().map(|row| block(&row.key, &self.with_rollouts(row, chars)));
        html(Some(&(block("overview", &self.overview()) + &tasks.collect::<String>())))
    }

    fn with_rollouts(&self, row: &Row, chars: usize) -> Value {
        let (mut task, dirs) = self.task(row, chars / 2);
        let share = chars / 2 / dirs.len().max(1);
        let rollouts = dirs.iter().enumerate().map(|(place, dir)| match share >= LEAST_ROLLOUT {
            true => rollout::of(&self.records, dir, share.min(MAX_ROLLOUT)),
            false if crate::base::json::items(&task["sides"]).any(|side| *side == place) => {
                rollout::of(&self.records, dir, (chars / 4).min(MAX_ROLLOUT))
            }
            false => None,
        });
        task["contents"] = json!(Vec::from_iter(rollouts));
        task
    }
}
