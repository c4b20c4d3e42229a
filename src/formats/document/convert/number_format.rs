//! A cell's number as Excel shows it, followed by the exact one where the format hides something.

use ssfmt::ast::{DatePart, FormatPart};
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

/// The last day that Excel can show, 31 December 9999.
const LAST_DAY: f64 = 2_958_466.0;

pub struct CellFormat {
    /// `None` for `General`, and for a code that cannot be read.
    format: Option<NumberFormat>,
    options: FormatOptions,
}

impl CellFormat {
    /// `code` is the workbook's own for this `id`, if it has one.
    pub fn new((id, code): (u32, Option<&str>), counts_from_1904: bool) -> Self {
        // Excel shows these as is usual where it runs, so they are given in a form that is the same everywhere.
        let built_in = match id {
            14 | 27..=31 | 34..=36 | 50..=58 => Some("yyyy-mm-dd"),
            22 => Some("yyyy-mm-dd h:mm"),
            32 | 33 => Some("h:mm:ss"),
            5 | 6 | 41 | 42 => Some("#,##0;(#,##0)"),
            7 | 8 | 43 | 44 => Some("#,##0.00;(#,##0.00)"),
            _ => ssfmt::format_code_from_id(id),
        };
        let code =
            code.or(built_in).filter(|code| !["general", "@"].contains(&&*code.to_lowercase()));
        let date_system =
            if counts_from_1904 { DateSystem::Date1904 } else { DateSystem::Date1900 };
        let options = FormatOptions { date_system, ..FormatOptions::default() };
        Self { format: code.and_then(|code| NumberFormat::parse(code).ok()), options }
    }

    pub fn show(&self, number: f64) -> String {
        // Excel keeps 15 digits.
        let exact = format!("{number:.14e}").parse().unwrap_or(number).to_string();
        let Some(format) = &self.format else { return exact };
        if format.is_date_format() {
            return self.show_time(format, number).unwrap_or(exact);
        }
        // 1.005 is stored as a little less, and Excel rounds it up all the same.
        let nudged = if number.fract() == 0.0 { number } else { number * (1.0 + f64::EPSILON) };
        match self.formatted(format, nudged) {
            Some(shown) if is_exact(&shown, number) => shown,
            Some(shown) if !shown.is_empty() => format!("{shown} ({exact})"),
            _ => exact,
        }
    }

    fn show_time(&self, format: &NumberFormat, number: f64) -> Option<String> {
        let has_day = format.sections().iter().flat_map(|section| &section.parts).any(is_about_day);
        if number.abs() >= LAST_DAY || number < 0.0 && has_day {
            return None;
        }
        let shown = self.formatted(format, number.abs())?;
        let day = self.formatted(&NumberFormat::parse("yyyy-mm-dd").ok()?, number.abs())?;
        Some(match () {
            _ if number < 0.0 => format!("-{shown}"),
            _ if has_day && !shown.contains(&day) => format!("{shown} ({day})"),
            _ => shown,
        })
    }

    fn formatted(&self, format: &NumberFormat, number: f64) -> Option<String> {
        // The crate can panic on a number that is far too large for its format.
        let shown =
            std::panic::catch_unwind(|| format.try_format(number, &self.options)).ok()?.ok()?;
        Some(shown.trim().to_owned())
    }
}

fn is_about_day(part: &FormatPart) -> bool {
    use DatePart::{Hour, Hour2, Minute, Minute2, Second, Second2, SubSecond};
    matches!(part, FormatPart::DatePart(part) if !matches!(part, Hour | Hour2 | Minute | Minute2 | Second | Second2 | SubSecond(_)))
}

/// Whether a reader gets the number from `shown`, with its sign and all its digits.
fn is_exact(shown: &str, number: f64) -> bool {
    let digits = shown.replace(|c: char| !c.is_ascii_digit() && c != '.', "");
    let size = number.abs() * if shown.contains('%') { 100.0 } else { 1.0 };
    let has_sign = number >= 0.0 || shown.contains(['-', '(', '−']);
    has_sign && digits.parse::<f64>().is_ok_and(|read| (read - size).abs() <= size * 1e-14)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_reads_as_it_is_shown_and_hides_nothing() {
        for (number, id, code, expected) in [
            (0.1 + 0.2, 0, None, "0.3"),
            (1.005, 2, None, "1.01 (1.005)"),
            (0.125, 9, None, "13% (0.125)"),
            (-1234.5, 164, Some("$#,##0.00;($#,##0.00)"), "($1,234.50)"),
            (-1234.5, 164, Some("#,##0.00;[Red]#,##0.00"), "1,234.50 (-1234.5)"),
            (-0.001, 164, Some("0.0"), "-0.0 (-0.001)"),
            (1_234_567.0, 164, Some("0.0,,\"M\""), "1.2M (1234567)"),
            (1.5, 46, None, "36:00:00"),
            (-0.25, 164, Some("[h]:mm"), "-6:00"),
            (0.875, 18, None, "9:00 PM"),
            (46_082.0, 14, None, "2026-03-01"),
            (46_082.0, 164, Some("dd/mm/yy"), "01/03/26 (2026-03-01)"),
            (-1.0, 14, None, "-1"),
            (1e12, 14, None, "1000000000000"),
        ] {
            assert_eq!(CellFormat::new((id, code), false).show(number), expected);
        }
        assert_eq!(CellFormat::new((14, None), true).show(1.0), "1904-01-02");
    }
}
