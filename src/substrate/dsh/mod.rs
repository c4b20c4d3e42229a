//! DeepSeek Harness, run headless with a patch that points it at the harness alone.

mod stream;

use std::path::PathBuf;

use serde_json::{Value, json};

use super::descriptor::{Descriptor, LoadCheck, Models, Name, Part, Substrate, check_failed};
use super::install::{Installed, Pin, Registry};
use super::layout::ProjectLayout;
use super::session::{Launch, Session, add_limits, path_text};
use super::transcript::Transcript;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::base::store::scratch::WorkDir;
use crate::formats::harness::{Component, Plugins, Surface, Tree};
use crate::gateway::model::{Effort, Endpoint};
use crate::sandbox::{Ended, Program};

pub static DESCRIPTOR: Descriptor = Descriptor {
    surface: &SURFACE,
    aliases: &[],
    help: "DeepSeek Harness",
    note: include_str!("note.md"),
    pin: Some(&PIN),
    open,
    models: Models {
        setting: Some("HARNESS2_DSH_MODEL"),
        provider: Some("deepseek"),
        ..Models::GATEWAY_ONLY
    },
    project: ProjectLayout {
        markers: &[(50, ".dsh")],
        other_entries: &[ROLES_FILE],
        instructions: &[&["AGENTS.md", "CLAUDE.md", "AGENTS.local.md"]],
        reads_claude_md: true,
        skills: &[".agents/skills", ".dsh/skills"],
        ..ProjectLayout::PLAIN
    },
    guess_rank: Some(3),
};

static PIN: Pin = Pin {
    title: "DeepSeek Harness",
    program: "dsh",
    setting: "HARNESS2_DSH_BIN",
    registry: Registry::Pypi,
    package: "deepseek-harness-runtime-bin",
    version: "0.2.1rc2",
    node: None,
};

static SURFACE: Surface = Surface {
    name: "dsh",
    strict_skill_names: true,
    plugins: Plugins::Modules(".dsh/plugins"),
    ..Surface::PLAIN
};

const TOKEN_VARIABLE: &str = "GATEWAY_TOKEN";
const ROLES_FILE: &str = "SUBAGENTS.md";
/// Its plugins that are turned off: a model call for a title, web tools, and additions to DeepSeek's requests.
const DISABLED: [&str; 4] =
    ["session-title-llm", "tool-web", "session-log-deepseek", "plugin-package-inventory-deepseek"];

struct Dsh {
    installed: Installed,
    permission_mode: String,
    /// The user's own patch file, which is applied last, with the hash of its contents.
    overlay: Option<(PathBuf, String)>,
}

fn open(_: Part, settings: &Settings) -> Result<Box<dyn Substrate>> {
    let overlay = settings.path("HARNESS2_DSH_PATCH").map(|path| -> Result<_> {
        let text = files::read_text(&path).map_err(|error| error.about("HARNESS2_DSH_PATCH"))?;
        Ok((path, Key::of([text]).finish()))
    });
    let installed = Installed::find(&PIN, SURFACE.name, settings)?;
    let mode = settings.get("HARNESS2_DSH_PERMISSION_MODE").unwrap_or("danger-full-access");
    Ok(Box::new(Dsh { installed, permission_mode: mode.to_owned(), overlay: overlay.transpose()? }))
}

