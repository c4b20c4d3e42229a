//! A Jupyter notebook: each cell with what it printed.

use serde_json::Value;

use super::conversion::{Conversion, damaged};
use crate::base::json::{items, string};

pub fn text(bytes: &[u8]) -> Conversion {
    let notebook: Value =
        serde_json::from_str(&crate::base::text::decode(bytes)).map_err(damaged)?;
    let cells = notebook["cells"].as_array().ok_or_else(|| damaged("it has no cells"))?;
    let mut text = String::new();
    for (index, cell) in cells.iter().enumerate() {
        let (kind, source) = (string(&cell["cell_type"]), joined(&cell["source"]));
        text += &format!("## Cell {} ({kind})\n\n{}\n\n", index + 1, source.trim_end());
        for output in items(&cell["outputs"]) {
            let shown = match string(&output["output_type"]) {
                "stream" => joined(&output["text"]),
                "error" => format!("{}: {}", string(&output["ename"]), string(&output["evalue"])),
                _ => joined(&output["data"]["text/plain"]),
            };
            text += &format!("Output:\n{}\n\n", shown.trim_end());
        }
    }
    Ok(text)
}

/// A string of a notebook, which may be stored as a list of lines.
pub fn joined(lines: &Value) -> String {
    lines.as_str().into_iter().chain(items(lines).map(string)).collect()
}
