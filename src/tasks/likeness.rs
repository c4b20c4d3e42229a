//! A hash that copies of a task share, though they differ in blanks, letter case or file names.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use globset::GlobSet;
use itertools::Itertools;

use super::Task;
use super::inputs::{environment, source_files};
use crate::base::error::{At, Result};
use crate::base::store::files::{self, MAX_TEXT_BYTES};
use crate::base::store::hash::Key;
use crate::base::text::{self, pattern};

pattern!(FILE_NAME, r"[\w-]+\.(txt|md|[ct]sv|jsonl?|ya?ml|xml|html|log|xlsx|docx|pptx|pdf)\b");

pub fn of(task: &Task, answer_keys: &GlobSet) -> Result<String> {
    let mut contents = Vec::new();
    // A brief may name a file with or without its folders. The longest name is replaced first.
    let mut named = BTreeMap::<_, Vec<_>>::new();
    let mut brief = task.text.to_lowercase();
    for name in source_files(task, answer_keys)? {
        let path = task.source.as_deref().unwrap_or(Path::new("")).join(&name);
        let content = of_file(&path).at(&path)?;
        for name in [name.to_string_lossy().to_lowercase(), files::name_of(&name).to_lowercase()] {
            if brief.contains(&name) {
                named.entry((Reverse(name.len()), name)).or_default().push(content.clone());
            }
        }
        contents.push(content);
    }
    for ((_, name), contents) in named {
        brief = replace_word(&brief, &name, &contents.iter().sorted().dedup().join(""));
    }
    // The other names are those of deliverables. In a task with no inputs, a name may be all that tells it from another.
    if !contents.is_empty() && task.repository().is_none() {
        brief = FILE_NAME.replace_all(&brief, "file.$1").into_owned();
    }
    contents.sort();
    Ok(Key::of(contents).with(plain(&brief)).with(environment(task)?).finish())
}

fn replace_word(text: &str, word: &str, new: &str) -> String {
    let is_edge = |next: Option<char>| {
        next.is_none_or(|next| !next.is_alphanumeric() && !"-_".contains(next))
    };
    let (mut replaced, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(word) {
        if is_edge(text[..at].chars().next_back())
            && is_edge(text[at + word.len()..].chars().next())
        {
            replaced.extend([&text[done..at], new]);
            done = at + word.len();
        }
    }
    replaced + &text[done..]
}

fn of_file(path: &Path) -> io::Result<String> {
    let (mut file, mut key) = (BufReader::new(File::open(path)?), Key::default());
    let (mut piece, mut after_word) = (Vec::new(), false);
    while file.by_ref().take(MAX_TEXT_BYTES).read_to_end(&mut piece)? > 0 {
        file.by_ref().take(MAX_TEXT_BYTES).read_until(b'\n', &mut piece)?;
        key = match text::decode_strictly(&piece) {
            Some(text) => key.continued(plain_after(&text, &mut after_word)),
            None => key.continued(&piece),
        };
        piece.clear();
    }
    Ok(key.finish())
}

fn plain(text: &str) -> String {
    plain_after(text, &mut false)
}

/// The text in lower case, with a blank only where it parts two words or numbers. `after_word` says
/// whether the text before it ended in one.
fn plain_after(text: &str, after_word: &mut bool) -> String {
    let mut plain = String::with_capacity(text.len());
    for part in text.to_lowercase().split_whitespace() {
        if *after_word && part.starts_with(char::is_alphanumeric) {
            plain.push(' ');
        }
        plain += part;
        *after_word = part.ends_with(char::is_alphanumeric);
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    fn likeness(brief: &str, inputs: &[(&str, &str)]) -> String {
        let dir = tempfile::tempdir().unwrap();
        inputs.iter().for_each(|(name, text)| files::write(&dir.path().join(name), text).unwrap());
        let task = Task { text: brief.into(), source: Some(dir.path().into()), ..Task::default() };
        of(&task, &GlobSet::empty()).unwrap()
    }

    #[test]
    fn blanks_case_and_file_names_make_no_other_task() {
        let first = likeness("Sum files/a.csv into out.txt.\n", &[("a.csv", "café,1\n2 3\n")]);
        for (brief, name, text) in [
            ("  sum  FILES/A.csv\ninto out.txt .", "a.csv", "café,1\n2 3\n"),
            ("Sum files/Q1 books.csv into total.txt.", "Q1 books.csv", "café,1\n2 3\n"),
            ("Sum files/old/b.csv into out.txt.", "old/b.csv", "\u{feff}CAFÉ , 1\r\n\r\n2\t3"),
        ] {
            assert_eq!(likeness(brief, &[(name, text)]), first, "{brief}");
        }
        for text in ["café,1\n23\n", "café,1\n2 4\n", "café,-1\n2 3\n"] {
            assert_ne!(likeness("Sum files/a.csv into out.txt.\n", &[("a.csv", text)]), first);
        }
    }

    #[test]
    fn a_name_that_picks_the_work_makes_another_task() {
        let both = [("a.csv", "1"), ("b.csv", "2")];
        assert_ne!(likeness("Sum a.csv.", &both), likeness("Sum b.csv.", &both));
        assert_ne!(likeness("Write package.json.", &[]), likeness("Write tsconfig.json.", &[]));
    }
}
