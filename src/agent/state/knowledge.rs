//! Notes that the agent keeps about one project, from one conversation to the next.

use std::path::PathBuf;

use itertools::Itertools;

use crate::agent::edit::Edit;
use crate::agent::toolset::Output;
use crate::base::store::files;
use crate::base::text::{self, pattern};

/// The limit for all notes together, since they go into every request.
const MAX_CHARACTERS: usize = 12_000;

pattern!(NAME, r"^[\w][\w-]{0,63}$");

/// A folder with one Markdown file for each note.
pub struct Knowledge(pub PathBuf);

impl Knowledge {
    fn notes(&self) -> Vec<(String, String)> {
        let note = |path: PathBuf| {
            let name = files::name_of(&path).strip_suffix(".md")?.to_owned();
            Some((name, files::read_text(&path).ok()?))
        };
        files::list(&self.0).unwrap_or_default().into_iter().filter_map(note).collect()
    }

    /// All the notes, for a system prompt.
    pub fn recall(&self) -> String {
        let notes = self.notes();
        if notes.is_empty() {
            return String::new();
        }
        let all = notes.iter().map(|(name, text)| format!("## {name}\n{}", text.trim())).join("\n");
        format!("Your notes from earlier conversations:\n{}", text::cut(&all, 2 * MAX_CHARACTERS))
    }

    fn path(&self, name: &str) -> Result<PathBuf, String> {
        let name = name.trim().trim_end_matches(".md").replace(' ', "-");
        if !NAME.is_match(&name) {
            return Err("Name the note with at most 64 letters, digits and hyphens.".to_owned());
        }
        Ok(self.0.join(format!("{name}.md")))
    }

    fn existing(&self, name: &str) -> Result<PathBuf, String> {
        Some(self.path(name)?).filter(|path| path.is_file()).ok_or_else(|| {
            let names = self.notes().into_iter().map(|(name, _)| name).join(", ");
            format!("There is no note `{name}`. The notes are: {names}.")
        })
    }

    pub fn write(&self, name: &str, content: &str) -> Output {
        let path = self.path(name)?;
        let others =
            self.notes().into_iter().filter(|(other, _)| self.path(other).as_ref() != Ok(&path));
        let total = others.map(|(name, text)| name.len() + text::length(&text)).sum::<usize>()
            + text::length(content);
        if total > MAX_CHARACTERS {
            return Err(format!(
                "The notes would have {total} characters, over the limit of {MAX_CHARACTERS}. Shorten or delete some."
            ));
        }
        files::write_atomically(&path, content).map_err(|error| error.message)?;
        Ok("Noted.".to_owned())
    }

    pub fn replace(&self, name: &str, edit: &Edit) -> Output {
        let content = files::read_text(&self.existing(name)?).map_err(|error| error.message)?;
        self.write(name, &edit.apply(&content)?)
    }

    pub fn delete(&self, name: &str) -> Output {
        files::remove(&self.existing(name)?).map_err(|error| error.message)?;
        Ok("Deleted.".to_owned())
    }
}
