//! Gathers every problem with a command's settings, so that the user can mend them all at once.

use super::error::{Error, Result};

#[derive(Default)]
pub struct Findings {
    pub problems: Vec<Error>,
    pub warnings: Vec<String>,
}

impl Findings {
    /// Gives the value, or notes the error.
    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        if self.problems.iter().all(|known| known.message != error.message) {
            self.problems.push(error);
        }
        None
    }

    pub fn keep_with_warnings<T>(&mut self, result: Result<(T, Vec<String>)>) -> Option<T> {
        let (value, warnings) = self.keep(result)?;
        self.warnings.extend(warnings);
        Some(value)
    }
}
