//! Dates, in figures or with the month's name.

use std::ops::Range;

use super::terms::{Emit, Kind, Side, Signal, Term, is_hypothetical, lead_in};
use crate::base::text::pattern;

pattern!(
    DATE,
    &r"(?ix) \b(?:
        (?<y1>YEAR) [-/.]? (?<m1>[01][0-9]) [-/.]? (?<d1>[0-3][0-9]) (?:\b|T)
      | (?<y5>YEAR) (?:[-/.]|,\ ?) (?<m5>DAY) (?:[-/.]|,\ ?) (?<d5>DAY) \b
      | (?<d2>DAY) [-/.] (?<m2>DAY) [-/.] (?<y2>YEAR) \b
      | (?<d3>DAY) (?:st|nd|rd|th)? [\s-]+ (?:of\s)? (?<m3>MONTH) \b (?: \.? ,? [\s-]+ (?<y3>YEAR) \b)?
      | (?<m4>MONTH) \.? \s+ (?<d4>DAY) (?:st|nd|rd|th)? \b (?: ,? \s+ (?<y4>YEAR) \b)?
    )"
    .replace("YEAR", "(?:19|20)[0-9]{2}")
    .replace("DAY", "[0-3]?[0-9]")
    .replace(
        "MONTH",
        "(?:jan|feb)(?:r?uary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|oct(?:ober)?|(?:sept?|nov|dec)(?:ember)?"
    )
);

pattern!(STATED, r"\b(?:is|be|was) [`*]*$");

const MONTHS: &str =
    "january february march april may june july august september october november december";

/// The year, the month and the day.
fn parts(date: &regex::Captures) -> (Option<usize>, Option<usize>, Option<usize>) {
    let part = |letter: char| {
        let found = (1..=5).find_map(|form| date.name(&format!("{letter}{form}")))?;
        let found = found.as_str().to_lowercase();
        let named = MONTHS.split(' ').position(|month| found.starts_with(&month[..3]));
        named.map(|position| position + 1).or(found.parse().ok())
    };
    (part('y'), part('m'), part('d'))
}

/// The ways to write the date in `text`, in lower case and with nothing between their parts.
pub fn spellings(text: &str) -> Vec<String> {
    let Some((year, Some(month), Some(day))) = DATE.captures(text).as_ref().map(parts) else {
        return Vec::new();
    };
    let year = year.map(|year| year.to_string()).unwrap_or_default();
    let mut spellings = Vec::new();
    for (first, second) in [(month, day), (day, month)] {
        for both in [format!("{first}{second}"), format!("{first:02}{second:02}")] {
            spellings.extend([format!("{year}{both}"), format!("{both}{year}")]);
        }
    }
    let name = MONTHS.split(' ').nth(month.wrapping_sub(1));
    for name in name.into_iter().flat_map(|name| [name, &name[..3]]) {
        spellings.extend([format!("{name}{day}"), format!("{name}{day:02}")]);
        spellings.extend(
            ["", "st", "nd", "rd", "th"]
                .iter()
                .flat_map(|end| ["", "of"].map(|of| format!("{day}{end}{of}{name}"))),
        );
    }
    spellings
}

/// Emits the dates of a text, and gives their spans so that their digits are not read as figures.
pub fn read(text: &str, side: Side, emit: Emit) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    for date in DATE.captures_iter(text) {
        let (span, (year, month, day)) = (date.get_match().range(), parts(&date));
        let before = lead_in(text, span.start);
        let is_stated = side == Side::Edit
            && year.is_some_and(|year| year > 1970)
            && STATED.is_match(before)
            && !is_hypothetical(before);
        let signal = if is_stated { Signal::Leak } else { Signal::LeakIfShared };
        let other_way_round = date.name("d2").map(|_| (day, month));
        // Without a year, the first or last day of a month is too common to be a leak.
        let is_any_year = year.is_none() && matches!(day, Some(1 | 30 | 31));
        let readings = [(month, day)].into_iter().chain(other_way_round);
        for (month, day) in readings.filter(|_| !is_any_year) {
            emit(Term::new(Kind::Date, (year, month, day), span.clone()).marked(signal));
            // The task may give the same day without its year.
            if side == Side::Edit && year.is_some() {
                emit(Term::new(Kind::Date, (None::<usize>, month, day), span.clone()));
            }
            if year.is_none() || side != Side::Edit {
                emit(Term::new(Kind::Date, (month, day), span.clone()));
            }
        }
        spans.push(span);
    }
    spans
}
