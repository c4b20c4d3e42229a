//! A user's own project: taking its harness out, and putting a better one back.

pub mod apply;
pub mod import;
pub mod init;
pub mod merge;
mod render;
