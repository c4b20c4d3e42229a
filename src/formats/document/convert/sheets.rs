//! A workbook row by row: each value as it is shown, with its formula. Nothing is computed.

use std::collections::HashSet;

use office_oxide::xls::XlsDocument;
use office_oxide::xlsx::{Cell, CellRef, CellValue, SheetState, XlsxDocument};

/// Past this many empty cells, a cell is given with its column instead.
const MAX_GAP: u32 = 20;
const FORMULA_NOTE: &str = "[A formula stands in brackets after its stored value. A missing value or a 0 \
    may mean that the workbook was saved without being calculated.]\n\n";

/// A row's number, and its cells by column. Both count from 0.
type Row = (u32, Vec<(u32, String)>);

pub fn xlsx(workbook: &XlsxDocument) -> String {
    let dates = workbook.date_style_indices();
    let (mut text, mut has_formulas) = (String::new(), false);
    for sheet in &workbook.worksheets {
        let rows = sheet.rows.iter().filter_map(|row| {
            has_formulas |= row.cells.iter().any(|cell| cell.formula().is_some());
            let cells =
                row.cells.iter().map(|cell| (cell.reference.col, shown(workbook, cell, &dates)));
            Some((row.cells.first()?.reference.row, cells.collect()))
        });
        text += &grid(&sheet.name, sheet.state != SheetState::Visible, rows);
        let notes = sheet.comments.iter();
        let comments = notes.map(|note| format!("comment on {}: {}", note.cell_ref, note.text));
        let boxes = sheet.text_shapes.iter().map(|shape| format!("text box: {}", shape.text));
        let charts = sheet.chart_text.iter().map(|chart| format!("chart: {chart}"));
        let pictures = sheet.images.iter().map(|_| "picture".to_owned());
        let extras = comments.chain(boxes).chain(charts).chain(pictures);
        text.extend(extras.map(|line| format!("[{line}]\n")));
        text.push('\n');
    }
    if has_formulas { FORMULA_NOTE.to_owned() + &text } else { text }
}

fn shown(workbook: &XlsxDocument, cell: &Cell, dates: &HashSet<u32>) -> String {
    let mut text = workbook.format_cell_value(cell);
    if let CellValue::Number(number) = cell.value
        && !cell.style_index.is_some_and(|style| dates.contains(&style))
        && is_rounded(&text, number)
    {
        text += &format!(" ({})", format!("{number:.14e}").parse().unwrap_or(number));
    }
    match cell.formula() {
        Some(formula) => format!("{text} [={}]", formula.trim_start_matches('=')).trim().to_owned(),
        None => text,
    }
}

/// Whether a format hides digits that a reader may need to check a figure.
fn is_rounded(shown: &str, number: f64) -> bool {
    let digits = shown.replace(|c: char| !c.is_ascii_digit() && c != '.', "");
    let scale = if shown.contains('%') { 100.0 } else { 1.0 };
    let exact = number.abs() * scale;
    !digits.parse::<f64>().is_ok_and(|read| (read - exact).abs() <= exact * 1e-14)
}

pub fn xls(workbook: &XlsDocument) -> String {
    let sheets = workbook.sheets.iter().map(|sheet| {
        let rows = sheet.rows.iter().enumerate().map(|(row, cells)| {
            let shown =
                |column| Some((column as u32, sheet.display_text(row, column)?.into_owned()));
            (row as u32, (0..cells.len()).filter_map(shown).collect())
        });
        grid(&sheet.name, sheet.hidden, rows) + "\n"
    });
    sheets.collect()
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

    #[test]
    fn only_a_format_that_hides_digits_counts_as_rounding() {
        assert!(!is_rounded("($1,234.50)", -1234.5) && !is_rounded("12.5%", 0.125));
        assert!(is_rounded("$1,235", 1234.56) && is_rounded("13%", 0.125));
    }
}
