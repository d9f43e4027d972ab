//! `/auth/v1`. Unknown fields are ignored here, because Supabase's clients send some.

use axum::{
    Json,
    http::{StatusCode, Uri, header},
    response::Response,
};
use notahuman_accounts::{
    AuthError, AuthUser, User, builtin, links, second_factor,
    sessions::{self, Scope, Session},
};
use notahuman_common::{Error, http::Call, limits::Limit};
use notahuman_organizations::invitations::Offer;
use notahuman_protocol::{Code, secret::Secret};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use crate::state::{Routes, State};

type Result<T> = std::result::Result<T, AuthError>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(signup))
        .routes(routes!(token))
        .routes(routes!(get_user, update_user))
        .routes(routes!(logout))
}

/// Gives any error under `/auth` the shape of Supabase Auth's, whichever layer raised it.
pub fn shape_auth_errors(uri: &Uri, mut response: Response) -> Response {
    if !uri.path().starts_with("/auth/") {
        return response;
    }
    let Some(Error(refusal)) = response.extensions_mut().remove() else { return response };
    let error_code = match refusal.code {
        Code::RateLimited => "over_request_rate_limit".to_owned(),
        Code::AuthenticationRequired => "no_authorization".to_owned(),
        Code::InvalidSession => "session_not_found".to_owned(),
        other => other.as_str().to_ascii_lowercase(),
    };
    let body = serde_json::json!({ "error_code": error_code, "msg": refusal.message, "details": refusal.details });
    response.headers_mut().remove(header::CONTENT_LENGTH);
    response.map(|_| body.to_string().into())
}

#[derive(Deserialize, ToSchema)]
struct Credentials {
    email: String,
    #[schema(min_length = 8, max_length = 256)]
    password: String,
}

#[derive(Deserialize, ToSchema)]
struct SignUp {
    email: String,
    #[schema(min_length = 8, max_length = 256)]
    password: String,
    /// The token of an invitation to this address, where sign-up is closed. It is still to be accepted.
    invitation: Option<Secret>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum SignedUp {
    Session(Session),
    /// With a mail server. The `id` is all zeros.
    AwaitingLink(AuthUser),
}

#[derive(Deserialize, ToSchema)]
struct Refresh {
    refresh_token: Secret,
}

/// What `grant_type` takes.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the body")]
enum GrantBody {
    Password(Credentials),
    Refresh(Refresh),
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum GrantType {
    Password,
    RefreshToken,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Grant {
    #[param(inline)]
    grant_type: GrantType,
}

#[derive(Deserialize, ToSchema)]
struct UserChanges {
    password: Option<String>,
    /// Needed for either change, unless this session signed in within the last five minutes.
    current_password: Option<String>,
    /// It changes once a link that is sent to it is used, so this takes a mail server.
    email: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Logout {
    #[param(inline)]
    scope: Option<Scope>,
}

/// Sign up
#[utoipa::path(
    post, path = "/auth/v1/signup", operation_id = "signUp", tag = "Accounts",
    request_body = SignUp,
    responses((status = 200, description = "A session of the new account. With a mail server, a link is sent instead.", body = SignedUp)),
)]
async fn signup(state: State, call: Call) -> Result<Json<SignedUp>> {
    let SignUp { email, password, invitation } = call.json()?;
    let offer = state.offer(&call, invitation.as_ref()).await?;
    let invited = offer.as_ref().and_then(Offer::newcomer);
    if !state.accounts.confirms_sign_ups() {
        return builtin::sign_up(&state.accounts, &call, &email, &password, invited)
            .await
            .map(SignedUp::Session)
            .map(Json);
    }
    let asked = links::SignUp { email: &email, password: Some(&password), invited, next: "" };
    let email = links::sign_up(&state.accounts, &call, asked).await?.into();
    Ok(Json(SignedUp::AwaitingLink(AuthUser { id: Uuid::nil(), email, new_email: None, factors: Vec::new() })))
}

/// Sign in, or refresh a session
#[utoipa::path(
    post, path = "/auth/v1/token", operation_id = "signIn", tag = "Accounts",
    params(Grant), request_body = GrantBody,
    responses((status = 200, description = "A session. If its user has `factors`, it is good only for verifying a code.", body = Session)),
)]
async fn token(state: State, call: Call) -> Result<Json<Session>> {
    match call.query::<Grant>()?.grant_type {
        GrantType::Password => {
            let Credentials { email, password } = call.json()?;
            builtin::sign_in(&state.accounts, &call, &email, &password).await.map(Json)
        }
        GrantType::RefreshToken => {
            state.accounts.limits.by_network(Limit::ManagementNetwork, &call.network).await?;
            sessions::refresh(&state.accounts, &call.json::<Refresh>()?.refresh_token).await.map(Json)
        }
    }
}

/// Read the session's user
#[utoipa::path(
    get, path = "/auth/v1/user", operation_id = "getUser", tag = "Accounts", security(("session" = [])),
    responses((status = 200, description = "The user.", body = AuthUser)),
)]
async fn get_user(state: State, call: Call) -> Result<Json<AuthUser>> {
    Ok(Json(second_factor::caller(&state.accounts, &call).await?.into()))
}

/// Change the password or the address
///
/// A new password ends the account's other sessions.
#[utoipa::path(
    put, path = "/auth/v1/user", operation_id = "updateUser", tag = "Accounts", security(("session" = [])),
    request_body = Option<UserChanges>,
    responses((status = 200, description = "The user.", body = AuthUser)),
)]
async fn update_user(state: State, user: User, call: Call) -> Result<Json<AuthUser>> {
    let (accounts, token, changes) = (&state.accounts, call.bearer()?, call.json::<UserChanges>()?);
    let current = changes.current_password.as_deref();
    let new_email = match (changes.email.filter(|email| email.trim().to_lowercase() != user.email), changes.password) {
        (Some(_), _) if !accounts.sends_links() => {
            return Err(Code::ValidationFailed.at("email", "it cannot be changed").into());
        }
        // Either could fail after the other was done.
        (Some(_), Some(_)) => {
            return Err(Code::ValidationFailed.at("email", "change it apart from the password").into());
        }
        (Some(email), None) => {
            Some(links::change_address(accounts, &call, &user, &token, current, &email).await?.into())
        }
        (None, Some(password)) => {
            builtin::change_password(accounts, &call.network, &user, &token, current, &password).await?;
            None
        }
        (None, None) => None,
    };
    Ok(Json(AuthUser { new_email, ..user.into() }))
}

/// Sign out
///
/// Ends all of the account's sessions, unless `scope` says otherwise.
#[utoipa::path(
    post, path = "/auth/v1/logout", operation_id = "signOut", tag = "Accounts", security(("session" = [])),
    params(Logout),
    responses((status = 204, description = "Signed out, on every replica.")),
)]
async fn logout(state: State, user: User, call: Call) -> Result<StatusCode> {
    sessions::sign_out(&state.accounts, &user, &call.bearer()?, call.query::<Logout>()?.scope.unwrap_or_default())
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
