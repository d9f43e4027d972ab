//! Who is calling: accounts, their passwords and sessions, and the two providers of sign-in.

mod accounts;
mod auth_error;
pub mod builtin;
mod caller;
mod password;
pub mod profile;
pub mod provider;
pub mod sessions;
pub mod sign_ins;
pub mod supabase;
mod user;
pub mod users;

pub use accounts::Accounts;
pub use auth_error::AuthError;
pub use caller::API_KEY_PREFIX;
pub use password::Password;
pub use user::User;
