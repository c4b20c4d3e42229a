//! The labels that Word computes for numbered paragraphs: `Article II`, `2.01`, `(a)`.

use std::collections::{HashMap, HashSet};

use office_oxide::docx::{NumberFormat, NumberingDefinitions};

use crate::base::text::pattern;

const LEVELS: usize = 9;

pattern!(PLACEHOLDER, "%([1-9])");
pattern!(
    TAG,
    r#"<w:abstractNum\s[^>]*w:abstractNumId="(\d+)"|<w:lvl\s[^>]*w:ilvl="(\d)"|<w:isLgl(?:\s+w:val="(?:1|true|on)")?\s*/>|</w:abstractNum>"#
);

pub struct Numbering<'a> {
    definitions: Option<&'a NumberingDefinitions>,
    /// The count at each level, by definition: lists with one definition continue each other's numbers.
    counters: HashMap<u32, [Option<u32>; LEVELS]>,
    /// The lists and levels that have had an item. A list's own start applies only to the first.
    begun: HashSet<(u32, u8)>,
    /// The levels that show those above them in digits, as `Section 2.01` under `Article II`.
    legal: HashSet<(u32, u8)>,
}

impl<'a> Numbering<'a> {
    /// `xml` is the source of the definitions, since their parser leaves out the legal style.
    pub fn new(definitions: Option<&'a NumberingDefinitions>, xml: &str) -> Self {
        let (mut legal, mut definition, mut level) = (HashSet::new(), None, None);
        for tag in TAG.captures_iter(xml) {
            match (tag.get(1), tag.get(2)) {
                (Some(id), _) => definition = id.as_str().parse().ok(),
                (_, Some(number)) => level = number.as_str().parse().ok(),
                _ if tag[0].starts_with("</") => definition = None,
                _ => legal.extend(definition.zip(level)),
            }
        }
        Self { definitions, counters: HashMap::new(), begun: HashSet::new(), legal }
    }

    /// Counts one paragraph, and gives its label.
    pub fn next(&mut self, list: u32, level: u8) -> Option<String> {
        let definitions = self.definitions.filter(|_| usize::from(level) < LEVELS)?;
        let (instance, own) =
            (definitions.instances.get(&list)?, definitions.resolve_level(list, level)?);
        let start = |level| definitions.resolve_start(list, level).unwrap_or(1);
        let counters = self.counters.entry(instance.abstract_num_id).or_default();
        let restarts =
            self.begun.insert((list, level)) && instance.start_overrides.contains_key(&level);
        let (above, rest) = counters.split_at_mut(level.into());
        let before = rest[0].filter(|_| !restarts);
        rest.fill(None);
        rest[0] = Some(before.map_or(start(level), |number| number.saturating_add(1)));
        for (level, counter) in (0..).zip(above) {
            counter.get_or_insert(start(level));
        }
        if own.format == NumberFormat::Bullet {
            return Some("-".to_owned());
        }
        let is_legal = self.legal.contains(&(instance.abstract_num_id, level));
        let label = PLACEHOLDER.replace_all(&own.level_text, |placeholder: &regex::Captures| {
            let shown = placeholder[1].as_bytes()[0] - b'1';
            let format = definitions.resolve_level(list, shown).map(|level| &level.format);
            let number = counters[usize::from(shown)].unwrap_or(start(shown));
            spell(number, format.filter(|_| !is_legal || shown == level))
        });
        Some(label.into_owned())
    }
}

fn spell(number: u32, format: Option<&NumberFormat>) -> String {
    match (format, number) {
        (Some(NumberFormat::None), _) => String::new(),
        (Some(NumberFormat::UpperLetter), 1..1_000) => letters(number),
        (Some(NumberFormat::LowerLetter), 1..1_000) => letters(number).to_lowercase(),
        (Some(NumberFormat::UpperRoman), 1..4_000) => roman(number),
        (Some(NumberFormat::LowerRoman), 1..4_000) => roman(number).to_lowercase(),
        (Some(NumberFormat::Other(name)), _) if name == "decimalZero" => format!("{number:02}"),
        _ => number.to_string(),
    }
}

/// A number in letters. After Z, Word goes on with AA, BB and CC.
fn letters(number: u32) -> String {
    let letter = char::from(b'A' + ((number - 1) % 26) as u8);
    letter.to_string().repeat(number.div_ceil(26) as usize)
}

fn roman(mut number: u32) -> String {
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut numeral = String::new();
    for (value, sign) in values.into_iter().zip("M CM D CD C XC L XL X IX V IV I".split(' ')) {
        numeral += &sign.repeat((number / value) as usize);
        number %= value;
    }
    numeral
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clauses_are_numbered_as_word_numbers_them() {
        let level = |index: u8, format: &str, more: &str, text: &str| {
            format!(
                r#"<w:lvl w:ilvl="{index}"><w:start w:val="1"/><w:numFmt w:val="{format}"/>{more}<w:lvlText w:val="{text}"/></w:lvl>"#
            )
        };
        let xml = format!(
            r#"<w:numbering xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">
            <w:abstractNum w:abstractNumId="4">{}{}{}</w:abstractNum>
            <w:num w:numId="1"><w:abstractNumId w:val="4"/></w:num>
            <w:num w:numId="2"><w:abstractNumId w:val="4"/></w:num>
            <w:num w:numId="3"><w:abstractNumId w:val="4"/>
            <w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride></w:num></w:numbering>"#,
            level(0, "upperRoman", "", "Article %1"),
            level(1, "decimalZero", "<w:isLgl/>", "Section %1.%2"),
            level(2, "lowerLetter", "", "(%3)"),
        );
        let definitions = NumberingDefinitions::parse(xml.as_bytes()).unwrap();
        let mut numbering = Numbering::new(Some(&definitions), &xml);
        let paragraphs = [(1, 0), (1, 1), (1, 2), (1, 2), (2, 0), (1, 1), (1, 2), (3, 0), (3, 0)];
        assert_eq!(
            paragraphs.map(|(list, level)| numbering.next(list, level).unwrap()).join(", "),
            "Article I, Section 1.01, (a), (b), Article II, Section 2.01, (a), Article IX, Article X"
        );
        assert_eq!([26, 27, 28].map(letters), ["Z", "AA", "BB"]);
    }
}
