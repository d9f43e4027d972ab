//! Setting up a second factor, and turning it off.

use askama::Template;
use notahuman_accounts::{
    User, provider,
    second_factor::{self, AppSetup},
};
use notahuman_common::Result;
use notahuman_protocol::Code;

use super::{account, sign_in_again};
use crate::pages::{Flash, Page, SignedIn, Visit, form::Form, view};

#[derive(Template)]
#[template(path = "people/second_factor.html")]
struct SecondFactor<'a> {
    v: &'a Visit,
    user: &'a User,
    setup: Option<AppSetup>,
    codes_left: i32,
    sign_in_again: Option<String>,
}

/// An inline image cannot have an XML declaration.
fn inline(svg: &str) -> &str {
    svg.find("<svg").map_or("", |start| &svg[start..])
}

fn check_builtin(v: &Visit) -> Result<()> {
    let elsewhere = Code::Conflict.because("Second factors are set up at Supabase.");
    if v.state.accounts.supabase.is_some() { Err(elsewhere.into()) } else { Ok(()) }
}

pub async fn show(SignedIn(v, user): SignedIn) -> Page {
    check_builtin(&v)?;
    let accounts = &v.state.accounts;
    let setup = match second_factor::begun(accounts, &user, &account(&v)?.access_token).await {
        Err(error) if error.code() == Code::Conflict => None,
        begun => Some(begun?),
    };
    let codes_left = second_factor::recovery_codes_left(accounts, &user).await?;
    v.render(&SecondFactor { v: &v, user: &user, setup, codes_left, sign_in_again: sign_in_again(&v).await? })
}

pub async fn act(SignedIn(v, user): SignedIn) -> Page {
    check_builtin(&v)?;
    match perform(&v, &user).await {
        Ok(flash) => Ok(v.go(v.here(), flash)),
        Err(problem) => show(SignedIn(v.refused(problem), user)).await,
    }
}

async fn perform(v: &Visit, user: &User) -> Result<Flash> {
    let (accounts, token) = (&v.state.accounts, &account(v)?.access_token);
    let codes = match v.form.get("do") {
        "begin" => {
            second_factor::begin(accounts, user, token).await?;
            return Ok(Flash::Notice("It is not on until you have entered a code.".into()));
        }
        "remove" => {
            second_factor::remove(accounts, user, token).await?;
            return Ok(Flash::Notice("Your second factor is off.".into()));
        }
        "finish" => {
            let finished = second_factor::finish(accounts, &v.call, user, token, v.form.get("code")).await;
            let (session, codes) = finished.map_err(provider::refusal)?;
            v.remember(&provider::tokens_of(Ok(session))?);
            codes
        }
        "replace" => second_factor::replace_recovery_codes(accounts, user, token).await?,
        _ => return Err(Form::unknown_action()),
    };
    Ok(Flash::Secret(codes.join("\n").into()))
}
