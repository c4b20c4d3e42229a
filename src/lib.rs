//! harness2 improves an agent's harness on a user's own tasks, with no reference answers.
//!
//! The command line is its interface, and [`sdk`] drives its agent from Rust. Each group of modules uses only the groups below it.

mod cli;
pub mod sdk;

mod report;

mod study;
mod work;

mod judge;

mod method;

mod bench;
mod project;
mod repository;

mod queue;

mod container;

mod substrate;

mod agent;

mod gateway;

mod trajectory;
mod translate;

mod budget;
mod harness;
mod model;

mod document;

mod sandbox;

mod settings;

mod console;
mod stats;
mod store;

mod error;
mod json;
mod text;

/// The entry point of the `harness2` binary.
#[doc(hidden)]
pub use cli::main;
