//! `POST /verify`: the protocol's list of checks, in its order.

use std::sync::Arc;

use axum::{Json, extract::State};
use notahuman_challenges::{ProofAttempt, Rejection};
use notahuman_common::{
    Result,
    http::{Call, Param},
    limits::Limit,
};
use notahuman_protocol::verification::Verification;

use crate::{
    VerifyService,
    proof_schemas::{ProofAtPath, ProofBody},
    proofs::UnverifiedProof,
    registration,
};

/// Submit a proof
///
/// Either a registered key's signature in the body, or Web Bot Auth headers with a body of `{"challenge_id"}`.
#[utoipa::path(
    post, path = "/api/v1/verify", operation_id = "prove", tag = "Proofs",
    request_body = ProofBody,
    responses((status = 200, description = "The proof won the challenge.", body = Verification)),
)]
pub async fn prove(State(state): State<Arc<VerifyService>>, call: Call) -> Result<Json<Verification>> {
    verify(&state, &call, None).await.map(Json)
}

/// Submit a proof, with the challenge in the path
///
/// `challenge_id` is optional in the body, and with Web Bot Auth so is the body.
#[utoipa::path(
    post, path = "/api/v1/verify/{challenge_id}", operation_id = "proveAt", tag = "Proofs",
    params(("challenge_id" = String, Path)),
    request_body = Option<ProofAtPath>,
    responses((status = 200, description = "The proof won the challenge.", body = Verification)),
)]
pub async fn prove_at(
    State(state): State<Arc<VerifyService>>,
    Param(id): Param<String>,
    call: Call,
) -> Result<Json<Verification>> {
    verify(&state, &call, Some(id)).await.map(Json)
}

/// Visit as a hosted agent
///
/// A Web Bot Auth signature that covers `@path` or `@target-uri`, with any nonce. The site must set
/// `policy.hosted_agents`.
#[utoipa::path(
    get, path = "/api/v1/verify/{challenge_id}", operation_id = "visit", tag = "Proofs",
    params(("challenge_id" = String, Path)),
    responses((status = 200, description = "The visit won the challenge.", body = Verification)),
)]
pub async fn visit(state: State<Arc<VerifyService>>, id: Param<String>, call: Call) -> Result<Json<Verification>> {
    prove_at(state, id, call).await
}

async fn verify(state: &VerifyService, call: &Call, id_in_path: Option<String>) -> Result<Verification> {
    let begin = async {
        let proof = UnverifiedProof::read(call, id_in_path)?;
        let attempt = ProofAttempt::begin(&state.challenges, call, &proof.challenge_id, proof.method()).await;
        attempt.map(|attempt| (proof, attempt))
    };
    // Beginning only reads the challenge, so it shares the limit's trip to Redis.
    let (counted, begun) = tokio::join!(state.challenges.limits.by_network(Limit::VerifyNetwork, &call.network), begin);
    let (proof, mut attempt) = counted.and(begun)?;
    match judge(state, call, &proof, &mut attempt).await {
        Ok(()) => attempt.accept(&state.keys.ring()).await,
        Err(rejection) => {
            proof.name_claimant(state, &mut attempt.claimant).await;
            Err(attempt.refuse(rejection).await)
        }
    }
}

async fn judge(
    state: &VerifyService,
    call: &Call,
    proof: &UnverifiedProof,
    attempt: &mut ProofAttempt<'_>,
) -> Result<(), Rejection> {
    attempt.check_open()?;
    let Some(site) = state.challenges.check_site(&attempt.record).await? else {
        return Box::pin(registration::judge(state, call, proof, attempt)).await;
    };
    proof.authenticate(state, call, &site, attempt).await?;
    attempt.admit(&site).await
}
