//! What a replica keeps of the registry, and the names that it keeps it under.

use std::{ops::Deref, sync::Arc};

use notahuman_common::{Result, fair::Tenant};
use notahuman_protocol::{
    Code, Mode, Refusal, Timestamp,
    domain::Domain,
    id::{AgentId, KeyId, SiteId, SiteKey},
    key::{PublicKey, any_base64, base64url},
    origin::OriginPattern,
    policy::Policy,
    secret::Hash,
    verification::Subject,
};
use sqlx::{FromRow, PgExecutor, PgPool, Row, postgres::PgRow};
use tracing::instrument;
use uuid::Uuid;

use crate::{AgentStatus, KeyStatus, SiteStatus};

/// Roughly the bytes of an entry with no lists, and of its place in the cache.
pub(super) const ENTRY_BYTES: usize = 640;

/// The permanent key that meets the condition, or else the short-lived one.
macro_rules! key_where {
    ($condition:literal) => {
        concat!(
            "select key_id, k.status as key_status, public_key, expires_at, a.id, a.owner_id, a.name, a.status, domain
             from (select id as key_id, agent_id, status, public_key, thumbprint, activated_at, null as expires_at
                   from agent_keys
                   union all
                   select key_id, agent_id, status, public_key, thumbprint, activated_at, expires_at from workload_keys) k
             join agents a on a.id = k.agent_id left join agent_profiles p on p.agent_id = a.id
             where ",
            $condition,
            " order by expires_at nulls first limit 1"
        )
    };
}

#[derive(FromRow)]
pub struct CachedSite {
    pub id: SiteId,
    pub owner_id: Uuid,
    pub status: SiteStatus,
    pub origins: Vec<OriginPattern>,
    #[sqlx(json)]
    pub policy: Policy,
    /// Half of the secret behind the site's passes.
    pub salt: Uuid,
}

#[derive(Debug, FromRow)]
pub struct SiteSecret {
    pub site_id: SiteId,
    pub owner_id: Uuid,
    /// The live or the test key, whichever the secret stands for.
    pub site_key: SiteKey,
    pub(super) expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, FromRow)]
pub struct CachedAgent {
    pub id: AgentId,
    /// `None` once it is deleted.
    pub owner_id: Option<Uuid>,
    pub name: String,
    pub status: AgentStatus,
    /// Only while it is proven.
    pub domain: Option<Domain>,
}

/// An agent, with what its keys' entries do not repeat.
#[derive(Debug, FromRow)]
pub struct CachedProfile {
    #[sqlx(flatten)]
    pub(super) agent: CachedAgent,
    pub published: bool,
    /// Of its active, permanent keys.
    pub(super) key_ids: Vec<KeyId>,
}

impl Deref for CachedProfile {
    type Target = CachedAgent;

    fn deref(&self) -> &CachedAgent {
        &self.agent
    }
}

#[derive(Debug)]
pub struct CachedKey {
    pub id: KeyId,
    pub status: KeyStatus,
    pub public: PublicKey,
    /// Only a workload's key has one.
    pub expires_at: Option<Timestamp>,
    pub agent: CachedAgent,
}

impl CachedSite {
    /// The test key works from any origin. `advice` is the message of a refusal.
    pub fn check_origin(&self, origin: &str, mode: Mode, advice: &'static str) -> Result<(), Refusal> {
        if mode == Mode::Test || self.origins.iter().any(|pattern| pattern.covers(origin)) {
            return Ok(());
        }
        Err(Code::OriginNotAllowed.because(advice).with("origin", origin))
    }
}

impl CachedAgent {
    pub fn tenant(&self) -> Tenant {
        Tenant::Account(self.owner_id.unwrap_or_default())
    }

    /// A pending agent passes: its key, which is pending too, has the more useful error.
    pub fn check(&self) -> Result<(), Code> {
        match self.status {
            AgentStatus::Pending | AgentStatus::Active => Ok(()),
            AgentStatus::Disabled => Err(Code::AgentDisabled),
            AgentStatus::Revoked => Err(Code::AgentRevoked),
            AgentStatus::Deleted => Err(Code::AgentUnknown),
        }
    }

    pub fn subject(&self) -> Subject {
        let domain = self.domain.clone().map(String::from);
        Subject { id: self.id.as_str().to_owned(), name: self.name.clone(), domain }
    }
}

impl CachedKey {
    /// Straight from Postgres.
    pub(crate) async fn load(db: impl PgExecutor<'_>, id: &KeyId) -> sqlx::Result<Option<Self>> {
        sqlx::query_as(key_where!("key_id = $1")).bind(id).fetch_optional(db).await
    }

