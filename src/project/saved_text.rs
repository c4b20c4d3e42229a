//! Saves an edited text as the user's file was saved, so that the lines that were not edited keep their bytes.

use std::time::Duration;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use similar::{ChangeTag, TextDiff};

pub const NOT_TEXT: &str =
    "it is not UTF-8 text, so it cannot be merged without harm; save it as UTF-8";
const DIFF_TIME: Duration = Duration::from_secs(2);

/// `edited` has Unix line ends. It gets the encoding, the byte-order mark and the line ends of `before`.
pub fn saved_like(before: &[u8], edited: &str) -> Vec<u8> {
    let (encoding, mark) = Encoding::for_bom(before).unwrap_or((UTF_8, 0));
    let old = encoding.decode_without_bom_handling(&before[mark..]).0;
    let is_windows = 2 * old.matches("\r\n").count() > old.matches('\n').count();
    let as_saved = Vec::from_iter(old.split_inclusive('\n'));
    let plain = old.replace("\r\n", "\n");
    let [old_lines, new_lines] =
        [&plain, edited].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let mut text = String::new();
    for change in TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_slices(&old_lines, &new_lines)
        .iter_all_changes()
    {
        match (change.tag(), change.old_index()) {
            (ChangeTag::Equal, Some(line)) => text += as_saved[line],
            (ChangeTag::Insert, _) if is_windows => text += &change.value().replace('\n', "\r\n"),
            (ChangeTag::Insert, _) => text += change.value(),
            _ => {}
        }
    }
    let bytes = match encoding {
        it if it == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        it if it == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into_bytes(),
    };
    [&before[..mark], &bytes].concat()
}
