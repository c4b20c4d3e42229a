//! Finds tasks in a folder of briefs and their attachments.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use mail_parser::{MessageParser, MimeHeaders};
use serde::Serialize;

use super::custom::{ASSIGNMENT, CRITERIA, SOLUTIONS};
use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::base::text;
use crate::formats::document::{self, Document};

/// Of two files with one name, the earlier kind is the brief.
const KINDS: [&str; 5] = ["md", "txt", "docx", "eml", "pdf"];
const BRIEF_NAMES: [&str; 6] = ["task", "brief", "assignment", "instructions", "request", "readme"];
const MAX_ENTRIES: usize = 2_000;
const NO_BRIEF: &str = "no one file in it is the brief; call that one TASK";

#[derive(Serialize)]
pub struct Brief {
    /// `domain/task`
    pub id: String,
    pub path: PathBuf,
    /// The files and folders that the brief comes with.
    pub attachments: Vec<PathBuf>,
    #[serde(skip)]
    text: String,
}

#[derive(Default, Serialize)]
pub struct BriefImport {
    pub tasks: Vec<Brief>,
    /// Each file of criteria, with the domain or task that it is for.
    pub criteria: Vec<(PathBuf, String)>,
    /// Each file or folder that is not taken, with the reason.
    pub left_out: Vec<(PathBuf, String)>,
    #[serde(skip)]
    skipped: Vec<PathBuf>,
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
            Document::Text(text) | Document::Converted(text) if !text.trim().is_empty() => Ok(text),
            Document::Unreadable(why) => Err(format!("it cannot be read: {why}")),
            Document::Binary { .. } => Err("it is not UTF-8 text; save it as UTF-8".to_owned()),
            _ => Err("it holds no text".to_owned()),
        };
        let mut text = text.map_err(Error::failed)?;
        // An e-mail's attachments become files.
        if document::extension(path) == "eml" {
            text.truncate(text.find("\n## Attachment: ").unwrap_or(text.len()));
        }
        Ok(Self { id: stem(path), path: path.to_owned(), attachments: Vec::new(), text })
    }

    /// Whether `other` is an attachment: the brief names it, or its name starts with the brief's own.
    fn claims(&self, other: &Path, lower_text: &str) -> bool {
        let (name, own) = (files::name_of(other).to_lowercase(), self.id.to_lowercase());
        let is_edge = |next: Option<char>| next.is_none_or(|next| !next.is_alphanumeric());
        let mention = if other.is_dir() { format!("{name}/") } else { name.clone() };
        let is_named = lower_text.match_indices(&mention).any(|(at, _)| {
            let before = lower_text[..at].chars().next_back();
            before.is_none_or(|before| !before.is_alphanumeric() && !"-_".contains(before))
                && (other.is_dir() || is_edge(lower_text[at + mention.len()..].chars().next()))
        });
        let is_sibling = name.strip_prefix(&own).is_some_and(|rest| is_edge(rest.chars().next()))
            && kind(other).is_none_or(|kind_of_other| Some(kind_of_other) > kind(&self.path));
        other != self.path && (is_named || is_sibling)
    }

    fn write(&self, dir: &Path) -> Result<()> {
        let draft = files::draft_dir(files::create_parent(dir)?)?;
        let kind = document::extension(&self.path);
        let inputs = draft.path().join("files");
        files::write(&draft.path().join(ASSIGNMENT), &self.text)?;
        // The original is kept too, since the text lacks its pictures and layout.
        let original = Some(&self.path).filter(|_| kind == "docx" || kind == "pdf");
        for path in self.attachments.iter().chain(original) {
            let to = inputs.join(files::name_of(path));
            let mut names = if path.is_dir() { files::walk(path)? } else { Vec::new() };
            names.retain(|name| !name.iter().any(|part| is_junk(part.as_ref())));
            names.iter().try_for_each(|name| files::copy(&path.join(name), &to.join(name)))?;
            path.is_file().then(|| files::copy(path, &to)).transpose()?;
        }
        if kind == "eml" {
            save_attachments(&self.path, &inputs)?;
        }
        files::place_dir(draft, dir)
    }
}

fn save_attachments(mail: &Path, dir: &Path) -> Result<()> {
    let bytes = fs::read(mail).at(mail)?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let Some(message) = MessageParser::default().parse(bytes) else { return Ok(()) };
    for (number, part) in (1..).zip(message.attachments()) {
        let path = part.attachment_name().unwrap_or_default();
        let name = path.rsplit(['/', '\\']).next().unwrap_or_default().trim_start_matches('.');
        let mut name = text::head(&text::one_line(name), 60).to_owned();
        if name.is_empty() || dir.join(&name).exists() {
            name = format!("attachment-{number}-{name}");
        }
        files::write(&dir.join(name), part.contents())?;
    }
    Ok(())
}

