//! Takes a model's draft out of its answer. Many servers leave the thinking in the text, between tags.

use crate::base::text::pattern;

pattern!(DRAFT, r"(?s)(\A\s*<think>.*?(</think>|\z)|(?m:^)[ \t]*<think>.*?</think>)\s*");
// Some chat templates put the opening tag in the prompt, so that only the closing one is in the reply.
pattern!(LONE_END, r"</think>[ \t]*(\r?\n\s*|\z)");

pub fn without_draft(reply: &str) -> String {
    let lone_end = LONE_END.find(reply).filter(|end| !reply[..end.start()].contains("<think>"));
    DRAFT.replace_all(&reply[lone_end.map_or(0, |end| end.end())..], "").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_goes_and_words_about_its_tags_stay() {
        for (reply, answer) in [
            ("<think>A? No.</think>\nB", "B"),
            ("\n<think>\nA?\n</think>B", "B"),
            ("A? No.\n</think>\n\nB", "B"),
            ("One.\n<think>A?</think>\nTwo.", "One.\nTwo."),
            ("<think>A, and then the limit", ""),
            ("Strip `<think>` and `</think>` first.", "Strip `<think>` and `</think>` first."),
        ] {
            assert_eq!(without_draft(reply), answer, "{reply}");
        }
    }
}
