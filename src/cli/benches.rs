//! The benchmarks by name, with the defaults that each brings.

use clap::ValueEnum;

use crate::bench::Bench;
use crate::bench::custom::Custom;
use crate::bench::data::Dataset;
use crate::bench::jb::{self, JobBench};
use crate::bench::lab::{self, LegalBench};
use crate::bench::python::TaskPython;
use crate::error::{Error, Result};
use crate::sandbox::Network;
use crate::settings::Settings;
use crate::substrate::Name;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum BenchName {
    /// Your own folder of tasks
    #[default]
    Custom,
    /// JobBench
    Jb,
    /// The Legal Agent Benchmark
    Lab,
}

impl BenchName {
    pub fn as_str(self) -> &'static str {
        self.data().map_or("custom", |data| data.name)
    }

    /// The benchmark that a stored run names.
    pub fn of_run(name: &str) -> Result<Self> {
        Self::from_str(name, true)
            .map_err(|_| Error::fatal(format!("this version has no benchmark `{name}`")))
    }

    pub fn data(self) -> Option<&'static Dataset> {
        match self {
            Self::Custom => None,
            Self::Jb => Some(&jb::DATA),
            Self::Lab => Some(&lab::DATA),
        }
    }

    /// The benchmark, and warnings about its tasks.
    pub fn open(self, settings: &Settings) -> Result<(Box<dyn Bench>, Vec<String>)> {
        fn boxed(
            (bench, warnings): (impl Bench + 'static, Vec<String>),
        ) -> (Box<dyn Bench>, Vec<String>) {
            (Box::new(bench), warnings)
        }
        match self {
            Self::Custom => Custom::open(settings).map(boxed),
            Self::Jb => JobBench::open(settings).map(boxed),
            Self::Lab => LegalBench::open(settings).map(boxed),
        }
    }

    pub fn substrate(self, chosen: Option<Name>) -> Name {
        chosen.unwrap_or(if self == Self::Custom { Name::Native } else { Name::Oc })
    }

    pub fn network(self) -> Network {
        match self {
            Self::Custom => Network::Open,
            Self::Jb => Network::Filtered,
            Self::Lab => Network::Model,
        }
    }

    /// The settings with which its jobs run.
    pub fn for_jobs(self, mut settings: Settings) -> Settings {
        settings.see_through_shims();
        let python = TaskPython::of(&settings);
        if python.is_ready() && (self != Self::Custom || python.serves_custom()) {
            settings.put_first_on_path(&python.programs());
        }
        settings
    }

    /// A user who brings their own data may have brought the libraries too, and gets only a warning.
    pub fn require_python(self, settings: &Settings) -> Result<Option<String>> {
        let Some(data) = self.data().filter(|_| !TaskPython::of(settings).is_ready()) else {
            return Ok(None);
        };
        let lack = Error::fatal("the Python environment that these tasks expect is not installed")
            .hint(format!("`harness2 setup {}` makes it", data.name));
        match settings.get(data.setting) {
            Some(_) => {
                Ok(Some(format!("{}; agents get the python3 on the PATH", lack.with_hint())))
            }
            None => Err(lack),
        }
    }
}
