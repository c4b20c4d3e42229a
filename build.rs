//! Generates the server's messages from the file that clients generate theirs from.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    Ok(prost_build::compile_fds(protox::compile(["agent.proto"], ["proto"])?)?)
}
