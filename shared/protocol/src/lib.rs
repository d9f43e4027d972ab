//! The notahuman protocol, with no I/O: what is said on the wire, and what is signed.

mod checked;
mod mode;
mod object;
mod status;

pub mod address;
pub mod challenge;
pub mod directory;
pub mod domain;
pub mod error;
pub mod event;
pub mod httpsig;
pub mod id;
pub mod key;
pub mod oauth;
pub mod origin;
pub mod policy;
pub mod proof;
pub mod quota;
pub mod secret;
pub mod text;
pub mod time;
pub mod token;
pub mod usage;
pub mod verification;

pub use checked::Invalid;
pub use error::{Code, Refusal, parse_field, parse_list};
pub use mode::Mode;
pub use object::Object;
pub use origin::Origin;
pub use status::Status;
pub use time::Timestamp;
