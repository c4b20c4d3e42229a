//! Generates the server's messages from the file that clients generate theirs from, and lays out the release binary.

#![expect(clippy::print_stdout, reason = "that is how a build script speaks to Cargo")]

mod layout;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    prost_build::compile_fds(protox::compile(["agent.proto"], ["proto"])?)?;
    Ok(layout::arrange()?)
}
