//! An audit's parts and findings, and the leaner harness that follows from them.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::search::Tally;
use super::usage::{self, Usage};
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::FormatVersion;
use crate::base::store::layout::Layout;
use crate::formats::harness::Tree;
use crate::formats::harness::export::Learned;
use crate::formats::harness::parts::{self, Kind, Part, prose, safety};
use crate::gateway::budget::Bill;
use crate::project::stale::{Inventory, Stale};
use crate::study::harness::{Destination, Harness, Origin};
use crate::study::verdict::Verdict;
use crate::tasks::{Task, custom};

/// A part that so many rollouts have not used is left out of the leaner harness.
pub const ENOUGH_ROLLOUTS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Finding {
    Stale,
    Unused,
    Harmful,
    Helpful,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub part: Part,
    pub findings: Vec<Finding>,
    pub stale: Vec<Stale>,
    /// `None` for a part that was not measured.
    pub tests: Option<Tally>,
}

#[derive(Serialize, Deserialize)]
pub struct Audit {
    format_version: FormatVersion,
    pub parts: Vec<Entry>,
    /// How many stored rollouts of this harness were read, to find what is unused.
    pub stored_rollouts: usize,
    /// Whether there was a project in which to look for what the harness names.
    pub has_project: bool,
    pub measured: Option<Tested>,
    /// The change from the harness to the leaner one, if that was asked for.
    pub diff: Option<String>,
    /// The verdict on the leaner harness.
    pub verdict: Option<Verdict>,
}

/// What the tests have taken.
#[derive(Serialize, Deserialize)]
pub struct Tested {
    pub tasks: usize,
    pub rollouts: usize,
    /// Each task on which a test met a fault, with the fault.
    pub unscored: BTreeMap<String, String>,
    /// The cap that ended the tests early.
    pub stopped: Option<String>,
    pub bill: Bill,
    #[serde(skip)]
    pub cap: Option<Error>,
}

impl Audit {
    /// Finds what takes no model and no task.
    pub fn free(tree: &Tree, project: Option<&Path>, settings: &Settings) -> Self {
        let inventory = Inventory::new(tree, project);
        let entry = |part: Part| {
            let stale = inventory.stale_in(&part);
            let findings = Vec::from_iter((!stale.is_empty()).then_some(Finding::Stale));
            Entry { part, findings, stale, tests: None }
        };
        // The sentences that stand in for a project's missing instructions are not the user's.
        let is_stand_in = |part: &Part| {
            tree.surface.imported.is_some() && tree.get(&part.file) == Some(custom::SEED)
        };
        let mut audit = Self {
            format_version: FormatVersion,
            parts: parts::of(tree).into_iter().filter(|it| !is_stand_in(it)).map(entry).collect(),
            stored_rollouts: 0,
            has_project: project.is_some(),
            measured: None,
            diff: None,
            verdict: None,
        };
        audit.set_usage(&audit.usage(tree, &[], settings));
        audit
    }

    pub(super) fn usage(&self, tree: &Tree, sealed: &[&Task], settings: &Settings) -> Usage {
        let parts = Vec::from_iter(self.parts.iter().map(|entry| &entry.part));
        usage::of(tree, &parts, &settings.runs_dir(), sealed)
    }

    pub(super) fn set_usage(&mut self, usage: &Usage) {
        self.stored_rollouts = usage.rollouts;
        for (entry, is_unused) in self.parts.iter_mut().zip(&usage.unused) {
            entry.findings.retain(|finding| *finding != Finding::Unused);
            entry.findings.extend(is_unused.then_some(Finding::Unused));
        }
    }

    /// Writes the leaner version of `harness`, with the record of the tasks that the audit has `learned` from.
    pub fn write_leaner(
        &mut self,
        harness: &Harness,
        learned: Learned,
        to: &Destination,
        layout: &Layout,
    ) -> Result<Harness> {
        let mut ancestry = harness.ancestry.clone().through(&harness.tree);
        ancestry.learned.add(learned);
        let leaner = Harness {
            tree: self.leaner(&harness.tree),
            origin: Origin::Folder(to.dir.clone()),
            ancestry,
        };
        self.diff = Some(harness.tree.diff("harness", &leaner.tree, "leaner"));
        to.write(&leaner, layout).map(|_| leaner)
    }

    /// `tree` without what is harmful or unused, and without its stale statements. What is helpful stays whole.
    fn leaner(&self, tree: &Tree) -> Tree {
        let mut cuts = Vec::new();
        for Entry { part, findings, stale, .. } in &self.parts {
            let mut statements = Vec::from_iter(stale.iter().filter_map(|it| it.statement.clone()));
            // "Never commit `.env`" holds even while there is no such file.
            statements.retain(|at| {
                ![&part.name, &part.text[at.clone()]].into_iter().any(safety::has_rule)
            });
            let is_emptied = || {
                let is_frame = |line: &str| {
                    line.trim().is_empty()
                        || line.starts_with('#')
                        || line.trim().starts_with("```")
                };
                part.kind == Kind::Hook
                    || prose::without(&part.text, statements.clone()).lines().all(is_frame)
            };
            let is_unused =
                findings.contains(&Finding::Unused) && self.stored_rollouts >= ENOUGH_ROLLOUTS;
            if findings.contains(&Finding::Helpful) {
                continue;
            } else if findings.contains(&Finding::Harmful)
                || is_unused
                || !statements.is_empty() && is_emptied()
            {
                cuts.push(part.clone());
            } else {
                cuts.extend(statements.into_iter().map(|statement| part.piece(statement)));
            }
        }
        parts::without(tree, &cuts)
    }
}
