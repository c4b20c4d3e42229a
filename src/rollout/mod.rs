//! A rollout is one draw of one task, under one harness and one model. It is stored, so asking for
//! it again costs nothing. Nothing here knows why it is wanted.

mod container;
mod draw;
mod folder;
mod label;
pub mod many;
mod presentation;
mod record;
mod run;
mod runner;
mod validation;

pub use self::draw::Draw;
pub use self::label::{Label, LabelKind};
pub use self::presentation::Presentation;
pub use self::record::{Rollout, text_path};
pub use self::runner::{FrozenTask, Runner};
