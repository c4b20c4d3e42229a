//! What the benchmarks share.

#![allow(dead_code, unused_imports, unused_macros, reason = "each benchmark uses a part")]

pub mod delays;
pub mod memory;
#[path = "../../tests/it/support/mod.rs"]
pub mod support;

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
