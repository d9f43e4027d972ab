//! An organisation's API keys.

use askama::Template;
use axum::response::Response;
use notahuman_common::Result;
use notahuman_organizations::{
    Access, Role, SignedInOwner,
    api_keys::{self, ApiKey, NewApiKey},
};
use notahuman_protocol::Timestamp;

use crate::pages::{Flash, Member, Page, Visit, form::Form, view};

/// In days, where 0 is for ever.
const LIFETIMES: [(u16, &str); 4] = [(30, "In 30 days"), (90, "In 90 days"), (365, "In a year"), (0, "Never")];

#[derive(Template)]
#[template(path = "teams/api_keys.html")]
struct Keys<'a> {
    v: &'a Visit,
    keys: Vec<ApiKey>,
}

pub async fn show(Member(v, access): Member<SignedInOwner>) -> Page {
    v.render(&Keys { v: &v, keys: api_keys::list(v.state.db(), access.organization).await? })
}

pub async fn act(Member(v, access): Member<SignedInOwner>) -> Page {
    match perform(&v, &access).await {
        Ok(response) => Ok(response),
        Err(problem) => show(Member(v.refused(problem), access)).await,
    }
}

async fn perform(v: &Visit, access: &Access<SignedInOwner>) -> Result<Response> {
    let (db, form) = (v.state.db(), &v.form);
    match form.get("do") {
        "create" => {
            let days = i64::from(form.parse::<u16>("days")?);
            let expires_at = (days > 0).then(|| Timestamp::from_seconds(Timestamp::now().seconds() + days * 86_400));
            let new = NewApiKey { name: form.parse("name")?, role: form.parse("role")?, expires_at };
            api_keys::create(db, access, new).await.map(|(_, secret)| v.go(v.here(), Flash::Secret(secret)))
        }
        "delete" => {
            api_keys::delete(db, access, form.parse("api_key_id")?).await.map(|()| v.done("The key is deleted."))
        }
        _ => Err(Form::unknown_action()),
    }
}
