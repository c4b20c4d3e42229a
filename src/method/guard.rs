//! Under every protocol, no answer key and no trace of a judge's verdict may reach the improver, a
//! harness or a lesson.

use std::cell::OnceCell;
use std::path::Path;

use globset::GlobSet;

use super::evidence::{CHECKS, Evidence};
use crate::base::error::Result;
use crate::base::store::files;
use crate::formats::document::Document;
use crate::formats::harness::Tree;
use crate::tasks::{Inputs, Task};

/// Strings that show a text to come from a judge's verdict.
const MARKERS: [&str; 7] = [
    "deterministic_eval_summary",
    "deterministic_eval_result",
    "judge_scope_and_deterministic_status",
    "Judge findings on the rendered result",
    "\"passed_count\"",
    "\"pass_rate\"",
    "\"test_pass_rate\"",
];

pub struct Guard<'a> {
    task: &'a Task,
    inputs: &'a Inputs,
    seed: &'a Tree,
    answer_keys: &'a GlobSet,
    /// The markers that the task itself uses. Finding them reads every input, so it is done lazily.
    allowed_markers: OnceCell<Vec<&'static str>>,
}

impl<'a> Guard<'a> {
    pub fn new(
        task: &'a Task,
        inputs: &'a Inputs,
        seed: &'a Tree,
        answer_keys: &'a GlobSet,
    ) -> Self {
        Self { task, inputs, seed, answer_keys, allowed_markers: OnceCell::new() }
    }

    pub fn check_evidence(&self, evidence: &Evidence) -> Result<(), String> {
        // The user asked for the results of checks to be shown.
        let mut files = evidence.files().filter(|(path, _)| {
            !Path::new(path).starts_with(CHECKS) && !path.ends_with("/check.md")
        });
        files.try_for_each(|(path, text)| {
            if self.answer_keys.is_match(path) {
                return Err(format!(
                    "the evidence holds `{path}`, which has the name of an answer key"
                ));
            }
            self.check_text(path, path)?;
            self.check_text(path, text.unwrap_or_default())
        })
    }

    pub fn check_tree(&self, tree: &Tree) -> Result<(), String> {
        let check = |path: &str, text: &str| self.check_text(path, &format!("{path}\n{text}"));
        let checked = tree.files().try_for_each(|(path, text)| check(path, text));
        checked.map_err(|leak| format!("{leak}. Take it out."))
    }

    pub fn check_text(&self, name: &str, text: &str) -> Result<(), String> {
        let is_leak = |marker: &&str| {
            text.contains(marker)
                && !self.allowed_markers.get_or_init(|| self.own_markers()).contains(marker)
        };
        let Some(marker) = MARKERS.into_iter().find(is_leak) else { return Ok(()) };
        Err(format!("`{name}` holds `{marker}`, which marks a judge's verdict"))
    }

    /// A task about pass rates will have `"pass_rate"` in its answer, however its brief spells it.
    fn own_markers(&self) -> Vec<&'static str> {
        let plain = |text: &str| text.to_lowercase().replace(['_', '-'], " ").replace('"', "");
        let read = |path: &Path| match Document::read(path) {
            Ok(Document::Text(text) | Document::Converted(text)) => {
                format!("{}\n{text}", files::name_of(path))
            }
            _ => files::name_of(path),
        };
        let sources = self.inputs.dir.iter().flat_map(|dir| {
            files::walk(dir).unwrap_or_default().into_iter().map(move |name| read(&dir.join(name)))
        });
        let seed = self.seed.contents().map(|(_, content)| crate::base::text::decode(content));
        let given = [self.task.text.clone()].into_iter().chain(seed);
        let mut own = Vec::new();
        for text in given.chain(sources).map(|text| plain(&text)) {
            own.extend(MARKERS.into_iter().filter(|marker| text.contains(&plain(marker))));
        }
        own
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::harness::NATIVE;
    use crate::tasks::answer_key_globs;

    fn check(brief: &str, path: &str, text: &str) -> Result<(), String> {
        let task =
            Task { id: "a/b".into(), domain: "a".into(), text: brief.into(), ..Task::default() };
        let (inputs, seed) = (Inputs::default(), Tree::new::<String>(&NATIVE, []));
        let mut evidence = Evidence::of_task(&task, inputs.clone());
        evidence.add(path, text);
        Guard::new(&task, &inputs, &seed, &answer_key_globs(&["RUBRICS.json"]))
            .check_evidence(&evidence)
    }

    #[test]
    fn verdicts_and_answer_keys_are_caught() {
        assert!(
            check("Sum it.", "rollouts/base1.md", r#"{"pass_rate": 1}"#)
                .unwrap_err()
                .contains("judge's verdict")
        );
        assert!(check("Sum it.", "deliverables/deterministic_eval_result.txt", "").is_err());
        assert!(
            check("Sum it.", "deliverables/base1/raw/RUBRICS.json", "")
                .unwrap_err()
                .contains("answer key")
        );
    }

    #[test]
    fn a_tasks_own_words_raise_no_alarm() {
        assert_eq!(
            check(
                "Give each school's Pass rate as JSON.",
                "rollouts/base1.md",
                r#"{"pass_rate": 1}"#
            ),
            Ok(())
        );
        assert!(
            check("Give the pass rate.", "rollouts/base1.md", r#"{"passed_count": 1}"#).is_err()
        );
    }
}