    /// Whether the agent may verify with this key.
    pub fn check(&self) -> Result<(), Code> {
        self.agent.check()?;
        match self.status {
            _ if self.has_expired() => Err(Code::KeyRevoked),
            KeyStatus::Active => Ok(()),
            KeyStatus::Pending => Err(Code::KeyPending),
            KeyStatus::Revoked => Err(Code::KeyRevoked),
        }
    }

    /// Words what [`Self::check`] gave for the key's holder.
    pub fn explain(&self, code: Code) -> Refusal {
        if code == Code::KeyRevoked && self.has_expired() {
            return code.because("This short-lived key has expired. Register a new one with the platform's token.");
        }
        code.into()
    }

    fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| Timestamp::now() >= end)
    }
}

impl FromRow<'_, PgRow> for CachedKey {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("key_id")?,
            status: row.try_get("key_status")?,
            public: PublicKey::from_text(row.try_get("public_key")?).map_err(|why| sqlx::Error::Decode(why.into()))?,
            expires_at: row.try_get("expires_at")?,
            agent: CachedAgent::from_row(row)?,
        })
    }
}

#[derive(Clone)]
pub(super) enum Entry {
    Site(Arc<CachedSite>),
    Secret(Arc<SiteSecret>),
    Agent(Arc<CachedProfile>),
    Key(Arc<CachedKey>),
    /// A thumbprint that the registry lacks, of a key that a directory on this host has.
    Unregistered(Tenant),
}

impl Entry {
    pub fn tenant(&self) -> Tenant {
        match self {
            Self::Site(site) => Tenant::Account(site.owner_id),
            Self::Secret(secret) => Tenant::Account(secret.owner_id),
            Self::Agent(agent) => agent.tenant(),
            Self::Key(key) => key.agent.tenant(),
            Self::Unregistered(host) => host.clone(),
        }
    }

    /// Roughly the bytes of memory held.
    pub fn bytes(&self) -> usize {
        let Self::Site(site) = self else { return ENTRY_BYTES };
        let rules = site.policy.rules.iter();
        let agents = rules.clone().flat_map(|rule| rule.agents.iter().flatten()).map(|agent| agent.as_str());
        let actions = rules.clone().flat_map(|rule| rule.actions.iter().flatten()).map(|action| action.as_str());
        let notes = rules.clone().flat_map(|rule| &rule.note).map(|note| note.as_str());
        let texts = site.origins.iter().map(|origin| origin.as_str()).chain(agents).chain(actions).chain(notes);
        ENTRY_BYTES + 256 * rules.len() + texts.map(|text| 64 + text.len()).sum::<usize>()
    }
}

/// What an entry is looked up by.
pub enum CacheName<'a> {
    Site(&'a SiteKey),
    Secret(&'a Hash),
    Agent(&'a AgentId),
    Key(&'a KeyId),
    Thumbprint(&'a str),
}

impl CacheName<'_> {
    /// Ids have prefixes of their own, so only hashes need one.
    pub(super) fn cached_as(&self) -> String {
        match self {
            Self::Site(key) => key.as_str().to_owned(),
            Self::Agent(id) => id.as_str().to_owned(),
            Self::Key(id) => id.as_str().to_owned(),
            Self::Secret(hash) => ["secret:", &base64url(hash)].concat(),
            Self::Thumbprint(thumbprint) => ["thumbprint:", thumbprint].concat(),
        }
    }
}

/// Reads the entry that is cached as `name`.
#[instrument(name = "registry.read", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(super) async fn load(db: &PgPool, name: &str) -> Result<Option<Entry>> {
    macro_rules! load {
        ($variant:ident, $argument:expr, $sql:expr) => {
            sqlx::query_as($sql).bind($argument).fetch_optional(db).await?.map(Arc::new).map(Entry::$variant)
        };
    }
    Ok(match name.split_once([':', '_']).unwrap_or_default() {
        ("site", _) => load!(
            Site,
            name,
            "select id, owner_id, status, origins, policy, salt from sites join site_salts on site_id = id
             where site_key = $1 or test_site_key = $1"
        ),
        ("secret", hash) => load!(
            Secret,
            any_base64(hash),
            "select case mode when 'live' then site_key else test_site_key end as site_key, site_id, owner_id, expires_at
             from site_secrets join sites on id = site_id where hash = $1"
        ),
        ("agent", _) => load!(
            Agent,
            name,
            "select id, owner_id, name, status, domain, coalesce(published, false) as published,
                 array(select id from listed_keys($1) where status = 'active' order by id) as key_ids
             from agents left join agent_profiles on agent_id = id where id = $1"
        ),
        ("key", _) => load!(Key, name, key_where!("key_id = $1")),
        ("thumbprint", thumbprint) => load!(Key, thumbprint, key_where!("thumbprint = $1 and activated_at is not null")),
        _ => None,
    })
}
