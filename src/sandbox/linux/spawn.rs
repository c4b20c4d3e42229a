//! Starts a program under every restriction of its job.

use std::io;
use std::process::{Child, Command};
use std::sync::mpsc;
use std::thread;

use rustix::process::DumpableBehavior;
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::broker::Broker;
use super::{ruleset, seccomp};
use crate::sandbox::restrictions::Restrictions;

/// Landlock and seccomp restrict a thread and what it starts, so a short-lived thread starts the program.
pub fn spawn_confined(command: &mut Command, restrictions: &Restrictions) -> io::Result<Child> {
    // For a moment the job could trace the restricted thread, which shares this process's memory.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let broker = Broker::new(restrictions);
    let (brokered, (to_broker, listener)) = (broker.calls(), mpsc::channel());
    if !brokered.is_empty() {
        // The broker acts for the job, so it must have no more rights than the job.
        let serve =
            move || drop_capabilities().map(|()| listener.recv().map(|it| broker.serve(it)));
        thread::Builder::new().spawn(serve)?;
    }
    let start = move || {
        ruleset::enforce(&restrictions.grants, restrictions.landlock)?;
        seccomp::close_side_channels()?;
        if !brokered.is_empty() {
            to_broker.send(seccomp::pass_on(brokered.into_iter())?).map_err(io::Error::other)?;
        }
        // With its capabilities, root could still read the keys in another process's environment.
        drop_capabilities()?;
        command.spawn()
    };
    thread::scope(|scope| {
        let starting = thread::Builder::new().spawn_scoped(scope, start)?;
        starting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn drop_capabilities() -> io::Result<()> {
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}
