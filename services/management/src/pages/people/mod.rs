//! What people do with their own accounts, beyond signing in with a password.

pub mod company;
mod erasure;
mod links;
mod second_factor;

use askama::Template;
use axum::routing::get;
use notahuman_common::Result;
use notahuman_protocol::Code;

use super::{Page, Visit, view, visit::Account};
use crate::state::Routes;

pub fn routes() -> Routes {
    Routes::new()
        .route("/recover", get(links::show_recovery).post(links::recover))
        .route("/confirm", get(links::show).post(links::redeem))
        .route("/signin/company", get(company::begin))
        .route("/signin/company/callback", get(company::finish))
        .route("/account/erase", get(erasure::show_account).post(erasure::act_on_account))
        .route("/organization/erase", get(erasure::show_organization).post(erasure::act_on_organization))
        .route("/account/second-factor", get(second_factor::show).post(second_factor::act))
}

/// A page that only says how something ended, and where to go from there.
#[derive(Template)]
#[template(path = "people/outcome.html")]
struct Outcome<'a> {
    v: &'a Visit,
    title: &'a str,
    url: &'a str,
    label: &'a str,
}

fn outcome(v: &Visit, title: &str, (label, url): (&str, &str)) -> Page {
    v.render(&Outcome { v, title, url, label })
}

pub fn account(v: &Visit) -> Result<&Account> {
    Ok(v.account.as_ref().ok_or(Code::InvalidSession)?)
}

/// Where to sign in again and come back, unless this session has just signed in.
pub async fn sign_in_again(v: &Visit) -> Result<Option<String>> {
    let is_fresh = v.state.accounts.has_just_signed_in(&account(v)?.access_token).await?;
    Ok((!is_fresh).then(|| view::link("/signin", [("again", "1"), ("next", v.call.uri.path())])))
}
