//! Which files and hosts a job may touch. Landlock can only allow, so a folder that holds something private
//! is allowed piece by piece.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::environment::{PATH_VARIABLES, rustup_home};
use super::executable::own_executable;
use super::policy::AllowedHost;

use crate::base::settings::Settings;
use crate::base::store::files;

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/etc/resolv.conf",
    "/opt",
    "/proc",
    "/sys",
    "/snap",
    "/nix/store",
    "/gnu/store",
    "/home/linuxbrew/.linuxbrew",
    "/var/cache/fontconfig",
    "/var/lib/texmf",
];
pub const DEVICES: [&str; 5] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// Secrets that root owns, and so could read without any capability.
const SYSTEM_SECRETS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/krb5.keytab",
];
/// What the programs in a `bin` folder need beside it. `share` is left out, since `~/.local/share` holds logins.
const BESIDE_BIN: [&str; 5] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Folders in which names may be listed, and no file read.
    pub list: Vec<PathBuf>,
    /// Folders in which only empty folders may be made and removed, which is how some programs lock.
    pub lock: Vec<PathBuf>,
    pub views: Vec<View>,
    /// Private hosts that a job with access to the public web may also reach.
    pub hosts: Vec<AllowedHost>,
}

impl Grants {
    /// Takes the files in `dirs` out of what may be read. The names in the folders above them can still be listed.
    pub(super) fn hide(&mut self, dirs: impl Iterator<Item = PathBuf>) {
        let hidden = PrivatePaths(dirs.filter_map(|dir| dir.canonicalize().ok()).collect());
        for path in std::mem::take(&mut self.read) {
            if hidden.0.iter().any(|dir| dir.starts_with(&path)) {
                self.read.extend(
                    hidden.public_parts(&path).into_iter().filter(|part| !hidden.0.contains(part)),
                );
                self.list.push(path);
            } else {
                self.read.push(path);
            }
        }
    }

    /// What this program needs in order to convert a document in a child process.
    pub fn of_converter() -> Self {
        let libraries = ["/usr", "/lib", "/lib64", "/etc/ld.so.cache", "/nix/store", "/gnu/store"]
            .map(PathBuf::from);
        let read = libraries.into_iter().chain(own_executable()).collect();
        Self { read, write: vec![std::env::temp_dir()], ..Self::default() }
    }
}

/// A folder that a job sees in its workspace, and cannot change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    pub(super) of: PathBuf,
    /// Where the folder is to be mounted. `None` if the workspace has a link to it instead.
    pub(super) mount_point: Option<PathBuf>,
}

/// The places that no job sees unless the user says so.
pub struct PrivatePaths(Vec<PathBuf>);

impl PrivatePaths {
    pub fn new(settings: &Settings) -> Self {
        let names = ["", ".ssh", ".config", ".local/share", ".local/state"];
        let in_home = names.iter().filter_map(|name| Some(settings.path("HOME")?.join(name)));
        let places = (settings.private_places().into_iter().map(|(_, path)| path))
            .chain([settings.absolute("")])
            .chain(in_home)
            .chain(SYSTEM_SECRETS.iter().map(PathBuf::from));
        let is_readable =
            |path: &PathBuf| rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok();
        Self(places.filter_map(|path| path.canonicalize().ok()).filter(is_readable).collect())
    }

    /// `path`, or its parts if something private lies within it.
    pub fn public_parts(&self, path: &Path) -> Vec<PathBuf> {
        let Ok(path) = path.canonicalize() else { return Vec::new() };
        if !self.0.iter().any(|private| private.starts_with(&path) && *private != path) {
            return vec![path];
        }
        let mut parts = files::list(&path).unwrap_or_default();
        parts.retain(|part| !part.is_symlink() && !self.0.contains(part));
        parts.iter().flat_map(|part| self.public_parts(part)).collect()
    }

