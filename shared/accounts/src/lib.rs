//! Who is calling: accounts, their passwords and sessions, and the providers of sign-in, and their mail.

mod accounts;
mod auth_error;
pub mod builtin;
mod caller;
pub mod company;
pub mod erasure;
pub mod links;
pub mod mail;
mod notify;
pub mod oidc;
mod password;
pub mod profile;
pub mod provider;
pub mod second_factor;
pub mod sessions;
pub mod sign_ins;
pub mod supabase;
mod user;
pub mod users;

pub use accounts::{Accounts, SignInSettings};
pub use auth_error::AuthError;
pub use caller::API_KEY_PREFIX;
pub use password::Password;
pub use user::{AuthUser, User};
