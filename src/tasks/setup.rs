//! What `harness2 setup` fetches and installs for a benchmark.

use super::data::{Dataset, Origin};
use super::fetch::{self, Download};
use super::python::TaskPython;
use super::{Bench, jb, wb};
use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::base::{console, text};
use crate::runtime::container;
use crate::substrate::install::Step;
use crate::substrate::{Name, Part};

pub struct Setup<'a> {
    pub settings: &'a Settings,
    pub only_domains: Vec<String>,
    pub mirror: Option<String>,
    pub revision: Option<String>,
    pub dry_run: bool,
    /// Gets a line for each step before it is taken.
    pub say: &'a dyn Fn(String),
}

/// What a benchmark's jobs need on this machine.
pub struct Needs {
    pub programs: Vec<Name>,
    pub harbor: bool,
    pub workbuddy: bool,
    pub python: bool,
    pub is_custom: bool,
}

impl Setup<'_> {
    fn origin(&self, pinned: Origin) -> Origin {
        let host = self.mirror.clone().unwrap_or(pinned.host);
        Origin { host, revision: self.revision.clone().unwrap_or(pinned.revision), ..pinned }
    }

    fn announce(&self, Origin { repository, revision, .. }: &Origin, dir: &str) {
        (self.say)(format!("Fetching {repository} at {revision:.12} into {dir}"));
    }

    /// `data` is `None` for a benchmark that has nothing to fetch.
    pub async fn fetch(&self, data: Option<&Dataset>) -> Result<()> {
        let named = self.only_domains.iter().filter(|name| !name.trim().is_empty());
        let only_domains: Vec<_> = named.cloned().collect();
        let Some(data) = data else {
            if only_domains.is_empty() && self.mirror.is_none() && self.revision.is_none() {
                return Ok(());
            }
            return Err(Error::new(Kind::Usage, "this benchmark has no tasks to fetch")
                .hint("leave out --only-domains, --mirror and --revision"));
        };
        let root = self.settings.show(&data.root(self.settings));
        if self.settings.get(data.setting).is_some() {
            (self.say)(format!("The tasks are those in {root}, since {} is set", data.setting));
            return Ok(());
        }
        let origin = self.origin(data.origin());
        self.announce(&origin, &root);
        if self.dry_run {
            return Ok(());
        }
        let download = Download::begin(data, origin, only_domains, self.settings)?;
        if data.name == jb::DATA.name { fetch::jb(download).await } else { fetch::lab(download) }
    }

    /// Gives the number of tasks that are there afterwards, unless this is a dry run.
    pub async fn fetch_workbuddy(&self, subsets: &[wb::Subset]) -> Result<Option<usize>> {
        if !self.only_domains.is_empty() {
            return Err(Error::new(Kind::Usage, "`wb` is fetched by --subset, not by domain"));
        }
        let wb::Pins { data, licence, checksums, .. } = wb::Pins::get();
        (self.say)(format!(
            "WorkBuddy-Bench's tasks and grader are under Tencent's own licence. It is like Apache-2.0, but says that\n\
         the work is not intended for use in the European Union. Read it at\n{licence}"
        ));
        if self.dry_run {
            return Ok(None);
        }
        if !console::confirm("Do you accept these terms?") {
            return Err(Error::fatal("the terms were not accepted, so nothing was fetched"));
        }
        let (origin, mut tasks) = (self.origin(data), 0);
        for &subset in subsets {
            if self.settings.get(wb::SETTING).is_none() {
                self.announce(&origin, &self.settings.show(&subset.dir(self.settings)));
                let checksum = self.revision.is_none().then(|| &*checksums[&subset]);
                fetch::wb(subset, &origin, checksum, self.settings).await?;
            }
            let (bench, warnings) = wb::WorkBuddy::open(subset, self.settings)?;
            tasks += count_tasks(&bench, &warnings);
        }
        Ok(Some(tasks))
    }

    /// Installs what is missing, and gives the steps that this takes.
    pub fn install(&self, needs: &Needs) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for name in &needs.programs {
            let pin = name.descriptor().pin;
            steps.extend(pin.iter().flat_map(|pin| pin.steps(name.as_str(), self.settings)));
        }
        if needs.harbor {
            let (pins, mut packages) = (wb::Pins::get(), vec![container::HARBOR]);
            packages.extend(needs.workbuddy.then(|| pins.runtime_package()));
            steps.extend(container::steps(&packages, self.settings));
        }
        let python = needs.python.then(|| TaskPython::of(self.settings));
        steps.extend(python.iter().flat_map(TaskPython::steps));
        for step in &steps {
            let words: Vec<_> = step.words.iter().map(|word| text::shell_word(word)).collect();
            (self.say)(words.join(" "));
            if !self.dry_run {
                step.run()?;
            }
        }
        if !self.dry_run {
            python.iter().try_for_each(|python| python.finish(needs.is_custom))?;
            for name in needs.programs.iter().filter(|name| name.descriptor().pin.is_some()) {
                name.open(Part::Solver, self.settings)?;
            }
        }
        Ok(steps)
    }
}

/// Shows the warnings about a benchmark that was just fetched, and counts its tasks.
pub fn count_tasks(bench: &dyn Bench, warnings: &[String]) -> usize {
    warnings.iter().for_each(console::warn);
    bench.tasks().len()
}
