//! What the management service does by itself.

mod accounts;
mod domains;
mod sweep;
