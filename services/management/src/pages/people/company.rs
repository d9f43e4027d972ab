//! The way to the company's provider, and back.

use axum::{
    http::header,
    response::{IntoResponse, Redirect},
};
use notahuman_accounts::{
    company,
    oidc::Attempt,
    provider::{self, REFUSED},
};
use notahuman_common::Result;
use notahuman_organizations::invitations::Offer;
use notahuman_protocol::secret::Secret;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{account, outcome};
use crate::pages::{Flash, Page, Visit, entrance, onward::Onward};

const COOKIE: &str = "company";
const COOKIE_SECONDS: i32 = 900;
/// A browser drops a cookie of over 4 kB, and encoding may treble this.
const MAX_NEXT: usize = 1000;

/// What the browser keeps while it is away.
#[derive(Serialize, Deserialize)]
struct Away {
    secret: Secret,
    next: String,
    /// The account that is being connected. With none, this is a sign-in.
    connects: Option<Uuid>,
}

async fn leave(v: &Visit, connects: Option<Uuid>) -> Result<String> {
    let asks_again = connects.is_some() || entrance::is_again(v);
    let (Attempt(secret), url) = company::begin(&v.state.accounts, &v.call, asks_again).await?;
    let next = Some(Onward::of(v).next).filter(|next| next.len() <= MAX_NEXT).unwrap_or_default();
    v.cookies.set(COOKIE, &serde_json::json!(Away { secret, next, connects }).to_string(), COOKIE_SECONDS);
    Ok(url.into())
}

pub async fn begin(v: Visit) -> Page {
    Ok(Redirect::to(&leave(&v, None).await?).into_response())
}

/// It follows a form, whose redirect to another origin the page's CSP would stop.
pub async fn begin_connecting(v: &Visit) -> Result<Page> {
    v.state.accounts.check_just_signed_in(&account(v)?.access_token).await?;
    let url = leave(v, Some(account(v)?.user.id)).await?;
    let page = outcome(v, "On to your company", ("Continue", &url));
    Ok(page.map(|page| ([(header::REFRESH, format!("0; url={url}"))], page).into_response()))
}

pub async fn finish(v: Visit) -> Page {
    let away = v.cookies.get(COOKIE).and_then(|json| serde_json::from_str::<Away>(&json).ok());
    let Some(away) = away.filter(|away| Attempt(away.secret.clone()).has_state(v.form.get("state"))) else {
        let why = "That sign-in took too long, or was begun in another browser or tab. Sign in again.";
        return entrance::enter(v, Err(REFUSED.because(why).into())).await;
    };
    v.cookies.clear(COOKIE);
    let (attempt, onward) = (Attempt(away.secret), Onward::to(&away.next));
    let Some(expected) = away.connects else {
        let tokens = sign_in(&v, &attempt, &onward).await;
        return entrance::enter_to(v, tokens, &onward).await;
    };
    match connect(&v, &attempt, expected).await {
        Ok(()) => Ok(v.go("/account", Flash::Notice("Company sign-in is connected.".into()))),
        Err(problem) => outcome(&v.refused(problem), "Nothing was connected", ("Back to your account", "/account")),
    }
}

fn code(v: &Visit) -> Result<&str> {
    // The provider's own words are not shown, as anyone can put some in a link.
    match v.form.get("error") {
        "" => Ok(v.form.get("code")),
        "access_denied" => Err(REFUSED.because("Your company did not let you in.").into()),
        _ => Err(REFUSED
            .because("Your company's provider refused. Give the operator the `error` in this page's address.")
            .into()),
    }
}

async fn sign_in(v: &Visit, attempt: &Attempt, onward: &Onward) -> Result<provider::Tokens> {
    let offer = entrance::offer(v, onward).await?;
    let invited = offer.as_ref().and_then(Offer::newcomer);
    provider::tokens_of(Ok(company::sign_in(&v.state.accounts, &v.call, attempt, code(v)?, invited).await?))
}

async fn connect(v: &Visit, attempt: &Attempt, expected: Uuid) -> Result<()> {
    let account = account(v)?;
    if account.user.id != expected {
        return Err(REFUSED.because("Another account is signed in now.").into());
    }
    company::connect(&v.state.accounts, &v.call, attempt, code(v)?, &account.user, &account.access_token).await
}
