//! The file that the user names: a plan, or requirements with their draft beside them.

use std::path::{Path, PathBuf};

use super::plan::Plan;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::base::store::users_file;
use crate::base::text;
use crate::formats::document;
use crate::formats::harness::Tree;

const MARKDOWN: [&str; 2] = ["md", "markdown"];
const DRAFTED_FROM: &str = "# Drafted by a model from requirements with the fingerprint ";

pub struct Source<'a> {
    given: PathBuf,
    pub text: String,
    /// The plan's file, which may have yet to be drafted.
    pub path: PathBuf,
    settings: &'a Settings,
}

impl<'a> Source<'a> {
    pub fn open(given: &Path, settings: &'a Settings) -> Result<Self> {
        let given = settings.expand(given);
        let text = files::read_text(&given)?;
        if text.trim().is_empty() {
            return Err(Error::fatal(format!("`{}` is empty", settings.show(&given))));
        }
        let is_markdown = MARKDOWN.contains(&document::extension(&given).as_str());
        let path = if is_markdown { given.with_extension("plan.yaml") } else { given.clone() };
        Ok(Self { given, text, path, settings })
    }

    /// The files of the plan and of its requirements.
    pub fn files(&self) -> Vec<PathBuf> {
        let endings = MARKDOWN.iter().filter(|_| self.text.starts_with(DRAFTED_FROM));
        let requirements =
            endings.map(|ending| self.given.with_extension("").with_extension(ending));
        requirements.chain([self.given.clone(), self.path.clone()]).collect()
    }

    fn heading(&self) -> String {
        format!("{DRAFTED_FROM}{}.", Key::of([self.text.trim()]).finish())
    }

    pub fn keep_draft(&self, yaml: &str) -> Result<()> {
        users_file::replace(
            &self.path,
            format!("{}\n{}\n", self.heading(), yaml.trim_end()).as_bytes(),
        )
    }

    pub fn plan(&self, harness: &Tree) -> Result<Plan> {
        let (yaml, shown) = (files::read_text(&self.path)?, self.settings.show(&self.path));
        let is_draft = self.given != self.path && yaml.starts_with(DRAFTED_FROM);
        if is_draft && !yaml.starts_with(&self.heading()) {
            let given = self.settings.show(&self.given);
            let message = format!("`{given}` has changed since `{shown}` was drafted from it");
            let command = format!("harness2 work {}", text::shell_word(&shown));
            let hint = format!("delete `{shown}` for a new draft, or go on with `{command}`");
            return Err(Error::fatal(message).hint(hint));
        }
        Plan::parse(&yaml, harness).map_err(|problem| Error::fatal(problem).about(shown))
    }

    /// The name of the plan's records. It survives drafting, and moving the project with its runs.
    pub fn name(&self, folder: &Path) -> String {
        let runs = files::resolve(&self.settings.runs_dir());
        let places =
            [&files::resolve(&self.path), folder].map(|place| files::relative(place, &runs));
        let key = Key::of(places.iter().map(|place| place.as_os_str().as_encoded_bytes())).finish();
        let name = files::name_of(&self.path).replace(char::is_whitespace, "-");
        format!("{}-{}", text::head(name.split('.').next().unwrap_or_default(), 40), &key[..6])
    }
}
