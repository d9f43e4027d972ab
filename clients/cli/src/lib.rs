//! An agent's side of notahuman: keep an identity, register it, and answer challenges.
//!
//! Anyone can make a challenge for any site and show it to an agent, so a signer must know what it signs. This one
//! builds the base itself, refuses a challenge for any origin but the one that its caller names, and shows an issuer
//! that its user did not set up only a published identity.

mod address;
mod environment;
mod error;
mod fetch;
mod identity;
mod issuer;
mod keys;
#[doc(hidden)]
pub mod program;
mod prove;
mod published;
mod register;
mod upload;
mod workload;

pub use error::{Error, Result};
pub use fetch::{Fetcher, fetch};
pub use identity::{Identity, IdentityFile};
pub use issuer::{Issuer, parse_url};
pub use keys::{KeyState, Registration, StoredKey};
pub use notahuman_protocol as protocol;
pub use prove::{ProveOptions, prove};
pub use published::{find_published, refresh_published};
pub use register::{register, register_and_retire};
pub use reqwest;
