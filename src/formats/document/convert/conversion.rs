//! What a converter returns.

/// A document's text, or what is wrong with the file.
pub type Conversion = Result<String, String>;

pub fn damaged(error: impl std::fmt::Display) -> String {
    format!("it is damaged, or not what its name says ({error})")
}
