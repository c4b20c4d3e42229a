//! The state that all the steps of a running plan share.

use tokio::sync::{Mutex, RwLock};

use super::folder::Folder;
use super::landing::Landings;
use super::plan::Plan;
use crate::base::store::files;
use crate::base::store::layout::Layout;
use crate::formats::harness::Tree;
use crate::runtime::{Runtime, Worker};

pub struct PlanRunner<'a> {
    pub(super) runtime: &'a Runtime,
    pub(super) layout: &'a Layout,
    pub(super) worker: &'a Worker,
    pub(super) harness: &'a Tree,
    /// The harness's paths that the folder had at the start.
    pub(super) own_files: Vec<&'a str>,
    pub(super) folder: &'a Folder,
    pub(super) plan: &'a Plan,
    pub(super) landings: Landings<'a>,
    /// Held while a gate runs, so that gates run one at a time.
    pub(super) gate_lock: Mutex<()>,
    /// Held for writing while the folder changes, and for reading while it is copied.
    pub(super) folder_lock: RwLock<()>,
}

impl<'a> PlanRunner<'a> {
    pub fn new(
        runtime: &'a Runtime,
        layout: &'a Layout,
        worker: &'a Worker,
        (folder, harness): (&'a Folder, &'a Tree),
        plan: &'a Plan,
    ) -> Self {
        let harness_paths = harness.contents().map(|(path, _)| path);
        Self {
            runtime,
            layout,
            worker,
            harness,
            own_files: harness_paths.filter(|path| files::is_within(&folder.dir, path)).collect(),
            folder,
            plan,
            landings: Landings { records: layout.run_dir(), folder: &folder.dir },
            gate_lock: Mutex::default(),
            folder_lock: RwLock::default(),
        }
    }
}
