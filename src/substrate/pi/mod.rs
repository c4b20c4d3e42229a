//! The Pi coding agent, run headless with nothing but the harness loaded.

mod stream;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::descriptor::{Descriptor, LoadCheck, Models, Name, Part, Substrate, check_failed};
use super::install::{Installed, Pin, Registry};
use super::layout::{ConfigFile, ProjectLayout};
use super::session::{Access, Launch, Session, add_limits, path_text};
use super::transcript::{Transcript, events};
use crate::base::error::{Error, Result};
use crate::base::json::items;
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::scratch::WorkDir;
use crate::base::text::{self, pattern};
use crate::formats::harness::{Component, Plugins, Surface, Tree, front_matter};
use crate::gateway::model::{Endpoint, Wire};
use crate::gateway::parse_allowed_host;
use crate::sandbox::{AllowedHost, Ended, Exit, Program};

pub static DESCRIPTOR: Descriptor = Descriptor {
    surface: &SURFACE,
    aliases: &[],
    help: "The Pi coding agent",
    note: include_str!("note.md"),
    pin: Some(&PIN),
    open,
    models: Models {
        setting: Some("HARNESS2_PI_MODEL"),
        login_settings: &[LOGIN_SETTING],
        login_warning,
        ..Models::GATEWAY_ONLY
    },
    project: ProjectLayout {
        markers: &[(40, ".pi")],
        config_files: &[ConfigFile {
            path: ".pi/settings.json",
            keys: &["skills", "extensions", "prompts"],
        }],
        instructions: &[
            &["AGENTS.override.md"],
            &["AGENTS.md"],
            &["AGENTS.MD"],
            &["CLAUDE.md"],
            &["CLAUDE.MD"],
        ],
        rules: &[SYSTEM_PROMPT, ".pi/APPEND_SYSTEM.md"],
        reads_claude_md: true,
        skills: &[".agents/skills", ".pi/skills"],
        plugins: &[".pi/extensions"],
        extras: &[".pi/prompts"],
        ..ProjectLayout::PLAIN
    },
    guess_rank: Some(4),
};

static PIN: Pin = Pin {
    title: "Pi",
    program: "pi",
    setting: "HARNESS2_PI_BIN",
    registry: Registry::Npm,
    package: "@earendil-works/pi-coding-agent",
    version: "1.3.0",
    node: Some("22.19.0"),
};

static SURFACE: Surface = Surface {
    name: "pi",
    strict_skill_names: true,
    plugins: Plugins::Modules(".pi/extensions"),
    ..Surface::PLAIN
};

/// Without these flags Pi loads what it finds above the workspace and in the user's home.
const ISOLATION: [&str; 8] = [
    "--no-session",
    "--no-approve",
    "--no-context-files",
    "--no-extensions",
    "--no-skills",
    "--no-prompt-templates",
    "--no-themes",
    "--no-mcp",
];
const LOGIN_SETTING: &str = "HARNESS2_PI_AGENT_DIR";
/// A project's file that takes the place of Pi's own prompt.
const SYSTEM_PROMPT: &str = ".pi/SYSTEM.md";
const OWN_DIR: &str = ".pi/agent";
/// What Pi needs to read of the folder with the user's logins.
const LOGIN_FILES: [&str; 5] =
    ["SYSTEM.md", "models.json", "models-store.json", "settings.json", "bin"];

/// The events that an extension can listen to. Pi accepts any other name and never fires it.
const EVENTS: &str = "project_trust resources_discover session_start session_info_changed \
session_before_switch session_before_fork session_before_compact session_compact session_compact_failed \
session_shutdown mcp_servers_change session_before_tree session_tree context context_with_system \
cache_warming_decision before_provider_request before_provider_headers after_provider_response \
provider_stream_event before_agent_start agent_start agent_end agent_before_settle agent_settled \
ui_prompt_start ui_prompt_end turn_start turn_end message_start message_update message_end \
tool_execution_start tool_execution_update tool_execution_end model_select thinking_level_select \
tool_call tool_result user_bash input";

