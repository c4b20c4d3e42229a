//! Brings a change to a file that the user may have changed too.

use similar::{ConflictStyle, TextDiff, TextMerge};

use super::hooks::{self, is_hooks_file};
use super::saved_text::{NOT_TEXT, saved_like};
use crate::base::text;

/// Brings the change from `base` to `wanted` into `current`. `None` is no file, and an error shows the conflict.
pub fn merge(
    path: &str,
    base: Option<&[u8]>,
    current: Option<&[u8]>,
    wanted: Option<&[u8]>,
) -> Result<Option<Vec<u8>>, String> {
    let text = |content: Option<&[u8]>| content.and_then(text::decode_strictly);
    let same = |a, b| a == b || text(a).is_some_and(|a| Some(a) == text(b));
    if same(base, wanted) || same(current, wanted) {
        return Ok(current.map(<[u8]>::to_vec));
    }
    let merged = match (text(base), text(current), text(wanted)) {
        (base, Some(current), wanted) if is_hooks_file(path) => {
            let [base, wanted] = [base, wanted].map(|text| text.unwrap_or("{}".to_owned()));
            let Some(merged) = hooks::merge(&base, &current, &wanted)? else { return Ok(None) };
            merged
        }
        (_, Some(_), Some(wanted)) if same(base, current) => wanted,
        _ if same(base, current) => return Ok(wanted.map(<[u8]>::to_vec)),
        (Some(base), Some(current), Some(wanted)) => {
            ending_like(&current, &lines(&base, &current, &wanted)?)
        }
        _ if current.is_none() => {
            return Err("you have deleted it, and the harness changes it".to_owned());
        }
        _ if wanted.is_none() => {
            return Err("you have changed it, and it is to be deleted".to_owned());
        }
        (_, Some(current), Some(wanted)) => {
            let diff = TextDiff::from_lines(&current, &wanted);
            let diff = diff.unified_diff().header("yours", "the harness's").to_string();
            return Err(format!("you have another file of this name:\n{diff}"));
        }
        (_, None, Some(_)) => return Err(NOT_TEXT.to_owned()),
        _ => return Err("you have another file of this name".to_owned()),
    };
    Ok(Some(saved_like(current.unwrap_or_default(), &merged)))
}

fn lines(base: &str, current: &str, wanted: &str) -> Result<String, String> {
    let [base, current, wanted] =
        [base, current, wanted].map(|text| format!("{}\n", text.trim_end_matches('\n')));
    let mut merged = TextMerge::from_lines(&base, &current, &wanted);
    let styled = merged.conflict_style(ConflictStyle::Diff3);
    let text = styled.labels("original", "yours", "the harness's").to_string();
    if !merged.is_conflicted() {
        return Ok(text);
    }
    // Lines that the user has only added before or after are no conflict.
    let whole = match places(&current, &base)[..] {
        [at] => Some(format!("{}{wanted}{}", &current[..at], &current[at + base.len()..])),
        _ => None,
    };
    at_the_end(&base, &current, &wanted).or(whole).ok_or_else(|| {
        let lines = text.split_inclusive('\n').skip_while(|line| !line.starts_with("<<<<<<<"));
        text::cut(&lines.collect::<String>(), 4_000)
    })
}

/// Gives `merged` with the empty lines that end the user's file, or without a last line end where that has none.
fn ending_like(current: &str, merged: &str) -> String {
    if current.is_empty() {
        return merged.trim_start_matches('\n').to_owned();
    }
    let body = current.trim_end_matches('\n');
    match merged.strip_prefix(&format!("{body}\n")) {
        Some(added) if !added.is_empty() && current.ends_with('\n') => format!("{current}{added}"),
        _ => format!("{}{}", merged.trim_end_matches('\n'), &current[body.len()..]),
    }
}

/// Merges a change that only adds lines at the end, or takes lines from there, which conflicts with nothing.
fn at_the_end(base: &str, current: &str, wanted: &str) -> Option<String> {
    if let Some(added) = wanted.strip_prefix(base) {
        let is_there = places(current, added).len() > places(base, added).len();
        return Some(format!("{current}{}", if is_there { "" } else { added }));
    }
    let gone = base.strip_prefix(wanted)?;
    match (&places(base, gone)[..], &places(current, gone)[..]) {
        ([_], &[at]) => Some(format!("{}{}", &current[..at], &current[at + gone.len()..])),
        _ => None,
    }
}

/// Where `lines` stand in `text` as whole lines.
fn places(text: &str, lines: &str) -> Vec<usize> {
    let starts = std::iter::once(0).chain(text.match_indices('\n').map(|(end, _)| end + 1));
    starts.filter(|start| text[*start..].starts_with(lines)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_at_the_end_go_by_whole_lines() {
        for (base, current, wanted, merged) in [
            ("a\n", "a\nflake8-pytest\n", "a\npytest\n", Some("a\nflake8-pytest\npytest\n")),
            ("a\n", "a\nb\nc\n", "a\nb\n", Some("a\nb\nc\n")),
            ("x\na\n", "x\na\nb\n", "x\na\nx\n", Some("x\na\nb\nx\n")),
            ("a\nbar()\n", "a\nbar()\nb\n", "a\n", Some("a\nb\n")),
            ("a\nbar()\n", "a\nx = bar()\n", "a\n", None),
            ("b\na\nb\n", "b\na\nc\n", "b\na\n", None),
        ] {
            assert_eq!(lines(base, current, wanted).ok().as_deref(), merged, "{current}");
        }
    }
}
