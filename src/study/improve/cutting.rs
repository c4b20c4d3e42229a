//! The parts of a real harness, for the search for a cheaper one.

use super::workplace::Workplace;
use crate::base::error::Result;
use crate::base::text;
use crate::formats::harness::Tree;
use crate::formats::harness::parts::{self, Part, safety};
use crate::study::climb::{Climb, Cutting};

impl Workplace<'_> {
    /// A harness with its parts that add to every request and may be cut.
    fn cuttable(&self, harness: &str) -> Result<(Tree, Vec<Part>)> {
        let tree = self.harnesses.get(harness)?;
        let mut parts = parts::of(&tree);
        parts.retain(|part| !part.is_fixed && part.always_loaded > 0);
        parts.retain(|part| !safety::has_rule(&part.text));
        Ok((tree, parts))
    }
}

impl Cutting for Workplace<'_> {
    fn parts(&self, harness: &str) -> Result<Vec<usize>> {
        Ok(self.cuttable(harness)?.1.iter().map(|part| part.always_loaded).collect())
    }

    fn without(&self, harness: &str, places: &[usize]) -> Result<String> {
        let (tree, parts) = self.cuttable(harness)?;
        self.harnesses.keep(&parts::without(&tree, places.iter().map(|place| &parts[*place])))
    }

    fn names(&self, harness: &str, places: &[usize]) -> Result<String> {
        let (_, parts) = self.cuttable(harness)?;
        let names = Vec::from_iter(places.iter().map(|place| &parts[*place].name));
        Ok(format!("{}: {}", text::count(names.len(), "part"), text::some_names(&names)))
    }

    fn note(&self, rollouts: usize) -> Result<()> {
        let record = &mut *self.record.borrow_mut();
        record.saving_rollouts = record.saving_rollouts.max(rollouts);
        record.store(self.study.layout)
    }

    fn has_time_for(&self, climb: &Climb, rollouts: usize) -> bool {
        self.has_time_for_round(climb, rollouts.div_ceil(self.study.runtime.width()) as f64)
    }

    fn diff(&self, old: &str, new: &str) -> Result<String> {
        Ok(self.harnesses.get(old)?.diff("best", &self.harnesses.get(new)?, "candidate"))
    }
}
