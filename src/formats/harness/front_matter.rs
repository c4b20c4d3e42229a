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
    let fenced = text.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    let (yaml, rest) = fenced
        .ok_or("start the file with `name:` and `description:` lines between two `---` lines")?;
    let header: Header = serde_saphyr::from_str(yaml).map_err(|error| {
        let problem = yaml_problem(&error);
        format!("its header is not valid YAML ({problem}); put each value in double quotes")
    })?;
    let description = text::one_line(&header.description.unwrap_or_default());
    if description.is_empty() {
        return Err("add a `description:` line that says when to use it".to_owned());
    }
    let body = rest.split_once('\n').map_or("", |(_, body)| body.trim());
    Ok(FrontMatter { name: header.name, description, body })
}

pub fn yaml_problem(error: &serde_saphyr::Error) -> String {
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    message.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
}
