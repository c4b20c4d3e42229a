//! Git, on repositories that no agent has touched.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::base::text::{self, pattern};

pattern!(LOGIN, r"://[^/@\s]+@");

/// Runs git with the user's own settings, which hold their logins.
pub fn git(dir: &Path, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
    Ok(text::decode(&bytes_of(dir, args)?).trim_end().to_owned())
}

/// Like [`git`], for output that must stay as it is.
pub fn bytes_of(dir: &Path, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Vec<u8>> {
    let mut command = Command::new("git");
    command.arg("-C").arg(dir).args(["-c", "core.hooksPath=/dev/null"]);
    command.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"]).args(args);
    // These are set when harness2 is started from a hook, and they would win over `-C`.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"] {
        command.env_remove(name);
    }
    let output = command.env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null()).output();
    let output = output
        .map_err(|error| Error::fatal(format!("cannot run git: {error}")).hint("install git"))?;
    if !output.status.success() {
        let why = text::one_line(&text::decode(&output.stderr));
        return Err(Error::fatal(format!("git: {}", LOGIN.replace_all(&why, "://"))));
    }
    Ok(output.stdout)
}

/// The real path of a repository. A folder within one is refused.
pub fn top_of(path: &Path) -> Result<PathBuf> {
    let is_top = |dir: &PathBuf| dir.join(".git").exists() || dir.join("objects").is_dir();
    let real = path.canonicalize().ok().filter(is_top).ok_or_else(|| {
        Error::fatal(format!("`{}` is not the top of a git repository", path.display()))
            .hint("`repo` is an address, or a path from the folder of its task.toml")
    })?;
    git(&real, ["rev-parse", "--git-dir"]).map(|_| real)
}

pub fn resolve(dir: &Path, rev: &str) -> Option<String> {
    git(dir, ["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{rev}^{{commit}}")])
        .ok()
}

pub fn has(dir: &Path, commit: &str, path: &Path) -> bool {
    git(dir, ["cat-file", "-e", &format!("{commit}:{}", path.display())]).is_ok()
}

/// A file or a submodule of a commit.
pub struct Entry {
    /// Git's name for the content, or the submodule's commit.
    pub id: String,
    pub is_submodule: bool,
}

pub fn entries(dir: &Path, commit: &str) -> Result<BTreeMap<String, Entry>> {
    let parse = |line: &str| {
        let (about, path) = line.split_once('\t')?;
        let entry = Entry {
            id: about.rsplit(' ').next()?.to_owned(),
            is_submodule: about.starts_with("160000"),
        };
        Some((path.to_owned(), entry))
    };
    Ok(git(dir, ["ls-tree", "-r", "-z", "--full-tree", commit])?
        .split('\0')
        .filter_map(parse)
        .collect())
}

/// The name and the address that a commit gives the submodule at `path`.
pub fn submodule(dir: &Path, commit: &str, path: &str) -> Option<(String, String)> {
    let all =
        git(dir, ["config", "-z", "--list", "--blob", &format!("{commit}:.gitmodules")]).ok()?;
    let settings = BTreeMap::from_iter(all.split('\0').filter_map(|line| line.split_once('\n')));
    let mut named = settings.iter().filter(|(_, value)| **value == path);
    let name = named.find_map(|(key, _)| key.strip_prefix("submodule.")?.strip_suffix(".path"))?;
    Some((name.to_owned(), (*settings.get(&*format!("submodule.{name}.url"))?).to_owned()))
}

/// Where git keeps a submodule, also after it has been moved or removed.
pub fn stored_submodule(dir: &Path, name: &str) -> Option<PathBuf> {
    let modules = git(dir, ["rev-parse", "--git-path", "modules"])
        .ok()
        .filter(|_| !name.contains("..") && !name.starts_with('/'))?;
    Some(dir.join(modules).join(name))
}

/// An address without the login that a web address may hold.
pub fn without_password(url: &str) -> String {
    if url.starts_with("http") { LOGIN.replace(url, "://").into_owned() } else { url.to_owned() }
}

pub fn origin(dir: &Path) -> Option<String> {
    git(dir, ["config", "remote.origin.url"]).ok()
}

/// Whether git would take this for an address rather than a path.
pub fn is_url(location: &str) -> bool {
    location.split('/').next().is_some_and(|start| start.contains(':'))
}

pub fn is_ignored(dir: &Path, path: &str) -> bool {
    dir.join(".git").exists() && git(dir, ["check-ignore", "--quiet", &format!("./{path}")]).is_ok()
}

/// A copy of the repository at `url`, brought up to date unless `rev` is a commit that it has.
pub fn mirror(url: &str, rev: &str, cache: &Path) -> Result<PathBuf> {
    let dir = cache.join(format!("{}.git", Key::of([url]).finish()));
    if !dir.exists() {
        let draft = files::draft_dir(cache)?;
        git(draft.path(), ["clone", "--quiet", "--mirror", "--", url, "."])?;
        files::place_dir(draft, &dir)?;
    } else if !resolve(&dir, rev).is_some_and(|commit| commit.starts_with(rev)) {
        git(&dir, ["fetch", "--quiet", "--prune"])?;
    }
    dir.canonicalize().at(dir)
}

/// Makes `dir` a bare repository that names its objects as that of `commit` does.
pub fn init(dir: &Path, commit: &str) -> Result<()> {
    let format = if commit.len() > 40 { "--object-format=sha256" } else { "--object-format=sha1" };
    git(dir, ["init", "--quiet", "--bare", "--template=", format]).map(drop)
}

/// Like [`init`], for one that also reads the objects of `source`, and those in the folders `more`.
pub fn init_borrowing(dir: &Path, (source, commit): (&Path, &str), more: &[PathBuf]) -> Result<()> {
    init(dir, commit)?;
    let own = source.join(git(source, ["rev-parse", "--git-path", "objects"])?);
    let lines = more.iter().chain([&own]).map(|dir| dir.as_os_str().as_encoded_bytes());
    files::write(&dir.join("objects/info/alternates"), Vec::from_iter(lines).join(&b'\n'))
}

/// Makes `commit`, of the repository `source`, the branch `main` of the bare repository `dir`.
pub fn fetch(dir: &Path, source: &Path, commit: &str) -> Result<()> {
    // Packing large files anew, and unpacking them again, takes minutes and saves little.
    let fetch = ["-c", "protocol.version=2", "-c", "fetch.unpackLimit=1", "fetch"];
    let pack = ["--upload-pack=git -c pack.window=0 -c pack.compression=1 upload-pack"];
    let flags = ["--quiet", "--no-tags", "--update-shallow", "--no-write-fetch-head", "--"];
    let options = fetch.into_iter().chain(pack).chain(flags).map(OsStr::new);
    let wanted = format!("+{commit}:refs/heads/main");
    git(dir, options.chain([source.as_os_str(), wanted.as_ref()])).map(drop)
}

/// Undoes what an editor does to a diff. Git ends no header with CRLF, so only then are line ends changed.
pub fn read_diff(path: &Path) -> Result<Vec<u8>> {
    let saved = std::fs::read(path).at(path)?;
    let saved = saved.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&saved);
    let lines = || saved.split(|byte| *byte == b'\n');
    let is_converted = lines().any(|line| line.starts_with(b"+++ ") && line.ends_with(b"\r"));
    let lines =
        lines().map(|line| line.strip_suffix(b"\r").filter(|_| is_converted).unwrap_or(line));
    Ok(lines.flat_map(|line| [line, b"\n"]).flatten().copied().collect())
}
