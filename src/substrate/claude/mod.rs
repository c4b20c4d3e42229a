//! Claude Code, run headless with a home of its own.

mod stream;

use std::path::PathBuf;

use serde_json::{Value, json};

use self::stream::LOGIN_HINT;
use super::descriptor::{Descriptor, LoadCheck, Models, Name, Part, Substrate, check_failed};
use super::install::{Installed, Pin, Registry};
use super::layout::{ConfigFile, ProjectLayout};
use super::session::{Access, Launch, Session, path_text};
use super::transcript::{Transcript, events};
use crate::base::error::{Error, Result};
use crate::base::json::items;
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::scratch::WorkDir;
use crate::formats::harness::{Component, Plugins, Subagents, Surface, Tree, front_matter};
use crate::gateway::model::Effort;
use crate::gateway::parse_allowed_host;
use crate::sandbox::{Ended, Program};

pub static DESCRIPTOR: Descriptor = Descriptor {
    surface: &SURFACE,
    aliases: &["claude", "claude_cli"],
    help: "Claude Code",
    note: include_str!("note.md"),
    pin: Some(&PIN),
    open,
    models: Models {
        provider: Some("anthropic"),
        login_settings: &[TOKEN_SETTING, LOGIN_SETTING],
        ..Models::GATEWAY_ONLY
    },
    project: ProjectLayout {
        markers: &[(10, "CLAUDE.md"), (60, ".claude")],
        other_entries: &["CLAUDE.local.md"],
        config_files: &[
            ConfigFile { path: ".claude/settings.json", keys: HARNESS_SETTINGS },
            ConfigFile { path: ".claude/settings.local.json", keys: HARNESS_SETTINGS },
        ],
        instructions: &[
            &["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"],
            &["AGENTS.md", ".claude/AGENTS.md"],
        ],
        rules: &[".claude/rules"],
        reads_claude_md: true,
        follows_imports: true,
        skills: &[".claude/skills"],
        subagents: &[".claude/agents"],
        has_markdown_subagents: true,
        plugins: &[".claude/settings.json"],
        extras: &[
            ".claude/commands",
            ".claude/hooks",
            ".claude/output-styles",
            ".claude/agent-memory",
        ],
        has_nested_parts: true,
        ..ProjectLayout::PLAIN
    },
    guess_rank: Some(2),
};

const HARNESS_SETTINGS: &[&str] = &[
    "hooks",
    "disableAllHooks",
    "claudeMdExcludes",
    "outputStyle",
    "agent",
    "language",
    "skillOverrides",
    "includeGitInstructions",
];

static PIN: Pin = Pin {
    title: "Claude Code",
    program: "claude",
    setting: "HARNESS2_CLAUDE_BIN",
    registry: Registry::NpmWithScripts,
    package: "@anthropic-ai/claude-code",
    version: "2.1.358",
    node: None,
};

static SURFACE: Surface = Surface {
    name: "cc",
    always_on: &["CLAUDE.md"],
    cue_file: "CLAUDE.md",
    subagents: Subagents::Files(".claude/agents"),
    skills_dir: ".claude/skills",
    plugins: Plugins::Hooks(".claude/settings.json"),
    ..Surface::PLAIN
};

const TOKEN_VARIABLE: &str = "CLAUDE_CODE_OAUTH_TOKEN";
const TOKEN_SETTING: &str = "HARNESS2_CLAUDE_TOKEN";
const LOGIN_SETTING: &str = "HARNESS2_CLAUDE_CONFIG_DIR";
const FLAGS: &str = "-p --output-format stream-json --verbose --no-session-persistence --permission-mode dontAsk \
                     --allowedTools Bash,Read,Write,Edit,Glob,Grep,Skill,Agent";

struct Claude {
    installed: Installed,
    lasting_token: Option<String>,
    login: Option<PathBuf>,
    /// The address that a saved login's requests go to instead of to Anthropic.
    login_url: Option<String>,
}

fn open(_: Part, settings: &Settings) -> Result<Box<dyn Substrate>> {
    let claude = Claude {
        installed: Installed::find(&PIN, SURFACE.name, settings)?,
        lasting_token: settings.get(TOKEN_SETTING).map(str::to_owned),
        login: settings.path(LOGIN_SETTING).map(|dir| dir.join(".credentials.json")),
        login_url: settings.get("ANTHROPIC_BASE_URL").map(str::to_owned),
    };
    claude.login_token()?;
    Ok(Box::new(claude))
}

