//! Cuts Markdown instructions into sections, or where there are none into rules.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

pub const OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_YAML_STYLE_METADATA_BLOCKS);

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Heading,
    /// A paragraph, or an item of a list.
    Statement,
    /// Code, a table or the like, which belongs to the statement before it.
    Other,
}

/// The blocks that lie in no other, with each list taken apart.
fn blocks(text: &str) -> Vec<(Block, Range<usize>)> {
    let (mut found, mut end) = (Vec::new(), 0);
    for (event, range) in Parser::new_ext(text, OPTIONS).into_offset_iter() {
        let block = match event {
            _ if range.start < end => continue,
            Event::Start(Tag::Heading { .. }) => Some(Block::Heading),
            Event::Start(Tag::Paragraph | Tag::Item) => Some(Block::Statement),
            Event::Start(Tag::MetadataBlock(_)) => None,
            Event::Start(Tag::List(_)) => continue,
            Event::Start(_) => Some(Block::Other),
            _ => continue,
        };
        end = range.end;
        found.extend(block.map(|block| (block, whole_lines(text, range))));
    }
    found
}

pub fn whole_lines(text: &str, range: Range<usize>) -> Range<usize> {
    let last = range.start + text[range.clone()].trim_end().len();
    let start = text[..range.start].rfind('\n').map_or(0, |at| at + 1);
    start..text[last..].find('\n').map_or(text.len(), |at| last + at + 1)
}

/// Each heading with what follows it up to the next one. A heading with nothing of its own is in none.
pub fn sections(text: &str) -> Vec<Range<usize>> {
    let blocks = blocks(text);
    let groups = blocks.chunk_by(|_, (next, _)| *next != Block::Heading);
    groups
        .filter(|group| group.iter().any(|(block, _)| *block != Block::Heading))
        .map(span)
        .collect()
}

/// Each paragraph and each item of a list, with the code or the table that follows it.
pub fn rules(text: &str) -> Vec<Range<usize>> {
    let blocks = blocks(text);
    let groups =
        blocks.chunk_by(|(last, _), (next, _)| *last != Block::Heading && *next == Block::Other);
    groups.filter(|group| group[0].0 != Block::Heading).map(span).collect()
}

fn span(blocks: &[(Block, Range<usize>)]) -> Range<usize> {
    blocks[0].1.start..blocks[blocks.len() - 1].1.end
}

/// The text without these ranges, and without the empty lines that they would leave doubled.
pub fn without(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_by_key(|range| range.start);
    let (mut kept, mut from) = (String::new(), 0);
    for range in ranges.into_iter().filter(|range| !range.is_empty()) {
        kept += &text[from..range.start.max(from)];
        from = from.max(range.end);
        if kept.is_empty() || kept.ends_with("\n\n") {
            from = text.len() - text[from..].trim_start_matches('\n').len();
        }
    }
    if from == text.len() && kept.ends_with("\n\n") {
        kept.pop();
    }
    kept + &text[from..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(by: fn(&str) -> Vec<Range<usize>>, text: &str) -> Vec<&str> {
        by(text).into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn a_comment_in_code_starts_no_section_and_a_header_is_in_none() {
        let text =
            "---\npaths: a\n---\n# All\n\n## One\n```sh\n# no\n```\n\nTwo\n---\né\n\n## Empty\n";
        assert_eq!(cut(sections, text), ["## One\n```sh\n# no\n```\n", "Two\n---\né\n"]);
    }

    #[test]
    fn a_rule_keeps_its_nested_items_and_its_code() {
        let text = "# All\nRun:\n```\nmake\n```\n- a\n  - b\n\n- c";
        assert_eq!(cut(rules, text), ["Run:\n```\nmake\n```\n", "- a\n  - b\n", "- c"]);
    }

    #[test]
    fn what_is_cut_leaves_no_gap() {
        let text = "# A\na\n\n# B\nb\n\n# C\nc\n";
        let [a, b, c] = sections(text).try_into().unwrap();
        assert_eq!(without(text, vec![b.clone()]), "# A\na\n\n# C\nc\n");
        assert_eq!(without(text, vec![c, a, 0..2]), "# B\nb\n");
        assert_eq!(without(text, vec![]), text);
    }
}
