//! Codex, run headless with a home of its own.

mod stream;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use self::stream::LOGIN_HINT;
use super::descriptor::{Descriptor, LoadCheck, Models, Name, Part, Substrate, check_failed};
use super::install::{Installed, Pin, Registry};
use super::layout::{ConfigFile, File, ProjectLayout, Subagent};
use super::session::{Access, Launch, Session, path_text};
use super::transcript::{Transcript, events};
use crate::base::error::{At, Error, Result};
use crate::base::json::string;
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::scratch::WorkDir;
use crate::base::text;
use crate::formats::harness::{Component, Plugins, Surface, Tree, front_matter};
use crate::gateway::model::{Effort, Model};
use crate::gateway::parse_allowed_host;
use crate::sandbox::{Ended, Program};

pub static DESCRIPTOR: Descriptor = Descriptor {
    surface: &SURFACE,
    aliases: &["codex"],
    help: "Codex",
    note: include_str!("note.md"),
    pin: Some(&PIN),
    open,
    models: Models {
        setting: Some("HARNESS2_CODEX_MODEL"),
        provider: Some("openai"),
        at_own_endpoint: |model, settings| {
            settings.get("HARNESS2_CODEX_BASE_URL").map(|_| Model::for_codex(model, settings))
        },
        login_settings: &[LOGIN_SETTING],
        ..Models::GATEWAY_ONLY
    },
    project: ProjectLayout {
        markers: &[(30, ".codex")],
        other_entries: &["AGENTS.override.md"],
        config_files: &[
            ConfigFile {
                path: ".codex/config.toml",
                keys: &[
                    "developer_instructions",
                    "model_instructions_file",
                    "project_doc_fallback_filenames",
                    "project_doc_max_bytes",
                    "agents",
                    "skills",
                    "hooks",
                    "features.omit_skill_descriptions",
                ],
            },
            ConfigFile { path: ".codex/hooks.json", keys: &["hooks"] },
        ],
        instructions: &[&["AGENTS.override.md"], &["AGENTS.md"]],
        skills: &[".agents/skills", ".codex/skills"],
        subagents: &[".codex/agents"],
        subagent_file: role_file,
        plugins: &[".codex/hooks.json"],
        extras: &[".codex/hooks", ".codex/rules", ".codex/prompts"],
        ..ProjectLayout::PLAIN
    },
    guess_rank: None,
};

static PIN: Pin = Pin {
    title: "Codex",
    program: "codex",
    setting: "HARNESS2_CODEX_BIN",
    registry: Registry::Npm,
    package: "@openai/codex",
    version: "0.177.3",
    node: None,
};

static SURFACE: Surface = Surface {
    name: "cx",
    always_on_cap: 8_000,
    plugins: Plugins::Hooks(".codex/hooks.json"),
    ..Surface::PLAIN
};

const LOGIN_SETTING: &str = "HARNESS2_CODEX_HOME";
const TOKEN_VARIABLE: &str = "GATEWAY_TOKEN";
/// Warnings that every run gets.
const HARMLESS: [&str; 2] = ["bypass-hook-trust", "Model metadata"];

struct Codex {
    installed: Installed,
    login: Option<PathBuf>,
    /// The address that a saved login's requests go to instead of to OpenAI.
    login_url: Option<String>,
}

fn open(_: Part, settings: &Settings) -> Result<Box<dyn Substrate>> {
    let login = settings.path(LOGIN_SETTING).map(|dir| dir.join("auth.json"));
    login.as_deref().map(login_for_jobs).transpose()?;
    let login_url = settings.get("OPENAI_BASE_URL").map(str::to_owned);
    let installed = Installed::find(&PIN, SURFACE.name, settings)?;
    Ok(Box::new(Codex { installed, login, login_url }))
}

impl Codex {
    /// Prepares Codex's home. `config` is added to the settings that keep Codex to the harness and off the network.
    fn command(&self, work: &WorkDir, tree: Option<&Tree>, mut config: Value) -> Result<Program> {
        let (home, workspace) = (work.home().join(".codex"), work.workspace());
        config["project_root_markers"] = json!([]);

        config["web_search"] = json!("disabled");
        config["check_for_update_on_startup"] = json!(false);
        // A login shell would replace the PATH, and with it the user's Python.
        config["allow_login_shell"] = json!(false);
        config["analytics"] = json!({"enabled": false});
        config["feedback"] = json!({"enabled": false});
        config["skills"] = json!({"bundled": {"enabled": false}});
        config["features"] =
            json!({"plugins": false, "apps": false, "unbounded_connection_retries": false});
        // A project's own harness is cut and listed as it is for its user.
        if tree.is_none_or(|tree| tree.surface.imported.is_none()) {
            config["project_doc_max_bytes"] = json!(1 << 20);
            config["features"]["omit_skill_descriptions"] = json!(false);
        }
        config["shell_environment_policy"] = json!({"exclude": [TOKEN_VARIABLE]});
        write_toml(&home.join("config.toml"), &config)?;
        files::create_dir(&work.logs())?;
        files::link(&work.logs(), &home.join("sessions"))?;
        for (name, header) in tree.into_iter().flat_map(Tree::subagents) {
            let path = workspace.join(format!(".codex/agents/{name}.toml"));
            write_toml(&path, &role(name, &header.description, header.body))?;
        }
        let flags = "exec --json --skip-git-repo-check --trust --dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust -C";
        let program = self.installed.program().args(flags.split(' ')).arg(workspace).arg("-");
        Ok(program.env("CODEX_HOME", path_text(&home)))
    }
}

