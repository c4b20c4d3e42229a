//! The user's own agent: any shell command.

use std::path::PathBuf;

use serde_json::Value;

use super::descriptor::{Descriptor, Models, Name, Part, Substrate};
use super::layout::ProjectLayout;
use super::session::{Launch, Session, path_text};
use super::transcript::Transcript;
use crate::base::error::{Error, Result};
use crate::base::json::{self, items, string};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::hash::{Key, fingerprint_files};
use crate::base::text::{self, pattern};
use crate::formats::harness::validate::announce_skills;
use crate::formats::harness::{Plugins, Subagents, Surface};
use crate::formats::trajectory::{Outcome, Step};
use crate::sandbox::{Ended, Exit, Program};

pub static DESCRIPTOR: Descriptor = Descriptor {
    surface: &SURFACE,
    aliases: &[],
    help: "Your own agent, as HARNESS2_CMD starts it",
    note: include_str!("note.md"),
    pin: None,
    open,
    models: Models { is_given_tools: false, ..Models::GATEWAY_ONLY },
    project: ProjectLayout::PLAIN,
    guess_rank: None,
};

static SURFACE: Surface =
    Surface { name: "cmd", subagents: Subagents::None, plugins: Plugins::None, ..Surface::PLAIN };

const MAX_REPLY: usize = 20_000;
const NOT_ATIF: &str = "The file at HARNESS2_TRAJECTORY is no ATIF trajectory.";

pattern!(WORD, r#"'[^']*'|"[^"]*"|[^\s'";|&<>()]+"#);

struct Command {
    line: String,
    /// The user's files that the command line names.
    files: Vec<PathBuf>,
    variant: String,
    /// A hash of the scripts among `files`, wherever they lie.
    version: String,
}

fn open(part: Part, settings: &Settings) -> Result<Box<dyn Substrate>> {
    let setting = if part == Part::Improver { "HARNESS2_IMPROVER_CMD" } else { "HARNESS2_CMD" };
    let typed = settings.get(setting).or(settings.get("HARNESS2_CMD")).ok_or_else(|| {
        Error::fatal(format!("{setting} is not set"))
            .hint("set it to the command that starts your agent, such as `python3 agent.py`")
    })?;
    // The command runs in a job's folder, so the paths of the user's files are made absolute.
    let (mut files, mut variant) = (Vec::new(), Key::of([typed]));
    let line = WORD.replace_all(typed, |word: &regex::Captures| {
        let name = word[0].trim_matches(['\'', '"']);
        let path = settings.expand(name.as_ref());
        if !path.is_file() || SURFACE.component(name.trim_start_matches("./")).is_some() {
            return word[0].to_owned();
        }
        files.push(path.clone());
        text::shell_word(&path_text(&path))
    });
    for file in files.iter().filter(|file| file.starts_with(settings.absolute(""))) {
        variant = variant.with(fingerprint_files(&settings.absolute(""), &[settings.show(file)])?);
    }
    let version = Key::of(files.iter().filter_map(|file| files::read_text(file).ok())).finish();
    Ok(Box::new(Command { line: line.into_owned(), files, variant: variant.finish(), version }))
}

impl Substrate for Command {
    fn name(&self) -> Name {
        Name(&DESCRIPTOR)
    }

    fn version(&self) -> &str {
        &self.version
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
            .env("HARNESS2_TRAJECTORY", path_text(&logs.join("trajectory.json")))
            .env("OPENAI_BASE_URL", format!("{}/v1", endpoint.origin))
            .env("OPENAI_API_KEY", &endpoint.token)
            .env("ANTHROPIC_BASE_URL", &endpoint.origin)
            .env("ANTHROPIC_API_KEY", &endpoint.token);
        // An agent that knows nothing of skills still finds them through the file that it does read.
        if let Some(tree) = session.harness {
            let file = session.work.workspace().join(SURFACE.cue_file);
            files::remove(&file)?;
            files::write(&file, announce_skills(tree, None).always_on())?;
        }
        Ok((program, session.prompt.to_owned()))
    }

    fn read(&self, ended: &Ended) -> Transcript {
        let mut transcript = Transcript::new("cmd", "unknown");
        let written = ended.logs.first();
        let atif: Value =
            written.and_then(|log| serde_json::from_str(log).ok()).unwrap_or_default();
        if items(&atif["steps"]).next().is_some() {
            add_atif(&mut transcript, &atif, true);
        } else {
            if written.is_some() {
                transcript.add_step(Step::error(NOT_ATIF));
            }
            if !ended.stderr.trim().is_empty() {
                transcript.add_system(&ended.stderr);
            }
            transcript.add_text(&ended.stdout);
        }
        if !ended.stdout.trim().is_empty() {
            transcript.reply = text::tail(ended.stdout.trim(), MAX_REPLY).to_owned();
        }
        transcript.ending = match ended.exit {
            Exit::Code(0) => Some(Ok(Outcome::Finished)),
            Exit::Code(126 | 127) => {
                let why = text::one_line(text::tail(&ended.stderr, 300));
                Some(Err(Error::fatal(format!("the agent's command cannot run: {why}"))
                    .hint("check its spelling and its mode; --allow-read opens what it loads")))
            }
            _ => None,
        };
        transcript
    }
}

/// Rebuilds the trajectory step by step, so that what is stored is valid whatever the agent wrote.
fn add_atif(transcript: &mut Transcript, atif: &Value, with_subagents: bool) {
    let mut references = Vec::new();
    for step in items(&atif["steps"]) {
        let message = json::text_of(&step["message"]);
        match string(&step["source"]) {
            "agent" => transcript.add_text(&message),
            "user" => transcript.add_user(message),
            _ => transcript.add_system(message),
        }
        transcript.add_reasoning(string(&step["reasoning_content"]));
        for call in items(&step["tool_calls"]) {
            transcript.add_call(&call["tool_call_id"], &call["function_name"], &call["arguments"]);
        }
        for result in items(&step["observation"]["results"]) {
            let content = json::text_of(&result["content"]);
            let call = &result["source_call_id"];
            if !call.is_string() {
                transcript.add_system(content);
                continue;
            }
            transcript.add_result(call, content, result["extra"]["is_error"] == true);
            let children = items(&result["subagent_trajectory_ref"]);
            references.extend(children.map(|child| (string(call), &child["trajectory_id"])));
        }
        transcript.end_reply(None, None);
    }
    for child in items(&atif["subagent_trajectories"]).filter(|_| with_subagents) {
        if let Some((call, _)) = references.iter().find(|(_, id)| **id == child["trajectory_id"]) {
            let mut subagent = Transcript::new(string(&child["agent"]["name"]), "unknown");
            add_atif(&mut subagent, child, false);
            transcript.add_subagent(call, subagent);
        }
    }
}
