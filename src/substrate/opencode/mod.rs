//! OpenCode. It loads an imported harness from the workspace. Any other is rendered into a config folder for each job.

mod stream;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::descriptor::{Descriptor, LoadCheck, Models, Name, Part, Substrate, check_failed};
use super::install::{Installed, Pin, Registry};
use super::layout::{ConfigFile, ProjectLayout};
use super::session::input_kinds;
use super::session::{Launch, Session, path_text};
use super::transcript::{Transcript, events};
use crate::base::error::{Error, Result};
use crate::base::json::{items, string};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::scratch::WorkDir;
use crate::base::text;
use crate::formats::harness::{Component, Plugins, Surface, Tree, front_matter};
use crate::gateway::model::{Effort, Endpoint};
use crate::sandbox::{Ended, Exit, Program};

pub static DESCRIPTOR: Descriptor = Descriptor {
    surface: &SURFACE,
    aliases: &["opencode"],
    help: "OpenCode",
    note: include_str!("note.md"),
    pin: Some(&PIN),
    open,
    models: Models::GATEWAY_ONLY,
    project: ProjectLayout {
        markers: &[(20, ".opencode"), (20, "opencode.json"), (20, "opencode.jsonc")],
        config_files: &[
            ConfigFile { path: "opencode.json", keys: HARNESS_SETTINGS },
            ConfigFile { path: "opencode.jsonc", keys: HARNESS_SETTINGS },
            ConfigFile { path: ".opencode/opencode.json", keys: HARNESS_SETTINGS },
            ConfigFile { path: ".opencode/opencode.jsonc", keys: HARNESS_SETTINGS },
        ],
        instructions: &[&["AGENTS.md"], &["CLAUDE.md"], &["CONTEXT.md"]],
        reads_claude_md: true,
        skills: &[".opencode/skills", ".opencode/skill", ".claude/skills", ".agents/skills"],
        subagents: &[".opencode/agent", ".opencode/agents"],
        has_markdown_subagents: true,
        subagent_file: |subagent| subagent.as_markdown("mode", "subagent"),
        plugins: &[".opencode/plugin", ".opencode/plugins"],
        extras: &[".opencode/command", ".opencode/commands", ".opencode/mode", ".opencode/modes"],
        ..ProjectLayout::PLAIN
    },
    guess_rank: Some(1),
};

const HARNESS_SETTINGS: &[&str] =
    &["instructions", "agent", "default_agent", "mode", "command", "skills.paths"];

static PIN: Pin = Pin {
    title: "OpenCode",
    program: "opencode",
    setting: "HARNESS2_OPENCODE_BIN",
    registry: Registry::NpmWithScripts,
    package: "opencode-ai",
    version: "1.19.5",
    node: None,
};

static SURFACE: Surface = Surface {
    name: "oc",
    always_on: &[
        "systemprompt.md",
        "guardrails.md",
        "LongTermMEMORY.md",
        "tool_descriptions/tool_guidance.md",
    ],
    always_on_cap: 24_000,
    cue_file: "guardrails.md",
    skills_dir: "skills",
    plugins: Plugins::Modules("plugin"),
    ..Surface::PLAIN
};

/// The features that would load something from outside the harness, or reach for the network.
const DISABLED: [&str; 4] = ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"];
/// The features by which OpenCode finds a project's own harness.
const DISCOVERY: [&str; 3] = ["PROJECT_CONFIG", "CLAUDE_CODE", "EXTERNAL_SKILLS"];
const USUAL_CONTEXT: u32 = 128_000;
const USUAL_OUTPUT: u32 = 32_000;

struct OpenCode {
    installed: Installed,
}

fn open(_: Part, settings: &Settings) -> Result<Box<dyn Substrate>> {
    let installed = Installed::find(&PIN, SURFACE.name, settings)?;
    if settings.find_program("rg").is_none() {
        return Err(Error::fatal("OpenCode needs ripgrep, and there is no `rg` on the PATH")
            .hint("install your system's package `ripgrep`"));
    }
    Ok(Box::new(OpenCode { installed }))
}

/// Writes the tree into `dir` in OpenCode's own layout, and gives the file of always-on text.
fn render(tree: &Tree, dir: &Path) -> Result<PathBuf> {
    let mut always_on = tree.always_on().trim().to_owned();
    for (component, path, text) in tree.components() {
        // Headers are written anew, since OpenCode drops a skill without a name and stops at an agent's bad mode.
        let write_with = |path: &str, line: &str| {
            let text = front_matter::parse(text).map_or(text.to_owned(), |header| {
                let description = json!(header.description);
                format!("---\n{line}\ndescription: {description}\n---\n{}\n", header.body)
            });
            files::write(&dir.join(path), text)
        };
        match component {
            Component::Skill(name) => write_with(path, &format!("name: {}", json!(name)))?,
            Component::Subagent(name) => write_with(&format!("agent/{name}.md"), "mode: subagent")?,
            Component::SkillScript | Component::Plugin => files::write(&dir.join(path), text)?,
            Component::Script => always_on += &format!("\n- There is a script `{path}`."),
            Component::AlwaysOn | Component::Guardrails | Component::Scoped | Component::Note => {}
        }
    }
    for (path, content) in tree.carried() {
        if ["skills/", "plugin/", "agent/"].iter().any(|folder| path.starts_with(folder)) {
            files::write_runnable(&dir.join(path), content)?;
        }
    }
    files::write(&dir.join("instructions.md"), always_on).map(|()| dir.join("instructions.md"))
}

