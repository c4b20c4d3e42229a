//! `harness2 agent`

mod chat;
mod keyboard;
mod rules;
mod screen;
mod serve;
mod trust;

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;

use super::Status;
use super::safety::{BudgetFlags, SandboxFlags};
use crate::agent::session::{Host, Session, Setup, Site, SiteFlags, journal};
use crate::error::{At, Error, Kind, Result};
use crate::model::{Effort, Model};
use crate::sandbox::Network;
use crate::settings::Settings;
use crate::store::files::MAX_TEXT_BYTES;
use crate::{console, text};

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
    Conversations(SiteFlags),
    /// Serve the agent to the program that starts it; reads a JSON config on stdin
    Serve,
}

/// They are the keys of the server's config too.
#[derive(clap::Args)]
struct Flags {
    #[command(flatten)]
    site: SiteFlags,
    /// As provider/model [default: the solver's]
    #[arg(long)]
    model: Option<String>,
    /// Show the model's reasoning; a level also sets how hard it thinks
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, ignore_case = true)]
    thinking: Option<Option<Effort>>,
    /// Say yes where a `block` rule would ask; `block_always` still holds
    #[arg(long)]
    auto_approve: bool,
    /// Let it change nothing in the workspace
    #[arg(long)]
    read_only: bool,
    /// Offer only these tools, as for a small model
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tools: Vec<String>,
    /// MCP servers, as JSON with `mcpServers` [default: mcp.json in the data folder]
    #[arg(long, value_name = "FILE")]
    mcp: Option<PathBuf>,
    #[command(flatten)]
    budget: BudgetFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
}

impl Flags {
    fn setup(&self, settings: Settings) -> Result<Setup> {
        let site = Site::open(&self.site, &settings)?;
        let name = self.model.as_deref().or(settings.get("HARNESS2_SOLVER_MODEL"));
        let name = name.ok_or_else(|| {
            Error::fatal("no model is named")
                .hint("give --model provider/model, or set HARNESS2_SOLVER_MODEL")
        })?;
        let vision =
            settings.get("HARNESS2_VISION_MODEL").map(|name| Model::resolve(name, &settings));
        let (policy, warnings) = self.sandbox.policy(&settings, Network::Open, None)?;
        site.warnings.iter().chain(&warnings).for_each(console::warn);
        Ok(Setup {
            model: Model::resolve(name, &settings)?,
            vision: vision.transpose().map_err(|error| error.about("HARNESS2_VISION_MODEL"))?,
            effort: settings
                .unless(self.thinking.flatten(), "HARNESS2_SOLVER_EFFORT")?
                .unwrap_or_default(),
            caps: self.budget.caps(&settings)?,
            mcp: Setup::mcp_servers(self.mcp.as_deref(), &site, &settings)?,
            tools: self.tools.iter().map(|name| name.trim().to_owned()).collect(),
            auto_approve: self.auto_approve,
            is_read_only: self.read_only,
            policy,
            site,
            settings,
        })
    }
}

pub async fn agent(args: Args, json: bool) -> Result<Status> {
    match &args.command {
        Some(Command::Rules(args)) => return rules::rules(args, &trust::settings()?, json),
        Some(Command::Conversations(flags)) => {
            return conversations(&Site::open(flags, &trust::settings()?)?, json);
        }
        Some(Command::Serve) => return serve::serve().await,
        None => {}
    }
    let has_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
    let setup = args.flags.setup(trust::settings()?)?;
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
        stays: prompt.is_none(),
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

fn conversations(site: &Site, json: bool) -> Result<Status> {
    let listed = journal::list(&site.project_dir());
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
