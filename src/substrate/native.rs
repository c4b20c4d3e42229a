//! The built-in agent as a substrate.

use super::{Launch, Name, Session, Substrate, Transcript, events};
use crate::agent::event::{Event, FINAL_LINE};
use crate::agent::{self, Assignment};
use crate::error::{At, Error, Result};
use crate::sandbox::{Ended, Program};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub struct Native;

impl Substrate for Native {
    fn name(&self) -> Name {
        Name::Native
    }

    fn launch(&self, session: &Session) -> Result<Launch> {
        let assignment = Assignment {
            prompt: session.prompt.to_owned(),
            endpoint: session.access.gateway()?.clone(),
            effort: session.effort,
            harness: session
                .harness
                .into_iter()
                .flat_map(|tree| tree.files())
                .map(|(path, text)| (path.to_owned(), text.to_owned()))
                .collect(),
            recover_from_cutoffs: !session.stop_at_cutoff,
            web: session.web,
        };
        let program = Program {
            final_line: Some(FINAL_LINE.to_owned()),
            ..Program::harness2(agent::SUBCOMMAND)?
        };
        Ok((program, serde_json::to_string(&assignment).at("stdin")?))
    }

    fn read(&self, ended: &Ended) -> Transcript {
        let mut main = Transcript::new("harness2", VERSION);
        // The subagent at work, or just done, with the call that started it.
        let (mut child, mut child_is_done): (Option<(String, Transcript)>, bool) = (None, false);
        for event in events(&ended.stdout) {
            let speaker =
                child.as_mut().filter(|_| !child_is_done).map_or(&mut main, |(_, child)| child);
            match event {
                Event::Step { step } => speaker.trajectory.push(step),
                Event::ToolResult { result } => {
                    speaker.trajectory.observe(result);
                    if let Some((call, child)) = child.take_if(|_| child_is_done) {
                        main.adopt(&call, child);
                    }
                }
                Event::SubagentStart { name, call_id } => {
                    (child, child_is_done) =
                        (Some((call_id, Transcript::new(&name, VERSION))), false)
                }
                Event::SubagentEnd => child_is_done = true,
                Event::Text { .. } | Event::Reasoning { .. } => {}
                Event::End { outcome, reply } => {
                    (main.ending, main.reply) = (Some(Ok(outcome)), reply)
                }
                Event::Fault { message } => main.ending = Some(Err(Error::transient(message))),
            }
        }
        if let Some((call, child)) = child {
            main.adopt(&call, child);
        }
        main
    }
}
