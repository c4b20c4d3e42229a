//! A system call that waits for the broker, and the files that its arguments name.

use std::ffi::OsStr;
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::sandbox::restrictions::Restrictions;

/// What belongs to the job whose calls are answered.
pub struct Job {
    changeable: Vec<PathBuf>,
    pub has_own_network: bool,
    pub ports: Vec<u16>,
    pub shared_memory: PathBuf,
}

impl Job {
    pub fn new(restrictions: &Restrictions) -> Self {
        Self {
            changeable: restrictions.changeable().collect(),
            has_own_network: restrictions.has_own_network,
            ports: restrictions.ports.clone(),
            shared_memory: restrictions.shared_memory.clone(),
        }
    }

    /// Whether an open file lies where the job may write.
    pub fn may_change(&self, file: &OwnedFd) -> bool {
        let is_changeable = |path: PathBuf| self.changeable.iter().any(|it| path.starts_with(it));
        fs::read_link(path_to(file)).is_ok_and(is_changeable)
    }
}

/// A path by which this process reaches one of its open files.
pub fn path_to(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub struct Call<'a> {
    pub number: libc::c_long,
    pub thread: u32,
    pub args: [u64; 6],
    pub job: &'a Job,
}

/// A file as a call names it: a path from one of the caller's descriptors, which an empty path means itself.
pub struct Place {
    pub from: i32,
    pub path: PathBuf,
}

impl Call<'_> {
    pub fn int(&self, arg: usize) -> i32 {
        self.args[arg] as i32
    }

    /// An entry of the caller's folder in `/proc`.
    pub fn in_proc(&self, entry: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.thread.to_string()).join(entry)
    }

    /// Up to `length` bytes of the caller's memory.
    pub fn read(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let memory = rustix::fs::open(self.in_proc("mem"), OFlags::CLOEXEC, Mode::empty())?;
        let mut bytes = vec![0; length];
        let count = rustix::io::pread(memory, &mut bytes, address).map_err(|_| Errno::FAULT)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    /// The descriptor in the argument `arg`.
    pub fn descriptor(&self, arg: usize) -> Result<Place, Errno> {
        Ok(Place { from: self.int(arg), path: PathBuf::new() })
    }

    /// The path in the argument `arg`, from the working directory.
    pub fn path(&self, arg: usize) -> Result<Place, Errno> {
        let bytes = match self.args[arg] {
            0 => Vec::new(),
            address => self.read(address, libc::PATH_MAX as usize)?,
        };
        Ok(Place::named(&bytes))
    }

    /// The descriptor in the argument `arg`, and the path from it in the next.
    pub fn path_at(&self, arg: usize) -> Result<Place, Errno> {
        Ok(Place { from: self.int(arg), ..self.path(arg + 1)? })
    }

    /// Finds a file as the caller would, without opening it for reading.
    pub fn find(&self, place: &Place, follows_link: bool) -> Result<OwnedFd, Errno> {
        let (start, rest) = self.start_of(place);
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let start = rustix::fs::open(start, flags, Mode::empty())?;
        if rest.as_os_str().is_empty() {
            return Ok(start);
        }
        let flags = if follows_link { flags } else { flags | OFlags::NOFOLLOW };
        // A link into `/proc/self` would lead the broker to its own files, and not to the caller's.
        rustix::fs::openat2(start, rest, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)
    }

    /// Where the caller's search for `place` starts, and the path from there.
    fn start_of<'a>(&self, Place { from, path }: &'a Place) -> (PathBuf, &'a Path) {
        let descriptors = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];
        if let Some(rest) = descriptors.iter().find_map(|dir| path.strip_prefix(dir).ok()) {
            let mut parts = rest.iter();
            return (self.in_proc("fd").join(parts.next().unwrap_or_default()), parts.as_path());
        }
        let start = match *from {
            _ if path.is_absolute() => "root".to_owned(),
            libc::AT_FDCWD => "cwd".to_owned(),
            descriptor => format!("fd/{descriptor}"),
        };
        (self.in_proc(start), path)
    }
}

impl Place {
    /// The path that `bytes` hold up to a zero byte, from the working directory.
    pub fn named(bytes: &[u8]) -> Self {
        let path = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
        Self { from: libc::AT_FDCWD, path: OsStr::from_bytes(path).into() }
    }
}
