//! The folders that the agent works in, and where a path that it names really leads.

use std::fs;
use std::path::{Component, Path, PathBuf};

const MAX_LINKS: usize = 40;

#[derive(Clone, Default)]
pub struct Workspace {
    /// The folders, with their links resolved. The first is the working directory.
    pub roots: Vec<PathBuf>,
    pub home: Option<PathBuf>,
    /// `None` in a rollout, whose whole process is in the sandbox.
    pub bounds: Option<Bounds>,
}

use itertools::Itertools;

/// What file tools may reach besides the roots, and what they may not reach within them.
#[derive(Clone, Default)]
pub struct Bounds {
    /// The harness's folder, which may be read. A path that the workspace lacks is looked up there.
    pub harness: Option<PathBuf>,
    /// Paths that are closed even within a root: the rules, the audit log and the keys.
    pub closed: Vec<PathBuf>,
}

impl Workspace {
    pub fn dir(&self) -> &Path {
        &self.roots[0]
    }

    /// Makes `path` absolute as a shell in `dir` would, without following links.
    pub fn absolute(&self, path: &str, dir: &Path) -> PathBuf {
        let whole = match (Path::new(path).strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            (Ok(_), None) => Path::new("/").join(path),
            (Err(_), _) => dir.join(path),
        };
        let mut plain = PathBuf::new();
        for component in whole.components() {
            match component {
                Component::ParentDir => drop(plain.pop()),
                other => plain.push(other),
            }
        }
        plain
    }

    /// `path` as guardrails match it: with `..` resolved, and relative to its root, else to `~`, else absolute.
    pub fn path_for_rules(&self, path: &str, dir: &Path) -> String {
        let path = self.absolute(path, dir);
        let in_home = self.home.as_ref().and_then(|home| path.strip_prefix(home).ok());
        let is_top = path.components().count() <= 2 || in_home == Some(Path::new(""));
        let in_root = self.roots.iter().find_map(|root| path.strip_prefix(root).ok());
        match (in_root, in_home) {
            (Some(rest), _) if !rest.as_os_str().is_empty() => rest.display().to_string(),
            (Some(_), _) if !is_top => ".".to_owned(),
            _ if !is_top && self.dir().starts_with(&path) => "..".to_owned(),
            (_, Some(rest)) => format!("~/{}", rest.display()).trim_end_matches('/').to_owned(),
            (_, None) => path.display().to_string(),
        }
    }

    /// The path that a file tool is to use, or why it may not.
    pub fn admit(&self, path: &str, is_written: bool) -> Result<PathBuf, String> {
        let Some(bounds) = &self.bounds else { return Ok(path.into()) };
        if path.starts_with("~/") {
            return Err(self.outside(path));
        }
        let in_harness = bounds.harness.as_ref().map(|harness| harness.join(path));
        let in_harness = in_harness
            .filter(|there| !is_written && !self.dir().join(path).exists() && there.exists());
        let chosen = in_harness.unwrap_or_else(|| path.into());
        if self.holds(&chosen, is_written) { Ok(chosen) } else { Err(self.outside(path)) }
    }

    /// Whether a path, with its links followed, is one that file tools may use.
    pub fn holds(&self, path: &Path, is_written: bool) -> bool {
        let Some(bounds) = &self.bounds else { return true };
        let mut open = self.roots.iter().chain(bounds.harness.iter().filter(|_| !is_written));
        self.real(path).is_some_and(|real| {
            open.any(|root| real.starts_with(root))
                && !bounds.closed.iter().any(|place| real.starts_with(place))
        })
    }

    fn outside(&self, path: &str) -> String {
        let roots = self.roots.iter().map(|root| root.display()).join(", ");
        format!("{path} leads out of the workspace ({roots}), or to the agent's own data.")
    }

    /// Like `canonicalize`, but also for what does not exist yet. `None` for links that go in circles.
    pub fn real(&self, path: &Path) -> Option<PathBuf> {
        let reversed =
            |path: &Path| path.components().rev().map(|it| it.as_os_str().to_owned()).collect_vec();
        let (mut real, mut ahead, mut links) = (self.dir().to_owned(), reversed(path), 0);
        while let Some(part) = ahead.pop() {
            if part == ".." {
                real.pop();
            } else if let Ok(target) = fs::read_link(real.join(&part)) {
                links += 1;
                ahead.extend(Some(reversed(&target)).filter(|_| links <= MAX_LINKS)?);
            } else if part != "." {
                real.push(part);
            }
        }
        Some(real)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::store::files;

    #[test]
    fn no_link_leads_a_file_tool_out() {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        let root = top.join("work");
        files::write(&root.join("in/a.txt"), "").unwrap();
        for (at, target) in
            [("up", ".."), ("dangling", "../new.txt"), ("loop", "loop"), ("inner", "in")]
        {
            files::link(target.as_ref(), &root.join(at)).unwrap();
        }
        let bounds = Bounds { harness: None, closed: vec![root.join("data")] };
        let workspace = Workspace { roots: vec![root.clone()], home: None, bounds: Some(bounds) };
        for path in [
            "../x",
            "up/x",
            "dangling",
            "loop",
            "new/../../x",
            "new/../up/x",
            "/etc/passwd",
            "~/x",
            "data/log",
        ] {
            assert!(workspace.admit(path, true).is_err(), "{path}");
        }
        for path in ["inner/a.txt", "new/deep/b", "up/work/c", root.join("d").to_str().unwrap()] {
            assert!(workspace.admit(path, true).is_ok(), "{path}");
        }
    }
}
