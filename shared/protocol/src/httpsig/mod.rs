//! HTTP Message Signatures (RFC 9421), and the Web Bot Auth profile of them.

mod base;
mod sign;
mod signed_directory;
mod web_bot_auth;

pub use base::{Message, signature_base};
pub use sign::{accept_signature, may_sign_up_front, sign, sign_request};
pub use signed_directory::signed_directory;
pub use web_bot_auth::{BotSignature, Step, is_published_test_key};
