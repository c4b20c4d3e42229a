//! The number formats of an xls workbook, which its parser keeps to itself.

use std::collections::HashMap;
use std::io::Cursor;

use office_oxide::cfb::CfbReader;

const DATE_MODE: u16 = 0x22;
const FORMAT: u16 = 0x41e;
const CELL_STYLE: u16 = 0xe0;
const END_OF_PART: u16 = 0x0a;
const ENCRYPTED: u16 = 0x2f;

#[derive(Default)]
pub struct XlsFormats {
    pub counts_from_1904: bool,
    codes: HashMap<u16, String>,
    /// The format's id for each style of cell.
    styles: Vec<u16>,
}

impl XlsFormats {
    /// `None` for any other file, and for a workbook that is encrypted or older than Excel 97.
    pub fn of(file: &[u8]) -> Option<Self> {
        let stream = CfbReader::new(Cursor::new(file)).ok()?.open_stream("Workbook").ok()?;
        let word =
            |bytes: &[u8], at: usize| Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let (mut formats, mut rest) = (Self::default(), &stream[..]);
        loop {
            let (record, after) = rest.get(4..)?.split_at_checked(word(rest, 2)?.into())?;
            match word(rest, 0)? {
                END_OF_PART => return Some(formats),
                ENCRYPTED => return None,
                DATE_MODE => formats.counts_from_1904 = word(record, 0)? == 1,
                CELL_STYLE => formats.styles.push(word(record, 2)?),
                FORMAT => {
                    let code = match (record.get(4)? & 1, record.get(5..)?) {
                        (0, narrow) => encoding_rs::mem::decode_latin1(narrow),
                        (_, wide) => encoding_rs::UTF_16LE.decode_without_bom_handling(wide).0,
                    };
                    formats.codes.insert(word(record, 0)?, code.into_owned());
                }
                _ => {}
            }
            rest = after;
        }
    }

    /// The id of a style's format, and its code if the workbook gives one.
    pub fn of_style(&self, style: u16) -> (u32, Option<&str>) {
        let id = self.styles.get(usize::from(style)).copied().unwrap_or(0);
        (id.into(), self.codes.get(&id).map(String::as_str))
    }
}
