//! Signing up, in and out, the profile and the password.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use notahuman_common::{Result, accounts::User};
use notahuman_protocol::Code;
use serde_json::json;

use super::{
    Flash, Member, Page, Visit,
    form::{Form, input},
    provider::{self, Tokens},
    view,
    visit::Account,
};
use crate::{auth::sessions::Scope, me};

#[derive(Template)]
#[template(path = "entrance.html")]
struct Entrance<'a> {
    v: &'a Visit,
    is_new: bool,
    /// The other of the two pages, with the same way back.
    other: String,
}

#[derive(Template)]
#[template(path = "account.html")]
struct Settings<'a> {
    v: &'a Visit,
    user: &'a User,
    display_name: String,
}

pub async fn entrance(v: Visit) -> Page {
    if v.account.is_some() && v.problem.is_none() {
        return Ok(onward(&v));
    }
    let is_new = v.is_in("/signup");
    let other = view::link(if is_new { "/signin" } else { "/signup" }, [("next", v.form.get("next"))]);
    v.render(&Entrance { v: &v, is_new, other })
}

pub async fn sign_in(v: Visit) -> Page {
    let tokens = provider::sign_in(&v.core, &v.call.network, v.form.get("email"), v.form.get("password")).await;
    enter(v, tokens).await
}

pub async fn sign_up(v: Visit) -> Page {
    let tokens = provider::sign_up(&v.core, &v.call.network, v.form.get("email"), v.form.get("password")).await;
    if let Some(tokens) = tokens.transpose() {
        return enter(v, tokens).await;
    }
    let mut v = v;
    v.flash = Some(Flash::Notice("Confirm your address with the link that was sent to it, and then sign in.".into()));
    entrance(v).await
}

async fn enter(v: Visit, tokens: Result<Tokens>) -> Page {
    let admitted = async {
        let tokens = tokens?;
        // Supabase may know someone whom this deployment does not admit.
        User::calling(&v.core, &v.call, Ok(tokens.access_token.clone())).await.map(|_| v.remember(&tokens))
    };
    match admitted.await {
        Ok(()) => Ok(onward(&v)),
        Err(problem) => entrance(v.refused(problem)).await,
    }
}

fn onward(v: &Visit) -> Response {
    Redirect::to(own_path(v.form.get("next"))).into_response()
}

/// `next` if it is a path on this host, and otherwise the overview. Browsers take `\` for `/`.
fn own_path(next: &str) -> &str {
    let is_plain = next.bytes().all(|c| c.is_ascii_graphic() && c != b'\\');
    if is_plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
}

pub async fn show(Member(v, user): Member) -> Page {
    let display_name = me::profile(&v.core, &user).await?.display_name.unwrap_or_default();
    v.render(&Settings { v: &v, user: &user, display_name })
}

pub async fn act(Member(v, user): Member) -> Page {
    match perform(&v, v.account.as_ref().ok_or(Code::InvalidSession)?).await {
        Ok(response) => Ok(response),
        Err(problem) => show(Member(v.refused(problem), user)).await,
    }
}

async fn perform(v: &Visit, Account { user, access_token, .. }: &Account) -> Result<Response> {
    match v.form.get("do") {
        "profile" => {
            me::update(&v.core, user, input(json!({ "display_name": v.form.get("display_name") }))?).await?;
            Ok(v.done("Your profile is saved."))
        }
        "password" if v.form.get("password") != v.form.get("again") => {
            Err(Code::ValidationFailed.because("The two passwords differ. Type them again.").into())
        }
        "password" => {
            provider::change_password(&v.core, &v.call.network, user, access_token, v.form.get("password")).await?;
            Ok(v.done("Your password is changed, and your other sessions are signed out."))
        }
        action @ ("leave" | "leave-everywhere") => {
            let scope = if action == "leave" { Scope::Local } else { Scope::Global };
            provider::sign_out(&v.core, user, access_token, scope).await?;
            v.forget();
            Ok(Redirect::to("/signin").into_response())
        }
        _ => Err(Form::unknown_action()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn signing_in_never_leads_to_another_host(next in r"(/|\\|\t|\n| |\.|@|:|https:|example\.org){0,6}") {
            let page = url::Url::parse("https://verify.example/signin").unwrap();
            prop_assert_eq!(page.join(super::own_path(&next)).unwrap().origin(), page.origin());
        }
    }
}
