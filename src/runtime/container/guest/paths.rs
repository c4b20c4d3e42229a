//! The paths that the host and the guest agree on.

/// All that is ours in a container lies under this.
pub const ROOT: &str = "/.harness2";
pub const MOUNTED: &str = "/.harness2/job";
pub const PROGRAM: &str = crate::sandbox::GUEST_PROGRAM;
pub const CONFIG: &str = "guest.json";
/// The host closes this socket to end the agent, and is told over it how the agent ended.
pub const CONTROL_SOCKET: &str = "control.sock";
/// A file that exists if the agent left a server running.
pub const SERVERS: &str = "servers";
