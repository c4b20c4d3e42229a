//! The Landlock rules of one job.

use std::io;

use landlock::{
    ABI, Access, AccessFs, LandlockStatus, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, path_beneath_rules,
};

use crate::sandbox::Grants;

const LATEST: u32 = 10;

/// The version of Landlock's interface, or 0.
pub fn probe_landlock() -> u32 {
    // Finding out restricts the thread that asks.
    let ask = || Ruleset::default().handle_access(AccessFs::MakeBlock)?.create()?.restrict_self();
    let status = std::thread::Builder::new().spawn(ask).ok().and_then(|it| it.join().ok()?.ok());
    match status.map(|status| status.landlock) {
        Some(LandlockStatus::Available { effective_abi, .. }) => effective_abi as u32,
        _ => 0,
    }
}

/// Restricts the calling thread to `grants` permanently, as far as the kernel can.
pub fn confine_thread(grants: &Grants) -> io::Result<()> {
    restrict(grants, LATEST).map(drop).map_err(io::Error::other)
}

/// Like [`confine_thread`], with what one `version` of Landlock has. It fails where there is no Landlock.
pub fn enforce(grants: &Grants, version: u32) -> io::Result<()> {
    match restrict(grants, version).map_err(io::Error::other)? {
        RulesetStatus::NotEnforced => Err(io::Error::other("Landlock is not in force")),
        _ => Ok(()),
    }
}

fn restrict(grants: &Grants, version: u32) -> Result<RulesetStatus, RulesetError> {
    let abi = ABI::from(version.min(LATEST).cast_signed());
    let mut rules = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if !Scope::from_all(abi).is_empty() {
        rules = rules.scope(Scope::from_all(abi))?;
    }
    let status = rules
        .create()?
        .add_rules(path_beneath_rules(&grants.read, AccessFs::from_read(abi)))?
        .add_rules(path_beneath_rules(&grants.write, AccessFs::from_all(abi)))?
        .add_rules(path_beneath_rules(&grants.list, AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(&grants.lock, AccessFs::MakeDir | AccessFs::RemoveDir))?
        .restrict_self()?;
    Ok(status.ruleset)
}
