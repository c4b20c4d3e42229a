//! A harness: a tree of text files, and the rules that make it valid for one agent program.

pub mod export;
mod file_check;
pub mod front_matter;
pub mod guardrails;
pub mod hooks;
pub mod locks;
mod surface;
mod tree;
pub mod validate;

pub use self::surface::{Component, NATIVE, Plugins, Subagents, Surface};
pub use self::tree::Tree;
