//! A split of a benchmark's tasks into train and test, within each domain. No family is parted.

use std::collections::BTreeSet;
use std::iter::repeat;
use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Task;
use super::order::{self, Choice, Domain};
use crate::base::error::{Error, Result};
use crate::base::store::{FormatVersion, files};
use crate::base::text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    #[default]
    All,
    Train,
    Test,
}

type Family<'a> = &'a dyn Fn(&Task) -> usize;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SplitFile {
    #[serde(default)]
    format_version: FormatVersion,
    benchmark: String,
    seed: Option<i64>,
    train_fraction: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    test_size: Option<usize>,
    pub train: Vec<String>,
    pub test: Vec<String>,
}

impl SplitFile {
    /// `family` gives a number that only tasks which belong together share.
    pub fn new(
        benchmark: &str,
        tasks: &[Task],
        family: Family,
        seed: i64,
        train_fraction: f64,
    ) -> Result<Self> {
        let domains = shuffled(tasks, seed)?;
        let train_size = |domain: &Domain| (domain.tasks.len() as f64 * train_fraction) as usize;
        let split = Self::divide(
            benchmark,
            seed,
            &domains,
            family,
            domains.iter().map(train_size).collect(),
        );
        Ok(Self { train_fraction: Some(train_fraction), ..split })
    }

    /// `size` test tasks, of which each domain has its share. The others are train.
    pub fn with_test_size(
        benchmark: &str,
        tasks: &[Task],
        family: Family,
        seed: i64,
        size: usize,
    ) -> Result<Self> {
        if size > tasks.len() {
            let tasks = text::count(tasks.len(), "task");
            return Err(Error::fatal(format!("--test-size is {size}, and there are only {tasks}")));
        }
        let domains = shuffled(tasks, seed)?;
        let shares = || domains.iter().map(|domain| domain.tasks.len() * size);
        let mut sizes: Vec<_> = shares().map(|share| share / tasks.len()).collect();
        let mut remainders: Vec<_> =
            shares().map(|share| share % tasks.len()).enumerate().collect();
        remainders.sort_by_key(|(_, remainder)| std::cmp::Reverse(*remainder));
        for (position, _) in remainders.into_iter().take(size - sizes.iter().sum::<usize>()) {
            sizes[position] += 1;
        }
        let train_sizes = domains.iter().zip(sizes).map(|(domain, size)| domain.tasks.len() - size);
        let split = Self::divide(benchmark, seed, &domains, family, train_sizes.collect());
        Ok(Self { test_size: Some(size), ..split })
    }

    /// `train_sizes` says how many of each domain's first tasks are train. A task takes its family along.
    fn divide(
        benchmark: &str,
        seed: i64,
        domains: &[Domain],
        family: Family,
        train_sizes: Vec<usize>,
    ) -> Self {
        let placed =
            domains.iter().enumerate().flat_map(|(place, domain)| repeat(place).zip(&domain.tasks));
        let mut families = placed.clone().into_group_map_by(|(_, task)| family(task));
        let (mut train, mut test, mut lacking) = (Vec::new(), Vec::new(), train_sizes);
        for (place, task) in placed {
            let members = families.remove(&family(task)).unwrap_or_default();
            let here = members.iter().filter(|(other, _)| *other == place).count();
            let is_train = here <= 2 * lacking[place];
            for (place, member) in members {
                lacking[place] = lacking[place].saturating_sub(is_train.into());
                if is_train { &mut train } else { &mut test }.push(member.id.clone());
            }
        }
        train.sort();
        test.sort();
        Self { benchmark: benchmark.to_owned(), seed: Some(seed), train, test, ..Self::default() }
    }

    pub fn load(path: &Path, benchmark: &str, tasks: &[Task]) -> Result<Self> {
        let refuse = |why: String| {
            Error::fatal(format!("the split file `{}` {why}", path.display()))
                .hint("`harness2 split` makes a new one")
        };
        let split: Self = serde_json::from_str(&files::read_text(path)?)
            .map_err(|error| refuse(format!("is not valid: {error}")))?;
        if !split.benchmark.trim().eq_ignore_ascii_case(benchmark) {
            return Err(refuse(format!("is for `{}`, not `{benchmark}`", split.benchmark)));
        }
        let known: BTreeSet<_> = tasks.iter().map(|task| &task.id).collect();
        let mut seen = BTreeSet::new();
        let repeated: Vec<_> = split.ids(Part::All).filter(|id| !seen.insert(*id)).collect();
        let unknown: Vec<_> = split.ids(Part::All).filter(|id| !known.contains(id)).collect();
        if !repeated.is_empty() {
            return Err(refuse(format!("lists {} more than once", text::some_names(&repeated))));
        }
        if !unknown.is_empty() {
            let unknown = text::some_names(&unknown);
            return Err(refuse(format!("lists tasks that do not exist: {unknown}")));
        }
        Ok(split)
    }

    pub fn ids(&self, part: Part) -> impl Iterator<Item = &String> {
        let train = self.train.iter().filter(move |_| part != Part::Test);
        train.chain(self.test.iter().filter(move |_| part != Part::Train))
    }
}

fn shuffled(tasks: &[Task], seed: i64) -> Result<Vec<Domain>> {
    order::stream(tasks.to_vec(), &Choice { seed: Some(seed), ..Choice::default() }, false)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tasks::order::tests::tasks;

    #[test]
    fn a_split_matches_the_reference() {
        let split = SplitFile::new(
            "custom",
            &tasks("writing", 5),
            &|task| task.id[1..].parse().unwrap(),
            42,
            0.5,
        )
        .unwrap();
        assert_eq!(
            (split.train.join(" "), split.test.join(" ")),
            ("t2 t5".into(), "t1 t3 t4".into())
        );
    }

    #[test]
    fn a_file_that_does_not_fit_is_refused() {
        for (json, expected) in [
            (r#"{"benchmark": "jb", "train": [], "test": []}"#, "is for `jb`"),
            (r#"{"benchmark": "custom", "train": ["t1"], "test": ["t1"]}"#, "`t1` more than once"),
            (r#"{"benchmark": "custom", "train": ["t9"], "test": []}"#, "do not exist: `t9`"),
            (
                r#"{"format_version": 99, "benchmark": "custom", "train": [], "test": []}"#,
                "needs a newer harness2",
            ),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, json).unwrap();
            let error = SplitFile::load(file.path(), "custom", &tasks("writing", 2)).unwrap_err();
            assert!(error.message.contains(expected), "{error}");
        }
    }
}
