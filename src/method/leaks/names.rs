//! Names of people, firms and places. A task's text shows by its capitals what is a name; an edit
//! may then have it in any case, unless it is an ordinary word too.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Match;

use super::terms::{Emit, Kind, Side, Signal, Term, is_among, lead_in};
use crate::base::text::pattern;

const TITLES: &str = "mr mrs ms dr prof";
const LEGAL_FORMS: &str = "ltd limited inc llc llp plc gmbh corp co";
const OPENERS: &str =
    "the a an this that each every all any no if when in on for to of and use our your";
/// Words that the dictionary lacks, but that belong to no one task.
const WELL_KNOWN: &str = "january february march april may june july august september october november \
    december jan feb apr jun jul aug sep sept oct nov dec monday tuesday wednesday thursday friday saturday \
    sunday tue wed thu fri english german french spanish european american british python markdown excel \
    linux unix windows github unicode ascii json jsonl yaml toml html sqlite postgres javascript typescript \
    pytest numpy powerpoint traceback timestamp dataset workflow filename metadata config datetime todo doesn isn didn";
/// Shorter words in capitals are abbreviations.
const MIN_UPPERCASE_NAME: usize = 6;

pattern!(WORD, r"[\p{L}\p{M}]+");
pattern!(FILE_OR_ADDRESS, r"[\w.-]+@[\w-]+|[\w-]+\.(?:csv|txt|xlsx?|docx|pdf|eml)\b");
pattern!(CAMEL_PART, r"\p{Lu}\p{Ll}+");
pattern!(WITHIN_SENTENCE, r#"[\p{Ll},] ["'(`*]*$"#);

static ENGLISH: LazyLock<HashSet<&str>> =
    LazyLock::new(|| random_word::all(random_word::Lang::En).iter().copied().collect());

#[derive(Hash)]
enum Form {
    /// A word that is not in the dictionary, and so a name in upper or lower case.
    Unlisted,
    /// One word of a name, with its capital.
    Part,
    /// Two words with capitals.
    Pair,
    /// Two words that a title or a legal form makes a name, in any case.
    SurePair,
}

fn term(form: Form, words: &[Match]) -> Term {
    let lower: Vec<_> = words.iter().map(|word| word.as_str().to_lowercase()).collect();
    Term::new(Kind::Name, (form, lower), words[0].start()..words[words.len() - 1].end())
}

pub fn read(text: &str, side: Side, emit: Emit) {
    let words: Vec<_> = WORD.find_iter(text).collect();
    match side {
        Side::Edit | Side::Common => read_mentions(text, &words, side == Side::Common, emit),
        Side::Input => read_input(text, &words, emit),
        // An answer's headings have capitals too, so only words outside the dictionary count.
        Side::Answer => {
            let is_name = |word: &&[Match]| {
                is_uncommon_capitalized(&word[0]) && is_unlisted(word[0].as_str())
            };
            words.windows(1).filter(is_name).for_each(|word| emit(term(Form::Part, word)));
        }
        Side::Probe => {}
    }
}

fn read_mentions(text: &str, words: &[Match], in_any_case: bool, emit: Emit) {
    // In another language, the dictionary cannot tell a name from a noun.
    let is_english = in_any_case
        || words.len() < 8
        || 5 * words.iter().filter(|word| is_ordinary(word.as_str())).count() >= 2 * words.len();
    let is_marked = |word: &Match| {
        in_any_case || (has_capital(word) && !lead_in(text, word.start()).starts_with('#'))
    };
    // An attribute in code, such as csv.DictReader, is not a name.
    let is_attribute = |word: &Match| {
        !in_any_case
            && text[..word.start()].ends_with('.')
            && CAMEL_PART.find_iter(word.as_str()).count() > 1
    };
    for word in words.windows(1).filter(|word| is_english && !is_attribute(&word[0])) {
        emit(term(Form::Unlisted, word));
        if in_any_case
            || (is_marked(&word[0]) && WITHIN_SENTENCE.is_match(lead_in(text, word[0].start())))
        {
            emit(term(Form::Part, word));
        }
    }
    for pair in words.windows(2).filter(|pair| pair[1].start() - pair[0].end() <= 3) {
        emit(term(Form::SurePair, pair));
        if pair.iter().all(is_marked) {
            emit(term(Form::Pair, pair));
        }
    }
}

fn read_input(text: &str, words: &[Match], emit: Emit) {
    let gap = |a: &Match, b: &Match| &text[a.end()..b.start()];
    for three in words.windows(3) {
        let is_spaced = gap(&three[0], &three[1]) == " " && gap(&three[1], &three[2]) == " ";
        if is_spaced && !has_capital(&three[1]) {
            emit(term(Form::Unlisted, &three[1..2]).marked(Signal::NotAName));
            emit(term(Form::Part, &three[1..2]).marked(Signal::NotAName));
            if !has_capital(&three[2]) {
                emit(term(Form::Pair, &three[1..]).marked(Signal::NotAName));
            }
        }
    }
    // A file's name or an address may be all that names a firm.
    for place in FILE_OR_ADDRESS.find_iter(text) {
        for word in WORD.find_iter(place.as_str()).filter(|word| word.len() >= MIN_UPPERCASE_NAME) {
            if !is_ordinary(word.as_str()) && !is_among(word.as_str(), WELL_KNOWN) {
                emit(term(Form::Unlisted, &[word]));
            }
        }
    }
    let may_be_name =
        |word: &Match| is_uncommon_capitalized(word) && !is_among(word.as_str(), OPENERS);
    let is_joined = |a: &Match, b: &Match| {
        let is_near = match gap(a, b) {
            " " | " & " => true,
            ". " => is_among(a.as_str(), TITLES),
            ", " => is_among(b.as_str(), LEGAL_FORMS),
            _ => false,
        };
        is_near && may_be_name(a) && may_be_name(b)
    };
    for run in words.chunk_by(is_joined).filter(|run| may_be_name(&run[0])) {
        let is_form =
            |word: &Match| is_among(word.as_str(), TITLES) || is_among(word.as_str(), LEGAL_FORMS);
        let is_sure =
            run.len() > 1 && run.iter().any(|word| is_form(word) || is_unlisted(word.as_str()));
        for word in run.windows(1).filter(|word| !is_form(&word[0])) {
            if is_unlisted(word[0].as_str()) {
                emit(term(Form::Unlisted, word));
            } else if is_sure && word[0].len() > 2 {
                emit(term(Form::Part, word));
            }
        }
        let is_heading = lead_in(text, run[0].start()).starts_with('#');
        for pair in run.windows(2).filter(|_| is_sure || !is_heading) {
            emit(term(if is_sure { Form::SurePair } else { Form::Pair }, pair));
        }
    }
}

fn has_capital(word: &Match) -> bool {
    word.as_str().starts_with(char::is_uppercase)
}

fn is_uncommon_capitalized(word: &Match) -> bool {
    has_capital(word) && !is_among(word.as_str(), WELL_KNOWN)
}

fn is_ordinary(word: &str) -> bool {
    word.chars().nth(2).is_none() || ENGLISH.contains(word.to_lowercase().as_str())
}

fn is_unlisted(word: &str) -> bool {
    let is_abbreviation = !word.contains(char::is_lowercase) && word.len() < MIN_UPPERCASE_NAME;
    let parts: Vec<_> = CAMEL_PART.find_iter(word).collect();
    // Ordinary words in camel case, such as ValueError, are not a name.
    let is_compound = parts.len() > 1 && parts.iter().all(|part| is_ordinary(part.as_str()));
    !is_abbreviation && !is_compound && !is_ordinary(word)
}
