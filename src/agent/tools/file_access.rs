//! Runs a file tool, and keeps it within the workspace.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::context::CallContext;
use super::{files, guard, pictures, search};
use crate::agent::edit::Edit;
use crate::agent::state::SharedState;
use crate::agent::toolset::{Action, Output};
use crate::base::error::Result;
use crate::base::store::files::{is_tool_folder, read_text};
use crate::formats::document::{self, images};
use crate::sandbox::{self, Grants, Secrets};

pub async fn run(action: &Action, context: &mut CallContext<'_>) -> Result<Output> {
    let (shared, limit) = (Arc::clone(context.shared), context.limit);
    let named = action.path().unwrap_or_default();
    let path = match shared.workspace.admit(named, action.changes_its_file()) {
        Ok(path) => path,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let Some(grants) = grants(&shared, action, &path) else {
        return Ok(apply(action, &path, limit, &shared));
    };
    if let Action::ViewFile { question, .. } = action
        && images::is_image(&path)
    {
        return match confined(grants, move || files::picture(&path)).await {
            Ok(picture) => {
                let name = Ok(picture.name.clone());
                pictures::attach(context, name, vec![picture], question.as_deref()).await
            }
            Err(problem) => Ok(Err(problem)),
        };
    }
    let action = action.clone();
    Ok(confined(grants, move || apply(&action, &path, limit, &shared)).await)
}

/// What the tool's thread may read and write. `None` in a rollout, whose whole process is confined.
fn grants(shared: &SharedState, action: &Action, path: &Path) -> Option<Grants> {
    let bounds = shared.workspace.bounds.as_ref()?;
    let roots = shared.workspace.roots.iter().cloned();
    let is_converted = matches!(action, Action::ViewFile { .. }) && document::is_document(path);
    let mut grants = if is_converted { Grants::of_converter() } else { Grants::default() };
    match action.changes_its_file() {
        true => grants.write.extend(roots),
        false => grants.read.extend(roots.chain(bounds.harness.clone())),
    }
    Some(grants)
}

/// A command in the background could swap a link in after the check, so `work` runs on a confined thread.
async fn confined<T: Send + 'static>(
    grants: Grants,
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let (sender, result) = oneshot::channel();
    let thread = move || {
        let confinement = sandbox::confine_thread(&grants).map_err(|error| error.to_string());
        sender.send(confinement.and_then(|()| work())).ok()
    };
    std::thread::Builder::new().spawn(thread).map_err(|error| error.to_string())?;
    result.await.unwrap_or_else(|_| Err("The tool failed.".to_owned()))
}

fn holds_secret(path: &Path, shared: &SharedState) -> bool {
    read_text(path).is_ok_and(|text| shared.secrets.redact(text.clone()) != text)
}

fn apply(action: &Action, path: &Path, limit: usize, shared: &SharedState) -> Output {
    let is_project = shared.workspace.bounds.is_some();
    let is_searchable = |entry: &walkdir::DirEntry| {
        // Cargo and others tag their output as a cache.
        let is_generated = entry.file_type().is_dir()
            && (is_tool_folder(entry.file_name()) || entry.path().join("CACHEDIR.TAG").exists());
        !is_project || (!is_generated && shared.workspace.holds(entry.path(), false))
    };
    match action {
        Action::ViewFile { start_line, end_line, .. } => {
            files::view(path, *start_line, *end_line, limit)
        }
        Action::WriteToFile { content, .. }
            if content.contains(Secrets::MARK) && holds_secret(path, shared) =>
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
            is_searchable(entry) && !(is_project && guard::blocks_reading(shared, entry.path()))
        }),
        Action::FindFile { pattern, .. } => search::find(pattern, path, limit, &is_searchable),
        _ => search::list(path, limit),
    }
}
