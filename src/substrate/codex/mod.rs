//! Codex, run headless with a home of its own.

mod stream;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::install::Installed;
use super::{
    Access, Launch, LoadCheck, Name, Session, Substrate, Transcript, check_failed, events, text_of,
};
use crate::error::{At, Error, Result};
use crate::harness::{Component, Plugins, Surface, Tree};
use crate::json::string;
use crate::model::Effort;
use crate::sandbox::{Ended, Program};
use crate::settings::Settings;
use crate::store::files;
use crate::store::scratch::WorkDir;
use crate::text;

pub static SURFACE: Surface = Surface {
    name: "cx",
    always_on_cap: 8_000,
    plugins: Plugins::Hooks(".codex/hooks.json"),
    ..Surface::PLAIN
};

pub const LOGIN_SETTING: &str = "HARNESS2_CODEX_HOME";
const LOGIN_HINT: &str = "set the provider's key; or renew the login with `codex login`, and name its folder in HARNESS2_CODEX_HOME";
const TOKEN_VARIABLE: &str = "GATEWAY_TOKEN";
/// Warnings that every run gets.
const HARMLESS: [&str; 2] = ["bypass-hook-trust", "Model metadata"];

pub struct Codex {
    installed: Installed,
    login: Option<PathBuf>,
    /// Where a login is sent instead of to OpenAI.
    login_url: Option<String>,
}

impl Codex {
    pub fn find(settings: &Settings) -> Result<Self> {
        let login = settings.path(LOGIN_SETTING).map(|dir| dir.join("auth.json"));
        login.as_deref().map(lendable_login).transpose()?;
        let login_url = settings.get("OPENAI_BASE_URL").map(str::to_owned);
        Ok(Self { installed: Installed::find(Name::Cx, settings)?, login, login_url })
    }

    /// `config` is added to the settings that keep Codex to the harness and off the network.
    fn command(
        &self,
        work: &WorkDir,
        harness: Option<&Tree>,
        mut config: Value,
    ) -> Result<Program> {
        let (home, workspace) = (work.home().join(".codex"), work.workspace());
        for (name, value) in [
            ("project_root_markers", json!([])),
            ("project_doc_max_bytes", json!(1 << 20)),
            ("web_search", json!("disabled")),
            ("check_for_update_on_startup", json!(false)),
            // A login shell would replace the PATH, and with it the user's Python.
            ("allow_login_shell", json!(false)),
            ("analytics", json!({"enabled": false})),
            ("feedback", json!({"enabled": false})),
            ("skills", json!({"bundled": {"enabled": false}})),
            (
                "features",
                json!({"plugins": false, "apps": false, "omit_skill_descriptions": false, "unbounded_connection_retries": false}),
            ),
            ("shell_environment_policy", json!({"exclude": [TOKEN_VARIABLE]})),
        ] {
            config[name] = value;
        }
        write_toml(&home.join("config.toml"), &config)?;
        files::create_dir(&work.logs())?;
        files::link(&work.logs(), &home.join("sessions"))?;
        for (name, header) in harness.into_iter().flat_map(Tree::subagents) {
            let instructions =
                if header.body.is_empty() { &header.description } else { header.body };
            let role = json!({"name": name, "description": header.description, "developer_instructions": instructions});
            write_toml(&workspace.join(format!(".codex/agents/{name}.toml")), &role)?;
        }
        let flags = "exec --json --skip-git-repo-check --trust --dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust -C";
        Ok(self
            .installed
            .program()
            .args(flags.split(' '))
            .arg(workspace)
            .arg("-")
            .env("CODEX_HOME", text_of(&home)))
    }
}

fn write_toml(path: &Path, value: &Value) -> Result<()> {
    files::write(path, toml::to_string(value).map_err(std::io::Error::other).at(path)?)
}

fn through_gateway(model: &str, origin: &str) -> Value {
    // The gateway does the waiting, so Codex must not give up on a silent stream.
    let provider = json!({
        "name": "gateway", "base_url": format!("{origin}/v1"), "env_key": TOKEN_VARIABLE, "wire_api": "responses",
        "stream_max_retries": 6, "stream_idle_timeout_ms": 86_400_000,
    });
    json!({"model": model, "model_provider": "gateway", "model_providers": {"gateway": provider}})
}

/// The login without its refresh token. That works only once, so no job may be the one to spend it.
fn lendable_login(path: &Path) -> Result<Value> {
    let login = files::read_json::<Value>(path).ok().flatten().filter(Value::is_object);
    let mut login = login.ok_or_else(|| {
        Error::fatal(format!("`{}` holds no login", path.display())).hint(LOGIN_HINT)
    })?;
    if let Some(token) = login.pointer_mut("/tokens/refresh_token") {
        *token = json!("");
    }
    Ok(login)
}

impl Substrate for Codex {
    fn name(&self) -> Name {
        Name::Cx
    }

    fn launch(&self, session: &Session) -> Result<Launch> {
        let mut config = match session.access {
            Access::Gateway(endpoint) => through_gateway(&endpoint.id, &endpoint.origin),
            Access::SavedLogin(_) => json!({"model": session.access.model_id()}),
        };
        config["model_reasoning_effort"] =
            if session.effort == Effort::Off { json!("none") } else { json!(session.effort) };
        match (&session.access, &self.login_url) {
            (Access::Gateway(endpoint), _) => {
                endpoint
                    .context_tokens
                    .iter()
                    .for_each(|context| config["model_context_window"] = json!(context));
            }
            (Access::SavedLogin(_), Some(url)) => {
                let provider = json!({"name": "own", "base_url": url, "wire_api": "responses", "requires_openai_auth": true});
                (config["model_provider"], config["model_providers"]) =
                    (json!("own"), json!({"own": provider}));
                config["chatgpt_base_url"] = json!(url);
            }
            (Access::SavedLogin(_), None) => {}
        }
        let mut program = self.command(session.work, session.harness, config)?;
        if let Access::Gateway(endpoint) = session.access {
            program = program.env(TOKEN_VARIABLE, &endpoint.token);
        } else if let Some(path) = &self.login {
            let login = lendable_login(path)?;
            files::write(&session.work.home().join(".codex/auth.json"), login.to_string())?;
            let secrets = [
                &login["tokens"]["access_token"],
                &login["tokens"]["id_token"],
                &login["OPENAI_API_KEY"],
            ];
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
        tree.components()
            .any(|(component, ..)| component.is_loaded() || component == Component::Plugin)
            .then_some(self)
    }
}

impl LoadCheck for Codex {
    /// Without its token Codex loads everything, and stops before the first request.
    fn start(&self, tree: &Tree, work: &WorkDir) -> Result<Launch> {
        Ok((
            self.command(work, Some(tree), through_gateway("none", "http://127.0.0.1"))?,
            "Nothing.".to_owned(),
        ))
    }

    fn problems(&self, _tree: &Tree, ended: &Ended) -> Result<Vec<String>> {
        if !ended.stdout.contains("Missing environment variable") {
            return Err(check_failed("Codex", ended));
        }
        let warnings =
            events::<Value>(&ended.stdout).filter(|event| event["item"]["type"] == "error");
        let warnings = warnings.map(|event| string(&event["item"]["message"]).to_owned());
        let skills = ended
            .stderr
            .lines()
            .filter_map(|line| Some(line[line.find("failed to load skill")?..].to_owned()));
        let problems = warnings
            .filter(|warning| !HARMLESS.iter().any(|words| warning.contains(words)))
            .chain(skills);
        Ok(problems.map(|problem| format!("Codex says: {}", text::head(&problem, 500))).collect())
    }
}
