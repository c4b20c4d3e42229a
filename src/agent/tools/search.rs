//! Tools that look through folders.

use std::path::{Path, PathBuf};

use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use walkdir::WalkDir;

use crate::agent::toolset::Output;
use crate::base::store::files;
use crate::base::text;

const MAX_LINE: usize = 300;
const MAX_LINE_BYTES: usize = 16 << 20;

/// Whether a search may go into a folder or a file that it comes across.
pub type Admits<'a> = &'a dyn Fn(&walkdir::DirEntry) -> bool;

pub fn list(dir: &Path, limit: usize) -> Output {
    let describe = |path: PathBuf| match path.metadata() {
        Ok(entry) if entry.is_file() => {
            format!("{} ({} bytes)", files::name_of(&path), entry.len())
        }
        Ok(entry) if entry.is_dir() => format!("{}/", files::name_of(&path)),
        _ => files::name_of(&path),
    };
    let entries = files::list(dir).map_err(|error| error.message)?;
    Ok(Lines::of(entries.into_iter().map(describe), limit).finish("(empty folder)"))
}

pub fn find(pattern: &str, dir: &Path, limit: usize, admits: Admits) -> Output {
    let glob =
        globset::GlobBuilder::new(pattern.trim_start_matches("./")).case_insensitive(true).build();
    let glob = glob.map_err(|error| error.to_string())?.compile_matcher();
    let found = files_under(dir, admits)?.filter(|path| {
        let names = [path.clone(), files::name_of(path).into(), files::relative(path, dir)];
        names.iter().any(|name| glob.is_match(name))
    });
    Ok(Lines::of(found.map(|path| path.display().to_string()), limit).finish("No file matches."))
}

pub fn grep(pattern: &str, dir: &Path, limit: usize, admits: Admits) -> Output {
    let matcher = RegexMatcher::new_line_matcher(pattern).map_err(|error| error.to_string())?;
    let mut searcher = SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_LINE_BYTES))
        .build();
    let mut lines = Lines::of(std::iter::empty(), limit);
    for path in files_under(dir, admits)? {
        let sink = sinks::Lossy(|number, line| {
            let line = text::head(line.trim_end(), MAX_LINE);
            Ok(lines.add(format!("{}:{number}: {line}", path.display())))
        });
        if let Err(error) = searcher.search_path(&matcher, &path, sink) {
            lines.add(format!("{}: not searched: {error}", path.display()));
        }
        if lines.is_full {
            break;
        }
    }
    Ok(lines.finish("No line matches."))
}

/// The files to search. Hidden and git-ignored ones are included, since a task's inputs may be among them.
fn files_under(dir: &Path, admits: Admits) -> Result<impl Iterator<Item = PathBuf>, String> {
    if !dir.exists() {
        return Err(format!("There is no {}.", dir.display()));
    }
    let entries = WalkDir::new(dir).follow_links(true).sort_by_file_name().into_iter();
    let entries = entries
        .filter_entry(|entry| entry.file_name() != ".git" && (entry.depth() == 0 || admits(entry)));
    let files = entries.flatten().filter(|entry| entry.file_type().is_file());
    Ok(files.map(|entry| entry.path().strip_prefix(".").unwrap_or(entry.path()).to_owned()))
}

struct Lines {
    text: String,
    limit: usize,
    is_full: bool,
}

impl Lines {
    /// Takes the first lines, for as long as they fit within `limit` bytes.
    fn of(mut first: impl Iterator<Item = String>, limit: usize) -> Self {
        let mut lines = Self { text: String::new(), limit, is_full: false };
        lines.is_full = !first.all(|line| lines.add(line));
        lines
    }

    /// Says whether the line fitted within the limit.
    fn add(&mut self, line: String) -> bool {
        self.is_full |= self.text.len() + line.len() > self.limit;
        if !self.is_full {
            self.text += &(line + "\n");
        }
        !self.is_full
    }

    fn finish(self, if_none: &str) -> String {
        match (self.is_full, self.text.is_empty()) {
            (true, _) => self.text + "[There is more. Narrow the search.]",
            (false, true) => if_none.to_owned(),
            (false, false) => self.text,
        }
    }
}
