use std::sync::Arc;

use axum::{Json, extract::State};
use notahuman_common::{Result, http::QueryString};
use notahuman_events::feed::{Event, Filter, Page, Period, Summary};
use notahuman_organizations::Access;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::EventsService;

/// List events
///
/// Those of the organisation's sites and agents, newest first.
#[utoipa::path(
    get, path = "/api/v1/events", operation_id = "listEvents", tag = "Events", security(("session" = [])),
    params(Filter),
    responses((status = 200, description = "One page.", body = Page)),
)]
pub async fn events(
    State(state): State<Arc<EventsService>>,
    access: Access,
    QueryString(filter): QueryString<Filter>,
) -> Result<Json<Page>> {
    Ok(Json(state.feeds.list(access.organization, &filter).await?.without_challenge_ids_if(access.is_viewer())))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Scope {
    #[param(inline)]
    period: Option<Period>,
}

#[derive(Serialize, ToSchema)]
pub struct Dashboard {
    summary: Summary,
    /// The ten latest proofs.
    recent: Vec<Event>,
}

/// Read the dashboard's figures
#[utoipa::path(
    get, path = "/api/v1/dashboard", operation_id = "getDashboard", tag = "Events", security(("session" = [])),
    params(Scope),
    responses((status = 200, description = "The organisation's totals.", body = Dashboard)),
)]
pub async fn dashboard(
    State(state): State<Arc<EventsService>>,
    access: Access,
    QueryString(scope): QueryString<Scope>,
) -> Result<Json<Dashboard>> {
    let period = scope.period.unwrap_or_default();
    let latest = Filter { limit: Some(10), ..Filter::default() };
    let (summary, recent) = tokio::try_join!(
        state.feeds.summarise(access.organization, period),
        state.feeds.list(access.organization, &latest)
    )?;
    Ok(Json(Dashboard { summary, recent: recent.without_challenge_ids_if(access.is_viewer()).events }))
}
