//! Models: where a provider is, what it charges, and how its failures read.

pub mod call_pieces;
pub mod catalogue;
pub mod client;
mod credential;
mod draft;
mod effort;
mod error_words;
pub mod failure;
mod price;
mod provider;
mod question;
mod rates;
mod routes;
pub mod scripted;
mod spend;

pub use self::catalogue::{Abilities, likely_model};
pub use self::credential::{Credential, ServicePrincipal};
pub use self::draft::without_draft;
pub use self::effort::Effort;
pub use self::price::Price;
pub use self::provider::{Endpoint, Model};
pub use self::question::{Answer, Question};
pub use self::routes::{Wire, key_variables, likely_provider};
pub use self::spend::{Spend, Tokens, dollars};
