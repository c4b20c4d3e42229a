//! A harness: a tree of text files, and the rules that make it valid for one agent program.

pub mod export;
mod file_check;
pub mod front_matter;
pub mod guardrails;
pub mod hooks;
pub mod imported;
pub mod locks;
pub mod parts;
mod reading;
pub mod rearrange;
mod surface;
mod tree;
pub mod validate;

pub use self::file_check::MAX_FILE_BYTES;
pub use self::reading::MAX_FILES;
pub use self::surface::{Component, NATIVE, Plugins, Subagents, Surface};
pub use self::tree::{Reading, Tree};
