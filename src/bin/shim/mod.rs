//! `harness2-<command>` becomes `harness2 <command>`, using the binary that lies beside it.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

pub fn main() -> ExitCode {
    let command = env!("CARGO_BIN_NAME").trim_start_matches("harness2-");
    let program =
        std::env::current_exe().map_or("harness2".into(), |shim| shim.with_file_name("harness2"));
    let error = Command::new(&program).arg(command).args(std::env::args_os().skip(1)).exec();
    eprintln!("error: cannot run `{}`: {error}", program.display());
    ExitCode::FAILURE
}
