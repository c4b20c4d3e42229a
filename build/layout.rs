//! Keeps each process small. Every job starts several, and Linux maps a program in large pieces, so
//! the code that an agent never runs is moved away from the code that it does.

use std::path::PathBuf;
use std::{env, fs, io};

/// A name that is missing or outdated here costs some memory, and nothing else.
const OTHER_MODULES: &str = "bench container document judge method project queue report \
    repository stats study substrate translate work";
const OTHER_CRATES: &str = "annotate_snippets clap_complete csv diffy gcp_auth h2 html2text \
    html5ever indicatif mail_parser minijinja office_oxide pdf_oxide prost rmcp rusqlite rustyline \
    similar tungstenite zip";

pub fn arrange() -> io::Result<()> {
    let variable = |name: &str| env::var(name).unwrap_or_default();
    // Flags of the builder's own may choose a linker, such as mold, that takes no script.
    let is_usual = variable("TARGET") == "x86_64-unknown-linux-gnu"
        && variable("CARGO_ENCODED_RUSTFLAGS").is_empty()
        && variable("RUSTC_LINKER").is_empty();
    if !is_usual || variable("PROFILE") != "release" {
        return Ok(());
    }
    // A symbol spells a path in one way where a function is defined, and in another within a type.
    let modules = OTHER_MODULES
        .split_whitespace()
        .map(|name| format!(".text.*harness2{}{name}* .text.*harness2..{name}..*", name.len()));
    let crates = OTHER_CRATES
        .split_whitespace()
        .map(|name| format!(".text.*N{}{name}* .text.*{name}..*", name.len()));
    let sections = modules.chain(crates).collect::<Vec<_>>().join(" ");
    let script = PathBuf::from(variable("OUT_DIR")).join("layout.ld");
    fs::write(
        &script,
        format!("SECTIONS {{ .text.other : {{ *({sections}) }} }} INSERT AFTER .text;"),
    )?;
    println!("cargo::rustc-link-arg-bin=harness2=-T{}", script.display());
    // At a fixed address its tables of pointers are shared, and not copied for each process.
    println!("cargo::rustc-link-arg-bin=harness2=-no-pie");
    Ok(())
}
