//! The folder of evidence that an improver call is given.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::candidate::{Candidate, Observed};
use super::library::{self, Shown};
use crate::base::error::{At, Error, Result};
use crate::base::store::hash::Key;
use crate::base::store::layout::slug;
use crate::base::store::{blocking, files};
use crate::base::text;
use crate::formats::document::{Document, TextLimits, images};
use crate::formats::harness::Tree;
use crate::formats::trajectory::{Trajectory, render};
use crate::rollout::Rollout;
use crate::runtime::Run;
use crate::sandbox::{Sandbox, View};
use crate::tasks::harbor::handover;
use crate::tasks::{Inputs, Limits, Task};

const SOURCE: &str = "source";
const LIBRARY: &str = "library";
/// The folder that holds the results of checks, under `--use-checks`.
pub const CHECKS: &str = "checks";
pub const WORKING_COPY: &str = "harness";
/// The most characters that are shown of one rollout's deliverables together.
const MAX_DELIVERED: usize = 1_000_000;
const MAX_IMAGES: usize = 8;

#[derive(Clone, Default)]
pub struct Evidence {
    texts: BTreeMap<String, Arc<str>>,
    /// Files that are not text, each with the fingerprint of the job that it is in.
    raw: BTreeMap<String, (PathBuf, String)>,
    inputs: Inputs,
    pub library: Shown,
}

impl Evidence {
    pub fn of_task(task: &Task, inputs: Inputs) -> Self {
        let mut evidence = Self { inputs, ..Self::default() };
        evidence.add("task.md", &task.text);
        evidence
    }

    pub fn add(&mut self, path: impl Into<String>, text: &str) {
        self.texts.insert(path.into(), text.into());
    }

    pub fn add_tree(&mut self, dir: &str, tree: &Tree) {
        tree.files()
            .filter(|(path, _)| tree.is_for_improver(path))
            .for_each(|(path, text)| self.add(format!("{dir}/{path}"), text));
    }

    pub fn with_working_copy(&self, tree: &Tree) -> Self {
        let mut evidence = self.clone();
        evidence.add_tree(WORKING_COPY, tree);
        for (path, content) in tree.carried().filter(|(path, _)| tree.is_for_improver(path)) {
            let text =
                text::decode_strictly(content).unwrap_or_else(|| "(a binary file)\n".to_owned());
            evidence.add(format!("{WORKING_COPY}/{path}"), &text);
        }
        tree.stubs().for_each(|(path, note)| evidence.add(format!("{WORKING_COPY}/{path}"), &note));
        evidence
    }

    pub fn add_base(&mut self, base: &Rollout, limits: &Limits) -> Result<()> {
        let (label, names) = (&base.result.label, &base.result.delivery.deliverables);
        self.add(format!("rollouts/{label}.md"), &trajectory_text(base, limits.trajectory)?);
        if !base.delivered() || limits.names_only {
            self.add(format!("deliverables/{label}.md"), &deliverables_page(base, limits)?);
            return Ok(());
        }
        let (dir, mut index, mut images) =
            (format!("deliverables/{label}"), format!("# What {label} handed in\n\n"), 0);
        for name in names {
            let path = base.output().join(name);
            let document = base.document(name.as_ref())?;
            let mut flat = slug(name).trim_end_matches(".txt").to_owned();
            while self.texts.contains_key(&format!("{dir}/{flat}.txt")) {
                flat.push('_');
            }
            let mut place = format!("{flat}.txt");
            let limit = limits.delivered_file.min(MAX_DELIVERED / names.len());
            self.add(format!("{dir}/{place}"), &document.render(limit));
            if !matches!(document, Document::Text(_)) {
                let is_image = images::is_image(&path);
                images += usize::from(is_image);
                place = if is_image && images <= MAX_IMAGES {
                    format!("images/{}", slug(name))
                } else {
                    format!("raw/{name}")
                };
                self.raw.insert(format!("{dir}/{place}"), (path.clone(), base.fingerprint.clone()));
            }
            let is_converted = matches!(document, Document::Converted(_));
            let text =
                if is_converted { format!(", and as text `{flat}.txt`") } else { String::new() };
            let bytes = path.metadata().at(&path)?.len();
            index += &format!("- {name} ({bytes} bytes): `{place}`{text}\n");
        }
        self.add(format!("{dir}/INDEX.md"), &(index + &refused_files_note(base)));
        Ok(())
    }

