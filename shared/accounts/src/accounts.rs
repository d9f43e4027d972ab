//! What every operation on accounts needs.

use std::sync::Arc;

use notahuman_common::{fair::Turns, limits::Limits};
use sqlx::PgPool;
use uuid::Uuid;

use crate::supabase::Supabase;

pub struct Accounts {
    pub db: PgPool,
    pub limits: Arc<Limits>,
    /// With this set, the built-in provider is off.
    pub supabase: Option<Supabase>,
    pub signup_is_open: bool,
    /// An account takes turns with itself, and so leaves most of a process's ten connections to Postgres to the others.
    pub(crate) requests: Turns<Uuid>,
}

impl Accounts {
    pub fn new(db: PgPool, limits: Arc<Limits>, supabase: Option<Supabase>, signup_is_open: bool) -> Self {
        Self { db, limits, supabase, signup_is_open, requests: Turns::new(6) }
    }

    /// Whether this address may have a new account.
    pub fn admits(&self, email: &str, invited: Option<&str>) -> bool {
        self.signup_is_open || invited.is_some_and(|invited| invited == email.trim().to_lowercase())
    }
}