    /// What every job may read: the system, and the programs on the PATH with what they load.
    pub fn common_reads(&self, settings: &Settings, python_places: &[PathBuf]) -> Vec<PathBuf> {
        // A PATH or a PYTHONPATH may name the project or the home itself.
        let is_public = |real: PathBuf| real.parent().is_some() && !self.0.contains(&real);
        let mut programs = [&program_places(settings), python_places].concat();
        programs.retain(|path| path.is_absolute() && path.canonicalize().is_ok_and(is_public));
        // An editable install names a repository's own sources, as they are today.
        let is_source = |path: &PathBuf| {
            let is_installed = path.ancestors().any(|dir| {
                dir.ends_with("node_modules")
                    || dir.join("pyvenv.cfg").exists()
                    || dir.join("conda-meta").exists()
            });
            let is_in_repository =
                |real: PathBuf| settings.repositories.iter().any(|dir| real.starts_with(dir));
            !is_installed && path.canonicalize().is_ok_and(is_in_repository)
        };
        programs.retain(|path| !is_source(path));
        let roots = SYSTEM.iter().map(PathBuf::from).chain(programs);
        let mut reads: Vec<_> = roots.flat_map(|root| self.public_parts(&root)).collect();
        reads.sort();
        reads.dedup_by(|inner, outer| inner.starts_with(outer));
        reads
    }
}

fn program_places(settings: &Settings) -> Vec<PathBuf> {
    let listed = |name| settings.get(name).into_iter().flat_map(std::env::split_paths);
    let interpreters = ["python3", "python", "node"].map(|name| settings.find_program(name));
    let real_dir = |program: &PathBuf| Some(program.canonicalize().ok()?.parent()?.to_owned());
    // pipx and uv link each tool into the home's `bin` from an environment of its own.
    let is_in_home =
        |dir: &PathBuf| settings.path("HOME").is_some_and(|home| dir.starts_with(home));
    let in_home =
        listed("PATH").filter(is_in_home).flat_map(|dir| files::list(&dir).unwrap_or_default());
    let linked = in_home.filter(|tool| tool.is_symlink()).filter_map(|tool| real_dir(&tool));
    let tool_dirs: BTreeSet<_> = linked.filter(|dir| dir.ends_with("bin")).collect();
    let their_pythons = tool_dirs.iter().filter_map(|dir| real_dir(&dir.join("python")));
    let program_dirs = listed("PATH")
        .chain(interpreters.iter().flatten().filter_map(real_dir))
        .chain(their_pythons)
        .chain(tool_dirs.iter().cloned());

    program_dirs
        .flat_map(with_libraries)
        .chain(PATH_VARIABLES.into_iter().flat_map(listed))
        .chain(rustup_home(settings))
        .collect()
}

fn with_libraries(dir: PathBuf) -> Vec<PathBuf> {
    let prefix = dir.parent().unwrap_or(&dir).to_owned();
    let mut places = match files::name_of(&dir).as_str() {
        // Version managers such as pyenv keep every version beside their shims.
        "shims" => vec![prefix],
        // A conda environment and Go's toolchain need all their files.
        "bin" if ["conda-meta", "pkg/tool"].iter().any(|it| prefix.join(it).is_dir()) => {
            vec![prefix]
        }
        "bin" => BESIDE_BIN.map(|name| prefix.join(name)).into(),
        _ => Vec::new(),
    };
    places.push(dir);
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_inside_a_system_folder_is_left_out_of_it() {
        let dir = tempfile::tempdir().unwrap();
        let usr = dir.path().canonicalize().unwrap();
        for name in ["bin/sh", "src/linux/a.h", "src/app/.env"] {
            files::write(&usr.join(name), "").unwrap();
        }
        files::link(&usr.join("src/app"), &usr.join("shortcut")).unwrap();
        let private = PrivatePaths(vec![usr.join("src/app")]);
        assert_eq!(private.public_parts(&usr), [usr.join("bin"), usr.join("src/linux")]);
    }
}
