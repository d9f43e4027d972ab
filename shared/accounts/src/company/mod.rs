//! Company sign-in. An account is tied to the provider's issuer and subject, and never to an address.

pub mod identities;

use notahuman_audit::{Action, Author, Change};
use notahuman_common::{Result, http::Call, limits::Limit, stores::postgres};
use notahuman_protocol::{
    Code,
    secret::Secret,
    text::{Email, Label, non_empty},
};
use serde_json::json;
use sqlx::PgConnection;
use tracing::instrument;
use url::{Host, Url};

use crate::{
    Accounts, AuthError, User,
    oidc::{Attempt, Claims, Company},
    provider::{REFUSED, refusal},
    sessions::{self, Method, Session},
    sign_ins,
    users::{self, CameBy, NewUser},
};

/// An item of `OIDC_DOMAINS`.
pub fn parse_domain(text: &str) -> Result<Host, &'static str> {
    const EXPECTED: &str = "expected domains such as example.com, each subdomain listed by itself";
    let domain = text.trim().trim_start_matches('@').trim_end_matches('.');
    users::new_address(&format!("name@{domain}")).ok().and_then(|_| Host::parse(domain).ok()).ok_or(EXPECTED)
}

impl Accounts {
    fn company(&self) -> Result<&Company> {
        Ok(self.company.as_ref().ok_or(Code::NotFound.because("There is no company sign-in here."))?)
    }
}

/// A new attempt, and where it sends the browser. With `asks_again`, the provider's own session is not enough.
pub async fn begin(accounts: &Accounts, call: &Call, asks_again: bool) -> Result<(Attempt, Url)> {
    // Not `auth.network`, which an office behind one address would use up twice as fast.
    accounts.limits.by_network(Limit::ManagementNetwork, &call.network).await?;
    let attempt = Attempt(Secret::random(""));
    let url = accounts.company()?.client.authorization_url(call, &attempt, asks_again).await?;
    Ok((attempt, url))
}

async fn redeem(accounts: &Accounts, call: &Call, attempt: &Attempt, code: &str) -> Result<Claims> {
    accounts.limits.by_network(Limit::AuthNetwork, &call.network).await?;
    accounts.company()?.client.redeem(call, attempt, code).await
}

/// `invited` is an address that may have a new account although sign-up is closed.
#[instrument(name = "company.sign_in", skip_all)]
pub async fn sign_in(
    accounts: &Accounts,
    call: &Call,
    attempt: &Attempt,
    code: &str,
    invited: Option<&str>,
) -> Result<Session> {
    let (company, claims) = (accounts.company()?, redeem(accounts, call, attempt, code).await?);
    let email = claims.email.as_ref().filter(|_| claims.is_verified()).and_then(|email| email.parse::<Email>().ok());
    let mut transaction = postgres::begin(&accounts.db).await?;
    let (user, change) = match users::identities::holder(&mut transaction, &company.client.issuer, &claims.sub).await? {
        Some(account) => {
            let user = users::lock(&mut transaction, account).await?.ok_or_else(|| refusal(AuthError::DISABLED))?;
            follow_address(&mut transaction, user, email).await?
        }
        None => {
            let refused =
                |why| REFUSED.because(format!("{why} The operator can add you, by your subject `{}`.", claims.sub));
            let email = email.ok_or_else(|| refused("Your company has not verified an address of yours."))?;
            let domain = email.as_str().split_once('@').and_then(|(_, domain)| Host::parse(domain).ok());
            if !domain.is_some_and(|domain| company.domains.contains(&domain))
                && !accounts.admits(email.as_str(), invited)
            {
                return Err(refused("Sign-up is closed to your address.").into());
            }
            let display_name = non_empty(claims.name.as_ref().and_then(|name| name.parse::<Label>().ok()));
            let came_by = if invited == Some(email.as_str()) { CameBy::Invitation } else { CameBy::Company };
            let new = NewUser { display_name, is_confirmed: true, ..NewUser::new(email.as_str(), came_by) };
            let user = users::insert(&mut transaction, new).await?;
            users::identities::insert(&mut transaction, &company.client.issuer, &claims.sub, user.id).await?;
            let change = sign_ins::change(Action::AccountCreated, user.id, &call.network);
            (user, Some(change))
        }
    };
    sessions::open(transaction, call, user, Method::Company, change).await
}

/// An account with a password keeps its own address, with which it signs in.
async fn follow_address(db: &mut PgConnection, user: User, email: Option<Email>) -> Result<(User, Option<Change>)> {
    let Some(email) = email.filter(|email| email.as_str() != user.email) else { return Ok((user, None)) };
    let update = sqlx::query(
        "update users set email = $2, email_confirmed_at = now(), approved = false where id = $1 and password_hash is null",
    );
    if update.bind(user.id).bind(&email).execute(db).await?.rows_affected() == 0 {
        return Ok((user, None));
    }
    let change = Change::new(Action::AccountEmailChanged, user.id);
    let change = change.before(json!({ "email": user.email })).after(json!({ "email": email }));
    Ok((User::new(user.id, email), Some(change)))
}

/// Ties the signed-in account to whoever the provider answers for.
pub async fn connect(
    accounts: &Accounts,
    call: &Call,
    attempt: &Attempt,
    code: &str,
    user: &User,
    access_token: &Secret,
) -> Result<()> {
    accounts.check_just_signed_in(access_token).await?;
    let claims = redeem(accounts, call, attempt, code).await?;
    identities::connect(accounts, &Author::account(user.id), user, &claims.sub).await
}
