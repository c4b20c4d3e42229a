//! Models: where a provider is, what it charges, and how its failures read.

pub mod client;
mod effort;
pub mod failure;
mod price;
mod provider;
mod question;
pub mod scripted;
mod spend;

pub use self::effort::Effort;
pub use self::price::{Price, likely_model};
pub use self::provider::{Credential, Endpoint, Model, Wire, key_variables, likely_provider};
pub use self::question::{Answer, Question};
pub use self::spend::{Spend, Tokens, dollars};
