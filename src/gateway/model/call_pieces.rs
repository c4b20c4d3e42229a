//! Puts tool calls together from the frames of a chat completion.
//!
//! Servers number the pieces from 0, from 1, all alike or not at all. They send a name late or in
//! every piece, start with empty arguments, and repeat a whole call.

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::base::json::string;

#[derive(Default)]
pub struct CallPieces(Vec<WholeCall>);

#[derive(Default)]
pub struct WholeCall {
    index: Option<u64>,
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// What else the server sent with the call, such as a signature.
    pub opaque: Map<String, Value>,
}

fn is_whole_json(text: &str) -> bool {
    text.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

impl WholeCall {
    fn is_blank(&self) -> bool {
        matches!(self.arguments.trim(), "" | "{}")
    }

    /// Whether a piece with this call's index belongs to it, and not to the next call.
    fn goes_on_with(&self, id: &str, name: &str, arguments: &str) -> bool {
        if !id.is_empty() && id == self.id {
            // Some servers give every call of a reply the same id.
            let is_another = !name.is_empty() && !self.name.is_empty() && name != self.name;
            let starts_anew =
                !self.is_blank() && arguments.starts_with('{') && arguments != self.arguments;
            return !((is_another || starts_anew) && is_whole_json(&self.arguments));
        }
        if name.is_empty() || self.name.is_empty() {
            return true;
        }
        let is_open = || {
            self.is_blank()
                || arguments.is_empty() && !self.id.is_empty()
                || !is_whole_json(&self.arguments)
        };
        id.is_empty() && name == self.name && (arguments == self.arguments || is_open())
    }

    fn add_arguments(&mut self, piece: &str) {
        // A piece that has all that came before it is a repeat, or the running total.
        let is_restated = piece.starts_with(&self.arguments)
            && (self.arguments.len() > 8 || is_whole_json(piece));
        if piece.trim_start().starts_with('{') && (self.is_blank() || is_restated) {
            self.arguments = piece.to_owned();
        } else if piece != "{}" || !is_whole_json(&self.arguments) {
            self.arguments += piece;
        }
    }
}

impl CallPieces {
    /// Adds one item of a frame's `tool_calls`.
    pub fn add(&mut self, piece: &Value) {
        let (index, function) = (piece["index"].as_u64(), &piece["function"]);
        let (id, name) = (string(&piece["id"]), string(&function["name"]));
        let arguments = match &function["arguments"] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            whole => whole.to_string(),
        };
        let is_repeat = |call: &WholeCall| {
            !id.is_empty() && (&*call.id, &*call.name, &call.arguments) == (id, name, &arguments)
        };
        let same_index = self.0.iter().rposition(|call| index.is_none() || call.index == index);
        let open = same_index.filter(|&open| self.0[open].goes_on_with(id, name, &arguments));
        let position = open.or_else(|| self.0.iter().position(is_repeat)).unwrap_or_else(|| {
            self.0.push(WholeCall { index, ..WholeCall::default() });
            self.0.len() - 1
        });
        let call = &mut self.0[position];
        for (known, given) in [(&mut call.id, id), (&mut call.name, name)] {
            if known.is_empty() {
                given.clone_into(known);
            }
        }
        call.add_arguments(&arguments);
        let is_opaque = |name: &str| !["index", "id", "type", "function"].contains(&name);
        let fields = piece.as_object().into_iter().flatten();
        let opaque = fields.filter(|(name, value)| is_opaque(name) && !value.is_null());
        call.opaque.extend(opaque.map(|(name, value)| (name.clone(), value.clone())));
    }

    pub fn take(&mut self) -> Vec<WholeCall> {
        std::mem::take(&mut self.0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn calls(pieces: &[(Option<u64>, &str, &str, &str)]) -> Vec<String> {
        let mut calls = CallPieces::default();
        for (index, id, name, arguments) in pieces {
            let id = Some(id).filter(|id| !id.is_empty());
            calls.add(&json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}}));
        }
        calls.take().iter().map(|call| format!("{} {}", call.name, call.arguments)).collect()
    }

    #[test]
    fn tool_calls_are_read_however_a_server_numbers_them() {
        for (first, second) in
            [(Some(0), Some(1)), (Some(1), Some(2)), (Some(0), Some(0)), (None, None)]
        {
            let pieces =
                [(first, "a", "f", "{\"x\""), (first, "", "", ":1}"), (second, "b", "g", "{oops")];
            assert_eq!(calls(&pieces), ["f {\"x\":1}", "g {oops"]);
        }
    }

    #[test]
    fn one_call_is_one_call_however_it_is_cut() {
        let (whole, start, end, at) = (r#"{"path":{"a":{}}}"#, r#"{"path":{"a":"#, "{}}}", Some(0));
        for pieces in [
            vec![(at, "a", "", ""), (at, "a", "f", whole)],
            vec![(at, "a", "f", start), (at, "", "f", end)],
            vec![(at, "a", "f", start), (at, "a", "f", end), (at, "", "f", "")],
            vec![(at, "a", "f", start), (at, "other", "", end)],
            vec![(at, "a", "f", start), (at, "", "", "{}"), (at, "", "", "}}")],
            vec![(at, "a", "f", "{}"), (at, "", "", start), (at, "", "", end)],
            vec![(at, "a", "f", whole), (at, "", "", "{}")],
            vec![(at, "a", "f", whole), (at, "a", "f", whole)],
            vec![(at, "a", "f", whole), (Some(1), "a", "f", whole)],
            vec![(at, "a", "f", start), (at, "", "", whole)],
            vec![(at, "a", "f", start), (None, "", "", end)],
        ] {
            assert_eq!(calls(&pieces), [format!("f {whole}")], "{pieces:?}");
        }
    }

    #[test]
    fn two_calls_to_one_tool_stay_two() {
        let (one, two, at) = (r#"{"x":1}"#, r#"{"x":2}"#, Some(0));
        for ids in [["a", "b"], ["", ""], ["a", "a"]] {
            assert_eq!(
                calls(&[(at, ids[0], "f", one), (at, ids[1], "f", two)]).len(),
                2,
                "{ids:?}"
            );
        }
        assert_eq!(calls(&[(at, "a", "f", one), (at, "b", "f", one)]).len(), 2);
    }
}
