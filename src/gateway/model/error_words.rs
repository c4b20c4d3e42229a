//! Separates what a provider says in an error from what it quotes of the request or the reply.

use serde_json::Value;

use crate::base::text::{self, pattern};

const CODES: [&str; 8] =
    ["code", "type", "status", "reason", "error_code", "error_type", "quotaId", "limit_source"];
const MESSAGES: [&str; 5] = ["message", "error", "detail", "msg", "raw"];
/// The fields in which servers repeat what they could not use.
const ECHOES: [&str; 5] = ["input", "failed_generation", "request", "body", "flagged_input"];
const MAX_NESTING: usize = 4;

pattern!(QUOTED, r#""[^"]*"?|`[^`]*`?|(^|[^\w])'[^']*'?"#);
// What follows these is the request's or the model's text, with or without quotes.
pattern!(
    QUOTATION_START,
    r"(?i)\{|\bpars(e|ing)\b|\btool[ _](call|use|result)|\barguments\b|\b(got|received|near|input_value)\b|\binvalid (json|character|content)"
);
pattern!(NESTED_ERROR, r#"^\{\s*"(error|type)"\s*:"#);

/// An error's codes and its own sentences, one to a line.
pub(super) fn own_words(body: &str) -> String {
    let mut lines = Vec::new();
    match serde_json::from_str::<Value>(body) {
        Ok(Value::String(message)) => add_message(&message, 0, &mut lines),
        Ok(error) => add_fields(&error, 0, &mut lines),
        Err(_) => add_message(body, 0, &mut lines),
    }
    lines.join("\n")
}

fn add_fields(value: &Value, depth: usize, lines: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add_fields(item, depth, lines)),
        Value::Object(fields) => {
            for (name, field) in fields.iter().filter(|(name, _)| !ECHOES.contains(&name.as_str()))
            {
                match field.as_str() {
                    Some(code) if CODES.contains(&name.as_str()) => {
                        lines.push(format!("{name}: {code}"))
                    }
                    Some(message) if MESSAGES.contains(&name.as_str()) => {
                        add_message(message, depth, lines)
                    }
                    _ => add_fields(field, depth, lines),
                }
            }
        }
        _ => {}
    }
}

fn add_message(message: &str, depth: usize, lines: &mut Vec<String>) {
    let message = text::head(message, 10_000);
    let end = QUOTATION_START.find(message).map_or(message.len(), |start| start.start());
    let (own, rest) = message.split_at(end);
    lines.push(QUOTED.replace_all(own, "$1").into_owned());
    // A proxy passes the provider's error on as its message, or at the end of one.
    let is_nested = own.is_empty() || NESTED_ERROR.is_match(rest);
    match serde_json::Deserializer::from_str(rest).into_iter::<Value>().next() {
        Some(Ok(nested)) if is_nested && depth < MAX_NESTING => {
            add_fields(&nested, depth + 1, lines)
        }
        // Python writes its dictionaries with other quotes.
        _ if rest.starts_with("{'error':") => lines.push(rest.to_owned()),
        _ => {}
    }
}
