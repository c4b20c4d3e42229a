//! Passages and identifiers: runs of words, whatever their case and whatever stands between them.

use std::ops::Range;

use super::terms::{Emit, Kind, Side, Term, hash, is_among};
use crate::base::text::pattern;

/// How many words in a row count as a passage.
const PASSAGE: usize = 8;
/// A whole sentence counts from this length on.
const SENTENCE: usize = 6;
/// The length of a passage in scripts without spaces, where each character stands for a word.
const PASSAGE_OF_CHARACTERS: usize = 14;
const MAX_CODE_PARTS: usize = 6;
const SHORT_HASH: usize = 7;
const WELL_KNOWN: &str = "utf16 utf32 sha256 sha512 base64 cp1252 windows1252 iso8601 iso4217 rfc3339 \
    rfc4180 int32 int64 float32 float64 x8664 readme.md changelog.md agents.md claude.md memory.md tools.md \
    skill.md requirements.txt pyproject.toml setup.py conftest.py __init__.py package.json cargo.toml \
    tmp_path round_half_up round_half_even snake_case";

pattern!(
    WORD,
    r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{L}\p{M}--\p{Han}\p{Hiragana}\p{Katakana}]+|\p{N}+"
);
pattern!(BREAK, r"[.!?;:]\s|\n");
pattern!(HASH, r"\b[0-9a-fA-F]{7,}\b");
// Codes such as INV-2041 and 7QX44.
pattern!(
    CODE,
    r"\b(?:[A-Za-z]+[-_/#]?[0-9]+|[A-Z]+-[A-Z]+-[0-9]+|[0-9]+-?[A-Z]+)(?:[-_/]?[A-Z0-9]|[a-z0-9])*\b"
);
pattern!(
    LITERAL,
    r"(?x) [\w.+-]+ @ [\w-]+ (?:\.[\w-]+)+
         | (?:[\w.-]+/)* (?<file>[\w-]+ \. (?i:[ct]sv|txt|jsonl?|xlsx?|docx|pptx|pdf|md|xml|html|log|eml|db|sqlite|ya?ml|toml|py|js|ts|rs|go|java)) \b
         | \.? \b [A-Za-z][A-Za-z0-9]* (?:_[A-Za-z0-9]+)+ \b"
);

struct Word {
    lower: String,
    key: u64,
    span: Range<usize>,
}

pub fn read(text: &str, side: Side, emit: Emit) {
    let word = |found: regex::Match| {
        let lower = found.as_str().to_lowercase();
        Word { key: hash(&lower), lower, span: found.range() }
    };
    let words: Vec<_> = WORD.find_iter(text).map(word).collect();
    passages(text, &words, side, emit);
    if side.mentions() {
        let runs = (2..=MAX_CODE_PARTS).flat_map(|length| words.windows(length));
        for run in runs.filter(|run| run.iter().any(is_number) && !run.iter().all(is_number)) {
            let joined: String = run.iter().map(|word| word.lower.as_str()).collect();
            emit(Term::new(Kind::Identifier, joined, span_of(run)));
        }
    } else {
        for code in CODE.find_iter(text) {
            let joined = code.as_str().replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
            if joined.matches(char::is_numeric).count() >= 2 && !is_among(&joined, WELL_KNOWN) {
                emit(Term::new(Kind::Identifier, joined, code.range()));
            }
        }
    }
    for found in HASH.find_iter(text) {
        let start = found.as_str()[..SHORT_HASH].to_lowercase();
        if start.contains(char::is_numeric) && start.contains(char::is_alphabetic) {
            emit(Term::new(Kind::Identifier, ("hash", start), found.range()));
        }
    }

    for literal in LITERAL.captures_iter(text) {
        let name = literal.name("file").unwrap_or(literal.get_match()).as_str();
        let is_method = side == Side::Edit && name.starts_with('.');
        // An answer's own names for its files and variables are not facts of the task.
        let is_own = side == Side::Answer && !name.contains('@');
        if !is_method && !is_own && !is_among(name, WELL_KNOWN) {
            let key = ("literal", name.trim_start_matches('.').to_lowercase());
            emit(Term::new(Kind::Identifier, key, literal.get_match().range()));
        }
    }
}

fn passages(text: &str, words: &[Word], side: Side, emit: Emit) {
    let mut passage = |run: &[Word]| {
        // A table's figures are compared one by one, not as a passage.
        if 2 * run.iter().filter(|word| is_number(word)).count() < run.len() {
            let keys: Vec<_> = run.iter().map(|word| word.key).collect();
            emit(Term::new(Kind::Passage, keys, span_of(run)));
        }
    };
    let is_character =
        |word: &Word| word.lower.starts_with(|c| ('\u{3040}'..='\u{9fff}').contains(&c));
    for (at, first) in words.iter().enumerate() {
        let length = if is_character(first) { PASSAGE_OF_CHARACTERS } else { PASSAGE };
        words.get(at..at + length).into_iter().for_each(&mut passage);
    }
    if side.mentions() {
        (SENTENCE..PASSAGE).flat_map(|length| words.windows(length)).for_each(passage);
    } else {
        let sentences = words.chunk_by(|a, b| !BREAK.is_match(&text[a.span.end..b.span.start]));
        let ends_in_stop = |run: &[Word]| text[span_of(run).end..].starts_with(['.', '!', '?']);
        sentences
            .filter(|run| (SENTENCE..PASSAGE).contains(&run.len()) && ends_in_stop(run))
            .for_each(passage);
    }
}

fn is_number(word: &Word) -> bool {
    word.lower.starts_with(char::is_numeric)
}

fn span_of(run: &[Word]) -> Range<usize> {
    run[0].span.start..run[run.len() - 1].span.end
}
