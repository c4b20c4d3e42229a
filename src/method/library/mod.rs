//! The library: for each domain, the harnesses that earlier tasks adopted, each with its lesson.
//!
//! An entry never changes, and is named by its content. So a task can keep seeing the entries that
//! it started with, whatever has become of the tasks that they came from.

mod catalog;
mod entry;
mod folder;
mod published;
mod view;

pub use self::catalog::{Catalog, Earlier};
pub use self::entry::{Entry, INDEX, index};
pub use self::published::Published;
pub use self::view::{Shown, View};
