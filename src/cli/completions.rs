//! `harness2 completions`

use clap_complete::Shell;

use super::exit::Status;
use crate::base::{console, text};

#[derive(clap::Args)]
pub struct Args {
    /// The shell to print the script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn completions(args: &Args, mut cli: clap::Command) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "harness2", &mut script);
    console::piece(&text::decode(&script));
    Status::Success
}
