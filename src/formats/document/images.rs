//! The pictures in a set of files, for a model that can see.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use imagesize::ImageType;
use itertools::Itertools;
use serde_json::Value;

use super::convert::{Format, extension, joined};
use crate::base::json::items;
use crate::base::store::files;
use crate::base::store::hash::Key;

/// Providers reject a picture with more bytes (5 MB in base64) or a longer side than these.
const MAX_BYTES: usize = 3_900_000;
const MAX_SIDE: usize = 8_000;

#[derive(Clone)]
pub struct Image {
    pub name: String,
    pub media_type: &'static str,
    pub base64: String,
}

pub fn is_image(path: &Path) -> bool {
    ["png", "jpg", "jpeg", "gif", "webp"].contains(&extension(path).as_str())
}

/// Up to `most` distinct pictures: those that are files, then those in Word files, then those in notebooks.
pub fn find(paths: &[PathBuf], most: usize) -> Vec<Image> {
    let of = |format| paths.iter().filter(move |path| Format::of(path) == Some(format));
    let pictures = paths.iter().filter(|path| is_image(path));
    let loose =
        pictures.filter_map(|path| Image::new(files::name_of(path), File::open(path).ok()?));
    loose
        .chain(of(Format::Word).filter_map(|path| in_word_file(path)).flatten())
        .chain(of(Format::Notebook).filter_map(|path| in_notebook(path)).flatten())
        .unique_by(|image| Key::of([&image.base64]).finish())
        .take(most)
        .collect()
}

impl Image {
    /// Reads a picture. Gives `None` for one that a provider would reject.
    pub fn new(name: String, from: impl Read) -> Option<Self> {
        let mut bytes = Vec::new();
        from.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
        let media_type = match imagesize::image_type(&bytes).ok()? {
            ImageType::Png => "image/png",
            ImageType::Jpeg => "image/jpeg",
            ImageType::Gif => "image/gif",
            ImageType::Webp => "image/webp",
            _ => return None,
        };
        let size = imagesize::blob_size(&bytes).ok()?;
        let fits = bytes.len() <= MAX_BYTES && size.width.max(size.height) <= MAX_SIDE;
        fits.then(|| Self { name, media_type, base64: BASE64_STANDARD.encode(bytes) })
    }
}

fn in_word_file(path: &Path) -> Option<impl Iterator<Item = Image>> {
    let mut archive = zip::ZipArchive::new(File::open(path).ok()?).ok()?;
    let file = files::name_of(path);
    Some((0..archive.len()).filter_map(move |index| {
        let part = archive.by_index(index).ok()?;
        let name = format!("{file}: {}", part.name().ok()?.strip_prefix("word/media/")?);
        Image::new(name, part)
    }))
}

fn in_notebook(path: &Path) -> Option<Vec<Image>> {
    let notebook: Value = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    let outputs = items(&notebook["cells"]).enumerate().flat_map(|(index, cell)| {
        items(&cell["outputs"]).map(move |output| (index + 1, &output["data"]))
    });
    let images = outputs.filter_map(|(number, data)| {
        let encoded = joined(data.get("image/png").or(data.get("image/jpeg"))?);
        let bytes = BASE64_STANDARD.decode(encoded.replace(char::is_whitespace, "")).ok()?;
        Image::new(format!("{}: cell {number}", files::name_of(path)), bytes.as_slice())
    });
    Some(images.collect())
}
