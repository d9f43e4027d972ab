//! The organisations that an account is in: choosing one, and making one.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use notahuman_accounts::User;
use notahuman_common::Result;
use notahuman_organizations::{
    members,
    organizations::{self, NewOrganization},
};

use crate::pages::{Flash, Page, SignedIn, Visit, form::Form, place::Place, view};

#[derive(Template)]
#[template(path = "teams/organizations.html")]
struct List<'a> {
    v: &'a Visit,
}

pub async fn show(SignedIn(v, _): SignedIn) -> Page {
    v.render(&List { v: &v })
}

pub async fn act(SignedIn(v, user): SignedIn) -> Page {
    match perform(&v, &user).await {
        Ok(response) => Ok(response),
        Err(problem) => show(SignedIn(v.refused(problem), user)).await,
    }
}

async fn perform(v: &Visit, user: &User) -> Result<Response> {
    match v.form.get("do") {
        "open" => {
            Place::remember(&v.cookies, user, v.form.parse("organization_id")?);
            Ok(Redirect::to("/").into_response())
        }
        "create" => {
            let new = NewOrganization { name: v.form.parse("name")? };
            Place::remember(&v.cookies, user, organizations::create(&v.state.accounts, user, new).await?.id);
            Ok(v.go("/team", Flash::Notice("The organisation is made. Invite its members here.".into())))
        }
        "quit" => {
            members::leave(v.state.db(), v.form.parse("organization_id")?, user).await?;
            Place::remember(&v.cookies, user, user.id);
            Ok(v.done("You have left the organisation."))
        }
        _ => Err(Form::unknown_action()),
    }
}
