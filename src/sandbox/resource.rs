//! The things that the jobs on a machine share.

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::base::text::pattern;

pattern!(
    NO_DISK,
    "No space left on device|Disk quota exceeded|File size limit exceeded|\\] File too large"
);
pattern!(
    NO_MEMORY,
    r"(?m)(?:^|\\n|^E +|\.|_Array)MemoryError\b|[]:] Cannot allocate memory|: cannot allocate \d+ bytes|: memory exhausted|heap out of memory|(?:runtime|fatal error|CUDA error):? out of memory|CUDA out of memory|OutOfMemoryError|std::bad_alloc|memory allocation of \d+ bytes failed"
);
pattern!(
    NO_PROCESSES,
    r"(?i)fork: (retry: )?Resource temporarily|cannot fork|can't start new thread|spawn .*EAGAIN"
);
pattern!(NO_FILES, "(?i)[]:] too many open files");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
pub enum Resource {
    #[display("disk space")]
    Disk,
    #[display("room for files")]
    Inodes,
    #[display("memory")]
    Memory,
    #[display("processes")]
    Processes,
    #[display("open files")]
    OpenFiles,
}

impl Resource {
    pub const ALL: [Self; 5] =
        [Self::Disk, Self::Inodes, Self::Memory, Self::Processes, Self::OpenFiles];

    /// Whether a text has the words in which programs report a lack of it. A task may quote those too.
    pub fn is_missed_in(self, text: &str) -> bool {
        let words = match self {
            Self::Disk | Self::Inodes => &NO_DISK,
            Self::Memory => &NO_MEMORY,
            Self::Processes => &NO_PROCESSES,
            Self::OpenFiles => &NO_FILES,
        };
        words.is_match(text)
    }
}
