//! Finds tasks in a folder of briefs and their attachments.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use mail_parser::{MessageParser, MimeHeaders};
use serde::Serialize;

use super::custom::{ASSIGNMENT, CRITERIA};
use crate::document::{self, Document};
use crate::error::{At, Error, Result};
use crate::store::files;

/// Of two files with one name, the earlier kind is the brief.
const KINDS: [&str; 5] = ["md", "txt", "docx", "eml", "pdf"];
const BRIEF_NAMES: [&str; 6] = ["task", "brief", "assignment", "instructions", "request", "readme"];
const MAX_ENTRIES: usize = 2_000;

#[derive(Serialize)]
pub struct Brief {
    /// `domain/task`
    pub id: String,
    pub path: PathBuf,
    /// Files and folders.
    pub attachments: Vec<PathBuf>,
    #[serde(skip)]
    text: String,
}

#[derive(Default, Serialize)]
pub struct Plan {
    pub tasks: Vec<Brief>,
    /// Each with the domain or task that it is for.
    pub criteria: Vec<(PathBuf, String)>,
    /// Each with the reason.
    pub left_out: Vec<(PathBuf, String)>,
}

fn stem(path: &Path) -> String {
    let name = if path.is_dir() { path.file_name() } else { path.file_stem() };
    name.unwrap_or_default().to_string_lossy().trim().to_owned()
}

fn kind(path: &Path) -> Option<usize> {
    KINDS.iter().position(|kind| *kind == document::extension(path)).filter(|_| path.is_file())
}

fn is_junk(path: &Path) -> bool {
    let name = files::name_of(path).to_lowercase();
    name.starts_with(['.', '~'])
        || name.ends_with(":zone.identifier")
        || ["thumbs.db", "desktop.ini", "__macosx"].contains(&&*name)
}

impl Brief {
    fn read(path: &Path) -> Result<Self> {
        let text = match Document::read(path)? {
            Document::Text(text) | Document::Converted(text) if !text.trim().is_empty() => text,
            Document::Unreadable(why) => {
                return Err(Error::failed(format!("it cannot be read: {why}")));
            }
            Document::Binary { .. } => {
                return Err(Error::failed("it is not UTF-8 text; save it as UTF-8"));
            }
            _ => return Err(Error::failed("it holds no text")),
        };
        // An e-mail's attachments become files.
        let own = if document::extension(path) == "eml" {
            text.split("\n## Attachment: ").next().unwrap_or_default()
        } else {
            &text
        };
        Ok(Self {
            id: stem(path),
            path: path.to_owned(),
            attachments: Vec::new(),
            text: own.to_owned(),
        })
    }

    /// By naming it, or by its name starting with the brief's own.
    fn claims(&self, other: &Path, lower_text: &str) -> bool {
        let (name, own) = (files::name_of(other).to_lowercase(), self.id.to_lowercase());
        let is_edge = |next: Option<char>| next.is_none_or(|next| !next.is_alphanumeric());
        let mention = if other.is_dir() { format!("{name}/") } else { name.clone() };
        let is_named = lower_text.match_indices(&mention).any(|(at, _)| {
            lower_text[..at]
                .chars()
                .next_back()
                .is_none_or(|before| !before.is_alphanumeric() && !"-_".contains(before))
                && (other.is_dir() || is_edge(lower_text[at + mention.len()..].chars().next()))
        });
        let is_sibling = name.strip_prefix(&own).is_some_and(|rest| is_edge(rest.chars().next()))
            && kind(other).is_none_or(|kind_of_other| Some(kind_of_other) > kind(&self.path));
        other != self.path && (is_named || is_sibling)
    }

    fn write(&self, dir: &Path) -> Result<()> {
        let (draft, kind) =
            (files::draft_dir(files::create_parent(dir)?)?, document::extension(&self.path));
        let inputs = draft.path().join("files");
        files::write(&draft.path().join(ASSIGNMENT), &self.text)?;
        // Pictures and layout are not in the text.
        let original = Some(&self.path).filter(|_| kind == "docx" || kind == "pdf");
        for path in self.attachments.iter().chain(original) {
            let (names, to) = (
                if path.is_dir() { files::walk(path)? } else { Vec::new() },
                inputs.join(files::name_of(path)),
            );
            names
                .iter()
                .filter(|name| !name.iter().any(|part| is_junk(part.as_ref())))
                .try_for_each(|name| files::copy(&path.join(name), &to.join(name)))?;
            path.is_file().then(|| files::copy(path, &to)).transpose()?;
        }
        if kind == "eml" {
            let bytes = fs::read(&self.path).at(&self.path)?;
            let message = MessageParser::default()
                .parse(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
            for (number, part) in
                (1..).zip(message.iter().flat_map(|message| message.attachments()))
            {
                let name = part
                    .attachment_name()
                    .unwrap_or_default()
                    .rsplit(['/', '\\'])
                    .next()
                    .unwrap_or_default()
                    .trim_start_matches('.');
                let name = crate::text::head(&crate::text::one_line(name), 60).to_owned();
                let name = if name.is_empty() || inputs.join(&name).exists() {
                    format!("attachment-{number}-{name}")
                } else {
                    name
                };
                files::write(&inputs.join(name), part.contents())?;
            }
        }
        files::place_dir(draft, dir)
    }
}

impl Plan {
    /// What lies in `skipped` is never taken.
    pub fn of(dir: &Path, skipped: &[PathBuf]) -> Result<Self> {
        let mut plan = Self::default();
        plan.add_area(dir, skipped, true)?;
        Ok(plan)
    }

