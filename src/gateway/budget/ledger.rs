//! `spend.jsonl`: each call is written down before it is sent, and again when its cost is known.
//! So a call that a crash cut short still counts, and `run` and `judge` see each other's spend.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::caps::Amount;
use crate::base::error::{At, Result};
use crate::base::settings::Settings;
use crate::base::store::{FormatVersion, files};
use crate::gateway::model::{Price, Spend, Tokens};

/// Who a call is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Solver,
    Proposer,
    Composer,
    Selector,
    Reflector,
    Judge,
    /// Writes and reviews the briefs of mined tasks.
    Miner,
}

/// The job that a call belongs to.
#[derive(Clone)]
pub struct Payer {
    pub job: String,
    pub role: Role,
    pub model: String,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(super) enum Line {
    Reserved {
        format_version: FormatVersion,
        call: u64,
        job: String,
        role: Role,
        model: String,
        worst: WorstCase,
    },
    /// `usage` has no calls if the provider turned the request down.
    Settled {
        call: u64,
        usage: Spend,
        is_whole: bool,
        /// The most that a call which broke off can have taken, if that is known better than its worst case.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        at_most: Option<Amount>,
    },
}

/// The most that a call can take.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct WorstCase {
    pub input: u64,
    pub output: u64,
    pub usd: Option<f64>,
}

impl WorstCase {
    pub fn new(input: u64, output: u64, price: Option<&Price>) -> Self {
        Self { input, output, usd: price.map(|price| price.at_most(input, output)) }
    }

    pub fn amount(&self) -> Amount {
        Amount { usd: self.usd.unwrap_or(0.0), tokens: self.input.saturating_add(self.output) }
    }
}

/// All that a run has paid, for discarded attempts too.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bill {
    pub by_role: BTreeMap<Role, Spend>,
    pub total: Spend,
    /// Calls whose usage never arrived whole.
    pub unmetered_calls: u64,
    /// What counts against a cap: the total, with unmetered calls at their worst case.
    pub counted: Amount,
}

/// A call that is reserved and not yet settled.
struct Open {
    role: Role,
    model: String,
    worst: WorstCase,
}

pub(super) struct Ledger {
    path: PathBuf,
    file: File,
    read_up_to: u64,
    has_half_line: bool,
    /// Prices the calls that were made before the user gave a price.
    settings: Settings,
    open: HashMap<u64, Open>,
    settled: Bill,
    /// Each model that has answered, with the dearest call that passed its worst case.
    pub overruns: HashMap<String, Amount>,
    pub unpriced_models: BTreeSet<String>,
    /// The largest worst case so far. Such a call starts only while this much is left.
    pub largest_reservation: Amount,
}

impl Ledger {
    pub fn open(path: &Path, settings: &Settings) -> Result<Self> {
        files::create_parent(path)?;
        let file = File::options().create(true).read(true).append(true).open(path).at(path)?;
        Self::of(file, path, settings)
    }

    fn of(file: File, path: &Path, settings: &Settings) -> Result<Self> {
        let mut ledger = Self {
            path: path.to_owned(),
            file,
            read_up_to: 0,
            has_half_line: false,
            settings: settings.clone(),
            open: HashMap::new(),
            settled: Bill::default(),
            overruns: HashMap::new(),
            unpriced_models: BTreeSet::new(),
            largest_reservation: Amount::default(),
        };
        ledger.catch_up().map(|()| ledger)
    }

