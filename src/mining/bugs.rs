//! Bugs to plant: small edits to the syntax trees of a revision's functions.

use std::collections::HashMap;
use std::ops::Range;

use tree_sitter::Node;

use super::change::Edit;
use super::revision::{Revision, is_code};
use crate::base::store::hash::Key;
use crate::base::text::{self, pattern};
use crate::formats::source::{self, Language};

const MAX_FILES: usize = 500;
const MAX_FILE_BYTES: usize = 500_000;

pattern!(
    NOT_THE_PROJECTS,
    r"(^|/)(vendor|_vendor|third_party|node_modules|dist|build|bench\w*|fuzz|scripts|migrations)/|\.(d\.ts|min\.js|pb\.go|config\.\w+)$|^(setup|noxfile)\.py$|^build\.rs$"
);
pattern!(
    FUNCTION,
    r"^(function_(definition|declaration|item|expression)|method_(definition|declaration)|arrow_function)$"
);
pattern!(PLAIN_PATH, r"^[\w./@+-]+$");

const SWAPS: [(&str, &str); 12] = [
    ("==", "!="),
    ("===", "!=="),
    ("<", "<="),
    (">", ">="),
    ("+", "-"),
    ("*", "/"),
    ("+=", "-="),
    ("&&", "||"),
    ("and", "or"),
    ("true", "false"),
    ("True", "False"),
    ("0", "1"),
];

pub struct Bug {
    /// The same wherever the lines around it move.
    pub id: String,
    pub path: String,
    pub line: usize,
    range: Range<usize>,
    replacement: String,
    /// Where its function starts.
    function: usize,
}

impl Bug {
    /// The edit that mends it, given the file's sound text.
    pub fn fix(&self, sound: &str) -> Edit {
        let (mut old, Range { mut start, mut end }) = (sound.to_owned(), self.range.clone());
        // A line that is left blank would show where the bug is.
        let (before, after) = (
            sound[..start].trim_end_matches([' ', '\t']),
            sound[end..].trim_start_matches([' ', '\r']),
        );
        if self.replacement.is_empty() && before.ends_with('\n') && after.starts_with('\n') {
            (start, end) = (before.len(), sound.len() - after.len() + 1);
        }
        old.replace_range(start..end, &self.replacement);
        Edit { path: self.path.clone(), old, new: sound.to_owned() }
    }
}

/// A file's text with its line ends as they are, which a diff must keep.
pub fn text_of(revision: &Revision, path: &str) -> Option<String> {
    String::from_utf8(revision.bytes(path)?).ok().filter(|text| text.len() <= MAX_FILE_BYTES)
}

/// All bugs in files of `language`, in a mixed order. Each function has its first before any has its second.
pub fn find(revision: &Revision, language: Language) -> Vec<Bug> {
    let is_wanted = |path: &&str| {
        Language::of(path) == Some(language)
            && is_code(path)
            && PLAIN_PATH.is_match(path)
            && !NOT_THE_PROJECTS.is_match(path)
    };
    let mut paths = Vec::from_iter(revision.paths().filter(is_wanted));
    paths.sort_by_cached_key(|path| Key::of([path]).finish());
    let of_file = |path: &&str| Some(in_file(path, &text_of(revision, path)?));
    let mut bugs = Vec::from_iter(paths.iter().take(MAX_FILES).filter_map(of_file).flatten());
    bugs.sort_by(|a, b| a.id.cmp(&b.id));
    bugs.dedup_by(|a, b| a.id == b.id);
    let mut counts = HashMap::<_, usize>::new();
    let ranked = bugs.into_iter().map(|bug| {
        let count = counts.entry((bug.path.clone(), bug.function)).or_default();
        *count += 1;
        (*count, bug)
    });
    let mut ranked = Vec::from_iter(ranked);
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, bug)| bug).collect()
}

