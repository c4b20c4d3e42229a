//! A split of a benchmark's tasks into train and test, within each domain.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Task;
use super::order::{self, Choice};
use crate::error::{Error, Result};
use crate::store::{FormatVersion, files};
use crate::text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    #[default]
    All,
    Train,
    Test,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Split {
    #[serde(default)]
    format_version: FormatVersion,
    benchmark: String,
    seed: Option<i64>,
    train_fraction: Option<f64>,
    pub train: Vec<String>,
    pub test: Vec<String>,
}

impl Split {
    pub fn new(benchmark: &str, tasks: &[Task], seed: i64, train_fraction: f64) -> Result<Self> {
        let (mut train, mut test) = (Vec::new(), Vec::new());
        for domain in
            order::stream(tasks.to_vec(), &Choice { seed: Some(seed), ..Choice::default() }, false)?
        {
            let train_size = (domain.tasks.len() as f64 * train_fraction) as usize;
            for (position, task) in domain.tasks.into_iter().enumerate() {
                if position < train_size { &mut train } else { &mut test }.push(task.id);
            }
        }
        train.sort();
        test.sort();
        let benchmark = benchmark.to_owned();
        Ok(Self {
            format_version: FormatVersion,
            benchmark,
            seed: Some(seed),
            train_fraction: Some(train_fraction),
            train,
            test,
        })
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
            return Err(refuse(format!(
                "lists tasks that do not exist: {}",
                text::some_names(&unknown)
            )));
        }
        Ok(split)
    }

    pub fn ids(&self, part: Part) -> impl Iterator<Item = &String> {
        let train = self.train.iter().filter(move |_| part != Part::Test);
        train.chain(self.test.iter().filter(move |_| part != Part::Train))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::order::tests::tasks;

    #[test]
    fn a_split_matches_the_reference() {
        let split = Split::new("custom", &tasks("writing", 5), 42, 0.5).unwrap();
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
            let error = Split::load(file.path(), "custom", &tasks("writing", 2)).unwrap_err();
            assert!(error.message.contains(expected), "{error}");
        }
    }
}
