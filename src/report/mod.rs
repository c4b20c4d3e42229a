//! Words and views of records.

mod advice;
pub mod audit;
pub mod climb;
pub mod cost;
mod csv;
pub mod demo;
mod figures;
pub mod forecasts;
mod line;
pub mod markdown;
pub mod mining;
pub mod page;
pub mod progress;
mod query;
pub mod status;
mod stored_run;
mod tables;
mod terminal;
mod totals;
mod verdict;
mod warnings;

pub use self::query::{Query, rival};
pub use self::stored_run::Run;
pub use self::verdict::Statement;
