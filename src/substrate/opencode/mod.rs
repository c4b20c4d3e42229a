//! OpenCode. Its tree is not its own layout, and is rendered into a config folder for each job.

mod stream;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::install::Installed;
use super::{
    Launch, LoadCheck, Name, Session, Substrate, Transcript, check_failed, events, text_of,
};
use crate::error::{Error, Result};
use crate::harness::{Component, Plugins, Surface, Tree, front_matter};
use crate::json::{items, string};
use crate::model::{Effort, Endpoint};
use crate::sandbox::{Ended, Program};
use crate::settings::Settings;
use crate::store::files;
use crate::store::scratch::WorkDir;
use crate::text;

pub static SURFACE: Surface = Surface {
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

/// Each would load something from outside the harness, or reach for the network.
const DISABLED: [&str; 7] = [
    "PROJECT_CONFIG",
    "AUTOUPDATE",
    "MODELS_FETCH",
    "LSP_DOWNLOAD",
    "DEFAULT_PLUGINS",
    "CLAUDE_CODE",
    "EXTERNAL_SKILLS",
];
const USUAL_CONTEXT: u32 = 128_000;
const USUAL_OUTPUT: u32 = 32_000;

pub struct OpenCode {
    installed: Installed,
}

impl OpenCode {
    pub fn find(settings: &Settings) -> Result<Self> {
        let installed = Installed::find(Name::Oc, settings)?;
        if settings.find_program("rg").is_none() {
            return Err(Error::fatal("OpenCode needs ripgrep, and there is no `rg` on the PATH")
                .hint("install your system's package `ripgrep`"));
        }
        Ok(Self { installed })
    }
}

/// Gives the file of always-on text.
fn render(tree: &Tree, dir: &Path) -> Result<PathBuf> {
    let mut always_on = tree.always_on().trim().to_owned();
    for (component, path, text) in tree.components() {
        // Written anew, since OpenCode drops a skill without a name and stops at an agent's bad mode.
        let with_header = |line: String| {
            front_matter::parse(text).map_or(text.to_owned(), |header| {
                format!(
                    "---\n{line}\ndescription: {}\n---\n{}\n",
                    json!(header.description),
                    header.body
                )
            })
        };
        match component {
            Component::Skill(name) => {
                files::write(&dir.join(path), with_header(format!("name: {}", json!(name))))?
            }
            Component::Subagent(name) => files::write(
                &dir.join(format!("agent/{name}.md")),
                with_header("mode: subagent".to_owned()),
            )?,
            Component::SkillScript | Component::Plugin => files::write(&dir.join(path), text)?,
            Component::Script => always_on += &format!("\n- There is a script `{path}`."),
            Component::AlwaysOn | Component::Guardrails => {}
        }
    }
    for (path, content) in tree.carried() {
        let is_loaded =
            ["skills/", "plugin/", "agent/"].iter().any(|folder| path.starts_with(folder));
        is_loaded.then(|| files::write_runnable(&dir.join(path), content)).transpose()?;
    }
    files::write(&dir.join("instructions.md"), always_on).map(|()| dir.join("instructions.md"))
}

fn provider(endpoint: &Endpoint, effort: Effort) -> Value {
    let context = endpoint.context_tokens.unwrap_or(USUAL_CONTEXT);
    let output = endpoint.output_tokens.unwrap_or(USUAL_OUTPUT.min(context / 4));
    let options =
        if effort == Effort::Off { json!({}) } else { json!({"reasoningEffort": effort}) };
    json!({
        "npm": "@ai-sdk/openai-compatible",
        // The gateway does the waiting.
        "options": {"baseURL": format!("{}/v1", endpoint.origin), "apiKey": endpoint.token, "timeout": false},
        "models": {&endpoint.id: {"limit": {"context": context, "output": output}, "options": options}},
    })
}

impl Substrate for OpenCode {
    fn name(&self) -> Name {
        Name::Oc
    }

    fn launch(&self, session: &Session) -> Result<Launch> {
        let (endpoint, work) = (session.access.gateway()?, session.work);
        let dir = work.home().join("harness");
        files::write(&dir.join("plugin/harness2.recorder.ts"), include_str!("recorder.ts"))?;
        let instructions = session.harness.map(|tree| render(tree, &dir)).transpose()?;
        let mut config = json!({
            "provider": {"gateway": provider(endpoint, session.effort)},
            "instructions": Vec::from_iter(instructions.as_deref().map(text_of)),
            "share": "disabled", "snapshot": false, "lsp": false, "formatter": false,
        });
        if let Some(steps) = session.conduct.steps {
            config["agent"] = json!({"build": {"steps": steps}});
        }
        if session.conduct.core_tools_only {
            let others = ["task", "webfetch", "websearch", "codesearch", "todowrite", "question"];
            config["permission"] = others.into_iter().map(|tool| (tool, "deny")).collect();
        }
        let mut program = (self
            .installed
            .program()
            .args(["run", "--format", "json", "--auto", "--title", "job"]))
        .args(["-m", &format!("gateway/{}", endpoint.id), "--dir", &text_of(&work.workspace())])
        .env("OPENCODE_CONFIG_CONTENT", config.to_string())
        .env("OPENCODE_CONFIG_DIR", text_of(&dir))
        .env("HARNESS2_LOGS", text_of(&work.logs()))
        // Or it waits for a package that it wants to install in each config folder.
        .env("npm_config_offline", "true");
        program.needs_ripgrep = true;
        program
            .env
            .extend(DISABLED.map(|name| (format!("OPENCODE_DISABLE_{name}"), "1".to_owned())));
        program.env.extend(endpoint.output_tokens.map(|tokens| {
            ("OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX".to_owned(), tokens.to_string())
        }));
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
    /// With this variable the program is the JavaScript runtime that it is built on.
    fn start(&self, tree: &Tree, work: &WorkDir) -> Result<Launch> {
        let script = work.home().join("try_plugins.ts");
        files::write(&script, include_str!("try_plugins.ts"))?;
        let program =
            self.installed.program().env("BUN_BE_BUN", "1").arg("--no-install").arg(script);
        Ok((program.args(tree.paths_of(Component::Plugin)), String::new()))
    }

    fn problems(&self, _tree: &Tree, ended: &Ended) -> Result<Vec<String>> {
        let report =
            events::<Value>(&ended.stdout).filter(|event| event["problems"].is_array()).last();
        match (report, &ended.exit) {
            (Some(report), _) => Ok(items(&report["problems"])
                .map(|problem| text::head(string(problem), 1_000).to_owned())
                .collect()),
            (None, crate::sandbox::Exit::NotStarted(_)) => Err(check_failed("OpenCode", ended)),
            (None, exit) => Ok(vec![format!(
                "OpenCode {exit} while it loaded the plugins: {}",
                text::tail(ended.stderr.trim(), 500)
            )]),
        }
    }
}
