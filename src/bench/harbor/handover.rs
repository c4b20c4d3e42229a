//! Takes deliverables from among a verifier's files, by allowlist, since the scores lie there too.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use walkdir::WalkDir;

use crate::bench::archive;
use crate::bench::deliverables::OUTPUT;
use crate::container::Handover;
use crate::error::Result;
use crate::store::files;
use crate::text;

pub const PATCH: &str = "agent.patch";
const ARTIFACTS: &str = "raw_artifacts";
const ARCHIVE: &str = "agent.workspace.tar.gz";
const MAX_UNPACKED_BYTES: u64 = 500 << 20;
const VERDICT_WORDS: [&str; 3] = ["pass_rate", "passed_count", "failed_checks"];

text::pattern!(
    FROM_VERIFIER,
    r"(?i)\b(generated|produced|written|created|exported)\s+by\s+(the\s+)?verifier\b|verifier[- ]generated"
);

/// Moves what may be shown from `verifier` to `output/` in `to`. The container must be gone.
pub fn gather(handover: Handover, verifier: &Path, to: &Path) -> Result<()> {
    let output = to.join(OUTPUT);
    files::create_dir(&output)?;
    let (patch, artifacts, archive) =
        (verifier.join(PATCH), verifier.join(ARTIFACTS), verifier.join(ARCHIVE));
    match handover {
        Handover::Patch if files::is_plain_file(&patch) => files::copy(&patch, &output.join(PATCH)),
        Handover::Archive if files::is_plain_file(&archive) => {
            // What came out of a damaged archive is still the agent's work.
            archive::unpack(&archive, &output, MAX_UNPACKED_BYTES, |name| {
                !name.iter().any(files::is_tool_folder)
            })
            .ok();
            Ok(())
        }
        Handover::Artifacts => {
            let loose = WalkDir::new(&artifacts)
                .follow_root_links(false)
                .min_depth(1)
                .into_iter()
                .flatten();
            let loose =
                loose.map(|entry| (files::relative(entry.path(), &artifacts), entry.into_path()));
            let mut shown = loose
                .chain([(PATCH.into(), patch)])
                .filter(|(_, path)| files::is_plain_file(path) && !is_the_graders(path));
            shown.try_for_each(|(name, path)| files::copy(&path, &output.join(name)))
        }
        _ => Ok(()),
    }
}

fn is_the_graders(path: &Path) -> bool {
    let mut bytes = Vec::new();
    let read = File::open(path)
        .and_then(|file| file.take(crate::document::MAX_BYTES).read_to_end(&mut bytes));
    let content = text::decode(&bytes);
    read.is_err()
        || files::name_of(path).starts_with("judge_evidence")
        || FROM_VERIFIER.is_match(text::head(&content, 4_000))
        || VERDICT_WORDS.iter().any(|word| content.contains(word))
}
