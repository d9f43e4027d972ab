//! The profile, the ways of signing in, and the sessions.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use notahuman_accounts::{
    User,
    company::identities,
    links,
    profile::{self, ProfileChanges},
    provider,
    sessions::{
        Scope,
        list::{self, ListedSession},
    },
    users::{self, Details},
};
use notahuman_common::Result;
use notahuman_protocol::Code;

use super::{Page, SignedIn, Visit, form::Form, people, view, visit::Account};

#[derive(Template)]
#[template(path = "account.html")]
struct Settings<'a> {
    v: &'a Visit,
    user: &'a User,
    details: Details,
    /// Empty with Supabase, which keeps them.
    sessions: Vec<ListedSession>,
    sign_in_again: Option<String>,
}

impl Settings<'_> {
    fn is_connected(&self) -> bool {
        let company = self.v.state.accounts.company.as_ref();
        company.is_some_and(|company| self.details.company_subjects.contains_key(company.client.issuer.as_str()))
    }
}

pub async fn show(SignedIn(v, user): SignedIn) -> Page {
    let details = users::details(v.state.db(), user.id).await?;
    let sessions = list::list(&v.state.accounts, &user, &people::account(&v)?.access_token).await?;
    v.render(&Settings { v: &v, user: &user, details, sessions, sign_in_again: people::sign_in_again(&v).await? })
}

pub async fn act(SignedIn(v, user): SignedIn) -> Page {
    let done = match v.form.get("do") {
        "connect" => people::company::begin_connecting(&v).await,
        _ => perform(&v, people::account(&v)?).await.map(Ok),
    };
    match done {
        Ok(page) => page,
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
        "address" => {
            let (current, email) = (Some(v.form.get("current_password")), v.form.get("email"));
            let asked = links::change_address(&v.state.accounts, &v.call, user, access_token, current, email).await;
            let email = asked.map_err(provider::refusal)?;
            Ok(v.done(&format!("Your address changes once you open the link that we are sending to {email}.")))
        }
        "disconnect" => {
            identities::disconnect(&v.state.accounts, user).await?;
            Ok(v.done("Company sign-in is disconnected."))
        }
        "end" => {
            list::end(&v.state.accounts, user, v.form.parse("session")?).await?;
            Ok(v.done("That session is signed out."))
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
