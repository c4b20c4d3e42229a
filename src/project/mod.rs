//! A user's own project: taking its harness out, and putting a better one back.

pub mod apply;
pub mod committed;
mod hooks;
pub mod import;
pub mod init;
pub mod merge;
pub mod record;
mod render;
pub mod revision;
mod saved_text;
pub mod stale;
mod versions;
