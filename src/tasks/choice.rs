//! The tasks that a command works on, as its flags narrow them down.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::order::{self, Choice, Domain};
use super::split::{Part, SplitFile};
use super::{Bench, Task};
use crate::base::console;
use crate::base::error::{Error, Result};

#[derive(Default)]
pub struct TaskFilter {
    pub split: Option<SplitFile>,
    pub part: Part,
    /// Each may be several names with commas between.
    pub only_domains: Vec<String>,
    pub max_tasks: Option<usize>,
}

/// The tasks of a command, and how they were asked for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Chosen {
    /// The domain and the id of each task, in order.
    pub tasks: Vec<(String, String)>,
    pub split: Part,
    pub max_tasks: Option<usize>,
    /// The domains that the user named, if any.
    pub domains: Vec<String>,
}

impl TaskFilter {
    pub fn choose(&self, bench: &dyn Bench, seed: Option<i64>) -> Result<Vec<Domain>> {
        self.choose_at_most(self.max_tasks, bench, seed)
    }

    /// The tasks before `--max-tasks` applies, for a caller that leaves some out and then calls [`Self::limit`].
    pub fn candidates<'b>(&self, bench: &'b dyn Bench) -> Result<Vec<&'b Task>> {
        let domains = self.choose_at_most(None, bench, None)?;
        Ok(domains
            .iter()
            .flat_map(|domain| &domain.tasks)
            .filter_map(|task| find(bench.tasks(), &task.id))
            .collect())
    }

    /// Keeps the first `--max-tasks` of each domain.
    pub fn limit(&self, tasks: &mut Vec<&Task>) {
        let mut counts = HashMap::<_, usize>::new();
        tasks.retain(|task| {
            let count = counts.entry(task.domain.clone()).or_default();
            *count += 1;
            self.max_tasks.is_none_or(|most| *count <= most)
        });
    }

    fn choose_at_most(
        &self,
        max_tasks: Option<usize>,
        bench: &dyn Bench,
        seed: Option<i64>,
    ) -> Result<Vec<Domain>> {
        let mut tasks = bench.tasks().to_vec();
        match &self.split {
            Some(split) => {
                let ids: BTreeSet<_> = split.ids(self.part).collect();
                tasks.retain(|task| ids.contains(&task.id));
            }
            None if self.part != Part::All => {
                return Err(Error::fatal("--split needs --split-file")
                    .hint("`harness2 split --output split.json` makes one"));
            }
            None => {}
        }
        let exists = |name: &str| tasks.iter().any(|task| task.domain == name);
        let only_domains = domain_names(&self.only_domains, exists);
        let choice = Choice { only_domains, seed, max_tasks };
        let domains = order::stream(tasks.clone(), &choice, bench.largest_domain_first())?;
        let is_cut = |domain: &Domain| {
            tasks.iter().filter(|task| task.domain == domain.name).count() > domain.tasks.len()
        };
        if seed.is_some() && domains.iter().any(is_cut) {
            console::warn(
                "with --max-tasks each --seed picks other tasks, so runs with different seeds do not compare; `harness2 split --test-size N` makes a fixed list",
            );
        }
        if domains.is_empty() {
            return Err(Error::fatal("this part of the split holds no task"));
        }
        Ok(domains)
    }

    pub fn record<'t>(&self, tasks: impl IntoIterator<Item = &'t Task>) -> Chosen {
        let tasks: Vec<_> =
            tasks.into_iter().map(|task| (task.domain.clone(), task.id.clone())).collect();
        let named = tasks.iter().filter(|_| !self.only_domains.is_empty());
        let domains = named.map(|(domain, _)| domain.clone()).sorted().dedup().collect();
        Chosen { tasks, split: self.part, max_tasks: self.max_tasks, domains }
    }
}

/// Splits lists of names at their commas, unless a domain's own name holds the comma.
pub fn domain_names(lists: &[String], exists: impl Fn(&str) -> bool) -> Vec<String> {
    let names = lists.iter().flat_map(|list| match exists(list) {
        true => vec![list.as_str()],
        false => list.split(',').filter(|name| !name.trim().is_empty()).collect(),
    });
    names.map(str::to_owned).collect()
}

/// The task with this id, of tasks that are sorted by id.
pub fn find<'t>(tasks: &'t [Task], id: &str) -> Option<&'t Task> {
    tasks.binary_search_by(|task| task.id.as_str().cmp(id)).ok().map(|position| &tasks[position])
}
