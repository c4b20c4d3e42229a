//! Substrates: the agent programs that a harness runs on.

mod claude;
mod codex;
mod command;
mod dsh;
pub mod install;
mod native;
mod opencode;
mod pi;
mod transcript;

use std::path::Path;

use clap::ValueEnum;

pub use self::transcript::Transcript;
use crate::agent::Web;
use crate::error::{Error, Result};
use crate::harness::{self, Surface, Tree};
use crate::model::{Effort, Endpoint};
use crate::sandbox::{Ended, Program};
use crate::settings::Settings;
use crate::store::scratch::WorkDir;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Name {
    /// The built-in agent
    #[default]
    Native,
    /// The Pi coding agent
    Pi,
    /// DeepSeek Harness
    Dsh,
    /// OpenCode
    #[value(alias = "opencode")]
    Oc,
    /// Codex
    #[value(alias = "codex")]
    Cx,
    /// Claude Code
    #[value(aliases = ["claude", "claude_cli"])]
    Cc,
    /// Your own agent, as HARNESS2_CMD starts it
    Cmd,
}

/// What an agent program is there for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Solver,
    Improver,
}

impl std::str::FromStr for Name {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::parse(name).ok_or("use native, pi, dsh, oc, cx, cc or cmd")
    }
}

impl Name {
    pub fn surface(self) -> &'static Surface {
        match self {
            Self::Native => &harness::NATIVE,
            Self::Pi => &pi::SURFACE,
            Self::Dsh => &dsh::SURFACE,
            Self::Oc => &opencode::SURFACE,
            Self::Cx => &codex::SURFACE,
            Self::Cc => &claude::SURFACE,
            Self::Cmd => &command::SURFACE,
        }
    }

    pub fn as_str(self) -> &'static str {
        self.surface().name
    }

    pub fn parse(name: &str) -> Option<Self> {
        ValueEnum::from_str(name, true).ok()
    }

    /// Finds the program, and says what it lacks if it cannot run here.
    pub fn open(self, part: Part, settings: &Settings) -> Result<Box<dyn Substrate>> {
        Ok(match self {
            Self::Native => Box::new(native::Native),
            Self::Pi => Box::new(pi::Pi::find(settings)?),
            Self::Dsh => Box::new(dsh::Dsh::find(settings)?),
            Self::Oc => Box::new(opencode::OpenCode::find(settings)?),
            Self::Cx => Box::new(codex::Codex::find(settings)?),
            Self::Cc => Box::new(claude::Claude::find(settings)?),
            Self::Cmd => Box::new(command::Command::find(part, settings)?),
        })
    }

    /// The setting that names the solver's model on this program alone.
    pub fn model_setting(self) -> Option<&'static str> {
        match self {
            Self::Pi => Some("HARNESS2_PI_MODEL"),
            Self::Dsh => Some("HARNESS2_DSH_MODEL"),
            Self::Cx => Some("HARNESS2_CODEX_MODEL"),
            Self::Native | Self::Oc | Self::Cc | Self::Cmd => None,
        }
    }

    /// The provider that a bare model id belongs to.
    pub fn own_provider(self) -> Option<&'static str> {
        match self {
            Self::Dsh => Some("deepseek"),
            Self::Cx => Some("openai"),
            Self::Cc => Some("anthropic"),
            Self::Native | Self::Pi | Self::Oc | Self::Cmd => None,
        }
    }

    /// Whether the user has pointed us to a login of this program's.
    pub fn has_login(self, settings: &Settings) -> bool {
        let names: &[&str] = match self {
            Self::Pi => &["HARNESS2_PI_AGENT_DIR"],
            Self::Cx => &[codex::LOGIN_SETTING],
            Self::Cc => &claude::LOGIN_SETTINGS,
            Self::Native | Self::Dsh | Self::Oc | Self::Cmd => &[],
        };
        names.iter().any(|name| settings.get(name).is_some())
    }
}

/// How an agent program gets to its model.
pub enum Access<'a> {
    Gateway(&'a Endpoint),
    /// On its own, with a login that it saved. The value is the model's name.
    SavedLogin(&'a str),
}

impl Access<'_> {
    fn gateway(&self) -> Result<&Endpoint> {
        match self {
            Self::Gateway(endpoint) => Ok(endpoint),
            Self::SavedLogin(_) => Err(Error::fatal("this agent program cannot use a saved login")),
        }
    }

    /// The model's name without its provider.
    fn model_id(&self) -> &str {
        match self {
            Self::Gateway(endpoint) => &endpoint.id,
            Self::SavedLogin(name) => name.split_once('/').map_or(name, |(_, id)| id),
        }
    }
}

/// The terms on which a benchmark runs an agent. All but the last are for OpenCode alone.
#[derive(Clone, Copy, Default)]
pub struct Conduct {
    /// A shell, the file tools and skills.
    pub core_tools_only: bool,
    pub steps: Option<u32>,
    /// How often an agent that has stopped is asked to finish.
    pub reminders: usize,
    /// The built-in agent gets its web tools.
    pub uses_web: bool,
}

/// One run of an agent program.
pub struct Session<'a> {
    pub work: &'a WorkDir,
    pub prompt: &'a str,
    /// Already written to the workspace. The improver runs without one.
    pub harness: Option<&'a Tree>,
    pub access: Access<'a>,
    pub effort: Effort,
    /// A reply cut off by the output limit should end the session, where the program allows that.
    pub stop_at_cutoff: bool,
    pub conduct: Conduct,
    pub web: Web,
}

/// A program and its standard input.
pub type Launch = (Program, String);

/// A program must load the given harness and nothing else, and its exit status is not trusted.
pub trait Substrate {
    fn name(&self) -> Name;

    /// What else than its name decides how it works.
    fn variant(&self) -> Option<&str> {
        None
    }

    /// A folder name that the program takes for its own settings wherever it lies, and will not edit.
    fn reserved_folder(&self) -> Option<&'static str> {
        None
    }

    /// Prepares the session's folders. The program will run in its workspace.
    fn launch(&self, session: &Session) -> Result<Launch>;

    /// What goes on with the conversation that `launched` had, if this program takes reminders.
    fn resume(&self, _launched: &Program) -> Option<Program> {
        None
    }

    fn read(&self, ended: &Ended) -> Transcript;

    /// How the program can show, with no model, that it loads this tree. `None` if it would find nothing.
    fn load_check(&self, _tree: &Tree) -> Option<&dyn LoadCheck> {
        None
    }
}

pub trait LoadCheck {
    /// The tree is in the workspace.
    fn start(&self, tree: &Tree, work: &WorkDir) -> Result<Launch>;

    /// Each says how to mend the tree. An error means that the check itself failed.
    fn problems(&self, tree: &Tree, ended: &Ended) -> Result<Vec<String>>;
}

/// The JSON objects of a stream. Other lines, such as half a last one, are skipped.
fn events<T: serde::de::DeserializeOwned>(stream: &str) -> impl Iterator<Item = T> {
    stream
        .split('\n')
        .filter(|line| line.starts_with('{'))
        .filter_map(|line| serde_json::from_str(line).ok())
}

fn text_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// For a check that never got as far as the tree.
fn check_failed(title: &str, ended: &Ended) -> Error {
    let last_words = crate::text::one_line(crate::text::tail(&ended.stderr, 500));
    Error::transient(format!("{title} {} while loading a harness: {last_words}", ended.exit))
}
