//! The files and the commands that instructions take to exist.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use crate::base::text::pattern;
use crate::formats::harness::parts::prose::{OPTIONS, whole_lines};

const SHELLS: [&str; 6] = ["", "sh", "bash", "shell", "zsh", "console"];

pattern!(PATH, r"^(?:\.\.?/)*\.?[A-Za-z0-9_][\w.-]*(?:/[\w.-]+)*/?$");
pattern!(PLACE_IN_FILE, r"(?:#|::|:\w).*$");
pattern!(PROJECT_DIR, r#"\$\{?CLAUDE_PROJECT_DIR\}?"?/"#);
pattern!(
    KNOWN_KIND,
    r"\w\.(?:mdx?|rst|txt|py|sh|[cm]?[jt]sx?|rs|go|rb|java|kt|swift|c|h|cc|cpp|cs|php|sql|proto|toml|ya?ml|json|ini|cfg|csv|html|s?css|vue|svelte)$"
);
pattern!(
    MADE_UP,
    r"(?i)(?:^|[/_.-])(?:foo|bar|baz|my|your|some|xxx+|path|name|example|specific)(?:$|[/_.-])|(?-i:Here)\b|\.\.\.|^[\w-]+\.(?:com|org|io|dev|net)/"
);
pattern!(
    NOT_A_CLAIM,
    r"(?i)\be\.g\b|\bexample|such as|\b(?:create|generate|save|add|name)[sd]?\b|\bnew\b|\bif\b.*\b(?:present|exists?)\b|optional|no longer|removed|deprecated"
);
pattern!(
    POINTS_TO,
    r"(?i)\b(?:see|read|consult|follow|run|source|python3?|bash|sh|node|(?:listed|described|defined|documented|are|is) in)\s+[`*]*$"
);
pattern!(RUNS, r#"(?:^|[&;|])\s*(?:(?:uv run|python3?|bash|sh|node)\s+)*["']?([\w./-]+)"#);
pattern!(LIST_MARK, r"^(?:[-*+]|\d+[.)])\s+");
pattern!(SAYS_MORE, r"[.!?;]\s+\S|\n\s*(?:[-*+]\s|\d+[.)]\s|```)|\\$|&&|\|\|");
pattern!(
    TARGET,
    r"(?:^|&&|;)\s*(?:\$ )?(make|just|(?:npm|pnpm|yarn|bun) run|(?:pnpm|yarn)\b)\s+([A-Za-z][\w:-]*)(?:$|\s)"
);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Named {
    /// A word that is surely meant as a path.
    Path(String),
    /// A word with a slash, which is a path only if its first folder exists.
    MaybePath(String),
    /// A program such as `make`, and what it is asked to run.
    Target(String, String),
}

pub struct Mention {
    pub named: Named,
    /// The smallest whole thing that has it: a paragraph, an item, a row or a line of code.
    pub statement: Range<usize>,
}

pub fn in_markdown(text: &str) -> Vec<Mention> {
    let (mut found, mut open, mut is_shell) = (Vec::new(), Vec::new(), None);
    for (event, range) in Parser::new_ext(text, OPTIONS).into_offset_iter() {
        let statement: Range<usize> = open.last().cloned().unwrap_or(range.clone());
        let mut add = |named: Vec<Named>, statement: Range<usize>, at: Range<usize>| {
            if named.is_empty() || NOT_A_CLAIM.is_match(&prose_of(&text[whole_lines(text, at)])) {
                return;
            }
            let statement = whole_lines(text, statement);
            found.extend(
                named.into_iter().map(|named| Mention { named, statement: statement.clone() }),
            );
        };
        match event {
            Event::Start(Tag::Paragraph | Tag::Item | Tag::TableRow) => open.push(range),
            Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::TableRow) => drop(open.pop()),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                is_shell = Some(SHELLS.contains(&&*language))
            }
            Event::Start(Tag::CodeBlock(_) | Tag::MetadataBlock(_)) => is_shell = Some(false),
            Event::End(TagEnd::CodeBlock | TagEnd::MetadataBlock(_)) => is_shell = None,
            Event::Start(Tag::Link { dest_url, .. }) => {
                add(Vec::from_iter(path(&dest_url, true)), statement, range)
            }
            Event::Code(code) => {
                let before = crate::base::text::tail(&text[..range.start], 20);
                let alone = path(&code, POINTS_TO.is_match(before));
                add(alone.map_or_else(|| in_command(&code), |it| vec![it]), statement, range);
            }
            Event::Text(_) if is_shell == Some(true) => {
                let mut start = range.start;
                for line in text[range].split_inclusive('\n') {
                    let at = start..start + line.len();
                    start = at.end;
                    // A drawing of folders names its files by where they stand.
                    let is_command = line.is_ascii() && !line.trim_start().starts_with(['#', '|']);
                    add(if is_command { in_command(line) } else { Vec::new() }, at.clone(), at);
                }
            }
            Event::Text(words) if is_shell.is_none() => {
                let is_file =
                    |named: &Named| matches!(named, Named::Path(path) if path.contains('/'));
                let words =
                    words.split_whitespace().map(|word| word.trim_start_matches(['(', '@']));
                add(
                    words.filter_map(|word| path(word, false)).filter(is_file).collect(),
                    statement,
                    range,
                );
            }
            _ => {}
        }
    }
    found
}

