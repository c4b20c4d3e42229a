//! A harness with its origin, and the folders that it is read from and written to.

use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::{Layout, Mode};
use crate::base::{console, text};
use crate::formats::harness::export::{self, Ancestry, Manifest};
use crate::formats::harness::{Tree, validate};
use crate::method::config::Config;
use crate::method::records::Summary;
use crate::project::import::Import;
use crate::project::record;
use crate::substrate::Name;
use crate::tasks::seed;

#[derive(Clone)]
pub struct Harness {
    pub tree: Tree,
    pub origin: Origin,
    pub ancestry: Ancestry,
}

#[derive(Clone)]
pub enum Origin {
    Seed,
    Folder(PathBuf),
    /// A revision of a project, as the user has named it.
    Revision(String),
}

impl Harness {
    /// Reads the folder that the user gave with `flag`.
    pub fn load(flag: &str, dir: &Path, program: Name, settings: &Settings) -> Result<Self> {
        let dir = settings.expand(dir);
        let (tree, warnings) =
            seed::read(&dir, flag, program.surface()).map_err(|error| error.about(flag))?;
        warnings.iter().for_each(console::warn);
        let problems = validate::problems(&tree);
        if !problems.is_empty() {
            return Err(Error::fatal(problems.join(" ")).about(format!("{flag} is not valid")));
        }
        Ok(Self { tree, ancestry: record::ancestry_of(&dir)?, origin: Origin::Folder(dir) })
    }

    /// What an agent loads from a project, as it is now. That is `program`, or else the one that it is set up for.
    pub fn of_project(
        dir: &Path,
        program: Option<Name>,
        settings: &Settings,
    ) -> Result<(Self, Name)> {
        let (dir, own) = (
            settings.expand(dir),
            [settings.runs_dir(), settings.tasks_dir(), settings.cache_dir()],
        );
        let import = Import::of(&dir, program, &own).map_err(|error| error.about("--project"))?;
        console::talk(format!(
            "The harness of `{}` for {}: {}.",
            settings.show(&dir),
            import.agent.as_str(),
            import.tree.census()
        ));
        import.notices().iter().for_each(console::warn);
        Ok((
            Self { tree: import.tree, origin: Origin::Folder(dir), ancestry: import.ancestry },
            import.agent,
        ))
    }

    /// The folder and the ancestry of the harness that one task of a run adopted.
    pub fn adopted(
        config: &Config,
        layout: &Layout,
        modes: &[Mode],
        task: Option<&str>,
    ) -> Result<(PathBuf, Ancestry)> {
        let summaries = Summary::all(layout)?;
        let answered =
            summaries.iter().filter_map(|summary| Some((summary, summary.first_answer(modes)?)));
        let wanted = task.map(|id| id.trim().trim_end_matches('/'));
        let Some((own, answer)) =
            answered.clone().find(|(summary, _)| Some(&*summary.task_id) == wanted)
        else {
            let ids: Vec<_> = answered.map(|(summary, _)| &summary.task_id).collect();
            let message = wanted
                .map_or("name a task with --task, or a folder with --from".to_owned(), |id| {
                    format!("`{id}` has no adopted harness in this run")
                });
            let hint = if ids.is_empty() {
                "no task has one yet".to_owned()
            } else {
                format!("these have one: {}", text::some_names(&ids))
            };
            return Err(Error::fatal(message).hint(hint));
        };
        if answer.chosen_tree_is_base {
            console::warn("this task adopted the base harness unchanged");
        }
        let mut ancestry =
            config.ancestry.clone().through(&answer.seed(layout, config.substrate()?.surface())?);
        // Through the library, it may have learned from any task of its domain.
        let sources = summaries.iter().filter(|summary| summary.domain == own.domain);
        ancestry.learned.add(Summary::learned(sources));
        Ok((answer.harness_dir(layout), ancestry))
    }

    pub fn name(&self, settings: &Settings) -> String {
        match &self.origin {
            Origin::Seed => "the seed".to_owned(),
            Origin::Folder(dir)
                if files::resolve(dir) == files::resolve(&settings.absolute(".")) =>
            {
                "your current harness".to_owned()
            }
            Origin::Folder(dir) => settings.show(dir),
            Origin::Revision(name) => name.clone(),
        }
    }
}

/// A folder that a general harness may be written to, found before anything is paid for.
pub struct Destination {
    pub dir: PathBuf,
}

impl Destination {
    /// What the same run wrote there may be replaced, unless the user has edited it.
    pub fn check(
        to: &Path,
        force: bool,
        (layout, program): (&Layout, Name),
        settings: &Settings,
    ) -> Result<Self> {
        let dir = settings.expand(to);
        let is_ours = || -> Result<bool> {
            let manifest = Manifest::load(&dir)?;
            Ok(Path::new(&manifest.source) == layout.run_dir()
                && manifest.fingerprint == Tree::load(&dir, program.surface())?.tree.fingerprint())
        };
        let seed = settings.path("HARNESS2_CUSTOM_SEED").and_then(|seed| seed.canonicalize().ok());
        if seed.is_some() && seed == dir.canonicalize().ok() {
            let message =
                format!("`{}` is the seed, and the new harness may be worse", to.display());
            return Err(Error::fatal(message).hint("name another folder"));
        }
        if dir.exists() && !files::list(&dir)?.is_empty() && !force && !is_ours()? {
            return Err(export::not_empty(&dir));
        }
        Ok(Self { dir })
    }

    /// Refuses the folder that `harness` was read from.
    pub fn apart_from(self, harness: &Harness) -> Result<Self> {
        match &harness.origin {
            Origin::Folder(dir) if files::resolve(dir) == files::resolve(&self.dir) => {
                Err(Error::fatal("--to names the folder that the harness is read from, and the new one may be worse").hint("name another folder"))
            }
            _ => Ok(self),
        }
    }

    pub fn write(&self, harness: &Harness, layout: &Layout) -> Result<Manifest> {
        export::export(&harness.tree, &layout.run_dir(), harness.ancestry.clone(), &self.dir, true)
    }
}
