//! Asking for a link to reset a password, and the page that every link in mail leads to.

use askama::Template;
use notahuman_accounts::{
    AuthError,
    links::{self, Link, Purpose},
    provider,
};
use notahuman_protocol::secret::Secret;

use super::outcome;
use crate::pages::{Flash, Page, Visit, entrance, onward::Onward, view};

#[derive(Template)]
#[template(path = "people/recover.html")]
struct Recovery<'a> {
    v: &'a Visit,
    onward: Onward,
}

#[derive(Template)]
#[template(path = "people/confirm.html")]
struct Confirmation<'a> {
    v: &'a Visit,
    link: Link,
    onward: Onward,
}

pub async fn show_recovery(v: Visit) -> Page {
    v.render(&Recovery { v: &v, onward: Onward::of(&v) })
}

pub async fn recover(mut v: Visit) -> Page {
    match links::recover(&v.state.accounts, &v.call, v.form.get("email"), &Onward::of(&v).next).await {
        Ok(email) => {
            v.flash = Some(Flash::Notice(format!("If {email} has an account with a password, a link is on its way.")))
        }
        Err(problem) => v.problem = Some(provider::refusal(problem)),
    }
    show_recovery(v).await
}

fn token(v: &Visit) -> Secret {
    v.form.get("token_hash").to_owned().into()
}

/// Changes nothing, as mail scanners open links.
pub async fn show(v: Visit) -> Page {
    match links::read(&v.state.accounts, &v.call, &token(&v)).await {
        Ok(link) => v.render(&Confirmation { v: &v, link, onward: Onward::of(&v) }),
        Err(AuthError::Other(error)) => Err(error.into()),
        Err(gone) => outcome(&v.refused(provider::refusal(gone)), "That link does not work", ("Sign in", "/signin")),
    }
}

pub async fn redeem(mut v: Visit) -> Page {
    let (accounts, token, password) = (&v.state.accounts, token(&v), Some(v.form.get("password")));
    let session = match links::read(accounts, &v.call, &token).await.map(|link| link.purpose) {
        Ok(Purpose::Signup) => links::confirm_sign_up(accounts, &v.call, &token, password).await,
        Ok(Purpose::Recovery) => links::reset_password(accounts, &v.call, &token, password).await,
        Ok(Purpose::EmailChange) => match links::confirm_change(accounts, &v.call, &token).await {
            Ok(user) => {
                v.flash = Some(Flash::Notice(format!("From now on, sign in as {}.", user.email)));
                return outcome(&v, "Your address is changed", ("Go to your account", "/account"));
            }
            Err(problem) => Err(problem),
        },
        Err(problem) => Err(problem),
    };
    match provider::tokens_of(session) {
        Ok(tokens) => entrance::enter(v, Ok(tokens)).await,
        Err(problem) => show(v.refused(problem)).await,
    }
}
