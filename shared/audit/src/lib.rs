//! The audit log. A change and its entry are one transaction, which only [`commit`] ends.

mod action;
mod author;
mod change;
pub mod difference;
pub mod erasure;
pub mod log;

pub use action::Action;
pub use author::{Actor, Author};
pub use change::{Change, commit};