/// A line without its code, in which a word such as `add` is part of a name.
fn prose_of(line: &str) -> String {
    let words = line.split('`').step_by(2).flat_map(str::split_whitespace);
    Vec::from_iter(words.filter(|word| !word.contains('/'))).join(" ")
}

/// The scripts that a hook runs. Any other path in it may be one that it guards against.
pub fn in_hook(command: &str) -> Vec<Mention> {
    let plain = PROJECT_DIR.replace_all(command, "./");
    let scripts = RUNS.captures_iter(&plain).filter_map(|it| path(&it[1], true));
    scripts
        .filter(|it| matches!(it, Named::Path(_)))
        .map(|named| Mention { named, statement: 0..command.len() })
        .collect()
}

/// Whether a statement says one thing only, so that nothing else goes with it.
pub fn stands_alone(text: &str, statement: &Range<usize>) -> bool {
    let words = LIST_MARK.replace(text[statement.clone()].trim(), "");
    !SAYS_MORE.is_match(&words) && !text[..statement.start].trim_end().ends_with('\\')
}

fn in_command(command: &str) -> Vec<Named> {
    let command = PROJECT_DIR.replace_all(command.split(" #").next().unwrap_or_default(), "./");
    let targets =
        TARGET.captures_iter(&command).map(|it| Named::Target(it[1].to_owned(), it[2].to_owned()));
    let words =
        Vec::from_iter(command.split_whitespace().map(|word| word.trim_matches(['"', '\''])));
    let before = [""].into_iter().chain(words.iter().copied());
    let inputs = before.zip(&words).filter(|(before, _)| {
        !(before.contains('>') || before.starts_with("-o") || before.starts_with("--out"))
    });
    let paths = inputs.filter_map(|(before, word)| {
        path(
            word,
            POINTS_TO.is_match(&format!("{before} "))
                || before.is_empty() && word.starts_with("./"),
        )
    });
    targets.chain(paths).collect()
}

/// A name with no folder counts only if the text `points_to` it, since `Node.js` looks like one.
fn path(word: &str, points_to: bool) -> Option<Named> {
    let word = PLACE_IN_FILE.replace(word.trim_end_matches(['.', ',', ';', ':', ')']), "");
    if !PATH.is_match(&word) || MADE_UP.is_match(&word) {
        return None;
    }
    let (has_folder, is_file) =
        (word.trim_end_matches('/').contains('/'), KNOWN_KIND.is_match(&word));
    // Such a word is a choice between two names.
    let is_either = word.split('/').rev().skip(1).any(|folder| KNOWN_KIND.is_match(folder));
    match word.into_owned() {
        _ if is_either => None,
        word if is_file && (has_folder || points_to) || points_to && word.starts_with("./") => {
            Some(Named::Path(word))
        }
        word => has_folder.then_some(Named::MaybePath(word)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Vec<String> {
        let name = |mention: Mention| match mention.named {
            Named::Path(path) => path,
            Named::MaybePath(path) => format!("{path}?"),
            Named::Target(program, target) => format!("{program} {target}"),
        };
        in_markdown(text).into_iter().map(name).collect()
    }

    #[test]
    fn paths_and_commands_are_found_in_code_links_and_prose() {
        let text = "Read `NOTES.md`, [this](docs/a.md#top) and src/add.rs:12. Use `make lint` in `web/app`.\n\
                    ```sh\n$ npm run dev:all # starts a/b.py\npython tools/x.py >logs/x.txt\n```";
        assert_eq!(
            names(text),
            [
                "NOTES.md",
                "docs/a.md",
                "src/add.rs",
                "make lint",
                "web/app?",
                "npm run dev:all",
                "tools/x.py"
            ]
        );
    }

    #[test]
    fn only_what_says_one_thing_stands_alone_and_a_hook_needs_only_what_it_runs() {
        let alone = |text: &str| stands_alone(text, &in_markdown(text)[0].statement);
        assert!(alone("1. Run `tools/a.sh` first,\n   always.\n2. Then rest."));
        for text in [
            "Never push. See `docs/a.md`.",
            "- See `docs/a.md`\n  - Be kind",
            "```\ncd a && \\\npython tools/a.py\n```",
        ] {
            assert!(!alone(text), "{text}");
        }
        let runs = |command: &str| in_hook(command).len();
        assert_eq!(
            [
                runs("grep -q secrets/prod.json && exit 2"),
                runs("\"$CLAUDE_PROJECT_DIR\"/tools/a.sh x/y.json")
            ],
            [0, 1]
        );
    }

    #[test]
    fn examples_patterns_and_other_words_are_not() {
        let text = "Use `Node.js`, `*.test.ts`, `src/<name>.ts`, `path/to/x.py`, `@acme/ui` and https://a.test/b.md.\n\n\
                    Create `docs/plan.md`.\n\nFor example `a/b.py`, and/or make sure. See `~/x.md`.\n\n\
                    ```python\nopen('a/b.txt')\n```\n```\n├── a/b.py\n```\nEdit a.py/b.py";
        assert_eq!(names(text), [""; 0]);
    }
}
