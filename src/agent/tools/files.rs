//! Tools that read or change one file.

use std::fs;
use std::path::Path;

use rustix::fs::Access;
use rustix::io::Errno;

use crate::agent::edit::Edit;
use crate::agent::toolset::Output;
use crate::base::store::files;
use crate::base::store::users_file;
use crate::base::text;
use crate::formats::document::images::Image;
use crate::formats::document::{self, Document};

pub fn view(
    path: &Path,
    start_line: Option<usize>,
    end_line: Option<usize>,
    limit: usize,
) -> Output {
    require_file(path)?;
    let name = path.display();
    let content = match Document::read(path).map_err(|error| error.message)? {
        Document::Text(text) => text,
        Document::Converted(text) => {
            format!("[Converted to text. Change the file with code.]\n{text}")
        }
        Document::Unreadable(why) => return Err(format!("{name} cannot be read: {why}.")),
        Document::Binary { .. } => {
            return Err(format!("{name} is not UTF-8 text. Open it with code in run_command."));
        }
    };
    let total = content.lines().count();
    let first = start_line.unwrap_or(1).max(1);
    let last = end_line.filter(|line| *line > 0).unwrap_or(total).min(total);
    if total == 0 {
        return Ok("(empty file)".to_owned());
    }
    if first > last {
        return Err(format!("No such lines: the file has {}.", text::count(total, "line")));
    }
    let (mut shown, mut room, mut next) = (String::new(), limit, first);
    for line in content.split_inclusive('\n').skip(first - 1).take(last - first + 1) {
        let length = text::length(line);
        if length > room && next > first {
            break;
        }
        shown += text::head(line, room);
        if length > room {
            let more = length - room;
            shown += &format!(
                "\n[Line {next} has {more} more characters. Read them with run_command.]\n"
            );
        }
        (room, next) = (room.saturating_sub(length), next + 1);
    }
    if next <= total {
        shown += &format!("[Lines {first}-{} of {total}. Go on with start_line={next}.]", next - 1);
    }
    Ok(shown)
}

pub fn write(path: &Path, content: &str) -> Output {
    // Opening a FIFO would block.
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(format!("{} exists and is not a file.", path.display()));
    }
    if rustix::fs::access(path, Access::WRITE_OK) == Err(Errno::ACCESS) {
        return Err(format!("{} is read-only.", path.display()));
    }
    users_file::replace(path, content.as_bytes()).map_err(|error| error.message)?;
    Ok(format!("Wrote {} bytes to {}.", content.len(), path.display()))
}

/// Makes all the edits, each on the result of the last, or none.
pub fn replace(path: &Path, edits: &[Edit]) -> Output {
    require_file(path)?;
    let mut content =
        fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
    for (index, edit) in edits.iter().enumerate() {
        content = edit.apply(&content).map_err(|problem| match edits.len() {
            1 => problem,
            _ => format!("Edit {} failed, so the file is unchanged: {problem}", index + 1),
        })?;
    }
    write(path, &content)
}

/// A link is removed itself, not what it leads to.
pub fn delete(path: &Path) -> Output {
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return Err(format!("{} is a folder. Delete one file at a time.", path.display()));
    }
    fs::remove_file(path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(format!("Deleted {}.", path.display()))
}

pub fn picture(path: &Path) -> Result<Image, String> {
    require_file(path)?;
    let file = fs::File::open(path).map_err(|error| format!("{}: {error}", path.display()))?;
    Image::new(files::name_of(path), file).ok_or_else(|| {
        format!("{} is not a picture of at most 3.9 MB and 8,000 pixels a side.", path.display())
    })
}

fn require_file(path: &Path) -> Result<(), String> {
    let name = path.display();
    match path.metadata() {
        Err(_) => {
            Err(format!("There is no file {name}. Use find_file or list_dir to see what there is."))
        }
        Ok(found) if found.is_dir() => Err(format!("{name} is a folder. Use list_dir.")),
        Ok(found) if !found.is_file() => Err(format!("{name} is not an ordinary file.")),
        Ok(found) if found.len() > document::MAX_BYTES => {
            Err(format!("{name} is too large. Use run_command."))
        }
        Ok(_) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_file_is_read_in_pages() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "one\r\ntwo\r\nthree\r\n").unwrap();
        assert_eq!(
            view(file.path(), None, None, 9).unwrap(),
            "one\ntwo\n[Lines 1-2 of 3. Go on with start_line=3.]"
        );
        assert_eq!(view(file.path(), Some(3), None, 9).unwrap(), "three\n");
        assert!(view(file.path(), Some(3), None, 2).unwrap().starts_with("th\n[Line 3 has 4 more"));
        assert!(view(file.path(), Some(4), None, 9).unwrap_err().contains("3 lines"));
    }

    #[test]
    fn a_replacement_must_be_unambiguous_and_keeps_line_ends() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "a\r\nb\r\na\r\n").unwrap();
        let edit = |old: &str, new: &str| Edit { old_text: old.into(), new_text: new.into() };
        assert!(replace(file.path(), &[edit("a", "c")]).unwrap_err().contains("2 times"));
        let half_right = [edit("b", "e"), edit("z", "y")];
        assert!(replace(file.path(), &half_right).unwrap_err().starts_with("Edit 2"));
        replace(file.path(), &[edit("a\nb", "c\nd")]).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "c\r\nd\r\na\r\n");
    }
}
