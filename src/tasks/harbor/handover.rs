//! Takes deliverables from among a verifier's files, by allowlist, since the scores lie there too.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use walkdir::WalkDir;

use crate::base::error::Result;
use crate::base::store::files;
use crate::base::text;
use crate::runtime::container::Handover;
use crate::tasks::archive;
use crate::tasks::deliverables::OUTPUT;

pub const PATCH: &str = "agent.patch";
const ARTIFACTS: &str = "raw_artifacts";
const ARCHIVE: &str = "agent.workspace.tar.gz";
const MAX_UNPACKED_BYTES: u64 = 500 << 20;
const SCORE_WORDS: [&str; 3] = ["pass_rate", "passed_count", "failed_checks"];

text::pattern!(
    FROM_VERIFIER,
    r"(?i)\b(generated|produced|written|created|exported)\s+by\s+(the\s+)?verifier\b|verifier[- ]generated"
);

/// Moves what may be shown from `verifier` to `output/` in `to`. The container must be gone.
pub fn gather(handover: Handover, verifier: &Path, to: &Path) -> Result<()> {
    let output = to.join(OUTPUT);
    files::create_dir(&output)?;
    let [patch, artifacts, archive] = [PATCH, ARTIFACTS, ARCHIVE].map(|name| verifier.join(name));
    match handover {
        Handover::Patch if files::is_plain_file(&patch) => files::copy(&patch, &output.join(PATCH)),
        Handover::Archive if files::is_plain_file(&archive) => {
            // What came out of a damaged archive is still the agent's work.
            let is_wanted = |name: &Path| !name.iter().any(files::is_tool_folder);
            archive::unpack(&archive, &output, MAX_UNPACKED_BYTES, is_wanted).ok();
            Ok(())
        }
        Handover::Artifacts => {
            let walk = WalkDir::new(&artifacts).follow_root_links(false).min_depth(1);
            let loose = walk.into_iter().flatten().map(walkdir::DirEntry::into_path);
            let named = loose.map(|path| (files::relative(&path, &artifacts), path));
            named
                .chain([(PATCH.into(), patch)])
                .filter(|(_, path)| files::is_plain_file(path) && !may_show_scores(path))
                .try_for_each(|(name, path)| files::copy(&path, &output.join(name)))
        }
        _ => Ok(()),
    }
}

fn may_show_scores(path: &Path) -> bool {
    let mut bytes = Vec::new();
    let read = File::open(path)
        .and_then(|file| file.take(crate::formats::document::MAX_BYTES).read_to_end(&mut bytes));
    let content = text::decode(&bytes);
    read.is_err()
        || files::name_of(path).starts_with("judge_evidence")
        || FROM_VERIFIER.is_match(text::head(&content, 4_000))
        || SCORE_WORDS.iter().any(|word| content.contains(word))
}
