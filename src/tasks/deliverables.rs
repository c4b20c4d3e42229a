//! Takes what an agent left in `output/`. It may be anything, so nothing is followed or waited for.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::base::error::{At, Result};
use crate::base::store::files;
use crate::formats::document;

pub const OUTPUT: &str = "output";
const MAX_ENTRIES: usize = 5_000;
const MAX_TOTAL_BYTES: u64 = 500 << 20;
const MAX_PATH_BYTES: usize = 1_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Delivery {
    pub deliverables: Vec<String>,
    /// What was not taken, each with the reason.
    pub refused: Vec<String>,
    /// The deliverables hold too little to count as delivered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_slight: bool,
}

/// Copies the deliverables of `workspace` to `to`. The agent's processes must have ended.
pub fn collect(workspace: &Path, to: &Path, drops_dot_files: bool) -> Result<Delivery> {
    files::create_dir(to)?;
    let (mut delivery, mut bytes_left) = (Delivery::default(), MAX_TOTAL_BYTES);
    let output = inside(&workspace.join(OUTPUT), workspace);
    let Some(output) = output.filter(|output| output.is_dir()) else {
        delivery.refused.push(format!("{OUTPUT}: no longer a folder in the workspace"));
        return Ok(delivery);
    };
    // Tools' folders go last, so that they cannot use up the limits.
    let order = |entry: &walkdir::DirEntry| {
        (files::is_tool_folder(entry.file_name()), entry.file_name().to_owned())
    };
    let walk = WalkDir::new(&output).min_depth(1).sort_by_key(order).into_iter();
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = files::name_of(entry.path());
        !(files::is_leftover(&name)
            || drops_dot_files && entry.depth() == 1 && name.starts_with('.'))
    };
    for (number, entry) in walk.filter_entry(is_wanted).enumerate() {
        let path = match &entry {
            Ok(entry) => entry.path(),
            Err(error) => error.path().unwrap_or(&output),
        };
        let name = files::relative(path, &output).to_string_lossy().into_owned();
        if number == MAX_ENTRIES {
            let why = format!("{name} and all after it: past the limit of {MAX_ENTRIES} entries");
            delivery.refused.push(why);
            break;
        }
        if entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()) {
            continue;
        }
        match open(path, &name, workspace, &mut bytes_left) {
            Ok(mut file) => {
                let copy = to.join(&name);
                files::create_parent(&copy)?;
                io::copy(&mut file, &mut File::create(&copy).at(&copy)?).at(&copy)?;
                let executable = file.metadata().at(path)?.permissions().mode() & 0o111;
                fs::set_permissions(&copy, fs::Permissions::from_mode(0o644 | executable))
                    .at(&copy)?;
                delivery.deliverables.push(name);
            }
            Err(reason) => delivery.refused.push(format!("{name}: {reason}")),
        }
    }
    Ok(delivery)
}

/// Where a path really leads, if that is within the workspace.
pub fn inside(path: &Path, workspace: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|real| real.starts_with(workspace))
}

fn open(path: &Path, name: &str, workspace: &Path, bytes_left: &mut u64) -> Result<File, String> {
    if name.len() > MAX_PATH_BYTES || name.split('/').any(|part| part.len() > 255) {
        return Err("its path is too long".to_owned());
    }
    let real =
        inside(path, workspace).ok_or("a link that does not lead to a file in the workspace")?;
    let metadata = real.metadata().map_err(|error| error.to_string())?;
    if !metadata.is_file() {
        return Err("not an ordinary file".to_owned());
    }
    if metadata.len() > document::MAX_BYTES {
        return Err(format!("larger than {} MB", document::MAX_BYTES >> 20));
    }
    let too_much = format!("past the limit of {} MB in all", MAX_TOTAL_BYTES >> 20);
    *bytes_left = bytes_left.checked_sub(metadata.len()).ok_or(too_much)?;
    File::open(real).map_err(|error| error.to_string())
}
