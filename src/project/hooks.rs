//! Merges a file of hooks, hook by hook. It may hold other settings, whose text stays as the user typed it.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use crate::base::json::items;
use crate::formats::harness::Plugins;
use crate::substrate::Name;

const NOT_JSON: &str = "it is no valid JSON object";

/// An event, and one of the entries for it.
type Hook = (String, Value);

pub fn is_hooks_file(path: &str) -> bool {
    let mut plugins = Name::ALL.iter().map(|name| name.surface().plugins);
    plugins.any(|plugins| matches!(plugins, Plugins::Hooks(file) if file == path))
}

/// Brings the change from `base` to `wanted` into `current`. `None` if nothing is left of the file.
pub fn merge(base: &str, current: &str, wanted: &str) -> Result<Option<String>, String> {
    let (base, present, wanted) = (hooks_in(base)?, hooks_in(current)?, hooks_in(wanted)?);
    let gone = Vec::from_iter(base.iter().filter(|hook| !wanted.contains(hook)));
    if let Some((event, entry)) = gone.iter().find(|hook| !present.contains(hook)) {
        return Err(format!("you and the harness have both changed this {event} hook: {entry}"));
    }
    let root = CstRootNode::parse(current, &ParseOptions::default()).map_err(|_| NOT_JSON)?;
    let file = root.object_value().ok_or(NOT_JSON)?;
    for (event, entry) in
        wanted.iter().filter(|hook| !base.contains(hook) && !present.contains(hook))
    {
        file.object_value_or_set("hooks").array_value_or_set(event).append(input(entry));
    }
    for hook in &gone {
        remove(&file, hook);
    }
    Ok((gone.is_empty() || !file.properties().is_empty()).then(|| root.to_string()))
}

fn hooks_in(text: &str) -> Result<Vec<Hook>, String> {
    let file = serde_json::from_str::<Value>(text).ok().filter(Value::is_object).ok_or(NOT_JSON)?;
    let events = file["hooks"].as_object().into_iter().flatten();
    Ok(events
        .flat_map(|(event, entries)| items(entries).map(|it| (event.clone(), it.clone())))
        .collect())
}

/// Removes a hook, and the lists that this leaves empty.
fn remove(file: &CstObject, (event, entry): &Hook) -> Option<()> {
    let events = file.object_value("hooks")?;
    let entries = events.array_value(event)?;
    entries.elements().into_iter().find(|it| it.to_serde_value().as_ref() == Some(entry))?.remove();
    if entries.elements().is_empty() {
        events.get(event)?.remove();
    }
    if events.properties().is_empty() {
        file.get("hooks")?.remove();
    }
    Some(())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, it)| (name.clone(), input(it))).collect(),
        ),
    }
}
