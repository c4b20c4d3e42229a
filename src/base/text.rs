//! Small text operations. Lengths count Unicode code points.

use std::time::Duration;

/// Declares a regular expression that is compiled at its first use.
macro_rules! pattern {
    ($name:ident, $pattern:expr) => {
        static $name: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new($pattern).expect("a pattern in the source is valid")
        });
    };
}
pub(crate) use pattern;

/// Text with Unix line ends and no byte-order mark. Invalid bytes are replaced.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n")
}

/// Like [`decode`], but `None` for bytes that are not text.
pub fn decode_strictly(bytes: &[u8]) -> Option<String> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    (!had_errors && !text.contains('\0')).then(|| text.replace("\r\n", "\n"))
}

pub fn length(text: &str) -> usize {
    text.chars().count()
}

pub fn head(text: &str, limit: usize) -> &str {
    text.char_indices().nth(limit).map_or(text, |(end, _)| &text[..end])
}

pub fn tail(text: &str, limit: usize) -> &str {
    let start = text.char_indices().rev().take(limit).last();
    start.map_or("", |(start, _)| &text[start..])
}

/// Keeps the first `limit` characters, and says how many were dropped.
pub fn cut(text: &str, limit: usize) -> String {
    let kept = head(text, limit);
    match length(&text[kept.len()..]) {
        0 => kept.to_owned(),
        dropped => format!("{kept}…(+{dropped} chars — render truncation)"),
    }
}

/// The text on one line and without control characters, which a terminal would obey.
pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Quotes a word if a shell would not otherwise read it back unchanged.
pub fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:,=".contains(c);
    match shlex::try_quote(word) {
        Ok(quoted) if word.is_empty() || !word.chars().all(is_plain) => quoted.into_owned(),
        _ => word.to_owned(),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Up to six names in backticks, and the number of the others.
pub fn some_names(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<_> = names.iter().take(6).map(|name| format!("`{}`", name.as_ref())).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The start of a text in one line, with a mark if there is more.
pub fn gist(text: &str, most: usize) -> String {
    let line = one_line(text);
    let head = head(&line, most);
    format!("{head}{}", if head.len() < line.len() { "…" } else { "" })
}

pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..90 => format!("{seconds} s"),
        seconds @ ..5400 => format!("{} min", (seconds + 30) / 60),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}

/// The known name that `written` is probably a typo of: the nearest, within `edits` edits.
pub fn likely<'a>(
    written: &str,
    known: impl Iterator<Item = &'a str>,
    edits: usize,
) -> Option<&'a str> {
    let (distance, name) =
        known.map(|name| (strsim::damerau_levenshtein(written, name), name)).min()?;
    (1..=edits).contains(&distance).then_some(name)
}

/// The start of a hint that suggests a name, or nothing if there is none to suggest.
pub fn did_you_mean(likely: Option<&str>) -> String {
    likely.map(|name| format!("did you mean {name}? If not, ")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_count_code_points() {
        assert_eq!(cut("ééééé", 2), "éé…(+3 chars — render truncation)");
        assert_eq!(cut("éé", 2), "éé");
        assert_eq!((tail("aéb", 2), tail("a", 5), tail("a", 0)), ("éb", "a", ""));
    }

    #[test]
    fn windows_files_read_like_clean_ones() {
        assert_eq!(decode(b"\xef\xbb\xbfa\r\nb"), "a\nb");
        assert_eq!(decode_strictly(b"\xff\xfea\0\r\0\n\0").as_deref(), Some("a\n"));
        assert_eq!(decode_strictly(b"caf\xe9"), None);
    }

    #[test]
    fn a_printed_line_has_no_control_characters() {
        assert_eq!(one_line(" a\n\x1b[2Jb "), "a [2Jb");
    }
}
