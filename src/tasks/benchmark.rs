//! The benchmarks by name, with the defaults that each brings.

use clap::ValueEnum;

use super::custom::{self, Custom};
use super::data::Dataset;
use super::harbor::Harbor;
use super::jb::{self, JobBench};
use super::lab::{self, LegalBench};
use super::python::TaskPython;
use super::wb::{Subset, WorkBuddy};
use super::{Bench, Warned};
use crate::base::console;
use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::sandbox::Network;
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
    /// WorkBuddy-Bench; name a --subset
    #[value(name = "wb")]
    AnyWb,
    /// A folder of Harbor tasks, such as Terminal-Bench 2
    Harbor,
    #[value(skip)]
    Wb(Subset),
}

impl BenchName {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Custom => "custom",
            Self::Jb => jb::DATA.name,
            Self::Lab => lab::DATA.name,
            Self::AnyWb => "wb",
            Self::Wb(subset) => subset.bench_name(),
            Self::Harbor => "harbor",
        }
    }

    /// Whether its tasks are the user's own choice, rather than one of the paper's benchmarks.
    pub fn is_own(self) -> bool {
        matches!(self, Self::Custom | Self::Harbor)
    }

    /// Opens the benchmark, and shows the warnings about its tasks.
    pub fn open_and_warn(self, settings: &Settings) -> Result<Box<dyn Bench>> {
        let (bench, warnings) = self.open(settings)?;
        warnings.iter().for_each(console::warn);
        Ok(bench)
    }

    pub fn has_containers(self) -> bool {
        matches!(self, Self::Harbor | Self::AnyWb | Self::Wb(_))
    }

    /// The benchmark that a stored run names.
    pub fn of_run(name: &str) -> Result<Self> {
        let wb = Subset::ALL.map(Self::Wb).into_iter().find(|bench| bench.as_str() == name);
        wb.or(Self::from_str(name, true).ok())
            .ok_or_else(|| Error::fatal(format!("this version has no benchmark `{name}`")))
    }

    pub fn data(self) -> Option<&'static Dataset> {
        match self {
            Self::Jb => Some(&jb::DATA),
            Self::Lab => Some(&lab::DATA),
            _ => None,
        }
    }

    pub fn open(self, settings: &Settings) -> Result<Warned<Box<dyn Bench>>> {
        fn boxed((bench, warnings): Warned<impl Bench + 'static>) -> Warned<Box<dyn Bench>> {
            (Box::new(bench), warnings)
        }
        match self {
            Self::Custom => Custom::open(settings).map(boxed),
            Self::Jb => JobBench::open(settings).map(boxed),
            Self::Lab => LegalBench::open(settings).map(boxed),
            Self::Harbor => Harbor::open(settings).map(boxed),
            Self::Wb(subset) => WorkBuddy::open(subset, settings).map(boxed),
            Self::AnyWb => Err(lacks_subset()),
        }
    }

    pub fn substrate(self, chosen: Option<Name>, settings: &Settings) -> Result<Name> {
        let usual = if self.is_own() { Name::Native } else { Name::Oc };
        Ok(settings.flag_or(chosen, "HARNESS2_SUBSTRATE")?.unwrap_or(usual))
    }

    pub fn network(self) -> Network {
        match self {
            Self::Jb => Network::Filtered,
            Self::Lab => Network::Model,
            _ if self.has_containers() => Network::Open,
            _ => Network::Public,
        }
    }

    /// The settings with which its jobs run.
    pub fn for_jobs(self, mut settings: Settings) -> Settings {
        settings.bypass_shims();
        if self == Self::Custom {
            settings.repositories = custom::local_repositories(&settings);
        }
        let python = TaskPython::of(&settings);
        if python.is_ready() && (self != Self::Custom || python.serves_custom()) {
            settings.put_first_on_path(&python.programs());
        }
        settings
    }

    /// Refuses to go on without the tasks' Python. A user who brings their own data gets only a warning.
    pub fn require_python(self, settings: &Settings) -> Result<Option<String>> {
        let Some(data) = self.data().filter(|_| !TaskPython::of(settings).is_ready()) else {
            return Ok(None);
        };
        let lack = Error::fatal("the Python environment that these tasks expect is not installed")
            .hint(format!("`harness2 setup {}` makes it", data.name));
        if settings.get(data.setting).is_none() {
            return Err(lack);
        }
        Ok(Some(format!("{}; agents get the python3 on the PATH", lack.with_hint())))
    }
}

pub fn lacks_subset() -> Error {
    Error::new(Kind::Usage, "`wb` needs a subset").hint("add --subset office, web or code")
}
