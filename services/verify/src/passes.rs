//! Passes: buying one with a token, and learning whose one is.

use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use notahuman_challenges::{Claimant, Holder, IssuedPass, Pass, PassRequest, ProtectedAction};
use notahuman_common::{Result, fair::Tenant, http::Call, limits::Limit};
use notahuman_protocol::{Code, Timestamp, id::SiteKey};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::VerifyService;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewPass {
    /// One with no `intent`.
    token: String,
    site_key: String,
}

/// Spend a token on a pass
///
/// The pass stands for the token's proof, for the same origin and action, at a gate that has `passes=on`.
#[utoipa::path(
    post, path = "/api/v1/passes", operation_id = "buyPass", tag = "Gate",
    request_body = NewPass,
    responses((status = 201, description = "The token is spent.", body = IssuedPass)),
)]
pub async fn buy(State(state): State<Arc<VerifyService>>, call: Call) -> Result<(StatusCode, Json<IssuedPass>)> {
    let challenges = &state.challenges;
    challenges.limits.by_network(Limit::TokensNetwork, &call.network).await?;
    let NewPass { token, site_key } = call.json()?;
    let site_key: SiteKey = site_key.parse().map_err(|_| Code::SiteUnknown)?;
    let site = challenges.registry.active_site(&site_key).await?;
    let request = PassRequest {
        token: &token,
        site: &site,
        site_key: &site_key,
        expected: None,
        request_id: call.request_id(),
        caller: &call.network.tenant(),
    };
    Ok((StatusCode::CREATED, Json(challenges.buy_pass(&state.keys.ring(), request).await?)))
}

/// Checks the pass itself, and that its agent and key could still make a proof.
pub async fn authenticate(
    state: &VerifyService,
    call: &Call,
    unverified: &str,
    protected: &ProtectedAction,
    caller: &Tenant,
) -> Result<(Pass, Claimant)> {
    let pass = Pass::open(unverified, &state.keys.ring(), protected, Timestamp::now())?;
    let mut claimant = Claimant::unknown(pass.method, caller.clone());
    identify(state, call, &pass.holder, &mut claimant).await.map_err(Pass::voided_by)?;
    Ok((pass, claimant))
}

async fn identify(state: &VerifyService, call: &Call, holder: &Holder, claimant: &mut Claimant) -> Result<()> {
    match holder {
        Holder::Registered { agent_id, key_id } => {
            let key = state.challenges.registry.key(agent_id, key_id).await?.ok_or(Code::AgentUnknown)?;
            key.check()?;
            claimant.identify_by_key(&key);
        }
        Holder::Directory { url, thumbprint } => {
            state.directories.key(call, url, thumbprint).await.map_err(|rejection| rejection.error)?;
            claimant.identify_by_directory(url, thumbprint);
        }
        Holder::Simulated(agent) => claimant.agent = Some(agent.clone()),
    }
    Ok(())
}
