use axum::Json;
use notahuman_common::{
    Result,
    http::{JsonBody, Param, QueryString},
};
use notahuman_events::feed::{Period, Usage};
use notahuman_organizations::Access;
use notahuman_protocol::{Object, id::SiteId, policy::Policy};
use notahuman_registry::sites;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::{
    preview::{Change, Preview},
    state::{Routes, State},
};

const CHANGES_LISTED: usize = 10_000;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(usage)).routes(routes!(preview_policy))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Scope {
    /// `24h` by default.
    #[param(inline)]
    period: Option<Period>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ProposedPolicy {
    #[schema(value_type = Policy)]
    policy: Object<Policy>,
}

#[derive(Serialize, ToSchema)]
struct PolicyPreview {
    /// The most frequent first.
    changes: Vec<Change>,
    /// Whether there are more. Only the 10,000 most frequent losses, and as many gains, are listed.
    truncated: bool,
}

/// Count a site's requests
///
/// Live proofs, and requests at the gate that were signed, on a pass, or let through as anonymous.
#[utoipa::path(
    get, path = "/api/v1/sites/{site_id}/usage", operation_id = "getSiteUsage", tag = "Sites", security(("session" = [])),
    params(("site_id" = String, Path), Scope),
    responses((status = 200, description = "By agent, action, method and outcome.", body = Usage)),
)]
async fn usage(
    state: State,
    access: Access,
    Param(id): Param<SiteId>,
    QueryString(Scope { period }): QueryString<Scope>,
) -> Result<Json<Usage>> {
    state.feeds.usage(access.organization, &id, period.unwrap_or_default().start()).await.map(Json)
}

/// Preview a policy
///
/// Changes nothing.
#[utoipa::path(
    post, path = "/api/v1/sites/{site_id}/policy/preview", operation_id = "previewPolicy", tag = "Sites", security(("session" = [])),
    params(("site_id" = String, Path)),
    request_body = ProposedPolicy,
    responses((status = 200, description = "The last 7 days' requests that would get another answer.", body = PolicyPreview)),
)]
async fn preview_policy(
    state: State,
    access: Access,
    Param(id): Param<SiteId>,
    proposed: Result<JsonBody<ProposedPolicy>>,
) -> Result<Json<PolicyPreview>> {
    let site = sites::find(&state.registry, access.organization, &id).await?;
    let Preview { losses: mut changes, gains, total } =
        Preview::of(&state, access.organization, &site, &proposed?.0.policy.0, CHANGES_LISTED).await?;
    changes.extend(gains);
    changes.sort_by(Change::most_frequent_first);
    Ok(Json(PolicyPreview { truncated: total > changes.len(), changes }))
}
