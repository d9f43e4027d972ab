use axum::{Json, http::StatusCode};
use notahuman_common::{
    Result,
    http::{JsonBody, NoBody, Param},
};
use notahuman_organizations::{Access, Owner};
use notahuman_protocol::domain::Domain;
use notahuman_registry::domains::{self, DomainClaim};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::{
    api::Deleted,
    state::{Routes, State},
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list, add)).routes(routes!(read, delete)).routes(routes!(check))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewDomain {
    domain: Domain,
}

#[derive(Serialize, ToSchema)]
struct DomainList {
    domains: Vec<DomainClaim>,
}

#[derive(Serialize, ToSchema)]
struct OneDomain {
    domain: DomainClaim,
}

/// List domains
#[utoipa::path(
    get, path = "/api/v1/domains", operation_id = "listDomains", tag = "Domains", security(("session" = [])),
    responses((status = 200, description = "In alphabetical order.", body = DomainList)),
)]
async fn list(state: State, access: Access) -> Result<Json<DomainList>> {
    Ok(Json(DomainList { domains: domains::list(&state.registry, access.organization).await? }))
}

/// Add a domain
///
/// Publish its `record` in DNS, and then check it. Adding it again gives the same record. Only an owner may do this.
#[utoipa::path(
    post, path = "/api/v1/domains", operation_id = "addDomain", tag = "Domains", security(("session" = [])),
    request_body = NewDomain,
    responses((status = 201, description = "The domain, and the TXT record that proves it.", body = OneDomain)),
)]
async fn add(
    state: State,
    access: Access<Owner>,
    JsonBody(new): JsonBody<NewDomain>,
) -> Result<(StatusCode, Json<OneDomain>)> {
    Ok((StatusCode::CREATED, Json(OneDomain { domain: domains::add(&state.registry, &access, &new.domain).await? })))
}

/// Read a domain
#[utoipa::path(
    get, path = "/api/v1/domains/{domain}", operation_id = "getDomain", tag = "Domains", security(("session" = [])),
    params(("domain" = String, Path)),
    responses((status = 200, description = "The domain.", body = OneDomain)),
)]
async fn read(state: State, access: Access, Param(domain): Param<Domain>) -> Result<Json<OneDomain>> {
    Ok(Json(OneDomain { domain: domains::find(&state.registry, access.organization, &domain).await? }))
}

/// Check a domain
///
/// It is proven if its record is found, and otherwise the answer is `DOMAIN_NOT_PROVEN`. A proven domain is checked
/// again daily, and lapses after three days of failed checks.
#[utoipa::path(
    post, path = "/api/v1/domains/{domain}/check", operation_id = "checkDomain", tag = "Domains", security(("session" = [])),
    params(("domain" = String, Path)),
    responses((status = 200, description = "The domain, which is proven.", body = OneDomain)),
)]
async fn check(
    state: State,
    access: Access<Owner>,
    Param(domain): Param<Domain>,
    _: NoBody,
) -> Result<Json<OneDomain>> {
    let domain = state.lookups.prove_domain(&state.registry, &state.accounts.limits, &access, &domain).await?;
    Ok(Json(OneDomain { domain }))
}

/// Delete a domain
#[utoipa::path(
    delete, path = "/api/v1/domains/{domain}", operation_id = "deleteDomain", tag = "Domains", security(("session" = [])),
    params(("domain" = String, Path)),
    responses((status = 200, description = "No agent has it any more.", body = Deleted)),
)]
async fn delete(state: State, access: Access<Owner>, Param(domain): Param<Domain>) -> Result<Json<Deleted>> {
    domains::delete(&state.registry, &access, &domain).await.map(|()| Json(Deleted { deleted: true }))
}
