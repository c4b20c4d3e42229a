//! A `sleep` that can be told from all others by its argument.

pub struct Sleeper(String);

impl Sleeper {
    pub fn new() -> Self {
        Self(format!("600.{}", fastrand::u64(..)))
    }

    /// Starts it in a session of its own, deaf to the polite signal.
    pub fn command(&self) -> String {
        format!("(trap '' TERM; setsid sleep {} &)", self.0)
    }

    pub fn is_alive(&self) -> bool {
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        let mut commands =
            processes.filter_map(|entry| std::fs::read(entry.path().join("cmdline")).ok());
        commands.any(|command| command == format!("sleep\0{}\0", self.0).as_bytes())
    }
}