    fn add_area(&mut self, dir: &Path, skipped: &[PathBuf], is_top: bool) -> Result<()> {
        let domain = stem(dir).trim_start_matches('.').to_owned();
        let entries = self.entries(dir, skipped, &domain)?;
        let (mut briefs, mut unreadable) = (Vec::new(), Vec::new());
        for path in entries
            .iter()
            .filter(|path| kind(path).is_some() && !stem(path).eq_ignore_ascii_case("readme"))
        {
            Brief::read(path).map_or_else(
                |error| unreadable.push((path.clone(), error.message)),
                |brief| briefs.push(brief),
            );
        }
        for brief in &mut briefs {
            let text = brief.text.to_lowercase();
            brief.attachments =
                entries.iter().filter(|path| brief.claims(path, &text)).cloned().collect();
        }
        // Documents that only claim each other are all briefs.
        let claimed: BTreeSet<_> =
            briefs.iter().flat_map(|brief| brief.attachments.clone()).collect();
        let owned: BTreeSet<_> = briefs
            .iter()
            .filter(|brief| !claimed.contains(&brief.path))
            .flat_map(|brief| brief.attachments.clone())
            .collect();
        briefs.retain(|brief| !owned.contains(&brief.path));
        let used: BTreeSet<_> = briefs
            .iter()
            .flat_map(|brief| brief.attachments.iter().chain([&brief.path]))
            .cloned()
            .collect();
        briefs.into_iter().for_each(|brief| self.add_task(brief, &domain));
        for path in entries.iter().filter(|path| !used.contains(*path)) {
            if path.is_dir() {
                self.add_folder(path, skipped, &domain, is_top)?;
            } else {
                let why = unreadable
                    .iter()
                    .find(|(other, _)| other == path)
                    .map_or("no brief names it", |(_, why)| why);
                self.left_out.push((path.clone(), why.to_owned()));
            }
        }
        Ok(())
    }

    /// A folder with one brief is a task, and one with several is a domain.
    fn add_folder(
        &mut self,
        dir: &Path,
        skipped: &[PathBuf],
        domain: &str,
        may_be_area: bool,
    ) -> Result<()> {
        let known = self.criteria.len();
        let entries = self.entries(dir, skipped, &format!("{domain}/{}", stem(dir)))?;
        let documents: Vec<_> = entries.iter().filter(|path| kind(path).is_some()).collect();
        let named = BRIEF_NAMES
            .iter()
            .find_map(|name| documents.iter().find(|path| stem(path).eq_ignore_ascii_case(name)));
        match named
            .or(documents.first().filter(|_| documents.len() == 1))
            .map(|path| (path, Brief::read(path)))
        {
            Some((path, Ok(brief))) => {
                let attachments = entries.iter().filter(|other| other != path).cloned().collect();
                self.add_task(Brief { id: stem(dir), attachments, ..brief }, domain);
                return Ok(());
            }
            Some((path, Err(error))) => self.left_out.push(((*path).clone(), error.message)),
            None if may_be_area => {
                self.criteria.truncate(known);
                return self.add_area(dir, skipped, false);
            }
            None => self.left_out.push((
                dir.to_owned(),
                "no one file in it is the brief; call that one TASK".to_owned(),
            )),
        }
        self.criteria.truncate(known);
        Ok(())
    }

    fn entries(&mut self, dir: &Path, skipped: &[PathBuf], owner: &str) -> Result<Vec<PathBuf>> {
        let mut entries = files::list(dir)?;
        if entries.len() > MAX_ENTRIES {
            return Err(Error::fatal(format!(
                "`{}` has more than {MAX_ENTRIES} entries",
                dir.display()
            ))
            .hint("divide it into folders"));
        }
        entries.retain(|path| !is_junk(path) && !skipped.contains(path));
        let criteria =
            entries.extract_if(.., |path| files::name_of(path).eq_ignore_ascii_case(CRITERIA));
        self.criteria.extend(criteria.map(|path| (path, owner.to_owned())));
        Ok(entries)
    }

    fn add_task(&mut self, brief: Brief, domain: &str) {
        let mut id = format!("{domain}/{}", brief.id);
        while self.tasks.iter().any(|task| task.id.to_lowercase() == id.to_lowercase()) {
            id += &format!("-{}", document::extension(&brief.path));
        }
        self.tasks.push(Brief { id, ..brief });
    }

    /// Copies the tasks that are not there yet, and gives their number.
    pub fn carry_out(&self, root: &Path) -> Result<usize> {
        let new: Vec<_> = self.tasks.iter().filter(|task| !root.join(&task.id).exists()).collect();
        new.iter().try_for_each(|task| task.write(&root.join(&task.id)))?;
        for (path, to) in
            self.criteria.iter().map(|(path, owner)| (path, root.join(owner).join(CRITERIA)))
        {
            (!to.exists()).then(|| files::copy(path, &to)).transpose()?;
        }
        Ok(new.len())
    }
}
