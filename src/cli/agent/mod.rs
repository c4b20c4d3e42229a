//! `harness2 agent`

mod chat;
mod flags;
mod keyboard;
mod rules;
mod screen;
mod serve;

use std::io::{self, IsTerminal, Read};

use self::flags::Flags;
use super::exit::Status;
use crate::agent::session::{FolderFlags, Folders, Host, Session, journal, trusted_settings};
use crate::base::error::{At, Error, Kind, Result};
use crate::base::store::files::MAX_TEXT_BYTES;
use crate::base::{console, text};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Do this one thing and print the reply; `-` reads it from stdin
    #[arg(short, long, allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Go on with a saved conversation [default: this workspace's latest]
    #[arg(long, value_name = "ID", num_args = 0..=1, default_missing_value = journal::LATEST)]
    resume: Option<String>,
    /// Show each call and result in full, and the tokens of each reply
    #[arg(long)]
    debug: bool,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the guardrails, or explain their verdict on a command without running it
    Rules(rules::Args),
    /// List this workspace's saved conversations
    Conversations(FolderFlags),
    /// Serve the agent to the program that starts it; reads a JSON config on stdin
    Serve,
}

pub async fn agent(args: Args, json: bool) -> Result<Status> {
    match &args.command {
        Some(Command::Rules(args)) => return rules::rules(args, json),
        Some(Command::Conversations(flags)) => return conversations(flags, json),
        Some(Command::Serve) => return serve::serve().await,
        None => {}
    }
    let has_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
    let setup = args.flags.setup()?;
    let prompt = match args.prompt.as_deref() {
        None if has_terminal && !json => None,
        None if io::stdin().is_terminal() => {
            return Err(usage("a session needs a terminal for its output, and has no --json"));
        }
        None | Some("-") => Some(read_prompt()?),
        Some(prompt) => Some(prompt.to_owned()),
    };
    if prompt.as_ref().is_some_and(|prompt| prompt.trim().is_empty()) {
        return Err(usage("the prompt is empty"));
    }
    let host = Host {
        resume: args.resume,
        grants_permissions: has_terminal,
        answers_questions: has_terminal,
        takes_more_requests: prompt.is_none(),
        ..Host::default()
    };
    let is_resumed = host.resume.is_some();
    let session = Session::open(&setup, host).await?;
    let screen =
        screen::Screen::new(json, prompt.is_none(), args.flags.thinking.is_some(), args.debug);
    screen.start(&session, &setup, is_resumed);
    chat::chat(session, &setup, screen, prompt).await
}

fn usage(message: &str) -> Error {
    Error::new(Kind::Usage, message).hint("give -p \"what to do\", or start it in a terminal")
}

fn read_prompt() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes).at("stdin")?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(Error::fatal(format!("the prompt is over {} MB", MAX_TEXT_BYTES >> 20))
            .hint("put it in a file of the workspace, and name that"));
    }
    Ok(text::decode(&bytes))
}

fn conversations(flags: &FolderFlags, json: bool) -> Result<Status> {
    let listed = journal::list(&Folders::open(flags, &trusted_settings()?)?.project_dir());
    if json {
        console::json(&listed);
    } else if listed.is_empty() {
        console::talk("This workspace has no saved conversation.");
    } else {
        listed
            .iter()
            .for_each(|saved| console::data(format!("{}  {}", saved.id, saved.first_request)));
    }
    Ok(Status::Success)
}
