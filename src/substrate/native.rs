//! The built-in agent as a substrate.

use super::{Access, Name, Session, Substrate, Transcript, events};
use crate::agent::event::{Event, FINAL_LINE};
use crate::agent::{self, Assignment};
use crate::error::{At, Error, Result};
use crate::model::Spend;
use crate::sandbox::{Ended, Program};
use crate::trajectory::{SubagentRef, ToolResult, Trajectory};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub struct Native;

impl Substrate for Native {
    fn name(&self) -> Name {
        Name::Native
    }

    fn launch(&self, session: &Session) -> Result<(Program, String)> {
        let Access::Gateway(endpoint) = session.access else {
            return Err(Error::fatal("the built-in agent cannot use a saved login"));
        };
        let assignment = Assignment {
            prompt: session.prompt.to_owned(),
            endpoint: endpoint.clone(),
            effort: session.effort,
            has_harness: session.harness.is_some(),
            recover_from_cutoffs: !session.stop_at_cutoff,
        };
        let program = Program {
            final_line: Some(FINAL_LINE.to_owned()),
            ..Program::harness2(agent::SUBCOMMAND)?
        };
        Ok((program, serde_json::to_string(&assignment).at("stdin")?))
    }

    fn read(&self, ended: &Ended) -> Transcript {
        let mut main = Trajectory::new("harness2", VERSION);
        // The subagent at work, or just done, with the call that started it.
        let (mut child, mut child_is_done): (Option<(Trajectory, String)>, bool) = (None, false);
        let (mut ending, mut last_words) = (None, String::new());
        for event in events(&ended.stdout) {
            let speaker =
                child.as_mut().filter(|_| !child_is_done).map_or(&mut main, |(child, _)| child);
            match event {
                Event::Step { step } => speaker.push(step),
                Event::ToolResult { result } => match child.take_if(|_| child_is_done) {
                    Some((child, _)) => adopt(&mut main, child, result),
                    None => child.as_mut().map_or(&mut main, |(child, _)| child).observe(result),
                },
                Event::SubagentStart { name, call_id } => {
                    (child, child_is_done) =
                        (Some((Trajectory::new(&name, VERSION), call_id)), false);
                }
                Event::SubagentEnd => child_is_done = true,
                Event::End { outcome, reply } => (ending, last_words) = (Some(Ok(outcome)), reply),
                Event::Fault { message } => ending = Some(Err(Error::transient(message))),
            }
        }
        if let Some((child, call_id)) = child.filter(|(child, _)| !child.steps.is_empty()) {
            adopt(
                &mut main,
                child,
                ToolResult::new(&call_id, "The subagent was cut off.".to_owned(), true),
            );
        }
        Transcript {
            trajectory: main,
            ending,
            reply: last_words,
            went_past_cutoff: false,
            spend: Spend::default(),
        }
    }
}

fn adopt(parent: &mut Trajectory, child: Trajectory, result: ToolResult) {
    let trajectory_id = format!("subagent-{}", parent.subagent_trajectories.len() + 1);
    parent
        .subagent_trajectories
        .push(Trajectory { trajectory_id: Some(trajectory_id.clone()), ..child });
    parent.observe(ToolResult {
        subagent_trajectory_ref: vec![SubagentRef { trajectory_id }],
        ..result
    });
}
