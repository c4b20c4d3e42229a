//! The replacement of one piece of text, in a file or a note.

#[derive(Clone, serde::Deserialize)]
pub struct Edit {
    pub old_text: String,
    pub new_text: String,
}

impl Edit {
    pub fn apply(&self, content: &str) -> Result<String, String> {
        let Self { old_text, new_text } = self;
        // view_file shows Windows line ends as plain ones, so the model writes plain ones.
        let windows_ends = content.matches("\r\n").count();
        let has_plain_ends = content.matches('\n').count() > windows_ends;
        let fits_as_given = windows_ends == 0 || (has_plain_ends && content.contains(old_text));
        let as_in_file = |text: &str| match fits_as_given {
            true => text.to_owned(),
            false => text.replace("\r\n", "\n").replace('\n', "\r\n"),
        };
        let old_text = as_in_file(old_text);
        match content.matches(&old_text).count() {
            0 => Err("old_text is not in the file. Copy it exactly as view_file shows it.".into()),
            1 => Ok(content.replacen(&old_text, &as_in_file(new_text), 1)),
            _ if old_text.is_empty() => {
                Err("old_text is empty. To rewrite the file, use write_to_file.".into())
            }
            times => Err(format!("old_text occurs {times} times. Add the lines around it.")),
        }
    }
}
