use std::sync::Arc;

use axum::{Json, extract::State};
use notahuman_challenges::{ProofAttempt, Rejection};
use notahuman_common::{Result, http::Call, limits::Limit};
use notahuman_protocol::{
    Code, Mode, Status,
    id::AgentId,
    verification::{Method, Subject, Verification},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::VerifyService;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Simulation {
    challenge_id: String,
    /// `verified` by default.
    outcome: Option<SimulatedOutcome>,
}

#[derive(PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum SimulatedOutcome {
    Verified,
    Rejected,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum SimulationAnswer {
    Verified(Box<Verification>),
    Rejected { verified: bool, status: Status },
}

/// Simulate a proof
///
/// For test-mode challenges only. The agent is `agent_test_0000`, and the site's policy does not apply.
#[utoipa::path(
    post, path = "/api/v1/simulate", operation_id = "simulate", tag = "Proofs",
    request_body = Simulation,
    responses((status = 200, description = "The challenge has the outcome asked for.", body = SimulationAnswer)),
)]
pub async fn simulate(State(state): State<Arc<VerifyService>>, call: Call) -> Result<Json<SimulationAnswer>> {
    let challenges = &state.challenges;
    challenges.limits.by_network(Limit::VerifyNetwork, &call.network).await?;
    let simulation: Simulation = call.json()?;
    let mut attempt = ProofAttempt::begin(challenges, &call, &simulation.challenge_id, Method::Simulated).await?;
    let site = attempt.record.terms.site.clone().filter(|_| attempt.record.mode() == Mode::Test);
    let (site_id, site_key) = site.ok_or(Code::TestModeOnly)?;
    attempt.claimant.agent = Some(Subject { id: AgentId::SIMULATED.into(), name: "Test agent".into(), domain: None });

    let verdict = async {
        attempt.check_open()?;
        challenges.registry.active_site(&site_key).await?;
        let (limits, tenant) = (&challenges.limits, &attempt.claimant.tenant);
        limits.shared_out(Limit::VerifySite, site_id.as_str(), Mode::Test, tenant).await.map_err(Rejection::not_counted)
    };
    match verdict.await {
        Err(rejection) => Err(attempt.refuse(rejection).await),
        Ok(()) if simulation.outcome == Some(SimulatedOutcome::Rejected) => {
            attempt.reject_challenge(Code::SignatureInvalid).await?;
            Ok(Json(SimulationAnswer::Rejected { verified: false, status: Status::Rejected }))
        }
        Ok(()) => Ok(Json(SimulationAnswer::Verified(Box::new(attempt.accept(&state.keys.ring()).await?)))),
    }
}
