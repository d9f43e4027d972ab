//! Agents: the identities that sites grant rights to.

use notahuman_audit::{Action, Author, Change};
use notahuman_common::{Result, http::present, limits::Limit};
use notahuman_protocol::{
    Code, Mode, Origin, Timestamp,
    directory::DirectoryUrl,
    domain::Domain,
    id::AgentId,
    parse_field,
    text::{Description, Name, Website, non_empty},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::PgExecutor;
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{AgentStatus, Idempotency, Registry, Write, idempotency, profiles};

const MAX_AGENTS: i64 = 50;

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct Agent {
    pub id: AgentId,
    pub name: String,
    pub description: Option<String>,
    pub website: Option<String>,
    /// Whether its keys are served at `directory_url`.
    pub published: bool,
    /// Its id at any other deployment. Null unless it is published.
    #[sqlx(skip)]
    pub directory_url: Option<String>,
    /// One of its organisation's proven domains. Null while that has lapsed.
    pub domain: Option<Domain>,
    pub status: AgentStatus,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub revoked_at: Option<Timestamp>,
    pub last_used_at: Option<Timestamp>,
}

impl Agent {
    /// Fills in `directory_url`, for an answer.
    pub fn at(self, issuer: &Origin) -> Self {
        Self { directory_url: self.published.then(|| DirectoryUrl::published(issuer, &self.id).into()), ..self }
    }

    /// A revoked agent can only be read and deleted.
    pub(crate) fn unrevoked(self) -> Result<Self> {
        if self.status == AgentStatus::Revoked { Err(Code::AgentRevoked.into()) } else { Ok(self) }
    }

    /// What the audit log keeps of it.
    fn settings(&self) -> Value {
        json!({
            "name": self.name, "description": self.description, "website": self.website,
            "published": self.published, "domain": self.domain, "status": self.status,
        })
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAgent {
    pub name: Name,
    pub description: Option<Description>,
    pub website: Option<Website>,
    /// Serves its keys at `/a/{agent_id}`, so that other deployments can verify it. False by default.
    pub published: Option<bool>,
    /// One of the organisation's proven domains.
    pub domain: Option<Domain>,
}

/// Null clears the description, the website or the domain.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentChanges {
    pub name: Option<Name>,
    #[serde(default, deserialize_with = "present")]
    pub description: Option<Option<Description>>,
    #[serde(default, deserialize_with = "present")]
    pub website: Option<Option<Website>>,
    pub published: Option<bool>,
    #[serde(default, deserialize_with = "present")]
    pub domain: Option<Option<Domain>>,
}

impl NewAgent {
    /// Checks the texts as the API checks a body.
    pub fn parse(name: &str, description: Option<&str>, website: Option<&str>) -> Result<Self> {
        Ok(Self {
            name: parse_field("name", name)?,
            description: description.map(|text| parse_field("description", text)).transpose()?,
            website: website.map(|text| parse_field("website", text)).transpose()?,
            published: None,
            domain: None,
        })
    }
}

/// What any account may know of an agent whose id it has.
#[derive(sqlx::FromRow)]
pub struct PublicAgent {
    pub id: String,
    pub owner_id: Option<Uuid>,
    pub name: String,
    pub domain: Option<Domain>,
    pub status: AgentStatus,
}

#[derive(Clone, Copy)]
pub enum Transition {
    Disable,
    Enable,
    Revoke,
}

macro_rules! select_agents {
    ($rest:literal) => {
        sqlx::query_as(concat!(
            "select agents.*, coalesce(published, false) as published, domain, greatest(
                 (select max(last_used_at) from listed_keys(agents.id) k join key_usage on key_id = k.id),
                 (select max(last_used_at) from workload_keys k join key_usage using (key_id)
                  where k.agent_id = agents.id and k.status = 'active'),
                 (select max(last_used_at) from trusts t where t.agent_id = agents.id)
             ) as last_used_at
             from agents left join agent_profiles p on p.agent_id = id where owner_id = $1 ",
            $rest
        ))
    };
}

#[instrument(name = "agents.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn list(registry: &Registry, owner: Uuid) -> Result<Vec<Agent>> {
    Ok(select_agents!("order by created_at desc").bind(owner).fetch_all(&registry.db).await?)
}