fn role(name: &str, description: &str, body: &str) -> Value {
    let instructions = if body.is_empty() { description } else { body };
    json!({"name": name, "description": description, "developer_instructions": instructions})
}

fn role_file(&Subagent { name, text, .. }: &Subagent) -> Option<File> {
    let header = front_matter::parse(text).ok()?;
    let role = toml::to_string(&role(name, &header.description, header.body)).ok()?;
    Some((format!("{name}.toml"), role))
}

fn write_toml(path: &Path, value: &Value) -> Result<()> {
    files::write(path, toml::to_string(value).map_err(std::io::Error::other).at(path)?)
}

fn through_gateway(model: &str, origin: &str) -> Value {
    // The gateway enforces the time limits, so Codex must not give up on a silent stream.
    let provider = json!({
        "name": "gateway", "base_url": format!("{origin}/v1"), "env_key": TOKEN_VARIABLE, "wire_api": "responses",
        "stream_max_retries": 6, "stream_idle_timeout_ms": 86_400_000,
    });
    json!({"model": model, "model_provider": "gateway", "model_providers": {"gateway": provider}})
}

/// The login without its refresh token. That works only once, so no job may be the one to spend it.
fn login_for_jobs(path: &Path) -> Result<Value> {
    let login = files::read_json::<Value>(path).ok().flatten().filter(Value::is_object);
    let missing = || Error::fatal(format!("`{}` holds no login", path.display())).hint(LOGIN_HINT);
    let mut login = login.ok_or_else(missing)?;
    if let Some(token) = login.pointer_mut("/tokens/refresh_token") {
        *token = json!("");
    }
    Ok(login)
}

impl Substrate for Codex {
    fn name(&self) -> Name {
        Name(&DESCRIPTOR)
    }

    fn version(&self) -> &str {
        &self.installed.version
    }

    fn launch(&self, session: &Session) -> Result<Launch> {
        let mut config = match (&session.access, &self.login_url) {
            (Access::Gateway(endpoint), _) => through_gateway(&endpoint.id, &endpoint.origin),
            (login, None) => json!({"model": login.model_id()}),
            (login, Some(url)) => {
                let provider = json!({"name": "own", "base_url": url, "wire_api": "responses", "requires_openai_auth": true});
                json!({"model": login.model_id(), "model_provider": "own", "model_providers": {"own": provider}, "chatgpt_base_url": url})
            }
        };
        config["model_reasoning_effort"] =
            if session.effort == Effort::Off { json!("none") } else { json!(session.effort) };
        if let Access::Gateway(endpoint) = session.access
            && let Some(context) = endpoint.context()
        {
            config["model_context_window"] = json!(context);
        }
        let mut program = self.command(session.work, session.harness, config)?;
        if let Access::Gateway(endpoint) = session.access {
            program = program.env(TOKEN_VARIABLE, &endpoint.token);
        } else if let Some(path) = &self.login {
            program
                .grants
                .hosts
                .extend(self.login_url.iter().flat_map(|url| parse_allowed_host(url)));
            let login = login_for_jobs(path)?;
            files::write(&session.work.home().join(".codex/auth.json"), login.to_string())?;
            let tokens = &login["tokens"];
            let secrets = [&tokens["access_token"], &tokens["id_token"], &login["OPENAI_API_KEY"]];
            program.secrets =
                secrets.into_iter().filter_map(Value::as_str).map(str::to_owned).collect();
        }
        program.final_line = Some(r#"{"type":"turn.completed""#.to_owned());
        Ok((program, session.prompt.to_owned()))
    }

    fn read(&self, ended: &Ended) -> Transcript {
        stream::read(ended, &self.installed.version)
    }

    fn load_check(&self, tree: &Tree) -> Option<&dyn LoadCheck> {
        let is_checked = |kind: Component| kind.is_loaded() || kind == Component::Plugin;
        tree.components().any(|(kind, ..)| is_checked(kind)).then_some(self)
    }
}

impl LoadCheck for Codex {
    /// Without its token Codex loads everything, and stops before the first request.
    fn start(&self, tree: &Tree, work: &WorkDir) -> Result<Launch> {
        let config = through_gateway("none", "http://127.0.0.1");
        Ok((self.command(work, Some(tree), config)?, "Nothing.".to_owned()))
    }

    fn problems(&self, _tree: &Tree, ended: &Ended) -> Result<Vec<String>> {
        if !ended.stdout.contains("Missing environment variable") {
            return Err(check_failed("Codex", ended));
        }
        let warnings = events::<Value>(&ended.stdout)
            .filter(|event| event["item"]["type"] == "error")
            .map(|event| string(&event["item"]["message"]).to_owned())
            .filter(|warning| !HARMLESS.iter().any(|words| warning.contains(words)));
        let skill = |line: &str| Some(line[line.find("failed to load skill")?..].to_owned());
        let problems = warnings.chain(ended.stderr.lines().filter_map(skill));
        Ok(problems.map(|problem| format!("Codex says: {}", text::head(&problem, 500))).collect())
    }
}
