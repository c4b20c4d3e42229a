//! What an agent program states about itself, and what it must be able to do.

use super::install::Pin;
use super::layout::ProjectLayout;
use super::session::{Launch, Session};
use super::transcript::Transcript;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::scratch::WorkDir;
use crate::base::text;
use crate::formats::harness::{Surface, Tree};
use crate::gateway::model::Model;
use crate::sandbox::{Ended, Program};

pub struct Descriptor {
    /// Its `name` is the program's name in flags and records.
    pub surface: &'static Surface,
    pub aliases: &'static [&'static str],
    /// The program's line in `--help`.
    pub help: &'static str,
    /// The template that tells the improver of the program's plugins and tools.
    pub note: &'static str,
    /// The package that `setup` installs.
    pub pin: Option<&'static Pin>,
    pub open: fn(Part, &Settings) -> Result<Box<dyn Substrate>>,
    pub models: Models,
    pub project: ProjectLayout,
    /// Breaks a tie in guessing which program a harness is for: the highest wins. `None` is never guessed.
    pub guess_rank: Option<u8>,
}

/// How a program's model is named and reached.
pub struct Models {
    /// The setting that names the solver's model on this program alone.
    pub setting: Option<&'static str>,
    /// The provider that a bare model id and a saved login belong to. Without one, a login may be for any.
    pub provider: Option<&'static str>,
    /// Gives the model at an endpoint that the user has set for this program alone.
    pub at_own_endpoint: fn(&str, &Settings) -> Option<Result<Model>>,
    /// The settings, any of which points to a saved login.
    pub login_settings: &'static [&'static str],
    pub login_warning: fn(&Settings) -> Option<String>,
    /// Whether the program is known to offer its model tools.
    pub is_given_tools: bool,
}

impl Models {
    pub const GATEWAY_ONLY: Self = Self {
        setting: None,
        provider: None,
        at_own_endpoint: |_, _| None,
        login_settings: &[],
        login_warning: |_| None,
        is_given_tools: true,
    };
}

/// One of the agent programs.
#[derive(Clone, Copy)]
pub struct Name(pub(super) &'static Descriptor);

impl Name {
    pub fn descriptor(self) -> &'static Descriptor {
        self.0
    }

    pub fn surface(self) -> &'static Surface {
        self.0.surface
    }

    pub fn as_str(self) -> &'static str {
        self.0.surface.name
    }

    /// Finds the program, and says what it lacks if it cannot run here.
    pub fn open(self, part: Part, settings: &Settings) -> Result<Box<dyn Substrate>> {
        (self.0.open)(part, settings)
    }

    pub fn model_setting(self) -> Option<&'static str> {
        self.0.models.setting
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Name {}

impl std::fmt::Debug for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// What an agent program is run for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Solver,
    Improver,
}

/// A program that was found. It must load the given harness and nothing else, and its exit status is not trusted.
pub trait Substrate {
    fn name(&self) -> Name;

    /// Stored work of another version is not reused.
    fn version(&self) -> &str;

    /// A hash of whatever, beside its name, decides how the program works.
    fn variant(&self) -> Option<&str> {
        None
    }

    /// A folder name that the program takes for its own settings wherever it lies, and will not edit.
    fn reserved_folder(&self) -> Option<&'static str> {
        None
    }

    /// Prepares the session's folders. The program will run in its workspace.
    fn launch(&self, session: &Session) -> Result<Launch>;

    /// The command that continues the conversation of `launched`, if this program takes reminders.
    fn resume(&self, _launched: &Program) -> Option<Program> {
        None
    }

    fn read(&self, ended: &Ended) -> Transcript;

    /// A check, which needs no model, that the program loads this tree. `None` if there is nothing to check.
    fn load_check(&self, _tree: &Tree) -> Option<&dyn LoadCheck> {
        None
    }
}

pub trait LoadCheck {
    /// Prepares the check of `tree`, which is already in the workspace.
    fn start(&self, tree: &Tree, work: &WorkDir) -> Result<Launch>;

    /// Each problem says how to mend the tree. An error means that the check itself failed.
    fn problems(&self, tree: &Tree, ended: &Ended) -> Result<Vec<String>>;
}

/// The error of a load check that never got as far as the tree.
pub fn check_failed(title: &str, ended: &Ended) -> Error {
    let stderr = text::one_line(text::tail(&ended.stderr, 500));
    Error::transient(format!("{title} {} while loading a harness: {stderr}", ended.exit))
}