/// Another organisation's agent is `NOT_FOUND`.
pub async fn find(registry: &Registry, owner: Uuid, id: &AgentId) -> Result<Agent> {
    load(&registry.db, owner, id).await
}

#[instrument(name = "agents.find", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(crate) async fn load(db: impl PgExecutor<'_>, owner: Uuid, id: &AgentId) -> Result<Agent> {
    Ok(select_agents!("and id = $2").bind(owner).bind(id).fetch_optional(db).await?.ok_or(Code::NotFound)?)
}

/// Those of `ids` that are registered, whoever owns them.
#[instrument(name = "agents.look_up", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn look_up(registry: &Registry, ids: &[&str]) -> Result<Vec<PublicAgent>> {
    let agents = sqlx::query_as(
        "select id, owner_id, name, domain, status from agents left join agent_profiles on agent_id = id where id = any($1)",
    );
    Ok(agents.bind(ids).fetch_all(&registry.db).await?)
}

/// The id and the proven domain of each of `ids` that has one.
#[instrument(name = "agents.domains_of", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn domains_of(registry: &Registry, ids: &[&str]) -> Result<Vec<(String, String)>> {
    let domains =
        sqlx::query_as("select agent_id, domain from agent_profiles where agent_id = any($1) and domain is not null");
    Ok(domains.bind(ids).fetch_all(&registry.db).await?)
}

pub(crate) async fn find_unrevoked(db: impl PgExecutor<'_>, owner: Uuid, id: &AgentId) -> Result<Agent> {
    load(db, owner, id).await?.unrevoked()
}

/// Begins a change to one of the organisation's agents, revoked or not.
pub(crate) async fn edit<'a>(registry: &'a Registry, author: &Author, id: &AgentId) -> Result<(Write<'a>, Agent)> {
    let mut write = registry.write(author).await?;
    let agent = load(write.db(), author.organization, id).await?;
    author.check_unchanged(agent.updated_at)?;
    write.outdate_agent(id).await?;
    Ok((write, agent))
}

#[instrument(name = "agents.create", skip_all)]
pub async fn create(
    registry: &Registry,
    author: &Author,
    new: NewAgent,
    mut once: Option<Idempotency>,
) -> Result<Agent> {
    let mut write = begin_creation(registry, author).await?;
    if let Some(once) = &mut once
        && let Some(id) = once.earlier(&mut write).await?
    {
        return load(write.db(), author.organization, &parse_field("id", &id)?).await.map_err(idempotency::gone);
    }
    let (agent, change) = insert(&mut write, new).await?;
    if let Some(once) = once {
        once.remember(&mut write, agent.id.as_str()).await?;
    }
    write.commit(change).await.map(|()| agent)
}

pub(crate) async fn begin_creation<'a>(registry: &'a Registry, author: &Author) -> Result<Write<'a>> {
    // An id is reserved for good, so only the rate at which they are made can be bounded.
    registry.limits.by_id(Limit::AgentsUser, &author.organization.to_string(), Mode::Live).await?;
    registry.write(author).await
}

pub(crate) async fn insert(write: &mut Write<'_>, new: NewAgent) -> Result<(Agent, Change)> {
    let owner = write.author.organization;
    check_room(write, owner).await?;
    let (description, website) = (non_empty(new.description), non_empty(new.website));
    // Each second clash adds a digit, so a crowded slug gets longer ids.
    for digits in (8..34).map(|tries| tries / 2) {
        let id = AgentId::random(new.name.as_str(), digits);
        let insert = sqlx::query(
            "insert into agents (id, owner_id, name, description, website) values ($1, $2, $3, $4, $5) on conflict do nothing",
        );
        let insert = insert.bind(&id).bind(owner).bind(&new.name).bind(&description).bind(&website);
        if insert.execute(write.db()).await?.rows_affected() == 1 {
            profiles::set(write, &id, new.published, new.domain.map(Some)).await?;
            write.outdate_agent(&id).await?;
            let agent = load(write.db(), owner, &id).await?;
            let change = Change::new(Action::AgentCreated, id).after(agent.settings());
            return Ok((agent, change));
        }
    }
    Err(Code::Conflict.because("No id is free for this name. Choose another.").into())
}

pub(crate) async fn check_room(write: &mut Write<'_>, owner: Uuid) -> Result<()> {
    let count = sqlx::query_scalar::<_, i64>("select count(*) from agents where owner_id = $1").bind(owner);
    if count.fetch_one(write.db()).await? >= MAX_AGENTS {
        return Err(Code::Conflict.because("An organisation has at most 50 agents. Delete one first.").into());
    }
    Ok(())
}