    /// Runs `work` on the latest state, which no other process changes meanwhile.
    pub fn exclusively<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.file.lock().at(&self.path)?;
        let result = self.catch_up().and_then(|()| work(self));
        self.file.unlock().at(&self.path)?;
        result
    }

    pub fn append(&mut self, line: &Line) -> Result<()> {
        let line = serde_json::to_string(line).at(&self.path)?;
        let start = if self.has_half_line { "\n" } else { "" };
        self.file.write_all(format!("{start}{line}\n").as_bytes()).at(&self.path)?;
        self.catch_up()
    }

    fn catch_up(&mut self) -> Result<()> {
        let mut reader = BufReader::new(self.file.try_clone().at(&self.path)?);
        reader.seek(SeekFrom::Start(self.read_up_to)).at(&self.path)?;
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line).at(&self.path)? > 0 && line.ends_with(b"\n") {
            self.read_up_to += line.len() as u64;
            match serde_json::from_slice(&line) {
                Ok(line) => self.apply(line),
                Err(error) if error.is_data() => return Err(error).at(&self.path),
                // A full disk left half a line. Its call was not sent, or still counts in full.
                Err(_) => {}
            }
            line.clear();
        }
        self.has_half_line = !line.is_empty();
        Ok(())
    }

    fn apply(&mut self, line: Line) {
        match line {
            Line::Reserved { call, role, model, mut worst, .. } => {
                let at_most = |price: Price| price.at_most(worst.input, worst.output);
                worst.usd = worst.usd.or_else(|| self.price(&model).map(at_most));
                self.largest_reservation = self.largest_reservation.max(worst.amount());
                self.open.insert(call, Open { role, model, worst });
            }
            Line::Settled { call, usage, is_whole, at_most } => {
                if let Some(open) = self.open.remove(&call).filter(|_| usage.calls > 0) {
                    self.book(open, usage, is_whole, at_most);
                }
            }
        }
    }

    fn book(
        &mut self,
        Open { role, model, worst }: Open,
        mut usage: Spend,
        is_whole: bool,
        at_most: Option<Amount>,
    ) {
        let lacks_price = is_whole && usage.usd().is_none();
        if lacks_price && let Some(price) = self.price(&model) {
            (usage.known_usd, usage.unpriced_calls) = (price.of(&usage.tokens), 0);
        }
        if usage.usd().or(worst.usd).is_none() {
            self.unpriced_models.insert(model.clone());
        }
        let seen = Amount::of(usage);
        let overrun = self.overruns.entry(model).or_default();
        if seen.tokens > worst.amount().tokens || worst.usd.is_some_and(|usd| seen.usd > usd) {
            *overrun = overrun.max(seen);
        }
        let at_most = at_most.map_or(worst.amount(), |at_most| at_most.min(worst.amount()));
        self.settled.add(role, usage, (!is_whole).then(|| seen.max(at_most)));
    }

    fn price(&self, model: &str) -> Option<Price> {
        Price::find(&self.settings, model).ok()?
    }

    pub fn settled(&self) -> Amount {
        self.settled.counted
    }

    /// What is settled, plus the worst case of each call in flight or cut short by a crash.
    pub fn taken(&self) -> Amount {
        self.settled() + self.open.values().map(|open| open.worst.amount()).sum::<Amount>()
    }

    pub fn bill(&self) -> Bill {
        let mut bill = self.settled.clone();
        for open in self.open.values() {
            bill.add(open.role, Spend::of_call(Tokens::default(), None), Some(open.worst.amount()));
        }
        bill
    }
}

impl Bill {
    pub fn load(path: &Path, settings: &Settings) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        Ok(Ledger::of(File::open(path).at(path)?, path, settings)?.bill())
    }

    /// Adds the bill of another run.
    pub fn merge(&mut self, other: Self) {
        for (role, usage) in other.by_role {
            self.add_usage(role, usage);
        }
        self.unmetered_calls += other.unmetered_calls;
        self.counted = self.counted + other.counted;
    }

    fn add(&mut self, role: Role, usage: Spend, presumed: Option<Amount>) {
        self.add_usage(role, usage);
        self.unmetered_calls += u64::from(presumed.is_some());
        self.counted = self.counted + presumed.unwrap_or(Amount::of(usage));
    }

    fn add_usage(&mut self, role: Role, usage: Spend) {
        let of_role = self.by_role.entry(role).or_default();
        (*of_role, self.total) = (*of_role + usage, self.total + usage);
    }
}
