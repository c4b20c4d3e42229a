//! The built-in agent as a substrate.

use super::descriptor::{Descriptor, Models, Name, Substrate};
use super::layout::{ConfigFile, ProjectLayout};
use super::session::{Launch, Session};
use super::transcript::{Transcript, events};
use crate::agent::event::{Event, FINAL_LINE};
use crate::agent::{self, Assignment};
use crate::base::error::{At, Error, Result};
use crate::formats::harness::NATIVE;
use crate::formats::harness::imported::Imported;
use crate::sandbox::{Ended, Program};

pub static DESCRIPTOR: Descriptor = Descriptor {
    surface: &NATIVE,
    aliases: &[],
    help: "The built-in agent",
    note: include_str!("note.md"),
    pin: None,
    open: |_, _| Ok(Box::new(Native)),
    models: Models::GATEWAY_ONLY,
    project: ProjectLayout {
        config_files: &[
            ConfigFile { path: ".codex/hooks.json", keys: &["hooks"] },
            ConfigFile { path: ".claude/settings.json", keys: &["hooks"] },
        ],
        rules: &["MEMORY.md", "TOOLS.md", ".claude/rules"],
        follows_imports: true,
        has_markdown_subagents: true,
        subagents: &["sub_agents", ".claude/agents"],
        subagent_file: |subagent| {
            Some((format!("{}/AGENT.md", subagent.name), subagent.text.to_owned()))
        },
        plugins: &[".codex/hooks.json", ".claude/settings.json"],
        extras: &["guardrails.yaml"],
        ..ProjectLayout::PLAIN
    },
    guess_rank: Some(0),
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The latest release that changed the agent's prompts or tools. Other upgrades keep stored rollouts usable.
const LAST_CHANGED_IN: &str = "0.1.0";

struct Native;

impl Substrate for Native {
    fn name(&self) -> Name {
        Name(&DESCRIPTOR)
    }

    fn version(&self) -> &str {
        LAST_CHANGED_IN
    }

    fn launch(&self, session: &Session) -> Result<Launch> {
        let files = session.harness.into_iter().flat_map(|tree| tree.files());
        let assignment = Assignment {
            prompt: session.prompt.to_owned(),
            endpoint: session.access.gateway()?.clone(),
            effort: session.effort,
            harness: files.map(|(path, text)| (path.to_owned(), text.to_owned())).collect(),
            imported: session
                .harness
                .and_then(|tree| tree.surface.imported)
                .map(Imported::without_texts),
            recover_from_cutoffs: !session.stop_at_cutoff,
            web: session.web,
        };
        let mut program = Program::harness2(agent::SUBCOMMAND)?;
        program.final_line = Some(FINAL_LINE.to_owned());
        Ok((program, serde_json::to_string(&assignment).at("stdin")?))
    }

    fn read(&self, ended: &Ended) -> Transcript {
        let mut main = Transcript::new("harness2", VERSION);
        // The subagent at work, or just done, with the call that started it.
        let mut child: Option<(String, Transcript)> = None;
        let mut child_is_done = false;
        for event in events(&ended.stdout) {
            let thread =
                child.as_mut().filter(|_| !child_is_done).map_or(&mut main, |(_, child)| child);
            match event {
                Event::Step { step } => thread.trajectory.push(step),
                Event::ToolResult { result } => {
                    thread.trajectory.observe(result);
                    if let Some((call, child)) = child.take_if(|_| child_is_done) {
                        main.add_subagent(&call, child);
                    }
                }
                Event::SubagentStart { name, call_id } => {
                    child = Some((call_id, Transcript::new(&name, VERSION)));
                    child_is_done = false;
                }
                Event::SubagentEnd => child_is_done = true,
                Event::Text { .. } | Event::Reasoning { .. } => {}
                Event::End { outcome, reply } => {
                    main.ending = Some(Ok(outcome));
                    main.reply = reply;
                }
                Event::Fault { message } => main.ending = Some(Err(Error::transient(message))),
            }
        }
        if let Some((call, child)) = child {
            main.add_subagent(&call, child);
        }
        main
    }
}
