//! What a backslash means in each kind of Bash word.

use regex::Captures;

use crate::base::text::pattern;

pattern!(IN_WORD, r"\\(?:\n|(.))");
pattern!(IN_STRING, r#"\\(?:\n|([$`"\\]))"#);
pattern!(IN_C_STRING, r"\\(?:x([[:xdigit:]]{1,2})|u([[:xdigit:]]{1,4})|([0-7]{1,3})|(.))");

pub fn of_word(text: &str) -> String {
    IN_WORD.replace_all(text, "$1").into_owned()
}

pub fn of_string(text: &str) -> String {
    IN_STRING.replace_all(text, "$1").into_owned()
}

/// Undoes the escapes of `$'…'` and of `printf`.
pub fn of_c_string(text: &str) -> String {
    let meant = |escape: &Captures| {
        let code = |group, radix| {
            char::from_u32(u32::from_str_radix(escape.get(group)?.as_str(), radix).ok()?)
        };
        let letter = escape.get(4).map_or("", |it| it.as_str());
        match (code(1, 16).or(code(2, 16)).or(code(3, 8)), letter) {
            (Some(character), _) => character.to_string(),
            (None, "n") => "\n".to_owned(),
            (None, "t") => "\t".to_owned(),
            (None, other) => other.to_owned(),
        }
    };
    IN_C_STRING.replace_all(text, meant).into_owned()
}
