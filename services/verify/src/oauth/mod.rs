//! A site that sets `policy.oauth` is an OAuth authorization server, whose access tokens are passes.

mod error;
pub mod grant;
pub mod introspect;
pub mod metadata;
mod site;

pub use error::shape_oauth_errors;
