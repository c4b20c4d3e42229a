//! DeepSeek Harness, run headless with a patch that points it at the harness alone.

mod stream;

use std::path::PathBuf;

use serde_json::{Value, json};

use super::install::Installed;
use super::{Launch, LoadCheck, Name, Session, Substrate, Transcript, check_failed, text_of};
use crate::error::{Error, Result};
use crate::harness::{Component, Plugins, Surface, Tree};
use crate::model::{Effort, Endpoint};
use crate::sandbox::{Ended, Program};
use crate::settings::Settings;
use crate::store::files;
use crate::store::hash::Key;
use crate::store::scratch::WorkDir;
use crate::text;

pub static SURFACE: Surface = Surface {
    name: "dsh",
    strict_skill_names: true,
    plugins: Plugins::Modules(".dsh/plugins"),
    ..Surface::PLAIN
};

const TOKEN_VARIABLE: &str = "GATEWAY_TOKEN";
const ROLES_FILE: &str = "SUBAGENTS.md";
/// A model call for a title, web tools, and additions to DeepSeek's own requests.
const DISABLED: [&str; 4] =
    ["session-title-llm", "tool-web", "session-log-deepseek", "plugin-package-inventory-deepseek"];
const NOT_LOADED: &str = "did not activate";

pub struct Dsh {
    installed: Installed,
    permission_mode: String,
    /// The user's own, applied last, with the hash of its contents.
    overlay: Option<(PathBuf, String)>,
}

impl Dsh {
    pub fn find(settings: &Settings) -> Result<Self> {
        let overlay = settings.path("HARNESS2_DSH_PATCH").map(|path| -> Result<_> {
            let text = files::read_text(&path)
                .map_err(|error: Error| error.about("HARNESS2_DSH_PATCH"))?;
            Ok((path, Key::of([text]).finish()))
        });
        Ok(Self {
            installed: Installed::find(Name::Dsh, settings)?,
            permission_mode: settings
                .get("HARNESS2_DSH_PERMISSION_MODE")
                .unwrap_or("danger-full-access")
                .to_owned(),
            overlay: overlay.transpose()?,
        })
    }

    fn command(
        &self,
        work: &WorkDir,
        harness: Option<&Tree>,
        mut rows: Vec<Value>,
    ) -> Result<Program> {
        let (home, workspace) = (work.home(), work.workspace());
        let instructions = harness.map_or(json!([]), |_| json!(["AGENTS.md", ROLES_FILE]));
        rows.extend([
            json!({"id": "agent-instructions", "config": {
                "maxBytes": 1 << 20, "projectRootMarkers": [], "instructionFileCandidates": instructions, "localInstructionFileCandidates": [],
            }}),
            json!({"id": "skill-filesystem", "config": {
                "includeDefaultRoots": false, "customSkillDirs": [text_of(&workspace.join(SURFACE.skills_dir))], "watch": false,
            }}),
            json!({"id": "session-persistence-jsonl", "config": {"root": text_of(&work.logs()), "compression": "none"}}),
        ]);
        rows.extend(DISABLED.map(|id| json!({"id": id, "disabled": true})));
        if let Some(tree) = harness {
            let row = |path: &str| json!({"id": format!("harness-{}", files::name_of(path.as_ref())), "name": text_of(&workspace.join(path))});
            rows.push(
                json!({"insert": tree.paths_of(Component::Plugin).map(row).collect::<Vec<_>>()}),
            );
            write_roles(tree, work)?;
        }
        let patch = home.join("patch.json");
        files::write(&patch, Value::from(rows).to_string())?;
        let overlay = self.overlay.iter().map(|(path, _)| path.clone());
        let patches =
            [patch].into_iter().chain(overlay.clone()).flat_map(|path| ["--patch".into(), path]);
        Ok((self
            .installed
            .program()
            .reading(overlay)
            .args(["--profile", "headless"])
            .args(patches)
            .args(["--json", "-"]))
        .env("DSH_HOME", text_of(&home.join(".dsh")))
        .env("DSH_AGENTS_HOME", text_of(&home.join(".agents")))
        .env("DSH_TELEMETRY_DISABLED", "1")
        .env("DSH_PERMISSION_MODE", &self.permission_mode))
    }
}

