//! harness2 improves an agent's harness on a user's own tasks, with no reference answers.
//!
//! The command line is its interface, and [`sdk`] drives its agent from Rust. A folder uses only the
//! folders that are declared after it here, which `.ci/layers.py` checks.

mod cli;

mod report;

mod study;

mod work;

mod mining;

mod method;

mod judge;

mod rollout;

mod project;

mod tasks;

mod runtime;

mod substrate;

pub mod sdk;

mod agent;

mod gateway;

mod formats;

mod sandbox;

mod base;

/// The entry point of the `harness2` binary.
#[doc(hidden)]
pub use cli::main;
