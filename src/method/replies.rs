//! Reads the improver's replies: notes, causes, a choice, and a reflection.

use super::records::Experience;
use crate::base::text::{self, pattern};

const MAX_NOTES: usize = 8_000;
const MAX_CAUSE: usize = 300;
const MAX_WHY: usize = 2_000;
const MAX_FIELD: usize = 2_000;

pattern!(CHOICE, r"(?is)```[ \t]*choice\b(.*?)```");
pattern!(FIELD, r"(?im)^[ \t>*-]*(cue|lesson|evidence|confidence)[* \t]*:\**");

pattern!(CAUSE, r"(?s)<cause\b([^>]*)>(.*?)</cause>");
pattern!(ATTRIBUTE, r#"(\w+)\s*=\s*(?:["']([^"']*)["']|(\d+))"#);
pattern!(NUMBER, r"\d+");

/// A cause that the diagnoser has named.
pub struct NamedCause {
    pub name: String,
    pub promise: Option<usize>,
    /// The numbers of its failures, from 1.
    pub failures: Vec<usize>,
}

pub fn causes(reply: &str) -> Vec<NamedCause> {
    let read = |found: regex::Captures| {
        let numbers = |name: &str| -> Vec<usize> {
            let value =
                ATTRIBUTE.captures_iter(&found[1]).find(|it| it[1].eq_ignore_ascii_case(name));
            let value = value.map(|it| it.get_match().as_str()).unwrap_or_default();
            NUMBER.find_iter(value).flat_map(|number| number.as_str().parse()).collect()
        };
        let name =
            text::head(&text::one_line(&found[2]), MAX_CAUSE).trim_end_matches('.').to_owned();
        NamedCause {
            name,
            promise: numbers("promise").first().copied(),
            failures: numbers("failures"),
        }
    };
    CAUSE.captures_iter(reply).map(read).filter(|cause| !cause.name.is_empty()).collect()
}

fn block<'a>(reply: &'a str, tag: &str) -> Option<&'a str> {
    let (_, rest) = reply.split_once(&format!("<{tag}>"))?;
    Some(rest.split_once(&format!("</{tag}>"))?.0.trim())
}

pub fn notes(reply: &str) -> String {
    text::cut(block(reply, "notes").unwrap_or(reply.trim()), MAX_NOTES)
}

/// The position of the chosen id, and the reason.
pub fn choice(reply: &str, ids: &[String]) -> Result<(usize, String), String> {
    let choice = CHOICE.captures(reply).ok_or("the reply has no ```choice block")?;
    let id = choice[1].trim().trim_end_matches(".md").trim_matches(['<', '>', '"', '*', '.']);
    let position = ids.iter().position(|known| known.eq_ignore_ascii_case(id));
    let position = position.ok_or_else(|| {
        let line = text::one_line(id);
        format!("the choice `{}` is not one of {}", text::head(&line, 40), ids.join(", "))
    })?;
    Ok((position, text::head(block(reply, "why").unwrap_or_default(), MAX_WHY).to_owned()))
}

pub fn edits(reply: &str) -> String {
    text::cut(block(reply, "edits").unwrap_or_default(), MAX_NOTES)
}

/// `None` unless cue, lesson and evidence are all there. A value may run over several lines.
pub fn experience(reply: &str) -> Option<Experience> {
    let block = block(reply, "experience")?;
    let keys: Vec<_> = FIELD.captures_iter(block).collect();
    let field = |name: &str| {
        let position = keys.iter().position(|key| key[1].eq_ignore_ascii_case(name))?;
        let end = keys.get(position + 1).map_or(block.len(), |next| next.get_match().start());
        let value = text::one_line(&block[keys[position].get_match().end()..end]);
        // A weak model hands the form back unfilled.
        let is_placeholder = value.starts_with('<') && value.ends_with('>');
        let is_given =
            value.contains(char::is_alphanumeric) && !is_placeholder && value != "NO_ENTRY";
        is_given.then(|| text::head(&value, MAX_FIELD).to_owned())
    };
    Some(Experience {
        cue: field("cue")?,
        lesson: field("lesson")?,
        evidence: field("evidence")?,
        confidence: field("confidence").unwrap_or_default(),
        edits: edits(reply),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_are_the_first_block_or_the_whole_reply() {
        assert_eq!(notes("Done. <notes> one </notes> <notes>two</notes>"), "one");
        assert_eq!(notes(" Done. "), "Done.");
    }

    #[test]
    fn only_a_known_id_in_the_first_choice_block_counts() {
        let ids = ["A".to_owned(), "B".to_owned()];
        assert_eq!(
            choice("<why>sums</why>\n```choice\n b \n```\n```choice\nA\n```", &ids),
            Ok((1, "sums".into()))
        );
        assert!(choice("I pick A.", &ids).unwrap_err().contains("no ```choice"));
        assert!(
            choice("```choice\nA or B\n```", &ids)
                .unwrap_err()
                .contains("`A or B` is not one of A, B")
        );
    }

    #[test]
    fn a_lesson_keeps_all_its_lines() {
        let reply = "<edits>rows</edits><experience>\n- **Cue**: ledgers\nLESSON: add a skill\n  that signs refunds\nevidence: row 1\n</experience>";
        let lesson = experience(reply).unwrap();
        assert_eq!(
            [lesson.cue, lesson.lesson, lesson.edits],
            ["ledgers", "add a skill that signs refunds", "rows"]
        );
    }

    #[test]
    fn an_incomplete_or_unfilled_form_is_no_lesson() {
        assert!(experience("NO_ENTRY").is_none());
        assert!(experience("<experience>cue: a\nlesson: b\nevidence:\n</experience>").is_none());
        assert!(experience(include_str!("prompts/reflect.md")).is_none());
    }
}
