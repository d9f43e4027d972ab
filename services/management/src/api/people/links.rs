//! The routes of `/auth/v1` for links in mail.

use axum::Json;
use notahuman_accounts::{
    AuthError, AuthUser,
    links::{self, Purpose},
    sessions::Session,
};
use notahuman_common::http::Call;
use notahuman_protocol::{Code, secret::Secret};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::state::{Routes, State};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(recover)).routes(routes!(resend)).routes(routes!(verify))
}

#[derive(Deserialize, ToSchema)]
struct Recovery {
    email: String,
}

#[derive(Deserialize, ToSchema)]
struct Resend {
    /// `signup` or `email_change`.
    #[serde(rename = "type")]
    purpose: Purpose,
    email: String,
}

#[derive(Deserialize, ToSchema)]
struct MailedLink {
    #[serde(rename = "type")]
    purpose: Purpose,
    /// From the link's query.
    token_hash: Secret,
}

#[derive(Serialize, ToSchema)]
struct LinkRequested {}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum LinkUsed {
    Session(Session),
    Moved(AuthUser),
}

/// Send a link to reset the password
#[utoipa::path(
    post, path = "/auth/v1/recover", operation_id = "recover", tag = "Accounts", request_body = Recovery,
    responses((status = 200, description = "The same whether or not the address has an account.", body = LinkRequested)),
)]
async fn recover(state: State, call: Call) -> Result<Json<LinkRequested>, AuthError> {
    links::recover(&state.accounts, &call, &call.json::<Recovery>()?.email, "").await?;
    Ok(Json(LinkRequested {}))
}

/// Send another link to confirm an address
#[utoipa::path(
    post, path = "/auth/v1/resend", operation_id = "resend", tag = "Accounts", request_body = Resend,
    responses((status = 200, description = "The same whether or not a link was waiting.", body = LinkRequested)),
)]
async fn resend(state: State, call: Call) -> Result<Json<LinkRequested>, AuthError> {
    let Resend { purpose, email } = call.json()?;
    if purpose == Purpose::Recovery {
        return Err(Code::ValidationFailed.at("type", "expected signup or email_change").into());
    }
    links::resend(&state.accounts, &call, purpose, &email).await?;
    Ok(Json(LinkRequested {}))
}

/// Use a link from a mail
#[utoipa::path(
    post, path = "/auth/v1/verify", operation_id = "useLink", tag = "Accounts", request_body = MailedLink,
    responses((status = 200, description = "A session, or for `email_change` the user.", body = LinkUsed)),
)]
async fn verify(state: State, call: Call) -> Result<Json<LinkUsed>, AuthError> {
    let (accounts, MailedLink { purpose, token_hash: token }) = (&state.accounts, call.json()?);
    Ok(Json(match purpose {
        Purpose::Signup => LinkUsed::Session(links::confirm_sign_up(accounts, &call, &token, None).await?),
        Purpose::Recovery => LinkUsed::Session(links::reset_password(accounts, &call, &token, None).await?),
        Purpose::EmailChange => LinkUsed::Moved(links::confirm_change(accounts, &call, &token).await?.into()),
    }))
}
