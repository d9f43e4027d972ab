//! The routes of `/auth/v1` for a second factor.

use axum::Json;
use notahuman_accounts::{
    AuthError, User,
    second_factor::{self, AppSetup},
    sessions::Session,
};
use notahuman_common::http::{Call, JsonBody, Param};
use notahuman_protocol::{Code, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::state::{Routes, State};

type Result<T> = std::result::Result<Json<T>, AuthError>;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(enroll)).routes(routes!(challenge)).routes(routes!(verify)).routes(routes!(unenroll))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum FactorType {
    Totp,
}

#[derive(Deserialize, ToSchema)]
struct NewFactor {
    #[schema(inline)]
    factor_type: FactorType,
}

#[derive(Serialize, ToSchema)]
struct BegunFactor {
    id: Uuid,
    #[serde(rename = "type")]
    #[schema(inline)]
    factor_type: FactorType,
    totp: AppSetup,
}

#[derive(Serialize, ToSchema)]
struct FactorChallenge {
    id: Uuid,
    /// Unix seconds.
    expires_at: i64,
}

#[derive(Deserialize, ToSchema)]
struct FactorCode {
    /// The app's, or a recovery code.
    code: String,
}

#[derive(Serialize, ToSchema)]
struct PassedFactor {
    #[serde(flatten)]
    session: Session,
    /// Only when this finishes the set-up.
    #[serde(skip_serializing_if = "Option::is_none")]
    recovery_codes: Option<Vec<String>>,
}

#[derive(Serialize, ToSchema)]
struct RemovedFactor {
    id: Uuid,
}

fn own_factor(user: User, id: Uuid) -> notahuman_common::Result<User> {
    if user.id == id {
        Ok(user)
    } else {
        Err(Code::NotFound.because("This account has no factor with this id.").into())
    }
}

/// Begin to set up a second factor
///
/// It takes a sign-in within the last five minutes.
#[utoipa::path(
    post, path = "/auth/v1/factors", operation_id = "enrollFactor", tag = "Accounts", security(("session" = [])),
    request_body = NewFactor,
    responses((status = 200, description = "What to give the authenticator app.", body = BegunFactor)),
)]
async fn enroll(
    state: State,
    user: User,
    call: Call,
    JsonBody(NewFactor { factor_type }): JsonBody<NewFactor>,
) -> Result<BegunFactor> {
    let totp = second_factor::begin(&state.accounts, &user, &call.bearer()?).await?;
    Ok(Json(BegunFactor { id: user.id, factor_type, totp }))
}

/// Challenge a factor
///
/// It changes nothing. Supabase's clients call it before they verify.
#[utoipa::path(
    post, path = "/auth/v1/factors/{factor_id}/challenge", operation_id = "challengeFactor", tag = "Accounts", security(("session" = [])),
    params(("factor_id" = Uuid, Path)),
    responses((status = 200, description = "A challenge.", body = FactorChallenge)),
)]
async fn challenge(state: State, call: Call, Param(id): Param<Uuid>) -> Result<FactorChallenge> {
    own_factor(second_factor::caller(&state.accounts, &call).await?, id)?;
    Ok(Json(FactorChallenge { id, expires_at: Timestamp::now().seconds() + 300 }))
}

/// Verify a code
///
/// It finishes a sign-in, or a set-up, which ends the account's sessions.
#[utoipa::path(
    post, path = "/auth/v1/factors/{factor_id}/verify", operation_id = "verifyFactor", tag = "Accounts", security(("session" = [])),
    params(("factor_id" = Uuid, Path)), request_body = FactorCode,
    responses((status = 200, description = "A new session.", body = PassedFactor)),
)]
async fn verify(state: State, call: Call, Param(id): Param<Uuid>) -> Result<PassedFactor> {
    let user = own_factor(second_factor::caller(&state.accounts, &call).await?, id)?;
    let (token, FactorCode { code }) = (call.bearer()?, call.json()?);
    if second_factor::is_awaited(&token) {
        let session = second_factor::pass(&state.accounts, &call, &token, &code).await?;
        return Ok(Json(PassedFactor { session, recovery_codes: None }));
    }
    let (session, codes) = second_factor::finish(&state.accounts, &call, &user, &token, &code).await?;
    Ok(Json(PassedFactor { session, recovery_codes: Some(codes) }))
}

/// Turn the second factor off
///
/// It takes a sign-in within the last five minutes.
#[utoipa::path(
    delete, path = "/auth/v1/factors/{factor_id}", operation_id = "unenrollFactor", tag = "Accounts", security(("session" = [])),
    params(("factor_id" = Uuid, Path)),
    responses((status = 200, description = "It is off.", body = RemovedFactor)),
)]
async fn unenroll(state: State, user: User, call: Call, Param(id): Param<Uuid>) -> Result<RemovedFactor> {
    second_factor::remove(&state.accounts, &own_factor(user, id)?, &call.bearer()?).await?;
    Ok(Json(RemovedFactor { id }))
}
