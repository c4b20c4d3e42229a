//! The YAML header of a skill or a subagent.

use serde::Deserialize;

use crate::base::text;

pub struct FrontMatter<'a> {
    pub name: Option<String>,
    pub description: String,
    pub body: &'a str,
}

#[derive(Deserialize)]
struct Header {
    name: Option<String>,
    description: Option<String>,
}

/// Splits a file into its header and body. An error says how to mend the file.
pub fn parse(text: &str) -> Result<FrontMatter<'_>, String> {
    let (yaml, rest) = split(text)
        .ok_or("start the file with `name:` and `description:` lines between two `---` lines")?;
    let header: Header = serde_saphyr::from_str(yaml).map_err(|error| {
        let problem = yaml_problem(&error);
        format!("its header is not valid YAML ({problem}); put each value in double quotes")
    })?;
    let description = text::one_line(&header.description.unwrap_or_default());
    if description.is_empty() {
        return Err("add a `description:` line that says when to use it".to_owned());
    }
    Ok(FrontMatter { name: header.name, description, body: body_in(rest) })
}

fn body_in(after_header: &str) -> &str {
    after_header.split_once('\n').map_or("", |(_, body)| body.trim())
}

/// Reads a file as Claude Code does, which takes a header that is not valid YAML line by line, and needs none.
pub fn read(text: &str) -> FrontMatter<'_> {
    parse(text).unwrap_or_else(|_| {
        let body = split(text).map_or(text.trim(), |(_, rest)| body_in(rest));
        let first_line = || body.lines().next().unwrap_or_default().trim_start_matches(['#', ' ']);
        let description = text::one_line(field(text, "description").unwrap_or_else(first_line));
        FrontMatter { name: field(text, "name").map(str::to_owned), description, body }
    })
}

/// The value that a line of the header gives `name`, without its quotes. It is empty if further lines hold it.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let value = split(text)?.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.map(|value| value.trim().trim_matches(['"', '\'']))
}

/// The header, and all after its closing dashes.
fn split(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix("---")?.split_once("\n---")
}

pub fn yaml_problem(error: &serde_saphyr::Error) -> String {
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    message.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
}
