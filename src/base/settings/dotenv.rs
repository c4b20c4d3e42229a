//! The `.env` format. Values are literal: a key may hold `$`, and JSON needs no quotes.

use std::collections::BTreeMap;

/// An error is the number of a line that is not `KEY=VALUE`, never the line's text, which may be a secret.
pub fn parse(text: &str) -> Result<BTreeMap<String, String>, usize> {
    let mut values = BTreeMap::new();
    for (index, line) in text.split(['\n', '\r']).enumerate() {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let assignment = line.strip_prefix("export ").unwrap_or(line).split_once('=');
        let (name, value) = assignment.filter(|(name, _)| is_name(name.trim())).ok_or(index + 1)?;
        let value = unquote(value).ok_or(index + 1)?;
        values.insert(name.trim().to_ascii_uppercase(), value.to_owned());
    }
    Ok(values)
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn unquote(raw: &str) -> Option<&str> {
    let value = raw.trim();
    let Some(quote) = value.chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        let comment = raw.find(" #").or_else(|| raw.find("\t#"));
        return Some(raw[..comment.unwrap_or(raw.len())].trim());
    };
    let inner = &value[1..];
    let (end, _) = inner.match_indices(quote).find(|(end, _)| {
        let rest = inner[end + 1..].trim_start();
        rest.is_empty() || rest.starts_with('#')
    })?;
    Some(&inner[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_values_as_people_type_them() {
        let text = "# note\n\nexport A=1 # one\n b = two words \nC=\"x # y\" # z\nD='$HOME'\nE={\"a\": \"b\"}\nF= # none\nG=a#b";
        let values: Vec<_> =
            parse(text).unwrap().into_iter().map(|(k, v)| format!("{k}:{v}")).collect();
        assert_eq!(
            values,
            ["A:1", "B:two words", "C:x # y", "D:$HOME", "E:{\"a\": \"b\"}", "F:", "G:a#b"]
        );
    }

    #[test]
    fn names_the_line_that_it_cannot_read() {
        assert_eq!(parse("A=1\nsk-secret\n"), Err(2));
        assert_eq!(parse("A=\"open\n"), Err(1));
    }
}
