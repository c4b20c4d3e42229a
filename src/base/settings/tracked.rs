//! Which files git tracks. Those came with the repository, so someone else may have written them.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::base::store::files;
use crate::base::text;

/// Whether git tracks `path` or a file within it, other than one named `except`. Where git cannot tell, it may.
pub fn is_tracked(path: &Path, except: Option<&str>) -> bool {
    // A worktree has a file where others have a folder.
    let has_index = |dir: &&Path| dir.join(".git/index").exists() || dir.join(".git").is_file();
    let Some(top) = path.ancestors().skip(1).find(has_index) else { return false };
    let name = files::relative(path, top);
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "-c", "safe.directory=*", "-C"]).arg(top);
    git.args(["ls-files", "-z", "--", &format!(":(literal,icase){}", name.display())]);
    // These are set when harness2 is started from a hook, and they would win over `-C`.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output = git.stdin(Stdio::null()).output().ok().filter(|output| output.status.success());
    let counts = |listed: &str| except.is_none_or(|except| name.join(except) != Path::new(listed));
    output.is_none_or(|output| text::decode(&output.stdout).split_terminator('\0').any(counts))
}
