//! `Idempotency-Key`: a creation that is sent again gives what it made the first time.

use notahuman_common::{Result, http::Call};
use notahuman_protocol::{
    Code, id,
    secret::{Hash, Secret, sha256},
};
use serde_json::Value;
use uuid::Uuid;

use crate::Write;

const MAX_LENGTH: usize = 255;

pub struct Idempotency {
    key: Hash,
    request: Hash,
    credential: Secret,
    salt: Uuid,
}

impl Idempotency {
    pub fn of(call: &Call) -> Result<Option<Self>> {
        let Some(key) = call.headers.get("idempotency-key").filter(|key| !key.is_empty()) else { return Ok(None) };
        if key.len() > MAX_LENGTH {
            return Err(Code::ValidationFailed.at("Idempotency-Key", "must have at most 255 characters").into());
        }
        let mut body: Value = call.json()?;
        body.sort_all_objects();
        let request = sha256(format!("{} {body}", call.uri.path()));
        Ok(Some(Self { key: sha256(key), request, credential: call.bearer()?, salt: Uuid::from_bytes(rand::random()) }))
    }

    /// The id of what this key has made, if it has.
    pub(crate) async fn earlier(&mut self, write: &mut Write<'_>) -> Result<Option<String>> {
        let stored = sqlx::query_as(
            "select request_hash, resource_id, salt from idempotency_keys where owner_id = $1 and key_hash = $2",
        );
        let stored = stored.bind(write.author.organization).bind(self.key).fetch_optional(write.db()).await?;
        let Some::<(Hash, _, _)>((request, id, salt)) = stored else { return Ok(None) };
        if request != self.request {
            return Err(Code::Conflict
                .because("This `Idempotency-Key` was used for another request. Send a new one.")
                .into());
        }
        self.salt = salt;
        Ok(Some(id))
    }

    pub(crate) async fn remember(&self, write: &mut Write<'_>, id: &str) -> Result<()> {
        let insert = sqlx::query(
            "insert into idempotency_keys (owner_id, key_hash, request_hash, resource_id, salt) values ($1, $2, $3, $4, $5)",
        );
        let insert = insert.bind(write.author.organization).bind(self.key).bind(self.request).bind(id).bind(self.salt);
        Ok(insert.execute(write.db()).await.map(drop)?)
    }

    /// A site's secret, which a repeat can show again although it is never stored. Working it out takes both the
    /// caller's credential, which Postgres lacks, and the salt, which Postgres has for a day.
    pub(crate) fn secret(&self, prefix: &str) -> Secret {
        let half =
            |index: u8| sha256([&[index], &self.salt.as_bytes()[..], self.credential.expose().as_bytes()].concat());
        let digits = [0, 1].into_iter().flat_map(half).take(52).map(id::digit);
        prefix.chars().chain(digits).collect::<String>().into()
    }
}

/// What a repeat gets if its site or agent has gone since.
pub(crate) fn gone(error: notahuman_common::Error) -> notahuman_common::Error {
    let why = "What this `Idempotency-Key` created has been deleted or transferred. Send a new one.";
    if error.code() == Code::NotFound { Code::Conflict.because(why).into() } else { error }
}
