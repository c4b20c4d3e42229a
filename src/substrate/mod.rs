//! Substrates: the agent programs that a harness runs on.

mod native;
mod pi;
mod pi_install;
mod pi_stream;

use std::path::Path;

use clap::ValueEnum;
use futures::future::LocalBoxFuture;

pub use self::pi_install::install_steps as pi_install_steps;
use crate::error::Result;
use crate::harness::{self, Surface, Tree};
use crate::model::{Effort, Endpoint, Spend};
use crate::sandbox::{Ended, Program, Sandbox};
use crate::settings::Settings;
use crate::store::scratch::WorkDir;
use crate::trajectory::{Outcome, Trajectory};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Name {
    /// The built-in agent
    #[default]
    Native,
    /// The Pi coding agent
    Pi,
}

impl Name {
    pub fn surface(self) -> &'static Surface {
        match self {
            Self::Native => &harness::NATIVE,
            Self::Pi => &pi::SURFACE,
        }
    }

    pub fn as_str(self) -> &'static str {
        self.surface().name
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::from_str(name, true).ok()
    }

    /// Finds the program, and says what it lacks if it cannot run here.
    pub fn open(self, settings: &Settings) -> Result<Box<dyn Substrate>> {
        Ok(match self {
            Self::Native => Box::new(native::Native),
            Self::Pi => Box::new(pi::Pi::find(settings)?),
        })
    }
}

/// How an agent program gets to its model.
pub enum Access<'a> {
    Gateway(&'a Endpoint),
    /// On its own, with a login that it saved. The value is `provider/model`.
    SavedLogin(&'a str),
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
}

/// What a program's stream says.
pub struct Transcript {
    pub trajectory: Trajectory,
    /// `None` if the stream stops before its last event. An error is a fault that it reports.
    pub ending: Option<Result<Outcome>>,
    pub reply: String,
    /// The output limit cut off a reply, and the program may have gone on by itself.
    pub went_past_cutoff: bool,
    /// The program's own count, which is all there is under a saved login.
    pub spend: Spend,
}

/// A program must load the given harness and nothing else, and its exit status is not trusted.
pub trait Substrate {
    fn name(&self) -> Name;

    /// The program to run in the session's workspace, and its standard input.
    fn launch(&self, session: &Session) -> Result<(Program, String)>;

    fn read(&self, ended: &Ended) -> Transcript;

    /// Whether [`Self::try_loading`] could find anything in this tree.
    fn has_load_check(&self, _tree: &Tree) -> bool {
        false
    }

    /// Has the program load a tree that is in the workspace, with no model. Gives the problems.
    fn try_loading<'a>(
        &'a self,
        _tree: &'a Tree,
        _work: &'a WorkDir,
        _sandbox: &'a Sandbox,
    ) -> LocalBoxFuture<'a, Result<Vec<String>>> {
        Box::pin(async { Ok(Vec::new()) })
    }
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
