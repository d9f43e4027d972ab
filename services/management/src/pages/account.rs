//! The profile, the password, and signing out.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use notahuman_accounts::{
    User,
    profile::{self, ProfileChanges},
    provider,
    sessions::Scope,
};
use notahuman_common::Result;
use notahuman_protocol::Code;

use super::{Page, SignedIn, Visit, form::Form, view, visit::Account};

#[derive(Template)]
#[template(path = "account.html")]
struct Settings<'a> {
    v: &'a Visit,
    user: &'a User,
    display_name: String,
}

pub async fn show(SignedIn(v, user): SignedIn) -> Page {
    let display_name = profile::read(&v.state.accounts, &user).await?.display_name.unwrap_or_default();
    v.render(&Settings { v: &v, user: &user, display_name })
}

pub async fn act(SignedIn(v, user): SignedIn) -> Page {
    match perform(&v, v.account.as_ref().ok_or(Code::InvalidSession)?).await {
        Ok(response) => Ok(response),
        Err(problem) => show(SignedIn(v.refused(problem), user)).await,
    }
}

async fn perform(v: &Visit, Account { user, access_token, .. }: &Account) -> Result<Response> {
    match v.form.get("do") {
        "profile" => {
            let changes = ProfileChanges { display_name: Some(Some(v.form.parse("display_name")?)) };
            profile::update(&v.state.accounts, user, changes).await?;
            Ok(v.done("Your profile is saved."))
        }
        "password" if v.form.get("password") != v.form.get("again") => {
            Err(Code::ValidationFailed.because("The two passwords differ. Type them again.").into())
        }
        "password" => {
            let (current, new) = (v.form.get("current_password"), v.form.get("password"));
            provider::change_password(&v.state.accounts, &v.call, user, access_token, current, new).await?;
            Ok(v.done("Your password is changed, and your other sessions are signed out."))
        }
        action @ ("leave" | "leave-everywhere") => {
            let scope = if action == "leave" { Scope::Local } else { Scope::Global };
            provider::sign_out(&v.state.accounts, &v.call, user, access_token, scope).await?;
            v.forget();
            Ok(Redirect::to("/signin").into_response())
        }
        _ => Err(Form::unknown_action()),
    }
}
