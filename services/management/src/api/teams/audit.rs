use axum::Json;
use notahuman_audit::log::{Filter, Page};
use notahuman_common::{Result, http::QueryString};
use notahuman_organizations::Access;
use utoipa_axum::routes;

use crate::state::{Routes, State};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list))
}

/// Read the audit log
#[utoipa::path(
    get, path = "/api/v1/audit", operation_id = "listAuditEntries", tag = "Organisations", security(("session" = [])),
    params(Filter),
    responses((status = 200, description = "One page.", body = Page)),
)]
async fn list(state: State, access: Access, QueryString(filter): QueryString<Filter>) -> Result<Json<Page>> {
    access.audit_log().list(state.db(), &filter).await.map(Json)
}
