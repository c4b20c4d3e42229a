//! Reading and writing, such that a crash leaves the old state or the new one.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::base::error::{At, Error, Result};
use crate::base::text;

/// The most that a file typed by a person or edited by a model may hold.
pub const MAX_TEXT_BYTES: u64 = 4 << 20;

pub fn create_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).at(path)
}

/// Creates the folder that `path` goes in.
pub fn create_parent(path: &Path) -> Result<&Path> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    let parent = parent.unwrap_or(Path::new("."));
    create_dir(parent).map(|()| parent)
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    create_parent(path)?;
    fs::write(path, content).at(path)
}

/// Opens a file of lines for appending, and ends any half line that a full disk has left.
pub fn open_log(path: &Path) -> Result<File> {
    let mut file = File::options().create(true).read(true).append(true).open(path).at(path)?;
    let mut last = [b'\n'];
    file.read_at(&mut last, file.metadata().at(path)?.len().saturating_sub(1)).at(path)?;
    if last != [b'\n'] {
        file.write_all(b"\n").at(path)?;
    }
    Ok(file)
}

pub fn append_line(path: &Path, line: &str) -> Result<()> {
    open_log(path)?.write_all(format!("{line}\n").as_bytes()).at(path)
}

pub fn is_runnable(content: &[u8]) -> bool {
    content.starts_with(b"#!") || content.starts_with(b"\x7fELF")
}

/// Writes a file, and makes it executable if it is a script or a program.
pub fn write_runnable(path: &Path, content: &[u8]) -> Result<()> {
    write(path, content)?;
    match is_runnable(content) {
        true => fs::set_permissions(path, fs::Permissions::from_mode(0o755)).at(path),
        false => Ok(()),
    }
}

/// Removes a file, a link or a folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).or_else(|_| remove_dir(path))
}

/// The folders on a relative path, the innermost first.
fn parents(name: &Path) -> impl Iterator<Item = &Path> {
    name.ancestors().skip(1).filter(|dir| !dir.as_os_str().is_empty())
}

/// Removes a file, and the folders within `root` that this leaves empty.
pub fn remove_with_parents(root: &Path, name: &Path) -> Result<()> {
    fs::remove_file(root.join(name)).at(root.join(name))?;
    remove_empty_parents(root, name);
    Ok(())
}

/// Removes the empty folders on the way from `root` to `name`.
pub fn remove_empty_parents(root: &Path, name: &Path) {
    for emptied in parents(name) {
        fs::remove_dir(root.join(emptied)).ok();
    }
}

/// Removes all that would keep a write to `name` from making a new file within `root`.
/// Gives the link or file that stood where a folder must be.
pub fn clear_way(root: &Path, name: &Path) -> Result<Option<PathBuf>> {
    let is_obstacle =
        |dir: &&Path| root.join(dir).symlink_metadata().is_ok_and(|file| !file.is_dir());
    let obstacle = parents(name).filter(is_obstacle).last();
    remove(&root.join(obstacle.unwrap_or(name))).map(|()| obstacle.map(Path::to_owned))
}

/// Whether a relative path stays below its folder, and out of any `.git`.
pub fn is_plain(path: impl AsRef<Path>) -> bool {
    path.as_ref().components().all(|part| matches!(part, Component::Normal(name) if name != ".git"))
}

/// Whether `path` is there, and no link leads it out of `dir`.
pub fn is_within(dir: &Path, path: &str) -> bool {
    let places = dir.canonicalize().ok().zip(dir.join(path).canonicalize().ok());
    places.is_some_and(|(dir, place)| place.starts_with(dir))
}

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    File::open(from).at(from)?;
    create_parent(to)?;
    fs::copy(from, to).map(drop).at(to)
}

pub fn write_atomically(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    write_with_mode(path, content, 0o666)
}

fn write_with_mode(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    let mut builder = tempfile::Builder::new();
    builder.permissions(fs::Permissions::from_mode(mode));
    let mut file = builder.tempfile_in(create_parent(path)?).at(path)?;
    file.as_file_mut().write_all(content.as_ref()).at(path)?;
    file.as_file().sync_data().at(path)?;
    file.persist(path).map(drop).at(path)
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_atomically(path, serde_json::to_string_pretty(value).at(path)? + "\n")
}

/// Like [`write_json`], for a file that only its owner may read. It has that mode from its first byte.
pub fn write_privately(path: &Path, value: &impl Serialize) -> Result<()> {
    write_with_mode(path, serde_json::to_string_pretty(value).at(path)? + "\n", 0o600)
}

/// Reads a JSON file. Gives `None` if it does not exist.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.at(path)?,
    };
    serde_json::from_str(&text::decode(&bytes)).map(Some).at(path)
}

/// Reads a file that a person typed.
pub fn read_text(path: &Path) -> Result<String> {
    let metadata = fs::metadata(path).at(path)?;
    if !metadata.is_file() || metadata.len() > MAX_TEXT_BYTES {
        let limit = MAX_TEXT_BYTES >> 20;
        let why = format!("`{}` must be an ordinary file of at most {limit} MB", path.display());
        return Err(Error::fatal(why));
    }
    text::decode_strictly(&fs::read(path).at(path)?).ok_or_else(|| {
        Error::fatal(format!("`{}` is not UTF-8 text", path.display())).hint("save it as UTF-8")
    })
}

