//! Runs a file tool within the workspace.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::files::{self, Edit};
use super::{Action, Context, Output, guard, pictures, search};
use crate::agent::runtime::Runtime;
use crate::document::{self, images};
use crate::error::Result;
use crate::sandbox::{self, Grants, Secrets};

pub async fn run(action: &Action, context: &mut Context<'_>) -> Result<Output> {
    let (runtime, limit) = (Arc::clone(context.runtime), context.limit);
    let path =
        match runtime.workspace.admit(action.path().unwrap_or_default(), action.changes_its_file())
        {
            Ok(path) => path,
            Err(refusal) => return Ok(Err(refusal)),
        };
    let Some(grants) = grants(&runtime, action, &path) else {
        return Ok(apply(action, &path, limit, &runtime));
    };
    if let Action::ViewFile { question, .. } = action
        && images::is_image(&path)
    {
        return match confined(grants, move || files::picture(&path)).await {
            Ok(picture) => {
                pictures::attach(
                    context,
                    Ok(picture.name.clone()),
                    vec![picture],
                    question.as_deref(),
                )
                .await
            }
            Err(problem) => Ok(Err(problem)),
        };
    }
    let action = action.clone();
    Ok(confined(grants, move || apply(&action, &path, limit, &runtime)).await)
}

/// `None` where the whole process is confined.
fn grants(runtime: &Runtime, action: &Action, path: &Path) -> Option<Grants> {
    let (roots, bounds) =
        (runtime.workspace.roots.iter().cloned(), runtime.workspace.bounds.as_ref()?);
    let is_converted = matches!(action, Action::ViewFile { .. }) && document::is_document(path);
    let mut grants = if is_converted { Grants::of_converter() } else { Grants::default() };
    match action.changes_its_file() {
        true => grants.write.extend(roots),
        false => grants.read.extend(roots.chain(bounds.harness.clone())),
    }
    Some(grants)
}

/// A command in the background could swap a link in after the check, so the kernel checks too.
async fn confined<T: Send + 'static>(
    grants: Grants,
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let (sender, result) = oneshot::channel();
    let thread = move || {
        sender
            .send(
                sandbox::confine_thread(&grants)
                    .map_err(|error| error.to_string())
                    .and_then(|()| work()),
            )
            .ok()
    };
    std::thread::Builder::new().spawn(thread).map_err(|error| error.to_string())?;
    result.await.unwrap_or_else(|_| Err("The tool failed.".to_owned()))
}

fn holds_secret(path: &Path, runtime: &Runtime) -> bool {
    crate::store::files::read_text(path)
        .is_ok_and(|text| runtime.secrets.redact(text.clone()) != text)
}

fn apply(action: &Action, path: &Path, limit: usize, runtime: &Runtime) -> Output {
    let is_project = runtime.workspace.bounds.is_some();
    let is_in_reach = |entry: &walkdir::DirEntry| {
        // Cargo and others tag their output as a cache.
        let is_bulk = entry.file_type().is_dir()
            && (crate::store::files::is_tool_folder(entry.file_name())
                || entry.path().join("CACHEDIR.TAG").exists());
        !is_project || (!is_bulk && runtime.workspace.holds(entry.path(), false))
    };
    match action {
        Action::ViewFile { start_line, end_line, .. } => {
            files::view(path, *start_line, *end_line, limit)
        }
        Action::WriteToFile { content, .. }
            if content.contains(Secrets::MARK) && holds_secret(path, runtime) =>
        {
            Err(format!(
                "That would put {} in the place of a secret that you were not shown. Edit around it with replace_file_content.",
                Secrets::MARK
            ))
        }
        Action::WriteToFile { content, .. } => files::write(path, content),
        Action::ReplaceFileContent { old_text, new_text, .. } => {
            files::replace(path, &[Edit { old_text: old_text.clone(), new_text: new_text.clone() }])
        }
        Action::MultiReplaceFileContent { edits, .. } => files::replace(path, edits),
        Action::DeleteFile { .. } => files::delete(path),
        Action::GrepSearch { pattern, .. } => search::grep(pattern, path, limit, &|entry| {
            is_in_reach(entry) && !(is_project && guard::would_stop_reading(runtime, entry.path()))
        }),
        Action::FindFile { pattern, .. } => search::find(pattern, path, limit, &is_in_reach),
        _ => search::list(path, limit),
    }
}
