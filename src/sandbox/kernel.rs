//! What this kernel can enforce. It is found by trying, since a version number does not tell.

use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::executable::own_executable;
use super::restrictions::{Gap, Restrictions};
use super::{Network, Policy, platform};
use crate::base::error::{At, Error, Result};
use crate::base::settings::Settings;

pub const SUBCOMMAND: &str = "__probe";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Kernel {
    /// The version of Landlock's interface, or 0.
    pub landlock: u32,
    pub network_namespace: bool,
    /// A job can have mounts of its own: read-only ones, a `/dev/shm` and terminals.
    pub private_devices: bool,
    /// The supervisor can answer a job's system calls, for what Landlock and the namespaces leave open.
    #[serde(default)]
    pub broker: bool,
}

/// Something that a confined job cannot do, if this system is able to stop it.
#[derive(Serialize)]
pub struct Protection {
    pub against: &'static str,
    pub enforced: bool,
    /// Whether it is left to the supervisor, where the kernel cannot stop it by itself.
    pub brokered: bool,
    /// What the kernel needs in order to stop it by itself.
    pub needs: &'static str,
}

/// Tries each feature and prints the result. It is a process of its own, since trying cannot be undone.
pub fn main() -> Result<()> {
    let (network_namespace, private_devices) = platform::probe_namespaces();
    let (landlock, broker) = (platform::probe_landlock(), platform::probe_broker());
    let kernel = Kernel { landlock, network_namespace, private_devices, broker };
    serde_json::to_writer(std::io::stdout(), &kernel).at("stdout")
}

impl Kernel {
    pub fn here() -> Result<Self> {
        static FOUND: LazyLock<Result<Kernel>> = LazyLock::new(|| {
            let program = own_executable().at("harness2")?;
            let output = Command::new(&program).arg(SUBCOMMAND).stdin(Stdio::null()).output();
            let found: Kernel =
                serde_json::from_slice(&output.at(&program)?.stdout).at(&program)?;
            let limit = Settings::from_environment()?.parse("HARNESS2_LANDLOCK_ABI")?;
            Ok(Kernel { landlock: found.landlock.min(limit.unwrap_or(u32::MAX)), ..found })
        });
        FOUND.clone().map_err(|error| error.about("the test of the sandbox failed"))
    }

    /// The restrictions of a job on `network` that has not been granted anything yet.
    pub(super) fn restrictions(&self, network: Network) -> Restrictions {
        let is_network_closed = network != Network::Open;
        Restrictions {
            landlock: self.landlock,
            has_own_mounts: self.private_devices,
            has_own_network: is_network_closed && self.network_namespace,
            is_network_closed,
            ..Restrictions::default()
        }
    }

    pub fn protections(&self) -> Vec<Protection> {
        let gaps = Vec::from_iter(self.restrictions(Network::Model).gaps());
        [
            ("reading or writing other files", None, "Linux 5.13 with Landlock"),
            (
                "emptying other files, or changing their modes, owners and times",
                Some(Gap::Attributes),
                "user namespaces",
            ),
            ("signals to other processes", Some(Gap::Signals), "Linux 6.12"),
            ("other programs' Unix sockets", Some(Gap::UnixSockets), "Linux 7.1"),
            ("traffic past a closed network", Some(Gap::Network), "user namespaces"),
        ]
        .map(|(against, gap, needs)| {
            let brokered = gap.is_some_and(|gap| gaps.contains(&gap));
            let enforced = self.landlock > 0 && (self.broker || !brokered);
            Protection { against, enforced, brokered, needs }
        })
        .into()
    }

    /// Refuses a policy that this system cannot enforce. Gives a warning if the user has lifted the sandbox.
    pub fn check(&self, policy: &Policy) -> Result<Option<String>> {
        if policy.lifted {
            return Ok(Some(
                "THE SANDBOX IS OFF (--no-sandbox): code that a model wrote runs with your files, your \
                environment and your network, and can read your keys and the checks"
                    .to_owned(),
            ));
        }
        let lack = if self.landlock == 0 {
            "it has no Landlock, which Linux has from 5.13"
        } else if !self.broker && self.restrictions(policy.network).gaps().next().is_some() {
            "it needs seccomp's notifications, which a container's manager may have taken, and kernel.yama.ptrace_scope below 2"
        } else {
            return Ok(None);
        };
        Err(Error::fatal(format!("this system cannot confine jobs: {lack}")).hint(
            "--no-sandbox runs what a model writes with all your rights; use it in a virtual machine or a container",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_that_leaves_a_gap_is_refused() {
        let newest =
            Kernel { landlock: 10, network_namespace: true, private_devices: true, broker: false };
        let lifted = Policy::lifted();
        for (kernel, confines) in [
            (newest, true),
            (Kernel { landlock: 4, ..newest }, false),
            (Kernel { private_devices: false, ..newest }, false),
            (Kernel { network_namespace: false, ..newest }, false),
            (Kernel { landlock: 0, broker: true, ..newest }, false),
            (Kernel { landlock: 1, broker: true, ..Kernel::default() }, true),
        ] {
            assert_eq!(kernel.protections().iter().all(|it| it.enforced), confines, "{kernel:?}");
            match kernel.check(&Policy::default()) {
                Ok(warning) => assert!(confines && warning.is_none(), "{kernel:?}"),
                Err(error) => assert!(!confines && error.with_hint().contains("--no-sandbox")),
            }
            assert!(kernel.check(&lifted).unwrap().unwrap().contains("OFF"));
        }
    }
}