/// Reads TOML that a person typed. The parser's own message quotes the line, which may hold a key.
pub fn parse_toml<T: DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let line = error.span().map_or(1, |span| text[..span.start].split('\n').count());
        Error::fatal(format!("line {line} of `{name}`: {}", error.message()))
    })
}

/// Whether `path` is an ordinary file, and not a link or a pipe.
pub fn is_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.is_file())
}

/// The entries of a folder, sorted by name.
pub fn list(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).at(dir)?.map(|entry| entry.map(|entry| entry.path()));
    let mut paths: Vec<_> = entries.collect::<Result<_, _>>().at(dir)?;
    paths.sort();
    Ok(paths)
}

/// The folders in a folder, without those that are hidden or that tools leave behind.
pub fn folders(dir: &Path) -> Result<Vec<PathBuf>> {
    let is_content =
        |name: String| !name.starts_with('.') && name != "__MACOSX" && !is_leftover(&name);
    Ok(list(dir)?.into_iter().filter(|path| path.is_dir() && is_content(name_of(path))).collect())
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The entry of `dir` with this name, else one that differs only in letter case.
pub fn find_ignoring_case(dir: &Path, name: &str) -> Option<PathBuf> {
    let exact = dir.join(name);
    if exact.exists() {
        return Some(exact);
    }
    list(dir).ok()?.into_iter().find(|path| name_of(path).eq_ignore_ascii_case(name))
}

/// Whether a name is one that tools leave behind, and that is nobody's content.
pub fn is_leftover(name: &str) -> bool {
    matches!(name, "__pycache__" | ".DS_Store" | ".adapt_complete") || name.ends_with(".pyc")
}

/// Whether a folder of this name holds packages or history rather than work.
pub fn is_tool_folder(name: &std::ffi::OsStr) -> bool {
    ["node_modules", ".npm", "__pycache__", ".git", "venv", ".venv"].iter().any(|it| name == *it)
}

/// The files under a trusted folder, links followed, as relative paths in component order.
pub fn walk(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(dir).follow_links(true).min_depth(1).sort_by_file_name();
    let mut files = Vec::new();
    for entry in entries.into_iter().filter_entry(|entry| !is_leftover(&name_of(entry.path()))) {
        let entry = entry.at(dir)?;
        if entry.file_type().is_file() {
            files.push(relative(entry.path(), dir));
        }
    }
    Ok(files)
}

pub fn relative(path: &Path, base: &Path) -> PathBuf {
    pathdiff::diff_paths(path, base).unwrap_or_else(|| path.to_owned())
}

/// The path with its links followed, also if its last parts do not exist yet.
pub fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((parent, name)) => resolve(parent).join(name),
        None => path.to_owned(),
    })
}

pub fn copy_dir(from: &Path, to: &Path) -> Result<()> {
    create_dir(to)?;
    walk(from)?.iter().try_for_each(|file| copy(&from.join(file), &to.join(file)))
}

pub fn link(target: &Path, at: &Path) -> Result<()> {
    create_parent(at)?;
    std::os::unix::fs::symlink(target, at).at(at)
}

pub fn remove_dir(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.at(path),
    }
}

/// A hidden folder in `parent` that is removed unless it is committed.
pub fn draft_dir(parent: &Path) -> Result<TempDir> {
    create_dir(parent)?;
    tempfile::Builder::new().prefix(".draft-").tempdir_in(parent).at(parent)
}

/// Puts a finished draft in place by one rename, once its bytes would survive a power cut.
pub fn commit_dir(draft: TempDir, path: &Path) -> Result<()> {
    for entry in WalkDir::new(draft.path()) {
        let entry = entry.at(path)?;
        if !entry.path_is_symlink() {
            File::open(entry.path()).and_then(|file| file.sync_all()).at(path)?;
        }
    }
    place_dir(draft, path)
}

/// Like [`commit_dir`] without the sync, for a folder whose contents are verified whenever it is used.
pub fn place_dir(draft: TempDir, path: &Path) -> Result<()> {
    let parent = create_parent(path)?;
    match fs::rename(draft.path(), path) {
        // Committed folders are named by their content, so another run's copy is as good.
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => return Ok(()),
        renamed => renamed.at(path)?,
    }
    File::open(parent).and_then(|parent| parent.sync_all()).at(path)
}

/// Rewrites a folder that can always be derived again.
pub fn rebuild_dir(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    remove_dir(path)?;
    create_dir(path)?;
    fill(path)
}

/// Fails if the disk is full. Jobs check before and after, or an agent's failed writes would count against it.
pub fn require_space(dir: &Path) -> Result<()> {
    const MIN_FREE_BYTES: u64 = 1 << 20;
    let disk = rustix::fs::statvfs(dir).at(dir)?;
    let out_of_bytes = disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < MIN_FREE_BYTES;
    let out_of_inodes = disk.f_files > 0 && disk.f_favail == 0;
    if out_of_bytes || out_of_inodes { Err(Error::disk_full(dir)) } else { Ok(()) }
}
