//! Reads numbers, however they are grouped, scaled or spelled.

use std::ops::Range;

use crate::base::text::pattern;

const SMALL: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen \
    fourteen fifteen sixteen seventeen eighteen nineteen";
const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";

pattern!(
    GROUPED,
    r"(?x) (?<whole>[0-9]{1,3} (?: [,'’\ ][0-9]{3}\b | _[0-9]{3} )+) (?<part>\.[0-9]+ | ,[0-9]{1,2}\b)?
         | (?<dotted>[0-9]{1,3} (?:\.[0-9]{3})+) (?<cents>,[0-9]{1,2}\b)
         | (?<plain>[0-9]+) (?<rest>\.[0-9]+ | ,[0-9]{1,2}\b)?"
);
pattern!(CELL, r"(?<plain>[0-9]+)(?<rest>\.[0-9]+)?");
pattern!(SCALE, r"^(?i: ?(%|per ?cent\b)|(k\b| thousand\b)|(m\b| million\b)|(bn\b| billion\b))");
pattern!(
    SPELLED,
    &r"(?i)\b(?:WORD)\b(?:(?:[\s-]+|,\s|\sand\s)(?:WORD|hundred|thousand|million)\b)*"
        .replace("WORD", &format!("{SMALL} {TENS}").replace(' ', "|"))
);

/// The value is 0.`digits` times ten to the `magnitude`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Number {
    /// Without zeros at either end.
    pub digits: String,
    pub magnitude: i32,
}

pub struct Written {
    pub number: Number,
    pub span: Range<usize>,
    pub decimals: usize,
}

impl Number {
    fn new(whole: &str, part: &str, scale: i32) -> Self {
        let all = format!("{whole}{part}");
        let digits = all.trim_start_matches('0');
        let magnitude = digits.len() as i32 - part.len() as i32 + scale;
        Self { digits: digits.trim_end_matches('0').to_owned(), magnitude }
    }

    /// Rounds to `length` digits. Gives `None` unless the number has more than that.
    pub fn rounded(&self, length: usize) -> Option<Self> {
        let longer: u64 = self.digits.get(..=length)?.parse().ok()?;
        Some(Self::new(&((longer + 5) / 10).to_string(), "", self.magnitude - length as i32))
    }
}

/// The numbers of a text read as prose, where a comma groups digits.
pub fn in_prose(text: &str) -> impl Iterator<Item = Written> {
    let spelled = SPELLED.find_iter(text).map(|found| {
        let number = Number::new(&value_of(&found.as_str().to_lowercase()).to_string(), "", 0);
        Written { number, span: found.range(), decimals: 0 }
    });
    in_digits(&GROUPED, text).chain(spelled)
}

/// The numbers of a text read as a table, where a comma separates two cells.
pub fn in_cells(text: &str) -> impl Iterator<Item = Written> {
    in_digits(&CELL, text)
}

fn in_digits(pattern: &'static regex::Regex, text: &str) -> impl Iterator<Item = Written> {
    pattern.captures_iter(text).map(|found| {
        let digits = |names: [&str; 3]| {
            let group = names.into_iter().find_map(|name| found.name(name));
            group.map_or("", |group| group.as_str()).replace(|c: char| !c.is_ascii_digit(), "")
        };
        let (whole, part) =
            (digits(["whole", "dotted", "plain"]), digits(["part", "cents", "rest"]));
        let span = found.get_match().range();
        let scale = SCALE.captures(&text[span.end..]).and_then(|unit| {
            (1..).zip([-2, 3, 6, 9]).find_map(|(group, scale)| unit.get(group).map(|_| scale))
        });
        let number = Number::new(&whole, &part, scale.unwrap_or(0));
        Written { number, span, decimals: part.len() }
    })
}

fn value_of(words: &str) -> u64 {
    let (mut total, mut group) = (0u64, 0u64);
    for word in words.split(|c: char| !c.is_alphabetic()) {
        let place =
            |list: &str| list.split(' ').position(|known| known == word).map(|at| at as u64);
        match word {
            "hundred" => group = group.saturating_mul(100),
            "thousand" | "million" => {
                let unit = if word == "million" { 1_000_000 } else { 1_000 };
                (total, group) = (total.saturating_add(group.saturating_mul(unit)), 0);
            }
            _ => {
                let value = place(SMALL).or(place(TENS).map(|at| 20 + 10 * at));
                group = group.saturating_add(value.unwrap_or(0));
            }
        }
    }
    total.saturating_add(group)
}