    pub fn add_candidate(
        &mut self,
        candidate: &Candidate,
        start: &Tree,
        limits: &Limits,
    ) -> Result<()> {
        let (label, stage) = (&candidate.label, &candidate.stage);
        self.add_tree(&format!("pool/{label}/harness"), &stage.tree);
        let diff = start.diff("current", &stage.tree, &label.to_string());
        let diff = if diff.is_empty() { "(no difference)\n" } else { &diff };
        self.add(format!("pool/{label}/harness.diff"), diff);
        let (rollout, produced) = if candidate.has_own_rollout() {
            let trajectory = trajectory_text(&candidate.rollout, limits.trajectory)?;
            (trajectory, deliverables_page(&candidate.rollout, limits)?)
        } else {
            let label = &candidate.rollout.result.label;
            let note = format!(
                "This is the harness that {label} ran with, so it got no run of its own.\n"
            );
            (note.clone(), note)
        };
        self.add(format!("pool/{label}/rollout.md"), &rollout);
        self.add(format!("pool/{label}/produced.md"), &produced);
        let notes = match &stage.error {
            Some(error) => format!(
                "No edit was accepted, so this run used the harness that its editor started from: {error}\n"
            ),
            None if stage.notes.is_empty() => "(the editor left no notes)\n".to_owned(),
            None => format!("{}\n", stage.notes),
        };
        self.add(format!("decisions/{label}.md"), &notes);
        Ok(())
    }

    /// Adds a task and one rollout of it, in a folder of their own.
    pub fn add_run(
        &mut self,
        dir: &str,
        task: &Task,
        rollout: &Observed,
        limits: &Limits,
    ) -> Result<()> {
        self.add(format!("{dir}/task.md"), &task.text);
        self.add(format!("{dir}/rollout.md"), &trajectory_text(rollout, limits.trajectory)?);
        self.add(format!("{dir}/produced.md"), &deliverables_page(rollout, limits)?);
        rollout.check.iter().for_each(|page| self.add(format!("{dir}/check.md"), page));
        Ok(())
    }

    pub fn add_check(&mut self, name: impl Display, rollout: &Observed) {
        rollout.check.iter().for_each(|page| self.add(format!("{CHECKS}/{name}.md"), page));
    }

    /// Adds a rollout's deliverables under an id that says nothing of where they came from.
    pub fn add_anonymous(&mut self, id: &str, rollout: &Rollout) -> Result<()> {
        let names = &rollout.result.delivery.deliverables;
        let text = delivered_text(rollout, MAX_DELIVERED)?;
        let count = text::count(names.len(), "file");
        let length = text::count(text::length(&text), "character");
        let page = format!("# Candidate {id} ({count}, {length})\n\n{text}");
        self.add(format!("candidates/{id}.md"), &page);
        for name in names {
            let path = rollout.output().join(name);
            if !matches!(rollout.document(name.as_ref())?, Document::Text(_)) {
                self.raw
                    .insert(format!("candidates/{id}/{name}"), (path, rollout.fingerprint.clone()));
            }
        }
        Ok(())
    }

    /// Every file other than the task's own and the library's, with its text if it has one.
    pub fn files(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let texts = self.texts.iter().map(|(path, text)| (path.as_str(), Some(&**text)));
        texts.chain(self.raw.keys().map(|path| (path.as_str(), None)))
    }

    pub fn fingerprint(&self) -> String {
        let texts = self.texts.iter().flat_map(|(path, text)| [path.as_str(), text]);
        let raw = self.raw.iter().flat_map(|(path, (_, job))| [path.as_str(), job]);
        let entries = self.library.key_parts();
        Key::of(texts.chain(raw).chain(entries)).with(&self.inputs.fingerprint).finish()
    }

