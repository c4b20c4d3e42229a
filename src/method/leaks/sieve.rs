//! Finds the few places in a long text that may hold a suspect, so that only those are read closely.
//!
//! It searches the text's letters and digits alone, in lower case. It misses a figure that the text
//! has only unrounded or in words, and a long table would match those by chance anyway.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use aho_corasick::AhoCorasick;

use super::terms::{Kind, Side, hash};
use super::{dates, numbers};

/// How many bytes are read on each side of a place.
const MARGIN: usize = 100;
/// How often one spelling of a suspect is read. More places like it would show nothing new.
const MOST_READINGS: u8 = 8;
const SHORT_HASH: usize = 7;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Edges {
    /// The needle starts and ends with a word or a number.
    Whole,
    /// The needle is the start of a hash.
    Start,
    /// The needle is a number, which may have further zeros at either end.
    Digits,
}

pub struct Sieve {
    searcher: AhoCorasick,
    needles: Vec<(Kind, Edges)>,
    readings: HashMap<u64, u8>,
}

impl Sieve {
    /// Each suspect is given by its kind and its text.
    pub fn new<'t>(suspects: impl Iterator<Item = (Kind, &'t str)>) -> Self {
        let all: BTreeSet<_> = suspects
            .flat_map(|(kind, text)| {
                needles(kind, text).into_iter().map(move |needle| (needle, kind))
            })
            .collect();
        let (patterns, needles): (Vec<_>, _) = all
            .into_iter()
            .filter(|((text, _), _)| !text.is_empty())
            .map(|((text, edges), kind)| (text, (kind, edges)))
            .unzip();
        let searcher = AhoCorasick::new(patterns).expect("the needles of a harness are few enough");
        Self { searcher, needles, readings: HashMap::new() }
    }

    /// The parts of `text` to read, each with the kind of suspect that it may hold.
    pub fn parts<'t>(&mut self, text: &'t str, side: Side) -> Vec<(Kind, &'t str)> {
        let ((squeezed, places), mut parts) = (squeeze(text), Vec::new());
        for found in self.searcher.find_overlapping_iter(&squeezed) {
            let (kind, edges) = self.needles[found.pattern().as_usize()];
            let span = places[found.start()] as usize
                ..text.ceil_char_boundary(places[found.end() - 1] as usize + 1);
            let Some(spelling) = spelling(text.as_bytes(), span.clone(), edges) else { continue };
            let readings =
                self.readings.entry(hash((found.pattern(), side as u8, spelling))).or_default();
            if *readings < MOST_READINGS {
                *readings += 1;
                parts.push((kind, around(text, span)));
            }
        }
        parts
    }
}

fn needles(kind: Kind, text: &str) -> Vec<(Vec<u8>, Edges)> {
    let whole = |text: &str| (squeeze(text).0, Edges::Whole);
    let digits = |digits: String| (digits.into_bytes(), Edges::Digits);
    match kind {
        Kind::Figure => {
            numbers::in_prose(text).map(|written| digits(written.number.digits)).collect()
        }
        Kind::Date => dates::spellings(text).into_iter().map(digits).collect(),
        Kind::Identifier
            if text.len() >= SHORT_HASH && text.chars().all(|c| c.is_ascii_hexdigit()) =>
        {
            vec![(squeeze(&text[..SHORT_HASH]).0, Edges::Start)]
        }
        // A file is known by its name, in whichever folder.
        Kind::Identifier => vec![
            whole(text),
            whole(text.rsplit('/').next().filter(|name| name.contains('.')).unwrap_or(text)),
        ],
        Kind::Name | Kind::Passage => vec![whole(text)],
    }
}

/// The letters and digits in lower case, and for each byte of them where in `text` it comes from.
fn squeeze(text: &str) -> (Vec<u8>, Vec<u32>) {
    let (mut squeezed, mut places) =
        (Vec::with_capacity(text.len()), Vec::with_capacity(text.len()));
    for (at, &byte) in text.as_bytes().iter().enumerate() {
        if byte.is_ascii_alphanumeric() {
            squeezed.push(byte.to_ascii_lowercase());
            places.push(at as u32);
        } else if !byte.is_ascii() && text.is_char_boundary(at) {
            let letter = text[at..].chars().take(1).filter(|c| c.is_alphanumeric());
            letter
                .flat_map(char::to_lowercase)
                .for_each(|c| squeezed.extend(c.encode_utf8(&mut [0; 4]).bytes()));
            places.resize(squeezed.len(), at as u32);
        }
    }
    (squeezed, places)
}

/// A hash of how a needle is written at `span`. `None` if it is only a piece of a longer word or number.
fn spelling(text: &[u8], mut span: Range<usize>, edges: Edges) -> Option<u64> {
    let is_joined = |at: usize| {
        let pair = text.get(at.wrapping_sub(1)).zip(text.get(at));
        pair.is_some_and(|(a, b)| {
            (a.is_ascii_digit() && b.is_ascii_digit())
                || (a.is_ascii_alphabetic() && b.is_ascii_alphabetic())
        })
    };
    if edges == Edges::Digits {
        span.start -=
            text[..span.start].iter().rev().take(MARGIN).take_while(|byte| **byte == b'0').count();
        span.end += text[span.end..].iter().take(MARGIN).take_while(|byte| **byte == b'0').count();
    }
    if is_joined(span.start) || (edges != Edges::Start && is_joined(span.end)) {
        return None;
    }
    // What stands beside a number says how large it is, or that it is a part of another.
    let reach = if edges == Edges::Digits { 3 } else { 0 };
    let beside = text[span.start.saturating_sub(reach)..span.start]
        .iter()
        .chain(text[span.end..].iter().take(reach));
    let shape = beside.fold(0u64, |shape, byte| {
        shape << 8
            | u64::from(match byte {
                b'1'..=b'9' => b'1',
                b'A'..=b'Z' | b'a'..=b'z' | 0x80.. => b'a',
                other => *other,
            })
    });
    Some(hash((&text[span], shape)))
}

/// The text around `span`, with no word or number cut at either end.
fn around(text: &str, span: Range<usize>) -> &str {
    let is_within = |c: char| c.is_ascii_alphanumeric() || c == '.';
    let before = &text[text.floor_char_boundary(span.start.saturating_sub(MARGIN))..span.start];
    let after = &text[span.end..text.ceil_char_boundary(span.end + MARGIN)];
    let before = if before.len() < MARGIN { before } else { before.trim_start_matches(is_within) };
    let after = if after.len() < MARGIN { after } else { after.trim_end_matches(is_within) };
    &text[span.start - before.len()..span.end + after.len()]
}
