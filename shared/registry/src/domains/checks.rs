//! What comes of looking for a domain's record. A proven domain is checked daily, and hourly while that fails.

use notahuman_audit::{Action, Author, Change};
use notahuman_common::Result;
use notahuman_protocol::{Code, Refusal};
use serde::Serialize;
use serde_json::json;
use tracing::instrument;
use utoipa::ToSchema;

use super::{DomainClaim, load_one, set_on_agents, with_columns};
use crate::{DomainStatus, Registry};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
#[schema(as = DomainFailure)]
pub enum Failure {
    NoRecord,
    WrongValue,
    DnsFailed,
}

impl Failure {
    pub fn cause(self) -> &'static str {
        match self {
            Self::NoRecord => "DNS has no TXT record of that name",
            Self::WrongValue => "the TXT records of that name have other values",
            Self::DnsFailed => "DNS did not answer",
        }
    }

    pub fn refusal(self, DomainClaim { record, .. }: &DomainClaim) -> Refusal {
        let advice = format!("Publish `{}` there, wait for DNS, and check again.", record.value);
        let message = format!("`{}` does not prove the domain: {}. {advice}", record.name, self.cause());
        Code::DomainNotProven.because(message).with("reason", json!(self))
    }
}

/// Up to `count` domains whose check is due, which no other replica then takes for an hour.
pub async fn take_due(registry: &Registry, count: i64) -> Result<Vec<DomainClaim>> {
    let due = with_columns!(
        "update domains set next_check_at = now() + interval '1 hour' where ctid = any(array(
             select ctid from domains where next_check_at <= now() order by next_check_at limit $1 for update skip locked
         )) returning",
        ""
    );
    Ok(due.bind(count).fetch_all(&registry.db).await?)
}

/// Stores the outcome of a check. Only a proof or a lapse takes the registry's lock.
#[instrument(name = "domains.record_check", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn record_check(
    registry: &Registry,
    author: &Author,
    claim: &DomainClaim,
    failure: Option<Failure>,
) -> Result<DomainClaim> {
    let note = with_columns!(
        "update domains set checked_at = now(), failure = $3,
             failing_since = case when status = 'proven' and $3 is not null then coalesce(failing_since, now()) end,
             next_check_at = case when status = 'proven' then now() + case when $3 is null then 24 else 1 end * interval '1 hour' end
         where owner_id = $1 and domain = $2 returning",
        ""
    );
    let note = note.bind(claim.owner_id).bind(&claim.domain).bind(failure);
    let noted: DomainClaim = note.fetch_optional(&registry.db).await?.ok_or(Code::NotFound)?;
    if next_status(&noted).is_none() {
        return Ok(noted);
    }

    let mut write = registry.write(author).await?;
    // Read again under the lock: another check may have come since.
    let current = load_one(write.db(), claim.owner_id, &claim.domain).await?;
    let Some((status, action)) = next_status(&current) else { return Ok(current) };
    let update = with_columns!(
        "update domains set status = $3, failing_since = null,
             proven_at = case when $3 = 'proven' then now() else proven_at end,
             next_check_at = case when $3 = 'proven' then now() + interval '24 hours' end
         where owner_id = $1 and domain = $2 returning",
        ""
    );
    let changed = update.bind(claim.owner_id).bind(&claim.domain).bind(status).fetch_one(write.db()).await?;
    let agents = set_on_agents(&mut write, &current, status).await?;
    let change = Change::new(action, &claim.domain).before(json!({ "status": current.status }));
    write.commit(change.after(json!({ "status": status, "failure": current.failure, "agents": agents }))).await?;
    Ok(changed)
}

/// The change that the last check calls for.
fn next_status(claim: &DomainClaim) -> Option<(DomainStatus, Action)> {
    let checked_at = claim.checked_at?;
    if claim.status == DomainStatus::Proven {
        (claim.lapses_at? <= checked_at).then_some((DomainStatus::Lapsed, Action::DomainLapsed))
    } else {
        claim.failure.is_none().then_some((DomainStatus::Proven, Action::DomainProven))
    }
}