impl Claude {
    /// Jobs never get the refresh token. That works only once, so no job may be the one to spend it.
    fn login_token(&self) -> Result<Option<String>> {
        let Some(path) = self.login.as_ref().filter(|_| self.lasting_token.is_none()) else {
            return Ok(self.lasting_token.clone());
        };
        let login = files::read_json::<Value>(path).ok().flatten().unwrap_or_default();
        let login = &login["claudeAiOauth"];
        let now = jiff::Timestamp::now().as_millisecond();
        let has_expired = login["expiresAt"].as_i64().is_some_and(|millis| millis < now);
        if let Some(token) = login["accessToken"].as_str().filter(|_| !has_expired) {
            return Ok(Some(token.to_owned()));
        }
        let message = format!("`{}` holds no login that is still good", path.display());
        Err(Error::fatal(message).hint(LOGIN_HINT))
    }

    fn command(&self, work: &WorkDir, has_harness: bool, model: &str) -> Program {
        let workspace = work.workspace();
        let above = workspace.ancestors().skip(1).flat_map(|dir| {
            ["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/**"]
                .map(|name| path_text(&dir.join(name)))
        });
        let settings = json!({"claudeMdExcludes": above.collect::<Vec<_>>()}).to_string();
        let sources = if has_harness { "project,local" } else { "user" };
        let program = (self.installed.program().args(FLAGS.split_whitespace()))
            .args(["--model", model, "--setting-sources", sources, "--settings", &settings])
            .env("CLAUDE_CONFIG_DIR", path_text(&work.home().join(".claude")))
            .env("CLAUDE_CODE_TMPDIR", path_text(&work.tmp()))
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
        // The improver must read the harness that it edits as data, and not obey it.
        if has_harness { program } else { program.env("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1") }
    }
}

impl Substrate for Claude {
    fn name(&self) -> Name {
        Name(&DESCRIPTOR)
    }

    fn version(&self) -> &str {
        &self.installed.version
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
        let digits = |tokens: Option<u32>| tokens.map(|tokens| tokens.to_string());
        let variables = match session.access {
            Access::Gateway(endpoint) => vec![
                ("ANTHROPIC_BASE_URL", Some(endpoint.origin.clone())),
                ("ANTHROPIC_API_KEY", Some(endpoint.token.clone())),
                // The gateway enforces the time limits.
                ("API_TIMEOUT_MS", Some("86400000".to_owned())),
                ("CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK", Some("1".to_owned())),
                ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", digits(endpoint.output_tokens)),
                ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", digits(endpoint.context())),
            ],
            Access::SavedLogin(_) => {
                program
                    .grants
                    .hosts
                    .extend(self.login_url.iter().flat_map(|url| parse_allowed_host(url)));
                vec![
                    (TOKEN_VARIABLE, self.login_token()?),
                    ("ANTHROPIC_BASE_URL", self.login_url.clone()),
                ]
            }
        };
        let set = variables.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        program.env.extend(set);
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
    /// Without a key Claude Code lists what it has loaded, and stops.
    fn start(&self, _tree: &Tree, work: &WorkDir) -> Result<Launch> {
        Ok((self.command(work, true, "none"), "Nothing.".to_owned()))
    }

    fn problems(&self, tree: &Tree, ended: &Ended) -> Result<Vec<String>> {
        let init = events::<Value>(&ended.stdout).find(|event| event["subtype"] == "init");
        let init = init.ok_or_else(|| check_failed("Claude Code", ended))?;
        let dropped = tree.components().filter_map(|(component, path, text)| {
            let (list, name) = match component {
                // The list has only the skills that a user can call from the top of the project.
                Component::Skill(_)
                    if front_matter::field(text, "user-invocable") == Some("false") =>
                {
                    return None;
                }
                _ if path.contains("/.claude/") => return None,
                Component::Skill(name) => ("skills", name),
                Component::Subagent(name) => ("agents", name),
                _ => return None,
            };
            let stated = front_matter::field(text, "name").unwrap_or(name);
            let is_dropped = items(&init[list]).all(|loaded| loaded != name && loaded != stated);
            let advice = format!("its header must have the line `name: {name}`, and a description");
            is_dropped.then(|| format!("`{path}`: Claude Code skips it; {advice}."))
        });
        Ok(dropped.collect())
    }
}