/// Its subagent tool knows no roles, so a child is told which file to take its own from.
fn write_roles(tree: &Tree, work: &WorkDir) -> Result<()> {
    let roles: String = tree
        .subagents()
        .map(|(name, header)| format!("- `sub_agents/{name}/AGENT.md`: {}\n", header.description))
        .collect();
    if roles.is_empty() {
        return Ok(());
    }
    let text = format!(
        "Roles for the `subagent` tool. To use one, start its prompt with \"Read and follow <the role's file>.\"\n\n{roles}"
    );
    files::write(&work.workspace().join(ROLES_FILE), text)
}

fn model_rows(endpoint: &Endpoint, effort: Effort) -> Vec<Value> {
    let mut choice = json!({"provider": "gateway", "model": endpoint.id});
    let mut model = json!({"id": endpoint.id, "compat": {"supportsDeveloperRole": false, "maxTokensField": "max_tokens"}});
    if effort != Effort::Off {
        (choice["reasoningEffort"], model["reasoningEfforts"]) =
            (json!(effort), json!({effort.to_string(): effort}));
    }
    for (field, limit) in
        [("contextWindow", endpoint.context_tokens), ("maxTokens", endpoint.output_tokens)]
    {
        limit.iter().for_each(|limit| model[field] = json!(limit));
    }
    let provider = json!({
        "api": "openai-completions", "baseURL": format!("{}/v1", endpoint.origin), "apiKeyEnv": TOKEN_VARIABLE,
        "models": [model], "streamIdleTimeoutMs": 86_400_000,
    });
    vec![
        json!({"id": "agent-default-model", "config": choice}),
        json!({"id": "llm-pi-ai", "config": {"providers": {"gateway": provider}}}),
    ]
}

/// Its words on the plugins that it went on without.
fn not_loaded(stderr: &str) -> Option<String> {
    let lines = stderr.split_once(NOT_LOADED)?.1.lines().map(str::trim);
    let reasons: Vec<_> = lines
        .filter(|line| !line.is_empty() && !line.starts_with("at ") && !line.contains("NO_ADAPTER"))
        .collect();
    Some(text::head(&reasons.join(" "), 1_000).to_owned())
}

impl Substrate for Dsh {
    fn name(&self) -> Name {
        Name::Dsh
    }

    fn variant(&self) -> Option<&str> {
        self.overlay.as_ref().map(|(_, hash)| hash.as_str())
    }

    fn launch(&self, session: &Session) -> Result<Launch> {
        let endpoint = session.access.gateway()?;
        let program =
            self.command(session.work, session.harness, model_rows(endpoint, session.effort))?;
        let program = Program {
            final_line: Some(r#"{"type":"final""#.to_owned()),
            ..program.env(TOKEN_VARIABLE, &endpoint.token)
        };
        Ok((program, session.prompt.to_owned()))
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

impl LoadCheck for Dsh {
    /// With a provider that does not exist, it loads everything and stops at the first request.
    fn start(&self, tree: &Tree, work: &WorkDir) -> Result<Launch> {
        let rows = vec![
            json!({"id": "agent-default-model", "config": {"provider": "none", "model": "none"}}),
        ];
        Ok((self.command(work, Some(tree), rows)?, "Nothing.".to_owned()))
    }

    fn problems(&self, tree: &Tree, ended: &Ended) -> Result<Vec<String>> {
        if let Some(why) = not_loaded(&ended.stderr) {
            return Ok(vec![format!(
                "DeepSeek Harness could not load the plugins, each of which must export `apply`: {why}"
            )]);
        }
        if !ended.stderr.contains("NO_ADAPTER") {
            return Err(check_failed("DeepSeek Harness", ended));
        }
        let listed = ended.logs.iter().find_map(|log| {
            log.split_once("<available_skills>")?.1.split("</available_skills>").next()
        });
        let dropped =
            tree.skills().filter(|(name, ..)| !listed.is_some_and(|listed| listed.contains(name)));
        Ok(dropped.map(|(_, path, _)| format!("`{path}`: DeepSeek Harness skips this skill; put its name and description in double quotes.")).collect())
    }
}