fn in_file(path: &str, code: &str) -> Vec<Bug> {
    let (Some(tree), Some(language)) = (source::parse(path, code), Language::of(path)) else {
        return Vec::new();
    };
    let (tests, lines) = (source::inline_test_ranges(path, code), Vec::from_iter(code.lines()));
    let (mut bugs, mut function) = (Vec::new(), None::<Node>);
    for node in source::nodes(tree.root_node()) {
        function = function.filter(|outer| outer.end_byte() > node.start_byte());
        if function.is_none() && FUNCTION.is_match(node.kind()) {
            let is_test = tests.iter().any(|range| range.contains(&node.start_byte()));
            function = node.child_by_field_name("body").filter(|_| !is_test && !node.has_error());
        }
        let Some(body) = function.filter(|body| body.start_byte() <= node.start_byte()) else {
            continue;
        };
        for (target, replacement) in edits(node, code, language) {
            let at = target.start_position();
            let line = lines.get(at.row).copied().unwrap_or_default();
            let name = text::head(&code[body.parent().unwrap_or(body).start_byte()..], 80);
            bugs.push(Bug {
                id: Key::of([path, name, line, &at.column.to_string(), &replacement]).finish(),
                path: path.to_owned(),
                line: at.row + 1,
                range: target.byte_range(),
                replacement,
                function: body.start_byte(),
            });
        }
    }
    bugs
}

/// The nodes at or below `node` that may be replaced, each with its new text.
fn edits<'t>(node: Node<'t>, code: &str, language: Language) -> Vec<(Node<'t>, String)> {
    let said = |node: Node| &code[node.byte_range()];
    let swapped = |node: Node<'t>| {
        let both_ways = SWAPS.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
        let of_python = [("is", "is not"), ("is not", "is"), ("in", "not in"), ("not in", "in")];
        let of_python = of_python.into_iter().filter(|_| language == Language::Python);
        let (_, other) = both_ways.chain(of_python).find(|(from, _)| *from == said(node))?;
        Some((node, other.to_owned()))
    };
    // Python needs a statement in each block.
    let is_removable =
        || node.next_named_sibling().or(node.prev_named_sibling()).is_some_and(|it| !it.is_extra());
    let children = || Vec::from_iter(node.children(&mut node.walk()));
    match node.kind() {
        "binary_expression"
        | "binary_operator"
        | "boolean_operator"
        | "comparison_operator"
        | "augmented_assignment"
        | "augmented_assignment_expression"
        | "compound_assignment_expr" => {
            children().into_iter().filter(|it| !it.is_named()).filter_map(swapped).collect()
        }
        "true" | "false" | "integer" | "number" | "integer_literal" | "int_literal" => {
            Vec::from_iter(swapped(node))
        }
        "not_operator" | "unary_expression" if said(node).starts_with(['!', 'n']) => {
            Vec::from_iter(node.named_child(0).map(|operand| (node, said(operand).to_owned())))
        }
        "if_statement" if node.child_by_field_name("alternative").is_none() && is_removable() => {
            vec![(node, String::new())]
        }
        "expression_statement" | "assignment_statement" if is_removable() => {
            let is_text = node.child(0).is_some_and(|child| child.kind() == "string");
            Vec::from_iter((!is_text).then(|| (node, String::new())))
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn broken(path: &str, code: &str) -> Vec<String> {
        in_file(path, code).iter().map(|bug| bug.fix(code).old).collect()
    }

    #[test]
    fn each_language_gets_bugs_in_its_functions_alone() {
        let python =
            broken("a.py", "N = 1 + 2\ndef f(a=True):\n    'Doc + 1'\n    return not a < N\n");
        assert_eq!(python.len(), 2, "{python:?}");
        assert!(python[0].ends_with("return a < N\n") && python[1].ends_with("not a <= N\n"));
        assert_eq!(
            broken("a.ts", "const f = (a: A<B>) => a && b"),
            ["const f = (a: A<B>) => a || b"]
        );
        assert_eq!(
            broken("a.go", "func f() bool { return a != b }"),
            ["func f() bool { return a == b }"]
        );
        let tests = "#[cfg(test)]\nmod t { fn g() -> bool { true } }";
        assert_eq!(
            broken("a.rs", &format!("fn f() -> bool {{ false }}\n{tests}")),
            [format!("fn f() -> bool {{ true }}\n{tests}")]
        );
    }
}
