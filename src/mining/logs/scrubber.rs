//! Takes secrets out of text: the user's own known ones, and whatever looks like one.

use std::path::Path;

use regex::Captures;

use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::text::pattern;
use crate::sandbox::Secrets;

const SECRET_NAME: &str = r"(?:passw(?:or)?d|passphrase|(?:\b|_)pass\b|pwd|secret|token|api[ _-]?key|access[_-]?key|private[_-]?key|[_-]key|credentials?)";

pattern!(
    KNOWN_SHAPE,
    r"(?xs) -----BEGIN\ [A-Z\ ]*PRIVATE\ KEY[A-Z\ ]*----- .*? (?:-----END\ [A-Z\ ]+-----|\z)
    | \b(?: [sr]k[-_] | gh[pousr]_ | github_pat_ | glpat- | xox[a-z]- | xapp- | npm_ | pypi- | hf_ | gsk_ | xai- | whsec_ | AIza | ya29\. | SG\. ) [\w.-]{12,}
    | \b(?:AKIA|ASIA)[A-Z0-9]{12,} | \beyJ[\w-]{5,}\.[\w-]{5,}\.[\w-]* | hooks\.slack\.com/services/\S+"
);
// In each of these, the last group that has matched is the secret.
pattern!(
    IN_PLACE,
    &format!(
        r#"(?ix) ://[^\s/:@]*:(\S+)@ | \b(?:bearer|authorization:\ *(?:basic|token))\ +([\w.~+/=-]{{8,}})
        | {SECRET_NAME}\w*["']? \s*(?::=|=>|[:=]|\ is\b:?)\s* (?: "([^"\n]{{4,}})" | '([^'\n]{{4,}})' )
        | \b(?-i:[A-Z0-9_]*(?:PASS|PWD|SECRET|TOKEN|KEY)[A-Z0-9_]*)=["']?([^\s"']{{4,}}) | \b(?:mysql|mariadb)\w*\ [^\n]*?(?-i:-p)([^\s"']{{4,}}) | sshpass\ -p\ ?(\S+)
        | --(?:password|token|secret|api-key)[=\ ]([^\s"']{{4,}}) | \ (?:-u|--user)\ [\w.@-]+:(\S+)"#
    )
);
pattern!(
    AFTER_NAME,
    &format!(
        r"(?i){SECRET_NAME}\w*(?: [\w-]*{SECRET_NAME}\w*)*(?:\s*[:=]\s*|(?: (?:for|of|on|to)(?: [\w.-]+){{1,3}})? (?:is|to):? | )`?([^\s`]{{6,}})"
    )
);
pattern!(LONG_WORD, r"[A-Za-z0-9+/_=-]{24,}");
pattern!(
    SETTING,
    r#"(?im)^\s*(?:export\s+)?\w*(?:key|token|secret|pass|pwd|credential)\w*\s*=\s*["']?([^\s"']{6,})"#
);

pub struct Scrubber {
    of_user: Secrets,
    of_project: Vec<String>,
}

impl Scrubber {
    pub fn new(project: &Path, settings: &Settings) -> Self {
        let paths = files::list(project).unwrap_or_default().into_iter();
        let texts = paths
            .filter(|path| files::name_of(path).starts_with(".env"))
            .flat_map(|path| files::read_text(&path));
        let values = |text: String| {
            Vec::from_iter(SETTING.captures_iter(&text).map(|found| found[1].to_owned()))
        };
        Self { of_user: Secrets::of(settings), of_project: texts.flat_map(values).collect() }
    }

    pub fn scrub(&self, text: &str) -> String {
        let text = self.of_user.redact(text.to_owned());
        let text =
            self.of_project.iter().fold(text, |text, value| text.replace(value, Secrets::MARK));
        let text = KNOWN_SHAPE.replace_all(&text, Secrets::MARK);
        let text = IN_PLACE.replace_all(&text, |found: &Captures| masked(found, |_| true));
        let text = AFTER_NAME.replace_all(&text, |found: &Captures| masked(found, is_no_word));
        LONG_WORD.replace_all(&text, |found: &Captures| masked(found, is_random)).into_owned()
    }
}

/// The match with a mark in the place of its last group, if that `is_secret`.
fn masked(found: &Captures, is_secret: fn(&str) -> bool) -> String {
    let whole = found.get_match();
    match found.iter().flatten().last().filter(|value| is_secret(value.as_str())) {
        Some(value) => {
            let (text, start) = (whole.as_str(), whole.start());
            [&text[..value.start() - start], Secrets::MARK, &text[value.end() - start..]].concat()
        }
        None => whole.as_str().to_owned(),
    }
}

/// Whether it is neither a word of a sentence nor a piece of code.
fn is_no_word(value: &str) -> bool {
    let value = value.trim_end_matches(['.', ',', '!', '?', ':', ';']);
    let is_phrase = value.matches('-').count() >= 2;
    let is_call = value.ends_with([')', ']']) && value.contains(['(', '[']);
    !is_call
        && (is_phrase || value.contains(|c: char| c.is_ascii_digit() || "!@#$%^&*+".contains(c)))
}

/// Whether it keeps changing between digits and the two cases, as no name or path does. A commit's id is let through.
fn is_random(word: &str) -> bool {
    let kinds = Vec::from_iter(
        word.bytes()
            .filter(u8::is_ascii_alphanumeric)
            .map(|c| (c.is_ascii_digit(), c.is_ascii_uppercase())),
    );
    let changes = kinds.windows(2).filter(|pair| pair[0] != pair[1]).count();
    let is_commit = word.len() == 40 && word.bytes().all(|c| c.is_ascii_hexdigit());
    let has_digit = kinds.iter().any(|(is_digit, _)| *is_digit);
    !is_commit && changes * if has_digit { 3 } else { 2 } > word.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrub(text: &str) -> String {
        Scrubber { of_user: Secrets::default(), of_project: vec!["plainword".into()] }.scrub(text)
    }

    #[test]
    fn secrets_of_many_shapes_are_taken_out() {
        for (before, secret, after) in [
            ("use ", concat!("sk-", "ant-api03-abcdefghijklmnop"), " here"),
            ("", concat!("ghp", "_abcdefghijklmnopqrstuvwxyz"), ""),
            ("id ", concat!("AKIA", "ABCDEFGHIJKLMNOP"), "."),
            ("", "wJa1rXUtnFEMI/K7MDENG/bPxRfiCYq8Zx3LmKEY", ""),
            ("postgres://admin:", "p@ss/word", "@db/x"),
            ("DB_PASSWORD=", "letmein", " make"),
            ("{\"api_key\": \"", "some words", "\"}"),
            ("my password is ", "hunter2", ""),
            ("Authorization: Bearer ", "abcdefgh.ijk", ""),
            ("curl -u me:", "letmein", " x"),
            ("", "eyJhbGciOi.eyJzdWIiOi.c2ln", ""),
            ("", "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----", "\nrest"),
            ("log in with ", "plainword", ""),
            ("export DB_PASS=\"", "Tr0ub4dor&3", "\""),
            ("{\"pass\": \"", "S3cr3t!x", "\"}"),
            ("mysql -u root -p", "S3cr3t!x", ""),
            ("the password for staging is ", "Xy7!kq92", ""),
            ("password: ", "Xk9(a7!qz", ""),
            ("the secret password is ", "hunter2", ""),
            ("log in (password: ", "hunter2)", ""),
        ] {
            assert_eq!(
                scrub(&format!("{before}{secret}{after}")),
                format!("{before}[redacted]{after}")
            );
        }
    }

    #[test]
    fn talk_about_secrets_and_ordinary_code_stay() {
        for text in [
            "The token is refreshed twice, and the password field stays empty.",
            "token = parse_token(header) in src/components/UserProfileCard2/index.tsx",
            "revert 2c8cd3ac1e1fd5946131c86aa2103e157a1d8785 and test_handles_utf8_input_with_bom",
        ] {
            assert_eq!(scrub(text), text);
        }
    }
}
