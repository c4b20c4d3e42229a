//! A workbook row by row: each value as it is shown, with its formula. Nothing is computed.

use std::collections::HashMap;

use office_oxide::xls::{self, XlsDocument};
use office_oxide::xlsx::{Cell, CellRef, CellValue, SheetState, XlsxDocument};
use regex::Captures;

use super::number_format::CellFormat;
use super::xls_formats::XlsFormats;
use crate::base::text::pattern;

/// Past this many empty cells, a cell is given with its column instead.
const MAX_GAP: u32 = 20;
const FORMULA_NOTE: &str = "[A formula stands in brackets after its stored value. A missing value or a 0 \
    may mean that the workbook was saved without being calculated.]\n\n";

pattern!(ESCAPE, "_x([0-9A-F]{4})_");

/// A row's number, and its cells by column. Both count from 0.
type Row = (u32, Vec<(u32, String)>);

pub fn xlsx(workbook: &XlsxDocument) -> String {
    let mut formats = HashMap::new();
    let (mut text, mut has_formulas) = (String::new(), false);
    for sheet in &workbook.worksheets {
        let rows = sheet.rows.iter().filter_map(|row| {
            has_formulas |= row.cells.iter().any(|cell| cell.formula().is_some());
            let cells = row
                .cells
                .iter()
                .map(|cell| (cell.reference.col, shown(workbook, cell, &mut formats)));
            Some((row.index.checked_sub(1)?, cells.collect()))
        });
        text += &grid(&sheet.name, sheet.state != SheetState::Visible, rows);
        let notes = sheet.comments.iter();
        let comments = notes.map(|note| format!("comment on {}: {}", note.cell_ref, note.text));
        let boxes = sheet.text_shapes.iter().map(|shape| format!("text box: {}", shape.text));
        let charts = sheet.chart_text.iter().map(|chart| format!("chart: {chart}"));
        let pictures = sheet.images.iter().map(|_| "picture".to_owned());
        let merged = merged(sheet.merged_cells.iter().cloned());
        let extras = merged.into_iter().chain(comments).chain(boxes).chain(charts).chain(pictures);
        text.extend(extras.map(|line| format!("[{line}]\n")));
        text.push('\n');
    }
    if has_formulas { FORMULA_NOTE.to_owned() + &text } else { text }
}

/// Says which cells are one, since a heading in the first of them holds for all.
fn merged(ranges: impl Iterator<Item = String>) -> Option<String> {
    Some(Vec::from_iter(ranges))
        .filter(|all| !all.is_empty())
        .map(|all| format!("merged: {}", all.join(", ")))
}

fn shown(workbook: &XlsxDocument, cell: &Cell, formats: &mut HashMap<u32, CellFormat>) -> String {
    let (styles, style) = (workbook.styles.as_ref(), cell.style_index.unwrap_or(0));
    let format = || {
        let id = styles.and_then(|styles| styles.number_format_id_for(style)).unwrap_or(0);
        let code = styles.and_then(|styles| styles.number_format_override_for(style));
        CellFormat::new((id, code), workbook.workbook.date1904)
    };
    let text = match cell.value {
        CellValue::Number(number) => formats.entry(style).or_insert_with(format).show(number),
        CellValue::Empty => String::new(),
        _ => unescaped(&workbook.format_cell_value(cell)),
    };
    match cell.formula() {
        Some(formula) => format!("{text} [={}]", formula.trim_start_matches('=')).trim().to_owned(),
        None => text,
    }
}

/// Excel writes a control character as `_x000D_`.
fn unescaped(text: &str) -> String {
    let character =
        |code: &Captures| u32::from_str_radix(&code[1], 16).ok().and_then(char::from_u32);
    ESCAPE
        .replace_all(text, |code: &Captures| {
            character(code).map_or(code[0].to_owned(), String::from)
        })
        .replace('\r', "")
}

pub fn xls(workbook: &XlsDocument, codes: Option<&XlsFormats>) -> String {
    let (mut text, mut formats) = (String::new(), HashMap::new());
    for sheet in &workbook.sheets {
        let mut shown = |row: usize, column: usize| {
            let style =
                sheet.xf.get(row).and_then(|styles| styles.get(column)).copied().unwrap_or(0);
            let (xls::CellValue::Number(number), Some(codes)) = (&sheet.rows[row][column], codes)
            else {
                return sheet.display_text(row, column).unwrap_or_default().into_owned();
            };
            let format = || CellFormat::new(codes.of_style(style), codes.counts_from_1904);
            formats.entry(style).or_insert_with(format).show(*number)
        };
        let rows = sheet.rows.iter().enumerate().map(|(row, cells)| {
            (
                row as u32,
                (0..cells.len()).map(|column| (column as u32, shown(row, column))).collect(),
            )
        });
        text += &grid(&sheet.name, sheet.hidden, rows);
        let name = |row: u16, column: u16| {
            format!("{}{}", CellRef::col_name(column.into()), u32::from(row) + 1)
        };
        let ranges = sheet.merged_cells.iter().map(|&(top, bottom, left, right)| {
            format!("{}:{}", name(top, left), name(bottom, right))
        });
        text.extend(merged(ranges).map(|line| format!("[{line}]\n")));
        text.push('\n');
    }
    text
}

fn grid(name: &str, is_hidden: bool, rows: impl Iterator<Item = Row>) -> String {
    let (mut body, mut width) = (String::new(), 0);
    for (row, mut cells) in rows {
        cells.retain(|(_, text)| !text.is_empty());
        if cells.is_empty() {
            continue;
        }
        body += &(row + 1).to_string();
        // The column that a cell without a name is taken to be in.
        let mut next = 0;
        for (column, text) in cells {
            match column.checked_sub(next).filter(|gap| *gap <= MAX_GAP) {
                Some(gap) => {
                    body += &" |".repeat(gap as usize + 1);
                    next = column + 1;
                }
                None => body += &format!(" | {}:", CellRef::col_name(column)),
            }
            body += &format!(" {}", text.replace('|', "\\|").replace('\n', "<br>"));
        }
        width = width.max(next);
        body.push('\n');
    }
    let columns: String =
        (0..width).map(|column| format!(" | {}", CellRef::col_name(column))).collect();
    let heading = format!("## Sheet: {name}{}\n", if is_hidden { " (hidden)" } else { "" });
    if body.is_empty() { heading } else { format!("{heading}row{columns}\n{body}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_keeps_its_column_and_a_far_one_costs_no_padding() {
        let cells = [(0, "a"), (1, ""), (2, "b|c"), (16_383, "far")];
        let rows = [(4, cells.map(|(column, text)| (column, text.to_owned())).to_vec())];
        let text = grid("S", false, rows.into_iter());
        assert_eq!(text, "## Sheet: S\nrow | A | B | C\n5 | a | | b\\|c | XFD: far\n");
    }
}