impl Dsh {
    fn command(&self, work: &WorkDir, tree: Option<&Tree>, model: &[Value]) -> Result<Program> {
        let mut rows = model.to_vec();
        let (home, workspace) = (work.home(), work.workspace());
        let instructions =
            tree.map(|tree| [tree.surface.always_on, &[ROLES_FILE]].concat()).unwrap_or_default();
        let skills = tree.map_or(&SURFACE, |tree| tree.surface).skill_folders();
        let skills = Vec::from_iter(skills.iter().map(|dir| path_text(&workspace.join(dir))));
        rows.extend([
            json!({"id": "agent-instructions", "config": {
                "maxBytes": 1 << 20, "projectRootMarkers": [], "instructionFileCandidates": instructions, "localInstructionFileCandidates": [],
            }}),
            json!({"id": "skill-filesystem", "config": {
                "includeDefaultRoots": false, "customSkillDirs": skills, "watch": false,
            }}),
            json!({"id": "session-persistence-jsonl", "config": {"root": path_text(&work.logs()), "compression": "none"}}),
        ]);
        rows.extend(DISABLED.map(|id| json!({"id": id, "disabled": true})));
        if let Some(tree) = tree {
            let row = |path: &str| json!({"id": format!("harness-{}", files::name_of(path.as_ref())), "name": path_text(&workspace.join(path))});
            let plugins: Vec<_> = tree.paths_of(Component::Plugin).map(row).collect();
            rows.push(json!({"insert": plugins}));
            write_roles(tree, work)?;
        }
        let patch = home.join("patch.json");
        files::write(&patch, Value::from(rows).to_string())?;
        let overlay = self.overlay.iter().map(|(path, _)| path.clone());
        let patches =
            [patch].into_iter().chain(overlay.clone()).flat_map(|path| ["--patch".into(), path]);
        let program = self.installed.program().reading(overlay).args(["--profile", "headless"]);
        Ok(program
            .args(patches)
            .args(["--json", "-"])
            .env("DSH_HOME", path_text(&home.join(".dsh")))
            .env("DSH_AGENTS_HOME", path_text(&home.join(".agents")))
            .env("DSH_TELEMETRY_DISABLED", "1")
            .env("DSH_PERMISSION_MODE", &self.permission_mode))
    }
}

/// Lists the subagents. The program's subagent tool knows no roles, so a child is told to read its file.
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
        choice["reasoningEffort"] = json!(effort);
        model["reasoningEfforts"] = json!({effort.to_string(): effort});
    }
    add_limits(&mut model, endpoint);
    let provider = json!({
        "api": "openai-completions", "baseURL": format!("{}/v1", endpoint.origin), "apiKeyEnv": TOKEN_VARIABLE,
        "models": [model], "streamIdleTimeoutMs": 86_400_000,
    });
    vec![
        json!({"id": "agent-default-model", "config": choice}),
        json!({"id": "llm-pi-ai", "config": {"providers": {"gateway": provider}}}),
    ]
}

impl Substrate for Dsh {
    fn name(&self) -> Name {
        Name(&DESCRIPTOR)
    }

    fn version(&self) -> &str {
        &self.installed.version
    }

    fn variant(&self) -> Option<&str> {
        self.overlay.as_ref().map(|(_, hash)| hash.as_str())
    }

    fn launch(&self, session: &Session) -> Result<Launch> {
        let endpoint = session.access.gateway()?;
        let rows = model_rows(endpoint, session.effort);
        let mut program = self
            .command(session.work, session.harness, &rows)?
            .env(TOKEN_VARIABLE, &endpoint.token);
        program.final_line = Some(r#"{"type":"final""#.to_owned());
        Ok((program, session.prompt.to_owned()))
    }

    fn read(&self, ended: &Ended) -> Transcript {
        stream::read(ended, &self.installed.version)
    }

    fn load_check(&self, tree: &Tree) -> Option<&dyn LoadCheck> {
        tree.components()
            .any(|(kind, ..)| matches!(kind, Component::Skill(_) | Component::Plugin))
            .then_some(self)
    }
}

impl LoadCheck for Dsh {
    /// With a provider that does not exist, the program loads everything and stops at the first request.
    fn start(&self, tree: &Tree, work: &WorkDir) -> Result<Launch> {
        let no_model = json!({"provider": "none", "model": "none"});
        let rows = [json!({"id": "agent-default-model", "config": no_model})];
        Ok((self.command(work, Some(tree), &rows)?, "Nothing.".to_owned()))
    }

    fn problems(&self, tree: &Tree, ended: &Ended) -> Result<Vec<String>> {
        if let Some(why) = stream::not_loaded(&ended.stderr) {
            let problem =
                "DeepSeek Harness could not load the plugins, each of which must export `apply`";
            return Ok(vec![format!("{problem}: {why}")]);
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
