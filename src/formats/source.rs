//! Source code in the languages whose syntax harness2 knows.

use std::ops::Range;

use tree_sitter::{Node, Parser, Tree};

use crate::base::text::pattern;

pattern!(TEST_ATTRIBUTE, r"^#\[(cfg\((all\()?test\b|(\w+::)?test\b)");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Language {
    Python,
    /// TypeScript too.
    JavaScript,
    Rust,
    Go,
}

impl Language {
    pub fn of(path: &str) -> Option<Self> {
        match path.rsplit_once('.')?.1 {
            "py" => Some(Self::Python),
            "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" => Some(Self::JavaScript),
            "rs" => Some(Self::Rust),
            "go" => Some(Self::Go),
            _ => None,
        }
    }
}

pub fn parse(path: &str, code: &str) -> Option<Tree> {
    let grammar = match Language::of(path)? {
        Language::Python => tree_sitter_python::LANGUAGE,
        // `<T>x` is a cast in a `.ts` file, and a tag in the others.
        Language::JavaScript if path.ends_with("ts") => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
        Language::JavaScript => tree_sitter_typescript::LANGUAGE_TSX,
        Language::Rust => tree_sitter_rust::LANGUAGE,
        Language::Go => tree_sitter_go::LANGUAGE,
    };
    let mut parser = Parser::new();
    parser.set_language(&grammar.into()).ok()?;
    parser.parse(code, None)
}

/// `root` and all nodes below it, in the order of the text.
pub fn nodes(root: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut pending = vec![root];
    std::iter::from_fn(move || {
        let node = pending.pop()?;
        let first = pending.len();
        pending.extend(node.children(&mut node.walk()));
        pending[first..].reverse();
        Some(node)
    })
}

/// The code without comments and docstrings. Text in another language comes back whole.
pub fn without_comments(path: &str, code: &str) -> String {
    let is_comment = |node: &Node| {
        let is_docstring = node.kind() == "expression_statement"
            && node.child(0).is_some_and(|child| child.kind() == "string");
        is_docstring || ["comment", "line_comment", "block_comment"].contains(&node.kind())
    };
    let tree = parse(path, code);
    let comments = tree.iter().flat_map(|tree| nodes(tree.root_node())).filter(is_comment);
    split(code, comments.map(|node| node.byte_range())).0
}

/// Where a Rust file has its tests: the items at its top that are compiled for tests alone.
pub fn inline_test_ranges(path: &str, code: &str) -> Vec<Range<usize>> {
    let may_have = Language::of(path) == Some(Language::Rust) && code.contains("test");
    let Some(tree) = may_have.then(|| parse(path, code)).flatten() else { return Vec::new() };
    let (mut ranges, mut start, mut is_test) = (Vec::new(), None, false);
    for node in tree.root_node().children(&mut tree.walk()) {
        start.get_or_insert(node.start_byte());
        if node.kind() == "attribute_item" {
            is_test |= TEST_ATTRIBUTE.is_match(&code[node.byte_range()]);
        } else if !node.is_extra() || code[node.byte_range()].starts_with("//!") {
            let item = start.take().unwrap_or_default()..node.end_byte();
            ranges.extend(std::mem::take(&mut is_test).then_some(item));
        }
    }
    ranges
}

/// A file's code without its inline tests, and those tests.
pub fn split_inline_tests(path: &str, code: &str) -> (String, String) {
    split(code, inline_test_ranges(path, code))
}

/// The text outside `ranges`, and that within them. They must come in order, and a nested one is passed over.
fn split(text: &str, ranges: impl IntoIterator<Item = Range<usize>>) -> (String, String) {
    let (mut outside, mut inside, mut done) = (String::new(), String::new(), 0);
    for range in ranges {
        if range.start >= done {
            outside.extend([&text[done..range.start], "\n"]);
            inside.extend([&text[range.clone()], "\n"]);
            done = range.end;
        }
    }
    (outside + &text[done..], inside)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inline_tests_are_parted_from_the_code_around_them() {
        let file = "//! Top\n#[cfg(test)]\nuse a::b;\n#[cfg(not(test))]\nfn a() {}\n/// Doc\n#[allow(x)]\n#[cfg(test)]\nmod t { fn b() { \"}\"; } }\nfn c() {}\n";
        let (code, tests) = split_inline_tests("a.rs", file);
        assert_eq!(code, "//! Top\n\n\n#[cfg(not(test))]\nfn a() {}\n\n\nfn c() {}\n");
        assert!(
            tests.starts_with("#[cfg(test)]\nuse a::b;\n/// Doc\n") && tests.ends_with("} }\n")
        );
        assert_eq!(split_inline_tests("a.py", file).1, "");
    }

    #[test]
    fn comments_and_docstrings_go_and_other_strings_stay() {
        let code = without_comments("a.py", "def f():\n    'Doc'\n    return '# x'  # why\n");
        assert_eq!(code.split_whitespace().collect::<String>(), "deff():return'#x'");
    }
}
