//! The domains that an organisation claims. One is proven while its TXT record is found, and only then can an agent have it.

mod checks;

use notahuman_audit::{Action, Author, Change};
use notahuman_common::Result;
use notahuman_protocol::{Code, Timestamp, domain::Domain, id, id::AgentId};
use serde::Serialize;
use serde_json::json;
use sqlx::PgExecutor;
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{DomainStatus, Registry, Write};

pub use checks::{Failure, record_check, take_due};

const MAX_DOMAINS: usize = 20;
const RECORD_PREFIX: &str = "_notahuman.";

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct DomainClaim {
    #[serde(skip)]
    pub owner_id: Uuid,
    pub domain: Domain,
    pub status: DomainStatus,
    #[sqlx(flatten)]
    pub record: TxtRecord,
    pub created_at: Timestamp,
    pub proven_at: Option<Timestamp>,
    pub checked_at: Option<Timestamp>,
    /// Why the last check failed, if it did.
    pub failure: Option<Failure>,
    /// When a proven domain lapses, unless a check passes first.
    pub lapses_at: Option<Timestamp>,
}

/// What to publish in DNS, and to leave there.
#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct TxtRecord {
    pub r#type: String,
    pub name: String,
    pub value: String,
}

impl TxtRecord {
    /// Forgives the quotes and spaces that some DNS consoles keep of what was pasted.
    pub fn is(&self, found: &[u8]) -> bool {
        String::from_utf8_lossy(found).trim_matches(['"', ' ']).eq_ignore_ascii_case(&self.value)
    }
}

macro_rules! with_columns {
    ($before:literal, $after:literal) => {
        sqlx::query_as(concat!(
            $before,
            " *, 'TXT' as type, '_notahuman.' || domain as name, 'notahuman-verification=' || token as value,
              failing_since + interval '3 days' as lapses_at ",
            $after
        ))
    };
}
use with_columns;

/// In alphabetical order.
pub async fn list(registry: &Registry, owner: Uuid) -> Result<Vec<DomainClaim>> {
    load(&registry.db, owner).await
}

#[instrument(name = "domains.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
async fn load(db: impl PgExecutor<'_>, owner: Uuid) -> Result<Vec<DomainClaim>> {
    Ok(with_columns!("select", "from domains where owner_id = $1 order by domain").bind(owner).fetch_all(db).await?)
}

pub async fn find(registry: &Registry, owner: Uuid, domain: &Domain) -> Result<DomainClaim> {
    load_one(&registry.db, owner, domain).await
}

async fn load_one(db: impl PgExecutor<'_>, owner: Uuid, domain: &Domain) -> Result<DomainClaim> {
    Ok(load(db, owner).await?.into_iter().find(|claim| claim.domain == *domain).ok_or(Code::NotFound)?)
}

/// A domain that is claimed already keeps its record.
#[instrument(name = "domains.add", skip_all)]
pub async fn add(registry: &Registry, author: &Author, domain: &Domain) -> Result<DomainClaim> {
    if RECORD_PREFIX.len() + domain.as_str().len() > 253 {
        return Err(Code::ValidationFailed.at("domain", "is too long for the name of its TXT record to fit").into());
    }
    let mut write = registry.write(author).await?;
    let claims = load(write.db(), author.organization).await?;
    let is_full = claims.len() >= MAX_DOMAINS;
    if let Some(claim) = claims.into_iter().find(|claim| claim.domain == *domain) {
        return Ok(claim);
    }
    if is_full {
        return Err(Code::Conflict.because("An organisation has at most 20 domains. Delete one first.").into());
    }
    let insert = with_columns!("insert into domains (owner_id, domain, token) values ($1, $2, $3) returning", "");
    let insert = insert.bind(author.organization).bind(domain).bind(id::random("", 32));
    let claim: DomainClaim = insert.fetch_one(write.db()).await?;
    write.commit(Change::new(Action::DomainCreated, domain).after(json!({ "status": claim.status }))).await?;
    Ok(claim)
}

/// Its agents lose it at once.
#[instrument(name = "domains.delete", skip_all)]
pub async fn delete(registry: &Registry, author: &Author, domain: &Domain) -> Result<()> {
    let mut write = registry.write(author).await?;
    let claim = load_one(write.db(), author.organization, domain).await?;
    let agents = set_on_agents(&mut write, &claim, DomainStatus::Pending).await?;
    let delete = sqlx::query("delete from domains where owner_id = $1 and domain = $2");
    delete.bind(claim.owner_id).bind(domain).execute(write.db()).await?;
    write
        .commit(Change::new(Action::DomainDeleted, domain).before(json!({ "status": claim.status, "agents": agents })))
        .await
}

/// Makes the agents that were given the domain have it, wait for it or forget it, and gives their ids.
async fn set_on_agents(write: &mut Write<'_>, claim: &DomainClaim, status: DomainStatus) -> Result<Vec<AgentId>> {
    let update = sqlx::query_scalar(
        "with changed as (
             update agent_profiles
             set domain = case when $3 = 'proven' then $2 end, lapsed_domain = case when $3 = 'lapsed' then $2 end
             from agents where id = agent_id and owner_id = $1 and $2 in (domain, lapsed_domain) returning id
         )
         update agents set updated_at = now() where id in (select id from changed) returning id",
    );
    let agents: Vec<AgentId> =
        update.bind(claim.owner_id).bind(&claim.domain).bind(status).fetch_all(write.db()).await?;
    for agent in &agents {
        write.outdate_agent(agent).await?;
    }
    Ok(agents)
}

/// Refuses a domain that the author's organisation has not proven.
pub(crate) async fn check_proven(write: &mut Write<'_>, domain: &Domain) -> Result<()> {
    let owner = write.author.organization;
    let claims = load(write.db(), owner).await?;
    if claims.iter().any(|claim| claim.domain == *domain && claim.status == DomainStatus::Proven) {
        return Ok(());
    }
    let why =
        format!("{domain} is not one of this organisation's proven domains. Add it, publish its record, and check it.");
    Err(Code::DomainNotProven.because(why).with("reason", "not_proven").into())
}