    /// Writes the folder that the improver works in. Library entries are linked or mounted, not copied.
    pub async fn write_for_job(&self, sandbox: &Sandbox, dir: PathBuf) -> Result<Vec<View>> {
        let (evidence, source, library) = (self.clone(), dir.join(SOURCE), dir.join(LIBRARY));
        blocking(move || evidence.write(&dir, files::copy, files::link)).await?;
        let mut views = Vec::new();
        if self.inputs.dir.is_some() {
            views.extend(self.inputs.place(sandbox, source).await?);
        }
        if let Shown::Many { dir, .. } = &self.library {
            views.push(sandbox.view(dir.clone(), library)?);
        }
        Ok(views)
    }

    /// The folders that [`Self::write_for_job`] links to.
    pub fn linked_dirs(&self) -> Vec<PathBuf> {
        self.library.few().iter().map(|entry| entry.dir.clone()).collect()
    }

    /// Keeps the folder for people to read, with links to what the runs folder has already.
    pub fn store(&self, dir: &Path) -> Result<()> {
        let link = |from: &Path, to: &Path| {
            files::link(&files::relative(from, files::create_parent(to)?), to)
        };
        files::rebuild_dir(dir, |dir| {
            self.write(dir, link, link)?;
            if let Shown::Many { count, .. } = &self.library {
                let note = format!(
                    "The improver was shown the {count} entries that the task's `library_view.json` leads to.\n"
                );
                files::write(&dir.join(LIBRARY).join(library::INDEX), note)?;
            }
            self.inputs.dir.iter().try_for_each(|source| link(source, &dir.join(SOURCE)))
        })
    }

    fn write(
        &self,
        dir: &Path,
        place_file: impl Fn(&Path, &Path) -> Result<()>,
        link_entry: impl Fn(&Path, &Path) -> Result<()>,
    ) -> Result<()> {
        self.texts.iter().try_for_each(|(path, text)| files::write(&dir.join(path), &**text))?;
        self.raw.iter().try_for_each(|(path, (from, _))| place_file(from, &dir.join(path)))?;
        let entries = self.library.few();
        let root = dir.join(LIBRARY);
        if !entries.is_empty() {
            files::write(&root.join(library::INDEX), library::index(entries))?;
        }
        entries.iter().try_for_each(|entry| link_entry(&entry.dir, &root.join(entry.place())))
    }
}

fn trajectory_text(rollout: &Rollout, limit: usize) -> Result<String> {
    let trajectory: Option<Trajectory> = files::read_json(&rollout.dir.join(Run::TRAJECTORY))?;
    let trajectory = trajectory
        .ok_or_else(|| Error::failed(format!("{} has lost its trajectory", rollout.run_id)))?;
    Ok(render::render(&trajectory, limit))
}

fn deliverables_page(rollout: &Rollout, limits: &Limits) -> Result<String> {
    if !limits.names_only || !rollout.delivered() {
        return delivered_text(rollout, limits.delivered_file);
    }
    let patch = rollout.document(handover::PATCH.as_ref())?;
    let lines = patch.text().unwrap_or_default().lines();
    let headers = lines.filter_map(|line| line.strip_prefix("diff --git ")?.rsplit_once(" b/"));
    let list: String = headers.map(|(_, name)| format!("- {name}\n")).collect();
    Ok(format!("The agent changed these files:\n{list}"))
}

fn delivered_text(rollout: &Rollout, each: usize) -> Result<String> {
    let text = match rollout.delivered() {
        true => rollout.render(TextLimits { total: MAX_DELIVERED, each })?,
        false => format!("Nothing was handed in. The agent {}.\n", rollout.result.run.outcome),
    };
    Ok(text + &refused_files_note(rollout))
}

fn refused_files_note(rollout: &Rollout) -> String {
    match rollout.result.delivery.refused.as_slice() {
        [] => String::new(),
        refused => format!("\nNot accepted as deliverables: {}\n", text::some_names(refused)),
    }
}
