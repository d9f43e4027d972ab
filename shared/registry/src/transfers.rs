//! Moving a site or an agent to another organisation. The caller has checked that the author owns both.

use notahuman_audit::{Action, Author, Change};
use notahuman_common::Result;
use notahuman_protocol::{
    Code, Mode, Timestamp,
    id::{AgentId, SiteId},
};
use serde::Serialize;
use serde_json::json;
use tracing::instrument;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{
    KeyStatus, Registry, Write,
    agents::{self, Agent},
    keys::{self, Key},
    managed, profiles,
    sites::{self, Site},
};

#[derive(Serialize, ToSchema)]
pub struct TransferredSite {
    pub site: Site,
    /// The secrets that still work. Whoever knew one before still does, so rotate them.
    pub secrets: Vec<SurvivingSecret>,
}

#[derive(Serialize, ToSchema, sqlx::FromRow)]
pub struct SurvivingSecret {
    pub mode: Mode,
    /// Null for one that has not been replaced.
    pub expires_at: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
pub struct TransferredAgent {
    pub agent: Agent,
    /// The keys that are not revoked. Whoever held one before still does.
    pub keys: Vec<Key>,
}

#[instrument(name = "sites.transfer", skip_all)]
pub async fn site(registry: &Registry, author: &Author, id: &SiteId, to: Uuid) -> Result<TransferredSite> {
    let (mut write, _) = sites::edit(registry, author, id).await?;
    let change = check(&mut write, Action::SiteTransferred, id.as_str(), to).await?;
    sites::check_room(&mut write, to).await?;
    write.outdate_secrets_of(id).await?;
    let update = sqlx::query_as("update sites set owner_id = $2, updated_at = now() where id = $1 returning *");
    let site = update.bind(id).bind(to).fetch_one(write.db()).await?;
    let secrets = sqlx::query_as(
        "select mode, expires_at from site_secrets where site_id = $1 and coalesce(expires_at > now(), true) order by 1, 2 desc",
    );
    let secrets = secrets.bind(id).fetch_all(write.db()).await?;
    write.commit(change).await.map(|()| TransferredSite { site, secrets })
}

#[instrument(name = "agents.transfer", skip_all)]
pub async fn agent(registry: &Registry, author: &Author, id: &AgentId, to: Uuid) -> Result<TransferredAgent> {
    let (mut write, _) = agents::edit(registry, author, id).await?;
    let change = check(&mut write, Action::AgentTransferred, id.as_str(), to).await?;
    agents::check_room(&mut write, to).await?;
    sqlx::query("update agents set owner_id = $2, updated_at = now() where id = $1")
        .bind(id)
        .bind(to)
        .execute(write.db())
        .await?;
    // After the update, which has waited for any token that was being made.
    agents::delete_tokens(write.db(), id).await?;
    profiles::set(&mut write, id, None, Some(None)).await?;
    profiles::end_trusts(&mut write, id, None).await?;
    let agent = agents::load(write.db(), to, id).await?;
    let mut keys = keys::load_listed(write.db(), &agent).await?;
    keys.retain(|key| key.status != KeyStatus::Revoked);
    write.commit(change).await.map(|()| TransferredAgent { agent, keys })
}

async fn check(write: &mut Write<'_>, action: Action, id: &str, to: Uuid) -> Result<Change> {
    let from = write.author.organization;
    if from == to {
        return Err(Code::Conflict.because("It is in that organisation already.").into());
    }
    managed::refuse_transfer(write.db(), id).await?;
    Ok(Change::new(action, id)
        .before(json!({ "organization_id": from }))
        .after(json!({ "organization_id": to }))
        .also_in([to]))
}
