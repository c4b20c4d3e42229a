//! The files that harness2 reads and writes: harnesses, trajectories, documents, source code and the results of tests.

pub mod document;
pub mod harness;
pub mod source;
pub mod test_results;
pub mod trajectory;
