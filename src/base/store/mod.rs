//! Files on disk: atomic writes, content hashes, locks, and where a run keeps what.

pub mod files;
pub mod hash;
pub mod layout;
pub mod lock;
pub mod scratch;
pub mod stamps;
pub mod users_file;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The version of every stored record. A newer one is refused rather than misread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FormatVersion;

const CURRENT: u32 = 1;

impl Serialize for FormatVersion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(CURRENT)
    }
}

impl<'de> Deserialize<'de> for FormatVersion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            ..=CURRENT => Ok(Self),
            newer => Err(de::Error::custom(format!(
                "it has format version {newer}, which needs a newer harness2"
            ))),
        }
    }
}

/// Runs file work that may be long without holding up other jobs.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}
