//! All that is kept of an account itself, but for its secrets.

use std::collections::BTreeMap;

use notahuman_common::Result;
use notahuman_protocol::{Code, Timestamp};
use serde::Serialize;
use sqlx::{PgPool, types::Json};
use tracing::instrument;
use uuid::Uuid;

#[derive(Serialize, sqlx::FromRow)]
pub struct Details {
    pub id: Uuid,
    pub email: String,
    pub email_confirmed_at: Option<Timestamp>,
    pub display_name: Option<String>,
    pub created_at: Timestamp,
    /// `sign-up`, `invitation`, `operator` or `company`.
    pub came_by: String,
    pub disabled: bool,
    pub has_password: bool,
    pub has_second_factor: bool,
    /// The account's subject at each issuer.
    pub company_subjects: Json<BTreeMap<String, String>>,
    /// Where it has signed in from.
    pub networks: Vec<String>,
}

/// An earlier release did not record how an account came in, but the operator's are approved.
macro_rules! select_details {
    ($rest:literal) => {
        sqlx::query_as(concat!(
            "select id, email, email_confirmed_at, display_name, created_at, disabled, password_hash is not null as has_password,
                 coalesce(came_by, case when approved then 'operator' else 'sign-up' end) as came_by,
                 exists (select from second_factors where user_id = id and last_step is not null) as has_second_factor,
                 (select coalesce(jsonb_object_agg(issuer, subject), '{}') from company_identities where user_id = id) as company_subjects,
                 array(select network from known_networks where user_id = id) as networks
             from users where erased_at is null ",
            $rest
        ))
    };
}

#[instrument(name = "users.details", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn details(db: &PgPool, id: Uuid) -> Result<Details> {
    let details = select_details!("and id = $1").bind(id).fetch_optional(db).await?;
    Ok(details.ok_or(Code::InvalidSession)?)
}

/// Oldest first.
#[instrument(name = "users.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn list(db: &PgPool) -> Result<Vec<Details>> {
    Ok(select_details!("order by created_at").fetch_all(db).await?)
}
