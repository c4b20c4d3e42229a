//! Mines one source.

use super::miner::Miner;
use super::record::Source;
use super::run::{Mined, Run};
use super::{bugs, commits, logs};
use crate::base::error::Result;

impl Miner<'_> {
    /// Makes tasks until the source has given `wanted`, counting those of earlier commands.
    pub async fn mine(&self, source: Source, wanted: usize) -> Result<Mined> {
        let run = Run::begin(self, source, wanted)?;
        match source {
            Source::Commits => commits::mine(&run).await?,
            Source::Bugs => bugs::mine(&run).await?,
            Source::Logs => logs::mine(&run).await?,
        }
        run.end()
    }
}
