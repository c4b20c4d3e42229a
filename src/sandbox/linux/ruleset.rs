//! The Landlock rules of one job.

use std::io;
use std::process::{Child, Command};

use landlock::{
    ABI, Access, AccessFs, AccessNet, LandlockStatus, NetPort, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::process::DumpableBehavior;
use rustix::thread::{CapabilitySet, CapabilitySets};

use crate::sandbox::Grants;

const LATEST: ABI = ABI::V10;

/// The version of Landlock's interface, or 0. Finding out restricts the calling thread.
pub fn probe_landlock() -> u32 {
    let status = Ruleset::default()
        .handle_access(AccessFs::MakeBlock)
        .and_then(|rules| rules.create()?.restrict_self());
    match status.map(|status| status.landlock) {
        Ok(LandlockStatus::Available { effective_abi, .. }) => effective_abi as u32,
        _ => 0,
    }
}

/// Starts a program that keeps to `grants` and, if `ports` is given, connects to those alone.
/// Landlock restricts a thread and what it starts, so a short-lived thread starts the program.
pub fn spawn_confined(
    command: &mut Command,
    grants: &Grants,
    ports: Option<&[u16]>,
) -> io::Result<Child> {
    // For a moment the job could trace the restricted thread, which shares this process's memory.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let start = || {
        if restrict(grants, ports).map_err(io::Error::other)? == RulesetStatus::NotEnforced {
            return Err(io::Error::other("Landlock is not in force"));
        }
        // With its capabilities, root could still read the keys in another process's environment.
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        rustix::thread::set_capabilities(None, sets)?;
        command.spawn()
    };
    std::thread::scope(|scope| scope.spawn(start).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Restricts the calling thread to `grants` permanently, as far as the kernel can.
pub fn confine_thread(grants: &Grants) -> io::Result<()> {
    restrict(grants, None).map(drop).map_err(io::Error::other)
}

fn restrict(grants: &Grants, ports: Option<&[u16]>) -> Result<RulesetStatus, RulesetError> {
    let rules = Ruleset::default().handle_access(AccessFs::from_all(LATEST))?;
    let mut rules = rules.scope(Scope::from_all(LATEST))?;
    if ports.is_some() {
        rules = rules.handle_access(AccessNet::from_all(LATEST))?;
    }
    let allow = |port: &u16| Ok::<_, RulesetError>(NetPort::new(*port, AccessNet::ConnectTcp));
    let ports = ports.unwrap_or_default().iter().map(allow);
    let status = rules
        .create()?
        .add_rules(path_beneath_rules(&grants.read, AccessFs::from_read(LATEST)))?
        .add_rules(path_beneath_rules(&grants.write, AccessFs::from_all(LATEST)))?
        .add_rules(path_beneath_rules(&grants.lock, AccessFs::MakeDir | AccessFs::RemoveDir))?
        .add_rules(ports)?
        .restrict_self()?;
    Ok(status.ruleset)
}