/// A job has one model, so each agent that names another is given that one.
fn agents_with_own_model(tree: &Tree) -> Vec<String> {
    let in_files = tree.components().filter_map(|(component, _, text)| match component {
        Component::Subagent(name) => front_matter::field(text, "model").map(|_| name.to_owned()),
        _ => None,
    });
    let is_config =
        |path: &str| DESCRIPTOR.project.config_files.iter().any(|file| file.path == path);
    let configs = tree.carried().filter(|(path, _)| is_config(path));
    let configs = configs.filter_map(|(_, content)| serde_json::from_slice::<Value>(content).ok());
    let agents = configs.filter_map(|config| config["agent"].as_object().cloned()).flatten();
    in_files
        .chain(agents.filter(|(_, agent)| agent["model"].is_string()).map(|(name, _)| name))
        .collect()
}

fn provider(endpoint: &Endpoint, effort: Effort) -> Value {
    let context = endpoint.context().unwrap_or(USUAL_CONTEXT);
    let output = endpoint.longest_reply().unwrap_or(USUAL_OUTPUT.min(context / 4));
    let options =
        if effort == Effort::Off { json!({}) } else { json!({"reasoningEffort": effort}) };
    let mut model = json!({"limit": {"context": context, "output": output}, "options": options});
    if let Some(kinds) = input_kinds(endpoint) {
        model["modalities"] = json!({"input": kinds, "output": ["text"]});
    }
    json!({
        "npm": "@ai-sdk/openai-compatible",
        // The gateway enforces the time limits.
        "options": {"baseURL": format!("{}/v1", endpoint.origin), "apiKey": endpoint.token, "timeout": false},
        "models": {&endpoint.id: model},
    })
}

impl Substrate for OpenCode {
    fn name(&self) -> Name {
        Name(&DESCRIPTOR)
    }

    fn version(&self) -> &str {
        &self.installed.version
    }

    fn launch(&self, session: &Session) -> Result<Launch> {
        let (endpoint, work) = (session.access.gateway()?, session.work);
        let dir = work.home().join("harness");
        files::write(&dir.join("plugin/harness2.recorder.ts"), include_str!("recorder.ts"))?;
        let imported = session.harness.filter(|tree| tree.surface.imported.is_some());
        let rendered = session.harness.filter(|_| imported.is_none());
        let instructions = rendered.map(|tree| render(tree, &dir)).transpose()?;
        let mut config = json!({
            "provider": {"gateway": provider(endpoint, session.effort)},
            "instructions": Vec::from_iter(instructions.as_deref().map(path_text)),
            "share": "disabled", "snapshot": false, "lsp": false, "formatter": false,
        });
        let model = format!("gateway/{}", endpoint.id);
        if let Some(steps) = session.agent_limits.steps {
            config["agent"]["build"]["steps"] = json!(steps);
        }
        if let Some(tree) = imported {
            // OpenCode looks for a project's files in each folder up to one that has a `.git`.
            files::create_dir(&work.path().join(".git"))?;
            for name in agents_with_own_model(tree) {
                config["agent"][name]["model"] = json!(model);
            }
        }
        if session.agent_limits.core_tools_only {
            let others = ["task", "webfetch", "websearch", "codesearch", "todowrite", "question"];
            config["permission"] = others.into_iter().map(|tool| (tool, "deny")).collect();
        }
        let flags = ["run", "--format", "json", "--auto", "--title", "job"];
        let mut program = (self.installed.program().args(flags))
            .args(["-m", &model, "--dir", &path_text(&work.workspace())])
            .env("OPENCODE_CONFIG_CONTENT", config.to_string())
            .env("OPENCODE_CONFIG_DIR", path_text(&dir))
            .env("HARNESS2_LOGS", path_text(&work.logs()))
            // Otherwise OpenCode waits for a package that it wants to install in each config folder.
            .env("npm_config_offline", "true");
        program.needs_ripgrep = true;
        for name in DISABLED.iter().chain(DISCOVERY.iter().filter(|_| imported.is_none())) {
            program = program.env(&format!("OPENCODE_DISABLE_{name}"), "1");
        }
        if let Some(tokens) = endpoint.output_tokens {
            program = program.env("OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX", tokens.to_string());
        }
        Ok((program, session.prompt.to_owned()))
    }

    fn resume(&self, launched: &Program) -> Option<Program> {
        Some(launched.clone().arg("--continue"))
    }

    fn read(&self, ended: &Ended) -> Transcript {
        stream::read(ended, &self.installed.version)
    }

    fn load_check(&self, tree: &Tree) -> Option<&dyn LoadCheck> {
        tree.paths_of(Component::Plugin).next().map(|_| self as &dyn LoadCheck)
    }
}

impl LoadCheck for OpenCode {
    /// With `BUN_BE_BUN` set, OpenCode acts as Bun, the JavaScript runtime that it is built on.
    fn start(&self, tree: &Tree, work: &WorkDir) -> Result<Launch> {
        let script = work.home().join("try_plugins.ts");
        files::write(&script, include_str!("try_plugins.ts"))?;
        let program =
            self.installed.program().env("BUN_BE_BUN", "1").arg("--no-install").arg(script);
        Ok((program.args(tree.paths_of(Component::Plugin)), String::new()))
    }

    fn problems(&self, _tree: &Tree, ended: &Ended) -> Result<Vec<String>> {
        let reports = events::<Value>(&ended.stdout).filter(|event| event["problems"].is_array());
        if let Some(report) = reports.last() {
            let problems = items(&report["problems"]).map(string);
            return Ok(problems.map(|problem| text::head(problem, 1_000).to_owned()).collect());
        }
        let stderr = text::tail(ended.stderr.trim(), 500);
        match &ended.exit {
            Exit::NotStarted(_) => Err(check_failed("OpenCode", ended)),
            exit => Ok(vec![format!("OpenCode {exit} while it loaded the plugins: {stderr}")]),
        }
    }
}
