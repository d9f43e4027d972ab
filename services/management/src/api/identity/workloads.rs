//! `POST /registration/keys` with a platform's token.

use notahuman_challenges::registration::{self, Upload};
use notahuman_common::{Result, fair::Tenant, http::Call, limits::Limit};
use notahuman_protocol::{Timestamp, secret::Secret};
use notahuman_registry::{trusts::UnverifiedToken, workloads::Application};

use crate::ManagementService;

/// A registration token has no dot, and a JWT has two.
pub fn is_platform_token(bearer: &Secret) -> bool {
    bearer.expose().contains('.')
}

pub async fn register(state: &ManagementService, call: &Call, bearer: &Secret) -> Result<Upload> {
    let limits = &state.accounts.limits;
    limits.by_network(Limit::WorkloadsNetwork, &call.network).await?;
    let token = UnverifiedToken::read(bearer.expose())?;
    token.check_audience_and_time(&state.issuer, Timestamp::now())?;
    let application = Application::begin(&state.registry, &call.network, &token, call.json()?).await?;
    let owner = application.owner;
    let discovered = if application.needs_discovery() {
        Some(state.lookups.discovery.keys(limits, call, Tenant::Account(owner), &token).await)
    } else {
        None
    };
    let (agent, key) = application.finish(&state.registry, discovered.transpose()).await?;
    registration::begin_for_workload(&state.challenges, owner, agent, key).await
}
