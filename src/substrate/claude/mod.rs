//! Claude Code, run headless with a home of its own.

mod stream;

use std::path::PathBuf;

use serde_json::{Value, json};

use super::install::Installed;
use super::{
    Access, Launch, LoadCheck, Name, Session, Substrate, Transcript, check_failed, events, text_of,
};
use crate::error::{Error, Result};
use crate::harness::{Component, Plugins, Subagents, Surface, Tree};
use crate::json::items;
use crate::model::Effort;
use crate::sandbox::{Ended, Program};
use crate::settings::Settings;
use crate::store::files;
use crate::store::scratch::WorkDir;

pub static SURFACE: Surface = Surface {
    name: "cc",
    always_on: &["CLAUDE.md"],
    cue_file: "CLAUDE.md",
    subagents: Subagents::Files(".claude/agents"),
    skills_dir: ".claude/skills",
    plugins: Plugins::Hooks(".claude/settings.json"),
    ..Surface::PLAIN
};

const TOKEN_VARIABLE: &str = "CLAUDE_CODE_OAUTH_TOKEN";
pub const LOGIN_SETTINGS: [&str; 2] = ["HARNESS2_CLAUDE_TOKEN", "HARNESS2_CLAUDE_CONFIG_DIR"];
const LOGIN_HINT: &str = "start `claude` once, which renews its login; for a long run, put what `claude setup-token` prints in HARNESS2_CLAUDE_TOKEN";
const FLAGS: &str = "-p --output-format stream-json --verbose --no-session-persistence --permission-mode dontAsk \
                     --allowedTools Bash,Read,Write,Edit,Glob,Grep,Skill,Agent";

pub struct Claude {
    installed: Installed,
    lasting_token: Option<String>,
    login: Option<PathBuf>,
    /// Where a login is sent instead of to Anthropic.
    login_url: Option<String>,
}

impl Claude {
    pub fn find(settings: &Settings) -> Result<Self> {
        let claude = Self {
            installed: Installed::find(Name::Cc, settings)?,
            lasting_token: settings.get(LOGIN_SETTINGS[0]).map(str::to_owned),
            login: settings.path(LOGIN_SETTINGS[1]).map(|dir| dir.join(".credentials.json")),
            login_url: settings.get("ANTHROPIC_BASE_URL").map(str::to_owned),
        };
        claude.login_token().map(|_| claude)
    }

    /// Jobs never get the refresh token. That works only once, so no job may be the one to spend it.
    fn login_token(&self) -> Result<Option<String>> {
        let Some(path) = self.login.as_ref().filter(|_| self.lasting_token.is_none()) else {
            return Ok(self.lasting_token.clone());
        };
        let login = files::read_json::<Value>(path).ok().flatten().unwrap_or_default();
        let login = &login["claudeAiOauth"];
        let has_expired = login["expiresAt"]
            .as_i64()
            .is_some_and(|millis| millis < jiff::Timestamp::now().as_millisecond());
        match login["accessToken"].as_str().filter(|_| !has_expired) {
            Some(token) => Ok(Some(token.to_owned())),
            None => {
                Err(Error::fatal(format!("`{}` holds no login that is still good", path.display()))
                    .hint(LOGIN_HINT))
            }
        }
    }

    fn command(&self, work: &WorkDir, has_harness: bool, model: &str) -> Program {
        let workspace = work.workspace();
        let above = workspace.ancestors().skip(1).flat_map(|dir| {
            ["CLAUDE.md", "AGENTS.md", ".claude/**"].map(|name| text_of(&dir.join(name)))
        });
        let program = (self.installed.program().args(FLAGS.split_whitespace()))
            .args([
                "--model",
                model,
                "--setting-sources",
                if has_harness { "project" } else { "user" },
            ])
            .args([
                "--settings",
                &json!({"claudeMdExcludes": above.collect::<Vec<_>>()}).to_string(),
            ])
            .env("CLAUDE_CONFIG_DIR", text_of(&work.home().join(".claude")))
            .env("CLAUDE_CODE_TMPDIR", text_of(&work.tmp()))
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
        // The improver must read the harness that it edits as data, and not obey it.
        if has_harness { program } else { program.env("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1") }
    }
}

impl Substrate for Claude {
    fn name(&self) -> Name {
        Name::Cc
    }

    fn reserved_folder(&self) -> Option<&'static str> {
        Some(".claude")
    }

    fn launch(&self, session: &Session) -> Result<Launch> {
        let mut program =
            self.command(session.work, session.harness.is_some(), session.access.model_id());
        program = match session.effort {
            Effort::Off => program.env("MAX_THINKING_TOKENS", "0"),
            Effort::Minimal => program.args(["--effort", "low"]),
            effort => program.args(["--effort", &effort.to_string()]),
        };
        let variables = match session.access {
            Access::Gateway(endpoint) => vec![
                ("ANTHROPIC_BASE_URL", Some(endpoint.origin.clone())),
                ("ANTHROPIC_API_KEY", Some(endpoint.token.clone())),
                // The gateway does the waiting.
                ("API_TIMEOUT_MS", Some("86400000".to_owned())),
                ("CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK", Some("1".to_owned())),
                (
                    "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
                    endpoint.output_tokens.map(|tokens| tokens.to_string()),
                ),
                (
                    "CLAUDE_CODE_MAX_CONTEXT_TOKENS",
                    endpoint.context_tokens.map(|tokens| tokens.to_string()),
                ),
            ],
            Access::SavedLogin(_) => vec![
                (TOKEN_VARIABLE, self.login_token()?),
                ("ANTHROPIC_BASE_URL", self.login_url.clone()),
            ],
        };
        program.env.extend(
            variables.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))),
        );
        program.secrets.extend(program.env.get(TOKEN_VARIABLE).cloned());
        Ok((program, session.prompt.to_owned()))
    }

    fn read(&self, ended: &Ended) -> Transcript {
        stream::read(ended, &self.installed.version)
    }

    fn load_check(&self, tree: &Tree) -> Option<&dyn LoadCheck> {
        tree.components().any(|(component, ..)| component.is_loaded()).then_some(self)
    }
}

impl LoadCheck for Claude {
    /// Without a key it lists what it has loaded, and stops.
    fn start(&self, _tree: &Tree, work: &WorkDir) -> Result<Launch> {
        Ok((self.command(work, true, "none"), "Nothing.".to_owned()))
    }

    fn problems(&self, tree: &Tree, ended: &Ended) -> Result<Vec<String>> {
        let init = events::<Value>(&ended.stdout).find(|event| event["subtype"] == "init");
        let init = init.ok_or_else(|| check_failed("Claude Code", ended))?;
        let dropped = tree.components().filter_map(|(component, path, _)| {
            let (list, name) = match component {
                Component::Skill(name) => ("skills", name),
                Component::Subagent(name) => ("agents", name),
                _ => return None,
            };
            let problem = || {
                format!(
                    "`{path}`: Claude Code skips it; its header must have the line `name: {name}`."
                )
            };
            items(&init[list]).all(|loaded| loaded != name).then(problem)
        });
        Ok(dropped.collect())
    }
}
