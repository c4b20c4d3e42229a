//! What the user is to do with a harness that a command has made.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use serde::Serialize;

use crate::base::stats::Conclusion;
use crate::base::store::layout::bench_flags;
use crate::base::text::shell_word;
use crate::study::{Goal, MadeFor, Verdict};

#[derive(Serialize)]
pub struct Advice {
    pub words: String,
    /// The command that the words lead up to.
    pub command: Option<String>,
}

impl Advice {
    pub fn of(verdict: &Verdict) -> Option<Self> {
        let MadeFor { bench, project, source } = verdict.made_for.as_ref()?;
        let say = |words: &str| Some(Self { words: words.to_owned(), command: None });
        let Some(measured) = verdict.measurement() else {
            return say("The verdict is unclear. Keep your harness as it is.");
        };
        let (dir, project) =
            (shell_word(&measured.harness.name), project.as_deref().map(shell_word));
        let [model, rival] = [&measured.harness, &measured.against]
            .map(|arm| arm.model.as_deref().filter(|_| measured.has_two_models()));
        let (words, command) = match (verdict.recommended, model) {
            (true, Some(model)) if verdict.diff.is_empty() => {
                return say(&format!("{model} will do, with your harness as it is."));
            }
            (true, _) => (
                format!("To use it{}:", model.map(|it| format!(", with {it}")).unwrap_or_default()),
                format!(
                    "harness2 apply {dir} --to {}",
                    project.as_deref().unwrap_or("YOUR_PROJECT")
                ),
            ),
            _ if verdict.conclusion() == Conclusion::Worse => {
                return say("It did worse than your harness. Keep yours.");
            }
            _ if verdict.claim.goal == Goal::Cost
                && verdict.no_worse == Some(true)
                && measured.held_out =>
            {
                return say("It is not shown to cost less, so keep your harness.");
            }
            _ => {
                let aim = verdict.claim.margin.map_or("help", |_| "do as well on held-out tasks");
                let source_of_tasks = project.as_ref().map(|dir| {
                    format!(" `harness2 mine commits {dir}` or `mine bugs` may make more tasks.")
                });
                let flags = [
                    project.map(|dir| format!(" --project {dir}")),
                    source.as_deref().map(|dir| format!(" --against {}", shell_word(dir))),
                    rival.map(|model| format!(" --against-model {}", shell_word(model))),
                    verdict.claim.margin.map(|points| format!(" --margin {points}")),
                ];
                (
                    format!(
                        "It is not shown to {aim}, so keep your harness.{} With more tasks:",
                        source_of_tasks.unwrap_or_default()
                    ),
                    format!(
                        "harness2 eval {} --harness {dir}{}",
                        bench_flags(bench),
                        flags.iter().flatten().format("")
                    ),
                )
            }
        };
        Some(Self { words, command: Some(command) })
    }
}

impl Display for Advice {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", [&self.words].into_iter().chain(&self.command).format(" "))
    }
}
