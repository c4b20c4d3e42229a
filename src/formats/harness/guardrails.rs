//! `guardrails.yaml`: rules that the built-in agent enforces on its own tool calls.

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use strum::Display;

use super::front_matter::yaml_problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Warn,
    Block,
    BlockAlways,
}

/// The part of a tool call that a rule looks at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aspect {
    /// A command without what is mere text in it, a file tool's path, or another tool's arguments.
    #[default]
    Text,
    /// One program with its arguments.
    Command,
    /// Two programs, of which the second gets the first's output.
    Pipeline,
    Read,
    Write,
    /// The removal of a folder, or of many files at once.
    Remove,
    Url,
    /// A command that could not be parsed.
    Unparsed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Subject {
    pub aspect: Aspect,
    pub text: String,
}

impl Aspect {
    pub fn of(self, text: impl Into<String>) -> Subject {
        Subject { aspect: self, text: text.into() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub category: String,
    #[serde(default, rename = "match")]
    aspect: Aspect,
    pattern: String,
    /// A pattern for exceptions: a call that also matches it is allowed.
    unless: Option<String>,
    pub severity: Severity,
    pub reason: String,
    /// The tools that the rule applies to. All, if empty.
    #[serde(default)]
    tools: Vec<String>,
}

/// The tools that act on a command, a path or an address.
const GUARDED_TOOLS: [&str; 10] = [
    "run_command",
    "view_file",
    "write_to_file",
    "replace_file_content",
    "list_dir",
    "grep_search",
    "find_file",
    "multi_replace_file_content",
    "delete_file",
    "read_url_content",
];
pub const MCP_PREFIX: &str = "mcp__";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    rules: Option<Vec<Rule>>,
}

#[derive(Debug, Default)]
pub struct Guardrails(Vec<(Regex, Option<Regex>, Rule)>);

impl Guardrails {
    /// Parses and compiles the rules. An error says how to mend the file.
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_content =
            |line: &&str| !(line.is_empty() || line.starts_with('#') || *line == "---");
        let first = text.lines().map(str::trim).find(is_content);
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

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.0.iter().map(|(.., rule)| rule)
    }

    /// Each rule that a call breaks, with the subject that breaks it. `tools` are all names of the call's tool.
    pub fn broken_by<'a>(
        &'a self,
        tools: &'a [&str],
        subjects: &'a [Subject],
    ) -> impl Iterator<Item = (&'a Rule, &'a Subject)> {
        let applies = |rule: &Rule| {
            rule.tools.is_empty() || rule.tools.iter().any(|name| tools.contains(&name.as_str()))
        };
        let applying = self.0.iter().filter(move |(.., rule)| applies(rule));
        applying.filter_map(|(pattern, unless, rule)| {
            let breaks = |Subject { aspect, text }: &&Subject| {
                *aspect == rule.aspect
                    && pattern.is_match(text)
                    && !unless.as_ref().is_some_and(|unless| unless.is_match(text))
            };
            Some((rule, subjects.iter().find(breaks)?))
        })
    }
}

fn compile(rule: Rule) -> Result<(Regex, Option<Regex>, Rule), String> {
    let is_guarded =
        |tool: &String| GUARDED_TOOLS.contains(&tool.as_str()) || tool.starts_with(MCP_PREFIX);
    if let Some(tool) = rule.tools.iter().find(|tool| !is_guarded(tool)) {
        return Err(format!("`{tool}` is not one of the tools {}", GUARDED_TOOLS.join(", ")));
    }
    Ok((regex(&rule.pattern)?, rule.unless.as_deref().map(regex).transpose()?, rule))
}

fn regex(pattern: &str) -> Result<Regex, String> {
    let regex = RegexBuilder::new(pattern).multi_line(true).build().map_err(|error| {
        let error = error.to_string();
        let why = error.lines().last().unwrap_or_default();
        format!("the pattern `{pattern}` is not valid ({why})")
    })?;
    if regex.is_match("") {
        let why = format!("the pattern `{pattern}` matches empty text, so it would hit every call");
        return Err(why);
    }
    Ok(regex)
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
            let reason = |tool, text| {
                let (tools, subjects) = ([tool], [Aspect::Text.of(text)]);
                let gravest =
                    rules.broken_by(&tools, &subjects).max_by_key(|(rule, _)| rule.severity);
                gravest.map(|(rule, _)| rule.reason.clone())
            };
            assert_eq!(reason("run_command", "rm -rf a").as_deref(), Some("never"));
            assert_eq!(reason("run_command", "rm a").as_deref(), Some("careful"));
            assert_eq!(reason("write_to_file", "task_folder/a").as_deref(), Some("read-only"));
            assert_eq!(reason("view_file", "task_folder/a").as_deref(), None);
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
