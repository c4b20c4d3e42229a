//! The command line. Each command is one file: arguments in, output out.

mod agent;
mod apply;
mod audit;
mod bridge;
mod check;
mod completions;
mod demo;
mod distill;
mod eval;
mod exit;
mod export;
mod flags;
mod help;
mod improve;
mod init;
mod init_from;
mod judge;
mod key;
mod mine;
mod output;
mod prices;
mod read;
mod recipe;
#[cfg(test)]
mod reference;
mod report;
mod rollout;
mod run;
mod safety;
mod scheduling;
mod session;
mod setup;
mod split;
mod status;
mod trust;
mod view;
mod work;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::runtime::Builder;

use self::exit::{Status, exit};
use self::session::load_settings;
use crate::agent as built_in;
use crate::base::error::{At, Result};
use crate::formats::document::reader;
use crate::runtime::container::guest;
use crate::runtime::slurm::node;
use crate::sandbox::{kernel, spawner, supervisor};

/// Improves an agent's harness on your own tasks, with no reference answers
#[derive(Parser)]
#[command(name = "harness2", version, arg_required_else_help = true)]
#[command(
    after_help = "`harness2 <flags>` is short for `harness2 run <flags>`. New here? Try `harness2 demo`."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the method mend a harness, with no key and no network
    Demo(demo::Args),
    /// Set up a folder with example tasks, or --from your own project or briefs
    Init(init::Args),
    /// Install what a run needs: the agent program, a benchmark's tasks and Python libraries
    Setup(setup::Args),
    /// Find what would stop a run, before anything is spent
    Check(check::Args),
    /// Make tasks from a repository: from its commits, from planted bugs, or from your agent's logs
    Mine(mine::Args),
    /// Learn one harness from some of your tasks, and test it on the others, under one budget
    Improve(improve::Args),
    /// Refine a harness on each task; the same command resumes a run
    Run(run::Args),
    /// Show the jobs, the spend and the latest decisions of a command, from another terminal
    Status(status::Args),
    /// Score a run's answers
    Judge(judge::Args),
    /// Show a judged run's scores and cost, or with --html all of its work
    Report(report::Args),
    /// Serve a run's page on this machine, live while it goes on
    View(view::Args),
    /// Compose one general harness from what a run's tasks adopted
    Distill(distill::Args),
    /// Compare two harnesses on tasks that neither has seen
    Eval(eval::Args),
    /// Find the parts of a harness that are stale, unused or harmful, and what each costs
    Audit(audit::Args),
    /// Run one task afresh under a harness, and score it
    Rollout(rollout::Args),
    /// Write an adopted harness to a folder of its own
    Export(export::Args),
    /// Put a harness where your own agent loads it
    Apply(apply::Args),
    /// Work with a harness in the terminal, under guardrails
    Agent(Box<agent::Args>),
    /// Have a harness work through a plan, unattended
    Work(work::Args),
    /// Divide the tasks into train and test
    Split(split::Args),
    /// Print documents as the text that judges and agents get
    Read(read::Args),
    /// Serve any model as a Responses API, for a Codex of your own
    Bridge(bridge::Args),
    /// Show what models cost, or with --update fetch newer prices
    Prices(prices::Args),
    /// Keep providers' keys outside your projects
    #[command(subcommand)]
    Key(key::Action),
    /// Accept the settings that came with a repository
    Trust(trust::Args),
    /// Print the script that completes commands in a shell
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    let mut args: Vec<OsString> = std::env::args_os().collect();
    let first = args.get(1).map(|arg| arg.to_string_lossy().into_owned()).unwrap_or_default();
    let result = match first.as_str() {
        supervisor::SUBCOMMAND => block_on(Builder::new_current_thread(), supervisor::main()),
        guest::SUBCOMMAND => block_on(Builder::new_current_thread(), guest::main()),
        reader::SUBCOMMAND => reader::main(),
        kernel::SUBCOMMAND => kernel::main(),
        node::SUBCOMMAND => block_on(Builder::new_current_thread(), node::main()),
        spawner::SUBCOMMAND => block_on(Builder::new_current_thread(), spawner::main()),
        built_in::SUBCOMMAND => block_on(Builder::new_current_thread(), built_in::main()),
        built_in::fetch::SUBCOMMAND => {
            block_on(Builder::new_current_thread(), built_in::fetch::main())
        }
        _ => {
            if first.starts_with('-')
                && !["-h", "--help", "-V", "--version"].contains(&first.as_str())
            {
                args.insert(1, "run".into());
            }
            raise_file_limit();
            // Only the help of the whole program has the groups, and they take a moment to lay out.
            let is_known = Command::has_subcommand(
                &args.get(1).cloned().unwrap_or_default().to_string_lossy(),
            );
            let parser = if is_known { Cli::command() } else { help::grouped(Cli::command()) };
            let cli = Cli::from_arg_matches(&parser.get_matches_from(args))
                .unwrap_or_else(|error| error.exit());
            let is_agent = matches!(cli.command, Command::Agent(_));
            let builder =
                if is_agent { Builder::new_current_thread() } else { Builder::new_multi_thread() };
            return exit(block_on(builder, dispatch(cli)));
        }
    };
    exit(result.map(|()| Status::Success))
}

fn block_on<T>(mut builder: Builder, work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = builder.enable_all().build().at("the async runtime")?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

async fn dispatch(Cli { command, json }: Cli) -> Result<Status> {
    match command {
        Command::Demo(args) => demo::demo(args, json).await,
        Command::Init(args) => init::init(&args, json),
        Command::Setup(args) => setup::setup(args, &load_settings()?, json).await,
        Command::Check(args) => check::check(args, json).await,
        Command::Run(args) => run::run(args, load_settings()?, json).await,
        Command::Improve(args) => improve::improve(args, load_settings()?, json).await,
        Command::Mine(args) => mine::mine(args, load_settings()?, json).await,
        Command::Distill(args) => distill::distill(args, load_settings()?, json).await,
        Command::Eval(args) => eval::eval(args, load_settings()?, json).await,
        Command::Audit(args) => audit::audit(args, load_settings()?, json).await,
        Command::Rollout(args) => rollout::rollout(args, load_settings()?, json).await,
        Command::Judge(args) => judge::judge(&args, load_settings()?, json).await,
        Command::Report(args) => report::report(&args, &load_settings()?, json),
        Command::View(args) => view::view(&args, load_settings()?, json).await,
        Command::Completions(args) => Ok(completions::completions(&args, Cli::command())),
        Command::Export(args) => export::export(&args, &load_settings()?, json),
        Command::Bridge(args) => bridge::bridge(&args, &load_settings()?, json).await,
        Command::Agent(args) => agent::agent(*args, json).await,
        Command::Status(args) => status::status(&args, &load_settings()?, json).await,
        Command::Work(args) => work::work(args, &load_settings()?, json).await,
        Command::Apply(args) => apply::apply(&args, json),
        Command::Read(args) => read::read(&args, json),
        Command::Prices(args) => prices::prices(args, &load_settings()?, json).await,
        Command::Key(action) => key::key(&action, json),
        Command::Trust(args) => trust::trust(&args, json),
        Command::Split(args) => split::split(args, &load_settings()?, json),
    }
}

/// Each running job holds a few pipes and sockets, and the usual soft limit is 1,024.
fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(16_384);
    if limit.current.is_some_and(|current| current < wanted) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).ok();
    }
}
