//! What every other folder needs: errors, text, output, settings, stored files and statistics.

pub mod console;
pub mod error;
pub mod findings;
pub mod json;
pub mod settings;
pub mod stats;
pub mod store;
pub mod text;
