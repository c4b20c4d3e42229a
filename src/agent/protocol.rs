//! The messages of `proto/agent.proto`.

include!(concat!(env!("OUT_DIR"), "/harness2.agent.v1.rs"));

/// The largest message that a client may send.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;

/// What the server prints once it listens.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Address {
    pub port: u16,
    pub key: String,
}
