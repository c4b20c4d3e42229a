//! The paths that a text names.

use crate::base::text::pattern;

pattern!(CODE, r"(?s)```.*?```|`[^`\n]*`");
pattern!(IMPORT, r"(?:^|[\s*\[])@((?:[\w.~/-]|\\ |[^\x00-\x7f\s]|[+@])+)");
pattern!(
    PATH,
    r#"(?:\$\{?CLAUDE_PROJECT_DIR\}?"?/|\$\(git rev-parse --show-toplevel\)"?/)?([\w.~/-]*[./][\w./-]+)"#
);

pattern!(LINK, r"\]\(<?/?([^()<>#\n]+)[>#)]");
pattern!(CHANGE_OF_FOLDER, r#"\bcd\s+"?(?:\$\{?CLAUDE_PROJECT_DIR\}?"?/)?([\w./-]+)"#);

/// What follows each `@` outside code, as Claude Code reads it.
pub fn imports(text: &str) -> Vec<String> {
    let prose = CODE.replace_all(text, "");
    IMPORT
        .captures_iter(&prose)
        .map(|found| found[1].replace("\\ ", " ").trim_end_matches('.').to_owned())
        .collect()
}

/// Each word that could be a path.
pub fn paths(text: &str) -> impl Iterator<Item = &str> {
    PATH.captures_iter(text)
        .filter_map(|found| Some(found.get(1)?.as_str().trim_end_matches(['.', '/'])))
}

/// The targets of Markdown's links, which may have blanks in them.
pub fn links(text: &str) -> Vec<String> {
    LINK.captures_iter(text).map(|found| found[1].replace("%20", " ")).collect()
}

/// The paths in a command, also from each folder that it changes to.
pub fn in_command(command: &str) -> Vec<String> {
    let folders = CHANGE_OF_FOLDER.captures_iter(command).map(|found| found[1].to_owned());
    let within = folders.flat_map(|dir| paths(command).map(move |path| format!("{dir}/{path}")));
    paths(command).map(str::to_owned).chain(within).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_is_found_in_each_form_but_not_in_code() {
        let text = "@a.md, see **@../b/c.md** and @my\\ notes.md#top.\n- @README.\n`@no.md` me@no.md\n```\n@no.md\n```";
        assert_eq!(imports(text), ["a.md", "../b/c.md", "my notes.md", "README"]);
        let hook = "\"$CLAUDE_PROJECT_DIR\"/tools/a.sh [x](docs/b.md#c) `.agents/notes/`.";
        assert_eq!(Vec::from_iter(paths(hook)), ["tools/a.sh", "docs/b.md", ".agents/notes"]);
    }
}
