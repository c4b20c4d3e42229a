//! The files that harness2 reads and writes: harnesses, trajectories and documents.

pub mod document;
pub mod harness;
pub mod trajectory;