pattern!(EXTENSION, r"^\.pi/extensions/([^/]+|[^/]+/index)\.[jt]s$");
pattern!(LISTENER, r#"\bpi\.on\(\s*["'`]([^"'`]+)["'`]"#);

struct Pi {
    installed: Installed,
    /// The folder with the user's saved logins.
    logins: Option<PathBuf>,
}

fn open(_: Part, settings: &Settings) -> Result<Box<dyn Substrate>> {
    let logins = settings.path(LOGIN_SETTING);
    if let Some(missing) = logins.as_ref().filter(|dir| !dir.is_dir()) {
        let message = format!("{LOGIN_SETTING} is `{}`, which is no folder", missing.display());
        return Err(Error::fatal(message).hint("Pi keeps its logins in ~/.pi/agent"));
    }
    Ok(Box::new(Pi { installed: Installed::find(&PIN, SURFACE.name, settings)?, logins }))
}

fn login_warning(settings: &Settings) -> Option<String> {
    let path = settings.path(LOGIN_SETTING)?.join("SYSTEM.md");
    path.exists().then(|| format!("Pi will load `{}` beside every harness", path.display()))
}

impl Pi {
    fn command(&self, agent_dir: &Path, workspace: &Path, harness: Option<&Tree>) -> Program {
        let mut program = (self.installed.program().args(ISOLATION))
            .env("PI_CODING_AGENT_DIR", path_text(agent_dir))
            .env("PI_OFFLINE", "1")
            .env("PI_SKIP_VERSION_CHECK", "1")
            .env("PI_TELEMETRY", "0");
        // This flag is always given, or Pi appends a file of the user's own instead.
        let Some(tree) = harness else {
            return program.args(["--append-system-prompt", "Follow the user's instructions."]);
        };
        for path in tree.surface.always_on.iter().filter(|path| tree.get(path) != Some("")) {
            let flag =
                if *path == SYSTEM_PROMPT { "--system-prompt" } else { "--append-system-prompt" };
            program = program.arg(flag).arg(workspace.join(path));
        }
        for dir in tree
            .surface
            .skill_folders()
            .iter()
            .map(|dir| workspace.join(dir))
            .filter(|dir| dir.exists())
        {
            program = program.arg("--skill").arg(dir);
        }
        let carried = tree.carried().map(|(path, _)| path).filter(|path| EXTENSION.is_match(path));
        tree.paths_of(Component::Plugin)
            .chain(carried)
            .fold(program, |program, plugin| program.arg("-e").arg(workspace.join(plugin)))
    }
}

impl LoadCheck for Pi {
    fn start(&self, tree: &Tree, work: &WorkDir) -> Result<Launch> {
        let command = self.command(&work.home().join(OWN_DIR), &work.workspace(), Some(tree));
        let mut program = command.args(["--mode", "rpc"]);
        program.final_line = Some(r#"{"type":"response""#.to_owned());
        Ok((program, "{\"type\":\"get_commands\"}\n".to_owned()))
    }

    fn problems(&self, tree: &Tree, ended: &Ended) -> Result<Vec<String>> {
        let response =
            events::<Value>(&ended.stdout).find(|event| event["command"] == "get_commands");
        let Some(response) = response else {
            let has_plugins = tree.paths_of(Component::Plugin).next().is_some();
            let why = format!("{}: {}", ended.exit, text::head(ended.stderr.trim(), 1000));
            return match has_plugins && !matches!(ended.exit, Exit::NotStarted(_)) {
                true => Ok(vec![format!("Pi could not load the plugins. It {why}")]),
                false => Err(check_failed("Pi", ended)),
            };
        };
        let commands = || items(&response["data"]["commands"]).map(|command| &command["name"]);
        let is_listed = |name: &str| commands().any(|listed| *listed == format!("skill:{name}"));
        let dropped = tree.skills().filter(|(name, _, text)| {
            !is_listed(front_matter::field(text, "name").unwrap_or(name))
        });
        let advice = "Pi skips this skill; put its name and description in double quotes.";
        let mut problems: Vec<_> =
            dropped.map(|(_, path, _)| format!("`{path}`: {advice}")).collect();
        for path in tree.paths_of(Component::Plugin) {
            let listeners = LISTENER.captures_iter(tree.get(path).unwrap_or_default());
            let advice = "use tool_call, tool_result or before_agent_start.";
            for (_, [event]) in listeners.map(|listener| listener.extract()) {
                if !EVENTS.split(' ').any(|known| known == event) {
                    problems.push(format!("`{path}`: Pi has no event `{event}`; {advice}"));
                }
            }
        }
        Ok(problems)
    }
}

impl Substrate for Pi {
    fn name(&self) -> Name {
        Name(&DESCRIPTOR)
    }

    fn version(&self) -> &str {
        &self.installed.version
    }

    fn launch(&self, session: &Session) -> Result<Launch> {
        let own_dir = session.work.home().join(OWN_DIR);
        let (agent_dir, model) = match session.access {
            Access::Gateway(endpoint) => (&own_dir, configure(&own_dir, endpoint)?),
            // Pi gets the folder and not a copy, as it locks it to refresh a token that works only once.
            Access::SavedLogin(model) => {
                (self.logins.as_ref().unwrap_or(&own_dir), model.to_owned())
            }
        };
        let mut command = self.command(agent_dir, &session.work.workspace(), session.harness);
        if *agent_dir != own_dir {
            // The rest of the folder holds the user's sessions, and extensions that their own Pi runs.
            command = command.reading(LOGIN_FILES.map(|name| agent_dir.join(name)));
            command.grants.write.push(agent_dir.join("auth.json"));
            command.secrets = secrets_in(&agent_dir.join("auth.json"));
            command.grants.lock.push(agent_dir.clone());
            command.grants.hosts.extend(own_servers(agent_dir, &model));
        }
        let effort = session.effort.to_string();
        command = command.args(["-p", "--mode", "json", "--model", &model, "--thinking", &effort]);
        if let Some(tree) = session.harness.filter(|tree| tree.subagents().next().is_some()) {
            let extension = write_subagent_tool(tree, &command, session.work)?;
            command = command.arg("-e").arg(extension);
        }
        command.final_line = Some(stream::FINAL_LINE.to_owned());
        command.noise = stream::NOISE.map(|kind| format!(r#"{{"type":"{kind}""#)).to_vec();
        // The prompt goes on stdin, because an argument that starts with `-` or `@` would not be one.
        Ok((command, session.prompt.to_owned()))
    }

    fn read(&self, ended: &Ended) -> Transcript {
        stream::read(ended, &self.installed.version)
    }

    fn load_check(&self, tree: &Tree) -> Option<&dyn LoadCheck> {
        tree.components()
            .any(|(component, ..)| matches!(component, Component::Skill(_) | Component::Plugin))
            .then_some(self)
    }
}

/// The servers that the user's `models.json` names for the provider of `model`. They may be on this machine.
fn own_servers(agent_dir: &Path, model: &str) -> Vec<AllowedHost> {
    let text = files::read_text(&agent_dir.join("models.json")).unwrap_or_default();
    let models: Value =
        jsonc_parser::parse_to_serde_value(&text, &Default::default()).unwrap_or_default();
    let provider = &models["providers"][model.split('/').next().unwrap_or_default()];
    let addresses =
        items(&provider["models"]).chain([provider]).filter_map(|it| it["baseUrl"].as_str());
    addresses.flat_map(parse_allowed_host).collect()
}

fn secrets_in(auth_file: &Path) -> Vec<String> {
    let logins: Map<String, Value> = files::read_json(auth_file).ok().flatten().unwrap_or_default();
    let values = |field| logins.values().filter_map(move |login| login.get(field)?.as_str());
    ["key", "access", "refresh"].into_iter().flat_map(values).map(str::to_owned).collect()
}

/// Pi has no subagents of its own. Gives the extension that starts each as `command` does the parent.
fn write_subagent_tool(tree: &Tree, command: &Program, work: &WorkDir) -> Result<PathBuf> {
    let (dir, mut roles) = (work.home().join("subagents"), Map::new());
    for (name, header) in tree.subagents() {
        let persona = dir.join(format!("{name}.md"));
        files::write(&persona, header.body)?;
        let role = json!({"description": header.description, "personaFile": path_text(&persona)});
        roles.insert(name.to_owned(), role);
    }
    let args: Vec<_> = command.args.iter().map(|arg| arg.to_string_lossy()).collect();
    let config = json!({"program": path_text(&command.path), "args": args, "logs": path_text(&work.logs()), "roles": roles});
    files::write(&dir.join("subagents.json"), config.to_string())?;
    let extension = dir.join("subagents.ts");
    files::write(&extension, include_str!("subagents.ts")).map(|()| extension)
}

/// Points Pi at the gateway, and gives the model's name as Pi then knows it.
fn configure(agent_dir: &Path, endpoint: &Endpoint) -> Result<String> {
    let (api, version) = match endpoint.wire {
        Wire::Chat => ("openai-completions", "/v1"),
        Wire::Responses => ("openai-responses", "/v1"),
        Wire::Anthropic => ("anthropic-messages", ""),
        Wire::Gemini => ("google-generative-ai", "/v1"),
    };
    let mut provider =
        json!({"baseUrl": format!("{}{version}", endpoint.origin), "apiKey": endpoint.token});
    let mut model = json!({});
    add_limits(&mut model, endpoint);
    // Under a provider's own name Pi applies what it knows of the model: limits and ways of thinking.
    let is_in_catalogue = matches!(
        (endpoint.provider.as_str(), endpoint.wire),
        ("openai", Wire::Responses)
            | ("anthropic", Wire::Anthropic)
            | ("google", Wire::Gemini)
            | ("deepseek", Wire::Chat)
            | ("opencode-go", _)
    );
    let name = if is_in_catalogue {
        provider["modelOverrides"] = json!({&endpoint.id: model});
        endpoint.provider.as_str()
    } else {
        (model["id"], model["reasoning"]) = (json!(endpoint.id), json!(true));
        if endpoint.wire == Wire::Chat {
            model["compat"] = json!({"supportsDeveloperRole": false, "supportsStore": false, "maxTokensField": "max_tokens"});
        }
        (provider["api"], provider["models"]) = (json!(api), json!([model]));
        "gateway"
    };
    let models = json!({"providers": {name: provider}});
    files::write(&agent_dir.join("models.json"), models.to_string())?;

    // The gateway times out and retries by itself, so Pi must neither time out nor add pauses of its own.
    let mut settings = json!({"httpIdleTimeoutMs": 0, "retry": {"maxRetries": 10, "baseDelayMs": 10, "maxAgentDelayMs": 100}});
    if let Some(context) = endpoint.context().filter(|context| *context < 64_000) {
        settings["compaction"] =
            json!({"reserveTokens": context / 4, "keepRecentTokens": context / 4});
    }
    files::write(&agent_dir.join("settings.json"), settings.to_string())?;
    Ok(format!("{name}/{}", endpoint.id))
}
