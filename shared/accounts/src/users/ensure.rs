//! The account that the operator's configuration names. Without mail nobody confirms an address, so a stranger may have it first.

use notahuman_common::{Result, stores::postgres::sql_state};
use notahuman_protocol::{Code, text::Email};
use sqlx::PgPool;
use uuid::Uuid;

use super::{Credential, add, set_password};
use crate::User;

const STILL_REFERENCED: &str = "23503";

pub enum Ensured {
    Added,
    Kept,
    PasswordChanged,
    /// Someone had signed up with the address, and had made nothing.
    Replaced,
}

/// Makes sure that the account exists and is the operator's. It never takes over what someone else has made.
pub async fn ensure(db: &PgPool, email: &Email, credential: Credential<'_>) -> Result<Ensured> {
    match ensure_once(db, email, credential).await {
        // Pods start together, so another may just have added it.
        Err(error) if error.code() == Code::Conflict => ensure_once(db, email, credential).await,
        ensured => ensured,
    }
}

async fn ensure_once(db: &PgPool, email: &Email, credential: Credential<'_>) -> Result<Ensured> {
    let added = async |outcome| add(db, email, credential).await.map(|_| outcome);
    let password = match credential {
        Credential::Supabase(id) if approve(db, id).await? => return Ok(Ensured::Kept),
        Credential::Supabase(_) => return added(Ensured::Added).await,
        Credential::Company(..) => return added(Ensured::Added).await,
        Credential::Password(password) => password,
    };
    let stored =
        sqlx::query_as("select id, password_hash, approved from users where email = $1 and password_hash is not null");
    let Some::<(Uuid, String, bool)>((id, hash, is_approved)) = stored.bind(email).fetch_optional(db).await? else {
        return added(Ensured::Added).await;
    };
    // Setting the same password again would end its sessions each time that a pod starts.
    if password.matches(hash).await? {
        approve(db, id).await.map(|_| Ensured::Kept)
    } else if is_approved {
        set_password(db, &User::new(id, email.as_str()), password).await.map(|()| Ensured::PasswordChanged)
    } else {
        delete_if_empty(db, id, email).await?;
        added(Ensured::Replaced).await
    }
}

/// False if there is no such account.
async fn approve(db: &PgPool, id: Uuid) -> Result<bool> {
    Ok(sqlx::query("update users set approved = true where id = $1 and erased_at is null")
        .bind(id)
        .execute(db)
        .await?
        .rows_affected()
        == 1)
}

/// The foreign keys of sites, agents and organisations decide, so one that is being made at this moment counts too.
async fn delete_if_empty(db: &PgPool, id: Uuid, email: &Email) -> Result<()> {
    match sqlx::query("delete from users where id = $1").bind(id).execute(db).await {
        Err(error) if sql_state(&error).as_deref() == Some(STILL_REFERENCED) => Err(Code::Conflict
            .because(format!(
                "{email} has an account with another password, and with sites or agents whose secrets a stranger may \
                 hold. Nothing was changed. Use another address, or if the account is yours, give it this password \
                 with `users reset-password {email} --password-stdin`."
            ))
            .into()),
        deleted => Ok(deleted.map(drop)?),
    }
}