impl BriefImport {
    /// Finds the tasks in `dir`, without what lies in `skipped`.
    pub fn of(dir: &Path, skipped: &[PathBuf]) -> Result<Self> {
        let mut import = Self { skipped: skipped.to_vec(), ..Self::default() };
        import.add_domain(dir, true)?;
        Ok(import)
    }

    fn add_domain(&mut self, dir: &Path, is_top: bool) -> Result<()> {
        let domain = stem(dir).trim_start_matches('.').to_owned();
        let entries = self.entries(dir, &domain)?;
        let (mut briefs, mut unreadable) = (Vec::new(), BTreeMap::new());
        let is_brief =
            |path: &Path| kind(path).is_some() && !stem(path).eq_ignore_ascii_case("readme");
        for path in entries.iter().filter(|path| is_brief(path)) {
            match Brief::read(path) {
                Ok(brief) => briefs.push(brief),
                Err(error) => drop(unreadable.insert(path, error.message)),
            }
        }
        for brief in &mut briefs {
            let text = brief.text.to_lowercase();
            brief.attachments =
                entries.iter().filter(|path| brief.claims(path, &text)).cloned().collect();
        }
        // Documents that only claim each other are all briefs.
        let claimed: BTreeSet<_> =
            briefs.iter().flat_map(|brief| brief.attachments.clone()).collect();
        let unclaimed = briefs.iter().filter(|brief| !claimed.contains(&brief.path));
        let owned: BTreeSet<_> = unclaimed.flat_map(|brief| brief.attachments.clone()).collect();
        briefs.retain(|brief| !owned.contains(&brief.path));
        let used = briefs.iter().flat_map(|brief| brief.attachments.iter().chain([&brief.path]));
        let used: BTreeSet<_> = used.cloned().collect();
        briefs.into_iter().for_each(|brief| self.add_task(brief, &domain));
        for path in entries.iter().filter(|path| !used.contains(*path)) {
            if path.is_dir() {
                self.add_folder(path, &domain, is_top)?;
            } else {
                let why = unreadable.remove(path).unwrap_or("no brief names it".to_owned());
                self.left_out.push((path.clone(), why));
            }
        }
        Ok(())
    }

    /// A folder with one brief is a task, and one with several is a domain.
    fn add_folder(&mut self, dir: &Path, domain: &str, may_be_domain: bool) -> Result<()> {
        let known = self.criteria.len();
        let entries = self.entries(dir, &format!("{domain}/{}", stem(dir)))?;
        let documents: Vec<_> = entries.iter().filter(|path| kind(path).is_some()).collect();
        let named = BRIEF_NAMES
            .iter()
            .find_map(|name| documents.iter().find(|path| stem(path).eq_ignore_ascii_case(name)));
        let chosen = named.or(documents.first().filter(|_| documents.len() == 1));
        match chosen.map(|path| (path, Brief::read(path))) {
            Some((path, Ok(brief))) => {
                let attachments = entries.iter().filter(|other| other != path).cloned().collect();
                self.add_task(Brief { id: stem(dir), attachments, ..brief }, domain);
                return Ok(());
            }
            Some((path, Err(error))) => self.left_out.push(((*path).clone(), error.message)),
            None if may_be_domain => {
                self.criteria.truncate(known);
                return self.add_domain(dir, false);
            }
            None => self.left_out.push((dir.to_owned(), NO_BRIEF.to_owned())),
        }
        self.criteria.truncate(known);
        Ok(())
    }

    fn entries(&mut self, dir: &Path, owner: &str) -> Result<Vec<PathBuf>> {
        let mut entries = files::list(dir)?;
        if entries.len() > MAX_ENTRIES {
            let message = format!("`{}` has more than {MAX_ENTRIES} entries", dir.display());
            return Err(Error::fatal(message).hint("divide it into folders"));
        }
        entries.retain(|path| !is_junk(path) && !self.skipped.contains(path));
        let is_solution =
            |path: &mut PathBuf| SOLUTIONS.contains(&&*files::name_of(path).to_lowercase());
        for solution in entries.extract_if(.., is_solution) {
            self.left_out.retain(|(path, _)| *path != solution);
            self.left_out.push((
                solution,
                "an agent must not see a solution; copy it beside TASK.md".to_owned(),
            ));
        }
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
    pub fn execute(&self, root: &Path) -> Result<usize> {
        let new: Vec<_> = self.tasks.iter().filter(|task| !root.join(&task.id).exists()).collect();
        new.iter().try_for_each(|task| task.write(&root.join(&task.id)))?;
        for (path, owner) in &self.criteria {
            let to = root.join(owner).join(CRITERIA);
            (!to.exists()).then(|| files::copy(path, &to)).transpose()?;
        }
        Ok(new.len())
    }
}
