//! How a workload adds a short-lived key with its platform's token. None of it takes the registry's lock or outdates
//! anything: no replica can have cached a key whose id has not been given out.

use std::sync::Arc;

use notahuman_common::{Result, fair::Tenant, limits::Limit, network::Network};
use notahuman_protocol::{
    Code, Mode, Refusal,
    id::{AgentId, KeyId},
    key::PublicKey,
    text::{Label, non_empty},
};
use serde::Deserialize;
use serde_json::Value;
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    AgentStatus, Registry,
    agents::{self, Agent},
    keys::{self, Key, NewKey},
    trusts::{KeySet, Trust, UnverifiedToken},
};

const MAX_LIVE_KEYS: i64 = 500;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWorkloadKey {
    /// The agent that has a trust for the token.
    pub agent_id: AgentId,
    /// An Ed25519 public key: 32 bytes or SPKI in base64, a PEM `PUBLIC KEY`, or an OKP JWK.
    pub public_key: Value,
    pub label: Option<Label>,
}

/// A key, and the trusts that its agent has for the issuer of its token.
pub struct Application<'a> {
    token: &'a UnverifiedToken<'a>,
    trusts: Vec<Trust>,
    /// Nil if there are no trusts.
    pub owner: Uuid,
    public: PublicKey,
    label: Option<Label>,
}

#[derive(sqlx::FromRow)]
struct OwnedTrust {
    owner_id: Uuid,
    #[sqlx(flatten)]
    trust: Trust,
}

impl<'a> Application<'a> {
    #[instrument(name = "workloads.trusts", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
    pub async fn begin(
        registry: &Registry,
        network: &Network,
        token: &'a UnverifiedToken<'a>,
        NewWorkloadKey { agent_id, public_key, label }: NewWorkloadKey,
    ) -> Result<Self> {
        let public = NewKey { public_key, label: None, replaces: None }.public()?;
        let _turn = registry.queues.turns.wait(network.tenant()).await;
        let found = sqlx::query_as(
            "select t.*, owner_id from trusts t join agents a on a.id = agent_id
             where agent_id = $1 and issuer = $2 and owner_id is not null order by t.created_at desc",
        );
        let found: Vec<OwnedTrust> = found.bind(agent_id).bind(&token.issuer).fetch_all(&registry.db).await?;
        let owner = found.first().map(|first| first.owner_id).unwrap_or_default();
        Ok(Self { token, trusts: found.into_iter().map(|owned| owned.trust).collect(), owner, public, label })
    }

    pub fn needs_discovery(&self) -> bool {
        self.trusts.iter().any(|trust| trust.conditions.jwks.is_none())
    }

    /// Stores the pending key, if a trust accepts the token. `discovered` is what came of [`Self::needs_discovery`].
    #[instrument(name = "workloads.add_key", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
    pub async fn finish(self, registry: &Registry, discovered: Result<Option<Arc<KeySet>>>) -> Result<(Agent, Key)> {
        let trust = match discovered {
            Ok(keys) => self.token.accepted_by(&self.trusts, keys.as_deref())?,
            Err(failure) => self.token.accepted_by(&self.trusts, None).map_err(|_| failure)?,
        };
        let (db, thumbprint) = (&registry.db, self.public.thumbprint());
        let _turn = registry.queues.turns.wait(Tenant::Account(self.owner)).await;
        let agent = agents::find_unrevoked(db, self.owner, &trust.agent_id).await?;
        if agent.status == AgentStatus::Disabled {
            return Err(Code::AgentDisabled.into());
        }
        keys::check_unused(db, self.owner, &thumbprint).await?;
        registry.limits.by_id(Limit::WorkloadsAgent, agent.id.as_str(), Mode::Live).await?;
        // One statement, so that a replica that freezes holds no lock. Deleting the trust waits for it, or comes first.
        let insert = sqlx::query_as(
            "with trust as (update trusts set last_used_at = now() where id = $2 returning id, agent_id),
             key as (
                 insert into workload_keys (key_id, agent_id, trust_id, public_key, thumbprint, subject, label, expires_at)
                 select $1, agent_id, id, $3, $4, $5, $6, now() + interval '1 hour' from trust
                 where lock_workload_keys(agent_id) < $7 returning *
             )
             select *, key_id as id, 'Ed25519' as algorithm from key",
        );
        let insert = insert.bind(KeyId::random()).bind(&trust.id).bind(self.public.encode()).bind(thumbprint);
        let insert = insert.bind(&self.token.subject).bind(non_empty(self.label.clone())).bind(MAX_LIVE_KEYS);
        match insert.fetch_optional(db).await? {
            Some(key) => Ok((agent, key)),
            None => Err(why_not_added(registry, trust).await?.into()),
        }
    }
}

async fn why_not_added(registry: &Registry, trust: &Trust) -> Result<Refusal> {
    let exists = sqlx::query_scalar("select exists (select from trusts where id = $1)").bind(&trust.id);
    Ok(if exists.fetch_one(&registry.db).await? {
        Code::KeyLimit
            .because("An agent has at most 500 short-lived keys at once. Wait for some to end, or use more agents.")
    } else {
        Code::WorkloadTokenInvalid.because("The trust for this token has just been deleted.").with("reason", "issuer")
    })
}
