//! What this kernel can enforce. It is found by trying, since a version number does not tell.

use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::executable::own_executable;
use super::{Network, Policy, platform};
use crate::base::error::{At, Error, Result};

pub const SUBCOMMAND: &str = "__probe";

const LANDLOCK_TCP: u32 = 4;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Kernel {
    /// The version of Landlock's interface, or 0.
    pub landlock: u32,
    pub network_namespace: bool,
    /// A job can have a `/dev/shm` and terminals of its own.
    pub private_devices: bool,
}

/// Something that a confined job cannot do, if the kernel is able to stop it.
#[derive(Serialize)]
pub struct Protection {
    pub against: &'static str,
    pub enforced: bool,
    pub needs: &'static str,
}

/// Tries each feature and prints the result. It is a process of its own, since trying cannot be undone.
pub fn main() -> Result<()> {
    let (network_namespace, private_devices) = platform::probe_namespaces();
    let kernel =
        Kernel { landlock: platform::probe_landlock(), network_namespace, private_devices };
    serde_json::to_writer(std::io::stdout(), &kernel).at("stdout")
}

impl Kernel {
    pub fn here() -> Result<Self> {
        static FOUND: LazyLock<Result<Kernel>> = LazyLock::new(|| {
            let program = own_executable().at("harness2")?;
            let output = Command::new(&program).arg(SUBCOMMAND).stdin(Stdio::null()).output();
            serde_json::from_slice(&output.at(&program)?.stdout).at(&program)
        });
        FOUND.clone().map_err(|error| error.about("the test of the sandbox failed"))
    }

    pub fn protections(&self) -> Vec<Protection> {
        let since = |version| self.landlock >= version;
        let has_namespace = self.network_namespace;
        let closes_tcp = has_namespace || since(LANDLOCK_TCP);
        let closes_udp = has_namespace || since(10);
        [
            ("reading or writing other files", since(1), "Linux 5.13 with Landlock"),
            ("emptying other files", since(3), "Linux 6.2"),
            ("signals to other processes", since(6), "Linux 6.12"),
            ("other programs' Unix sockets", since(9), "Linux 7.1"),
            ("TCP past a closed network", closes_tcp, "user namespaces, or Linux 6.7"),
            ("UDP past a closed network", closes_udp, "user namespaces, or Linux 7.2"),
            ("all other traffic past a closed network", has_namespace, "user namespaces"),
        ]
        .map(|(against, enforced, needs)| Protection { against, enforced, needs })
        .into()
    }

    /// Refuses a policy whose network this kernel cannot close. Gives a warning about any lesser gap.
    pub fn check(&self, policy: &Policy) -> Result<Option<String>> {
        let is_closed = policy.network != Network::Open;
        Ok(Some(match (self.landlock, self.network_namespace) {
            _ if policy.lifted => "THE SANDBOX IS OFF (--no-sandbox): code that a model wrote runs with \
                your files, your environment and your network, and can read your keys and the checks"
                .to_owned(),
            (..LANDLOCK_TCP, false) if is_closed => {
                return Err(Error::fatal(format!("this system cannot enforce --network {}", policy.network))
                    .hint("it needs user namespaces or Linux 6.7; --network open runs without"));
            }
            (0, _) => "JOBS ARE NOT CONFINED, as this system has no Landlock: code that a model wrote \
                can read and change your files"
                .to_owned(),
            (1, _) => "before Linux 5.19 a confined job cannot rename or link a file from one folder to \
                another, though `mv` works; --no-sandbox lifts that"
                .to_owned(),
            (_, false) if is_closed => "this system gives no network namespace, so the network is closed \
                by port alone, and an agent cannot run a server of its own"
                .to_owned(),
            _ => return Ok(None),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_kernel_is_never_passed_off_as_a_sandbox() {
        let (old, closed) =
            (Kernel::default(), Policy { network: Network::Model, ..Policy::default() });
        assert!(old.check(&Policy::default()).unwrap().unwrap().contains("NOT CONFINED"));
        assert!(old.protections().iter().all(|protection| !protection.enforced));
        assert!(
            Kernel { landlock: 3, ..old }
                .check(&closed)
                .unwrap_err()
                .message
                .contains("cannot enforce")
        );
        assert_eq!(
            Kernel { landlock: 3, network_namespace: true, ..old }.check(&closed).unwrap(),
            None
        );
    }
}