#[instrument(name = "agents.update", skip_all)]
pub async fn update(registry: &Registry, author: &Author, id: &AgentId, changes: AgentChanges) -> Result<Agent> {
    let (mut write, agent) = edit(registry, author, id).await?;
    let before = agent.settings();
    let agent = agent.unrevoked()?;
    sqlx::query("update agents set name = $2, description = $3, website = $4, updated_at = now() where id = $1")
        .bind(id)
        .bind(changes.name.map_or(agent.name, String::from))
        .bind(changes.description.map_or(agent.description, non_empty))
        .bind(changes.website.map_or(agent.website, non_empty))
        .execute(write.db())
        .await?;
    profiles::set(&mut write, id, changes.published, changes.domain).await?;
    finish(write, Action::AgentUpdated, id, &before).await
}

#[instrument(name = "agents.transition", skip_all)]
pub async fn transition(registry: &Registry, author: &Author, id: &AgentId, transition: Transition) -> Result<Agent> {
    let (mut write, agent) = edit(registry, author, id).await?;
    let before = agent.unrevoked()?.settings();
    if matches!(transition, Transition::Disable | Transition::Revoke) {
        delete_tokens(write.db(), id).await?;
    }
    let (action, statement) = match transition {
        Transition::Disable => {
            (Action::AgentDisabled, "update agents set status = 'disabled', updated_at = now() where id = $1")
        }
        Transition::Enable => (
            Action::AgentEnabled,
            "update agents set updated_at = now(), status = case
                 when exists (select from listed_keys($1) where activated_at is not null) then 'active'
                 when exists (select from workload_keys where agent_id = $1 and activated_at is not null) then 'active'
                 else 'pending' end
             where id = $1",
        ),
        Transition::Revoke => (
            Action::AgentRevoked,
            "with keys as (update agent_keys set status = 'revoked', revoked_at = now() where agent_id = $1 and status <> 'revoked'),
             short_lived as (update workload_keys set status = 'revoked', revoked_at = now() where agent_id = $1 and status <> 'revoked')
             update agents set status = 'revoked', revoked_at = now(), updated_at = now() where id = $1",
        ),
    };
    sqlx::query(statement).bind(id).execute(write.db()).await?;
    finish(write, action, id, &before).await
}

#[instrument(name = "agents.delete", skip_all)]
pub async fn delete(registry: &Registry, author: &Author, id: &AgentId) -> Result<()> {
    let (mut write, agent) = edit(registry, author, id).await?;
    remove(&mut write, id).await?;
    write.commit(Change::new(Action::AgentDeleted, id).before(agent.settings())).await
}

/// Keeps only what stops the id and the once-active keys from being used again. Keys that are not listed are left to the sweep.
/// The caller outdates the agent first.
pub(crate) async fn remove(write: &mut Write<'_>, id: &AgentId) -> Result<()> {
    delete_tokens(write.db(), id).await?;
    profiles::delete(write, id).await?;
    let blank = sqlx::query(
        "with listed as (select array(select id from listed_keys($1)) as ids),
         unproven as (delete from agent_keys using listed where id = any(ids) and activated_at is null),
         proven as (update agent_keys set status = 'revoked', label = null from listed where id = any(ids) and activated_at is not null)
         update agents set status = 'deleted', owner_id = null, name = '', description = null, website = null where id = $1",
    );
    blank.bind(id).execute(write.db()).await?;
    Ok(())
}

/// Voids the agent's registration tokens, and says how many of them were still good.
pub(crate) async fn delete_tokens(db: impl PgExecutor<'_>, agent_id: &AgentId) -> Result<i64> {
    let delete = sqlx::query_scalar(
        "with voided as (delete from registration_tokens where agent_id = $1 returning expires_at)
         select count(*) from voided where expires_at > now()",
    );
    Ok(delete.bind(agent_id).fetch_one(db).await?)
}

async fn finish(mut write: Write<'_>, action: Action, id: &AgentId, before: &Value) -> Result<Agent> {
    let owner = write.author.organization;
    let agent = load(write.db(), owner, id).await?;
    write.commit(Change::new(action, id).between(before, &agent.settings())).await?;
    Ok(agent)
}
