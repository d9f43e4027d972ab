//! What the management service's handlers share.

use std::sync::Arc;

use notahuman_accounts::Accounts;
use notahuman_challenges::Challenges;
use notahuman_common::{Result, http::Call, limits::Limit, outbound::Outbound};
use notahuman_events::feed::Feeds;
use notahuman_organizations::invitations::{self, Offer};
use notahuman_protocol::{Origin, secret::Secret};
use notahuman_registry::Registry;
use sqlx::PgPool;
use utoipa_axum::router::OpenApiRouter;

use crate::Lookups;

pub type State = axum::extract::State<Arc<ManagementService>>;
pub type Routes = OpenApiRouter<Arc<ManagementService>>;

pub struct ManagementService {
    pub issuer: Origin,
    pub accounts: Arc<Accounts>,
    pub registry: Arc<Registry>,
    /// For the challenges that activate keys.
    pub challenges: Arc<Challenges>,
    pub feeds: Arc<Feeds>,
    /// Judges the URLs of webhooks. The events service sends to them.
    pub receivers: Outbound,
    pub lookups: Lookups,
}

impl ManagementService {
    pub fn db(&self) -> &PgPool {
        &self.accounts.db
    }

    /// The invitation that a stranger shows, if any.
    pub async fn offer(&self, call: &Call, token: Option<&Secret>) -> Result<Option<Offer>> {
        let Some(token) = token else { return Ok(None) };
        self.accounts.limits.by_network(Limit::ManagementNetwork, &call.network).await?;
        invitations::read(self.db(), token).await.map(Some)
    }
}

impl AsRef<Accounts> for ManagementService {
    fn as_ref(&self) -> &Accounts {
        &self.accounts
    }
}
