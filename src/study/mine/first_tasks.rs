//! Gives `improve` its tasks, where the user has none.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::miner::Miner;
use super::record::{STATE_DIR, Source};
use super::run::Mined;
use crate::base::console;
use crate::base::error::{Error, Kind, Result};
use crate::base::stats::LEAST_DIFFERING;
use crate::base::store::files;
use crate::gateway::budget::{Amount, Caps};
use crate::tasks::custom::ASSIGNMENT;

/// The most of a cap that briefs may take.
const SHARE: f64 = 0.25;
/// With fewer real tasks than these, planted bugs make up the number.
const ENOUGH: usize = 40;

/// Is there while mining is under way, so that the next command does not take its first tasks for all.
fn marker(dir: &Path) -> PathBuf {
    dir.join(STATE_DIR).join("unfinished")
}

pub fn are_needed(dir: &Path) -> bool {
    let entries = WalkDir::new(dir).follow_links(true).max_depth(3).into_iter();
    let visible = entries.filter_entry(|entry| entry.file_name() != STATE_DIR);
    let is_task = |entry: walkdir::DirEntry| entry.file_name().eq_ignore_ascii_case(ASSIGNMENT);
    marker(dir).exists() || !visible.flatten().any(is_task)
}

/// Mines up to `wanted` tasks. `show` is given the result of each source.
pub async fn mine(miner: &Miner<'_>, wanted: usize, show: impl Fn(&Mined)) -> Result<()> {
    let Caps { usd, tokens, .. } = miner.runtime.caps();
    let whole = Amount { usd: usd.unwrap_or_default(), tokens: tokens.unwrap_or_default() };
    miner.runtime.hold_back(whole.times(1.0 - SHARE));
    files::write(&marker(miner.dir), "")?;

    let mut mined =
        miner.mine(Source::Commits, wanted).await.or_else(|error| give_up(miner.dir, error))?;
    show(&mined);
    let mut tasks = mined.record.tasks().len();
    if tasks < ENOUGH.min(wanted) && mined.stop.is_none() {
        match miner.mine(Source::Bugs, ENOUGH.min(wanted) - tasks).await {
            Ok(bugs) => {
                show(&bugs);
                (tasks, mined) = (tasks + bugs.record.tasks().len(), bugs);
            }
            Err(error) if tasks > 0 && miner.runtime.require_running().is_ok() => {
                console::warn(format!("no bugs are planted: {error}"));
            }
            Err(error) => return give_up(miner.dir, error),
        }
    }
    match mined.stop {
        Some(stop) if stop.is_out_of_money() && tasks > LEAST_DIFFERING => {
            console::talk("Mining has had its share of the cap, and the rest is for improving.");
        }
        Some(stop) => return Err(stop),
        None => {}
    }
    files::remove(&marker(miner.dir))
}

/// Where nothing can be mined, the user may make tasks in another way, and the next command must take those.
fn give_up<T>(dir: &Path, error: Error) -> Result<T> {
    if error.kind == Kind::Fatal {
        files::remove(&marker(dir))?;
    }
    Err(error)
}
