//! Holds harness2 to what an older Linux gives an ordinary user.

use std::cell::Cell;

#[derive(Clone, Copy)]
pub struct System {
    /// The version of Landlock: 1 in Linux 5.15, and 4 in 6.8.
    pub landlock: u32,
    pub has_user_namespaces: bool,
}

thread_local!(static CURRENT: Cell<Option<System>> = const { Cell::new(None) });

impl System {
    /// Runs a test whose projects are all on this system.
    pub fn run(self, test: impl FnOnce()) {
        CURRENT.set(Some(self));
        test();
        CURRENT.set(None);
    }

    pub fn current() -> Option<Self> {
        CURRENT.get()
    }

    /// The arguments of `unshare` that start a program as a user with no capabilities.
    pub fn wrapper(self) -> Vec<String> {
        // The limit is that of the new user namespace, not the machine's.
        let forbid = "echo 0 > /proc/sys/user/max_user_namespaces &&";
        let script = format!(
            "{} HARNESS2_LANDLOCK_ABI={} exec setpriv --inh-caps=-all --ambient-caps=-all \"$@\"",
            if self.has_user_namespaces { "" } else { forbid },
            self.landlock
        );
        ["--map-user=1000", "--map-group=1000", "--keep-caps", "sh", "-c", &script, "sh"]
            .map(String::from)
            .into()
    }
}
