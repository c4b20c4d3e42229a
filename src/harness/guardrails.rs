//! `guardrails.yaml`: rules that the built-in agent enforces on its own tool calls.

use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use super::front_matter::yaml_problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Warn,
    Block,
    BlockAlways,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub category: String,
    pattern: String,
    pub severity: Severity,
    pub reason: String,
    /// The tools that the rule applies to. All, if empty.
    #[serde(default)]
    tools: Vec<String>,
}

/// The tools that act on a command or a path.
const GUARDED_TOOLS: [&str; 7] = [
    "run_command",
    "view_file",
    "write_to_file",
    "replace_file_content",
    "list_dir",
    "grep_search",
    "find_file",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    rules: Option<Vec<Rule>>,
}

#[derive(Debug, Default)]
pub struct Guardrails(Vec<(Regex, Rule)>);

impl Guardrails {
    /// An error says how to mend the file.
    pub fn parse(text: &str) -> Result<Self, String> {
        let first = text
            .lines()
            .map(str::trim)
            .find(|line| !(line.is_empty() || line.starts_with('#') || *line == "---"));
        let rules = match first {
            None => Ok(Vec::new()),
            Some(line) if line.starts_with(['-', '[']) => serde_saphyr::from_str(text),
            Some(_) => {
                serde_saphyr::from_str(text).map(|file: File| file.rules.unwrap_or_default())
            }
        };
        let rules: Vec<Rule> = rules.map_err(|error| {
            format!(
                "{}; it must be a `rules:` list whose items have `category`, `pattern`, `severity` \
                 (warn, block or block_always) and `reason`",
                yaml_problem(&error)
            )
        })?;
        rules.into_iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    /// The gravest rule that a tool's command or path breaks.
    pub fn broken_by(&self, tool: &str, subject: &str) -> Option<&Rule> {
        let broken = self.0.iter().filter(|(pattern, rule)| {
            (rule.tools.is_empty() || rule.tools.iter().any(|name| name == tool))
                && pattern.is_match(subject)
        });
        broken.map(|(_, rule)| rule).max_by_key(|rule| rule.severity)
    }
}

fn compile(rule: Rule) -> Result<(Regex, Rule), String> {
    let pattern = RegexBuilder::new(&rule.pattern).multi_line(true).build().map_err(|error| {
        let error = error.to_string();
        format!(
            "the pattern `{}` is not valid ({})",
            rule.pattern,
            error.lines().last().unwrap_or_default()
        )
    })?;
    if pattern.is_match("") {
        return Err(format!(
            "the pattern `{}` matches empty text, so it would hit every call",
            rule.pattern
        ));
    }
    if let Some(tool) = rule.tools.iter().find(|tool| !GUARDED_TOOLS.contains(&tool.as_str())) {
        return Err(format!("`{tool}` is not one of the tools {}", GUARDED_TOOLS.join(", ")));
    }
    Ok((pattern, rule))
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: &str = "
- {category: files, pattern: '\\brm\\b', severity: warn, reason: careful}
- {category: files, pattern: 'rm -rf', severity: block_always, reason: never}
- {category: inputs, pattern: '^task_folder/', severity: block, reason: read-only, tools: [write_to_file]}";

    #[test]
    fn the_gravest_matching_rule_wins() {
        for text in [RULES.to_owned(), format!("# mine\nrules:{RULES}")] {
            let rules = Guardrails::parse(&text).unwrap();
            let reason =
                |tool, subject| rules.broken_by(tool, subject).map(|rule| rule.reason.as_str());
            assert_eq!(reason("run_command", "rm -rf a"), Some("never"));
            assert_eq!(reason("run_command", "rm a"), Some("careful"));
            assert_eq!(reason("write_to_file", "task_folder/a"), Some("read-only"));
            assert_eq!(reason("view_file", "task_folder/a"), None);
        }
    }

    #[test]
    fn a_rule_that_cannot_work_is_refused() {
        let problem = |from, to| Guardrails::parse(&RULES.replace(from, to)).unwrap_err();
        assert!(problem("rm -rf", "(rm").contains("`(rm` is not valid"));
        assert!(problem("rm -rf", ".*").contains("every call"));
        assert!(problem("warn", "fatal").contains("warn, block or block_always"));
        assert!(problem("write_to_file", "Write").contains("`Write` is not one of"));
    }
}
