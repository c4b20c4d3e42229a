//! The user's own agent: any shell command.

use std::path::PathBuf;

use serde_json::Value;

use super::{Launch, Name, Part, Session, Substrate, Transcript, text_of};
use crate::error::{Error, Result};
use crate::harness::validate::announce_skills;
use crate::harness::{Plugins, Subagents, Surface};
use crate::json::{self, items, string};
use crate::sandbox::{Ended, Exit, Program};
use crate::settings::Settings;
use crate::store::files;
use crate::store::hash::{Key, fingerprint_files};
use crate::text::{self, pattern};
use crate::trajectory::{Outcome, Source, Step};

pub static SURFACE: Surface =
    Surface { name: "cmd", subagents: Subagents::None, plugins: Plugins::None, ..Surface::PLAIN };

const MAX_REPLY: usize = 20_000;

pattern!(WORD, r#"'[^']*'|"[^"]*"|[^\s'";|&<>()]+"#);

pub struct Command {
    line: String,
    /// The user's files that the line names.
    files: Vec<PathBuf>,
    variant: String,
}

impl Command {
    pub fn find(part: Part, settings: &Settings) -> Result<Self> {
        let own = settings.get("HARNESS2_IMPROVER_CMD").filter(|_| part == Part::Improver);
        let typed = own.or(settings.get("HARNESS2_CMD")).ok_or_else(|| {
            let setting =
                if part == Part::Improver { "HARNESS2_IMPROVER_CMD" } else { "HARNESS2_CMD" };
            Error::fatal(format!("{setting} is not set"))
                .hint("set it to the command that starts your agent, such as `python3 agent.py`")
        })?;
        // The line is typed in the user's folder and runs in a job's.
        let (mut files, mut variant) = (Vec::new(), Key::of([typed]));
        let line = WORD.replace_all(typed, |word: &regex::Captures| {
            let name = word[0].trim_matches(['\'', '"']);
            let path = settings.expand(name.as_ref());
            if !path.is_file() || SURFACE.component(name.trim_start_matches("./")).is_some() {
                return word[0].to_owned();
            }
            files.push(path.clone());
            text::shell_word(&text_of(&path))
        });
        for file in files.iter().filter(|file| file.starts_with(settings.absolute(""))) {
            variant =
                variant.with(fingerprint_files(&settings.absolute(""), &[settings.show(file)])?);
        }
        Ok(Self { line: line.into_owned(), files, variant: variant.finish() })
    }
}

impl Substrate for Command {
    fn name(&self) -> Name {
        Name::Cmd
    }

    fn variant(&self) -> Option<&str> {
        Some(&self.variant)
    }

    fn launch(&self, session: &Session) -> Result<Launch> {
        let (endpoint, logs) = (session.access.gateway()?, session.work.logs());
        let program = Program::new("/bin/sh")
            .args(["-c", &self.line])
            .reading(self.files.clone())
            .env("HARNESS2_MODEL", &endpoint.id)
            .env("HARNESS2_EFFORT", session.effort.to_string())
            .env("HARNESS2_TRAJECTORY", text_of(&logs.join("trajectory.json")))
            .env("OPENAI_BASE_URL", format!("{}/v1", endpoint.origin))
            .env("OPENAI_API_KEY", &endpoint.token)
            .env("ANTHROPIC_BASE_URL", &endpoint.origin)
            .env("ANTHROPIC_API_KEY", &endpoint.token);
        // An agent that knows nothing of skills still finds them through the file that it does read.
        if let Some(tree) = session.harness {
            let announced = announce_skills(tree, None);
            files::write(
                &session.work.workspace().join(SURFACE.cue_file),
                announced.get(SURFACE.cue_file).unwrap_or_default(),
            )?;
        }
        Ok((program, session.prompt.to_owned()))
    }

    fn read(&self, ended: &Ended) -> Transcript {
        let mut transcript = Transcript::new("cmd", "unknown");
        let written =
            ended.logs.first().map(|log| serde_json::from_str::<Value>(log).unwrap_or_default());
        match &written {
            Some(atif) if items(&atif["steps"]).next().is_some() => {
                add_atif(&mut transcript, atif, true)
            }
            _ => {
                if written.is_some() {
                    transcript.hears(Step::error(
                        "The file at HARNESS2_TRAJECTORY is no ATIF trajectory.",
                    ));
                }
                if !ended.stderr.trim().is_empty() {
                    transcript.hears(Step::said(Source::System, &ended.stderr));
                }
                transcript.says(&ended.stdout);
            }
        }
        if !ended.stdout.trim().is_empty() {
            transcript.reply = text::tail(ended.stdout.trim(), MAX_REPLY).to_owned();
        }
        transcript.ending = match ended.exit {
            Exit::Code(0) => Some(Ok(Outcome::Finished)),
            Exit::Code(126 | 127) => {
                let message = format!(
                    "the agent's command cannot run: {}",
                    text::one_line(text::tail(&ended.stderr, 300))
                );
                Some(Err(Error::fatal(message)
                    .hint("check its spelling and its mode; --allow-read opens what it loads")))
            }
            _ => None,
        };
        transcript
    }
}

/// Rebuilt and not copied, so that what is stored is valid whatever the agent wrote.
fn add_atif(transcript: &mut Transcript, atif: &Value, with_subagents: bool) {
    let mut references = Vec::new();
    for step in items(&atif["steps"]) {
        let message = json::text_of(&step["message"]);
        match string(&step["source"]) {
            "agent" => transcript.says(&message),
            "user" => transcript.hears(Step::said(Source::User, message)),
            _ => transcript.hears(Step::said(Source::System, message)),
        }
        transcript.thinks(string(&step["reasoning_content"]));
        for call in items(&step["tool_calls"]) {
            transcript.calls(
                string(&call["tool_call_id"]),
                string(&call["function_name"]),
                &call["arguments"],
            );
        }
        for result in items(&step["observation"]["results"]) {
            let content = json::text_of(&result["content"]);
            let Some(call) = result["source_call_id"].as_str() else {
                transcript.hears(Step::said(Source::System, content));
                continue;
            };
            transcript.observes(call, content, result["extra"]["is_error"] == true);
            references.extend(
                items(&result["subagent_trajectory_ref"])
                    .map(|reference| (call, &reference["trajectory_id"])),
            );
        }
        transcript.replied(None, None);
    }
    for child in items(&atif["subagent_trajectories"]).filter(|_| with_subagents) {
        if let Some((call, _)) = references.iter().find(|(_, id)| **id == child["trajectory_id"]) {
            let mut subagent = Transcript::new(string(&child["agent"]["name"]), "unknown");
            add_atif(&mut subagent, child, false);
            transcript.adopt(call, subagent);
        }
    }
}
