use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::State,
    http::header,
    response::{AppendHeaders, IntoResponse, Response},
};
use notahuman_common::{
    Error, Result,
    http::{Call, Param},
    limits::Limit,
    live::Record,
};
use notahuman_protocol::{
    Code, Timestamp,
    challenge::{Challenge, Status},
    httpsig::accept_signature,
    id::ChallengeId,
};
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::IntoParams;

use crate::{Challenges, pages};

const MAX_WAIT: f64 = 25.0;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Patience {
    /// Seconds to wait for the status to leave `PENDING`, clamped to 25.
    wait: Option<f64>,
}

/// Read a challenge
///
/// Answers 200 in every state, and never changes the challenge.
#[utoipa::path(
    get, path = "/api/v1/challenges/{challenge_id}", operation_id = "getChallenge", tag = "Challenges",
    params(("challenge_id" = String, Path), Patience),
    responses((status = 200, description = "The challenge, with its result once verified.", body = Challenge)),
)]
pub async fn read(
    State(state): State<Arc<Challenges>>,
    Param(id): Param<String>,
    call: Call,
) -> Result<Json<Challenge>> {
    state.limits.by_network(Limit::ChallengesRead, &call.network).await?;
    let wait = call.query::<Patience>()?.wait.filter(|seconds| *seconds > 0.0);
    let wait = wait.map(|seconds| Duration::from_secs_f64(seconds.min(MAX_WAIT)));
    let id = id.parse().map_err(|_| Code::ChallengeNotFound)?;
    let record = settled(&state, &call, &id, wait).await?;
    Ok(Json(record.challenge(&state.issuer, Timestamp::now())))
}

/// Follow a challenge's link
///
/// The same as reading it. While it is pending, `Accept-Signature` asks for Web Bot Auth.
#[utoipa::path(
    get, path = "/c/{challenge_id}", operation_id = "followChallengeLink", tag = "Challenges",
    params(("challenge_id" = String, Path), Patience),
    responses((status = 200, description = "The challenge.", body = Challenge)),
)]
pub async fn follow_link(state: State<Arc<Challenges>>, id: Param<String>, call: Call) -> Response {
    let found = read(state, id, call.clone()).await.map(|Json(challenge)| challenge);
    let pending = found.as_ref().ok().filter(|challenge| challenge.status == Status::Pending);
    let invitation = pending.map(|challenge| ("accept-signature", accept_signature(&challenge.nonce)));
    let body = if notahuman_web::accepts(&call, header::ACCEPT, "text/html") {
        pages::challenge(&found)
    } else {
        found.map(Json).into_response()
    };
    (AppendHeaders(invitation), [(header::VARY, "accept")], body).into_response()
}

/// The record once it has left `PENDING`, or as it is after `wait`.
async fn settled(state: &Challenges, call: &Call, id: &ChallengeId, wait: Option<Duration>) -> Result<Record> {
    // Thousands wait at once, so what only a read needs is boxed, and no record is kept in between.
    let read = async |watch| Ok(Box::pin(state.live.read(id.clone(), watch)).await?.ok_or(Code::ChallengeNotFound)?);
    let Some(wait) = wait else { return read(false).await };
    let deadline = Instant::now() + wait;
    if !call.wait_in(&state.waiters.room, wait) {
        return Err(Error::unavailable("server", "too many long polls are waiting"));
    }
    let signal = state.waiters.watch(id);
    loop {
        // Listening before the read, a signal cannot slip between the two.
        let signalled = signal.next();
        let is_last = Instant::now() >= deadline || state.draining.is_cancelled();
        let expiry = {
            let (record, now) = (read(!is_last).await?, Timestamp::now());
            if is_last || record.status(now) != Status::Pending {
                return Ok(record);
            }
            Instant::now() + Duration::from_millis((record.expires_at() * 1000 - now.millis()) as u64)
        };
        tokio::select! {
            () = signalled => {}
            () = tokio::time::sleep_until(deadline.min(expiry)) => {}
            () = state.draining.cancelled() => {}
        }
    }
}
