//! Generates the server's messages from the file that clients generate theirs from, and lists the
//! agent programs' settings, which a layer below the programs must know.

use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    prost_build::compile_fds(protox::compile(["agent.proto"], ["proto"])?)?;

    // The compiler does not notice a file that is added to an embedded folder.
    println!("cargo::rerun-if-changed=benchmarks/custom");

    // Tests start the program thousands of times, and relocating an unoptimized one is most of its start.
    if env::var("PROFILE")? == "debug" && env::var("TARGET")?.ends_with("linux-gnu") {
        println!("cargo::rustc-link-arg-bin=harness2=-no-pie");
    }

    println!("cargo::rerun-if-changed=src/substrate");
    let mut files = Vec::new();
    for entry in fs::read_dir("src/substrate")? {
        files.extend(Some(entry?.path().join("settings.toml")).filter(|file| file.is_file()));
    }
    files.sort();
    // With no absolute path, the list still holds once the source has moved.
    let item = |file: &PathBuf| {
        format!("include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {file:?})),")
    };
    let items: String = files.iter().map(item).collect();
    let list = PathBuf::from(env::var("OUT_DIR")?).join("program_settings.rs");
    Ok(fs::write(list, format!("[{items}]"))?)
}
