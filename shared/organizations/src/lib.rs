//! Organisations, their members, invitations and API keys, and the one check of what a caller may do in them.

mod access;
pub mod api_keys;
pub mod erasure;
pub mod invitations;
mod lock;
pub mod members;
pub mod memberships;
pub mod operator;
pub mod organizations;
mod role;

pub use access::{Access, HEADER};
pub use memberships::Organization;
pub use role::{Editor, MayWrite, Owner, Requirement, Role, SignedInOwner, Viewer};
