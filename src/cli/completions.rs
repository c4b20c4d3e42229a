//! `harness2 completions`

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Status};
use crate::{console, text};

#[derive(clap::Args)]
pub struct Args {
    /// The shell to print the script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn completions(args: &Args) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "harness2", &mut script);
    console::piece(&text::decode(&script));
    Status::Success
}
