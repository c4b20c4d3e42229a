//! Which numbers are particular enough to belong to a task.

use super::dates;
use super::numbers::{self, Number, Written};
use super::terms::{Emit, Kind, Side, Signal, Term, is_among, is_hypothetical, lead_in};
use crate::base::text::pattern;

/// The digits of numbers that are common knowledge: sizes, times, codes, standards and units.
const CONSTANTS: &str = "128 255 256 512 1024 2048 4096 8192 16384 32767 32768 65535 65536 1048576 \
    2147483647 365 366 36525 864 144 168 208 644 755 808 8601 3339 4180 4217 \
    3166 1252 8859 754 25569 196 314 31416 314159 2718 254 3048 1609344 45359237 27315";
/// From this many digits on, a figure is the same in any unit, such as cents.
const SCALE_FREE: usize = 4;
const MAX_ROUNDED: usize = 12;

pattern!(CURRENCY, r"(?:\p{Sc}|\b(?:USD|EUR|GBP|CHF)) ?$");
pattern!(
    LABEL,
    r"(?i)(?:[\p{L}_]-?|[#§+\\.:]|§ |\b(?:iso|iec|rfc|ieee|pep|ias|ifrs|asc|section|port|form|rule|seed)[ =(]+)$"
);
pattern!(ROUGHLY, r"(?i)(?:\b(?:about|around|roughly|nearly|approximately) |~)\p{Sc}?$");
pattern!(
    STATED,
    r"(?ix) (?: \b(?:answer|total|result|sum|balance)\b [^.;]{0,40}? \b(?:is|be|was|equals?|comes?\ (?:out\ )?(?:to|at))
              | (?: answer | (?:correct|expected|right)[\ _]\w+ ) \ ?(?:is|==?|:) )
            \s* (?:exactly|about)? [\s`*\p{Sc}-]*$"
);
pattern!(SENTENCE_END, r"^[`*]*(?:[.,;)]|[ \t]*(?:\n|$))");
pattern!(COUNTED, r"(?i)\b(?:there are|expect|should (?:find|get))(?: exactly)? $");

pub fn read(text: &str, side: Side, emit: Emit) {
    let dates = dates::read(text, side, emit);
    let is_in_date = |at: usize| {
        dates.get(dates.partition_point(|date| date.end <= at)).is_some_and(|date| date.start <= at)
    };
    let cells = numbers::in_cells(if side == Side::Edit { "" } else { text });
    for written in numbers::in_prose(text).chain(cells) {
        let (number, span) = (&written.number, &written.span);
        if number.digits.is_empty() || is_in_date(span.start) {
            continue;
        }
        if side.mentions() && is_stated_as_answer(text, &written) {
            let stated = Term::new(Kind::Figure, ("stated", number), span.clone());
            emit(stated.marked(Signal::Leak));
        }
        let is_counted = side.mentions() && COUNTED.is_match(lead_in(text, span.start));
        let is_trivial = number.magnitude == 1 && number.digits.as_str() < "3";
        if !is_trivial && (is_counted || matches!(side, Side::Answer | Side::Probe)) {
            emit(Term::new(Kind::Figure, ("counted", number), span.clone()));
        }
        let rough = |number: Number| Term::new(Kind::Figure, ("rough", number), span.clone());
        if side != Side::Edit {
            let roundings = (2..=3).filter_map(|length| number.rounded(length));
            roundings.for_each(|number| emit(rough(number)));
        } else if number.digits.len() > 1
            && number.magnitude > 3
            && ROUGHLY.is_match(lead_in(text, span.start))
        {
            emit(rough(number.clone()));
        }
        match side {
            Side::Edit => edit_term(text, &written).into_iter().for_each(&mut *emit),
            Side::Input | Side::Common => emit(term(number, &written)),
            Side::Answer | Side::Probe => {
                let lengths = 3..number.digits.len().min(MAX_ROUNDED);
                let roundings = lengths.filter_map(|length| number.rounded(length));
                roundings.chain([number.clone()]).for_each(|number| emit(term(&number, &written)));
            }
        }
    }
}

fn term(number: &Number, written: &Written) -> Term {
    let magnitude = (number.digits.len() < SCALE_FREE).then_some(number.magnitude);
    let term = Term::new(Kind::Figure, (&number.digits, magnitude), written.span.clone());
    Term { magnitude: number.magnitude, ..term }
}

/// The term for a number in an edit, unless the number is too common to belong to one task.
fn edit_term(text: &str, written: &Written) -> Option<Term> {
    let Written { number: Number { digits, magnitude }, span, decimals } = written;
    let (before, spelling) = (lead_in(text, span.start), &text[span.clone()]);
    let is_money = CURRENCY.is_match(before);
    let is_particular = match digits.len() {
        1 => is_money && digits != "1" && *magnitude > 2,
        2 => is_money || !matches!(magnitude, 2 | 3),
        _ => !is_placeholder(digits),
    };
    let has_cents = *decimals == 2 && *magnitude > 1 && digits.len() <= 4;
    let is_well_known = spelling.parse().is_ok_and(is_year_or_status)
        || (is_among(digits, CONSTANTS) && !has_cents);
    if !is_particular || (is_well_known && !is_money) {
        return None;
    }
    let is_precise = match digits.len() {
        ..3 => false,
        3 => is_money && *magnitude > 3,
        4 => is_money || *decimals == 2 || spelling.contains(','),
        _ => true,
    };
    let is_like_answer =
        is_precise && (is_money || !LABEL.is_match(before)) && !is_hypothetical(before);
    let signal = if is_like_answer { Signal::Leak } else { Signal::LeakIfShared };
    Some(term(&written.number, written).marked(signal))
}

fn is_year_or_status(number: u32) -> bool {
    matches!(number, 1900..=2100 | 200..=206 | 301..=308 | 400..=431 | 500..=504)
}

/// Whether the digits are those of a made-up example, such as 1,234.56 or 999.99.
fn is_placeholder(digits: &str) -> bool {
    digits == "123" || digits.starts_with("1234") || digits.bytes().all(|digit| digit == b'9')
}

fn is_stated_as_answer(text: &str, Written { number, span, .. }: &Written) -> bool {
    let before = lead_in(text, span.start);
    number.digits != "1"
        && !(number.digits.len() > 2 && is_placeholder(&number.digits))
        && STATED.is_match(before)
        && !is_hypothetical(before)
        && SENTENCE_END.is_match(&text[span.end..])
}
