//! The list of webhooks, and one webhook's page with its deliveries.

use askama::Template;
use axum::response::Response;
use notahuman_common::Result;
use notahuman_organizations::{Access, Owner};
use notahuman_webhooks::{
    deliveries::{self, Delivery},
    settings::{self, NewWebhook, Webhook, WebhookChanges},
};
use uuid::Uuid;

use crate::pages::{
    Flash, Id, Member, Page, Visit,
    form::{Form, items},
    view,
};

#[derive(Template)]
#[template(path = "teams/webhooks.html")]
struct List<'a> {
    v: &'a Visit,
    webhooks: Vec<Webhook>,
}

#[derive(Template)]
#[template(path = "teams/webhook.html")]
struct Details<'a> {
    v: &'a Visit,
    webhook: Webhook,
    deliveries: Vec<Delivery>,
}

fn types(text: &str) -> Vec<String> {
    items(text).into_iter().map(str::to_owned).collect()
}

pub async fn list(Member(v, access): Member<Owner>) -> Page {
    v.render(&List { v: &v, webhooks: settings::list(v.state.db(), access.organization).await? })
}

pub async fn create(Member(v, access): Member<Owner>) -> Page {
    let new = NewWebhook { url: v.form.get("url").to_owned(), types: types(v.form.get("types")) };
    match settings::create(v.state.db(), &v.state.receivers, &access, new).await {
        Ok((webhook, secret)) => Ok(v.go(&format!("/team/webhooks/{}", webhook.id), Flash::Secret(secret))),
        Err(problem) => list(Member(v.refused(problem), access)).await,
    }
}

pub async fn show(Member(v, access): Member<Owner>, Id(id): Id<Uuid>) -> Page {
    let webhook = settings::find(v.state.db(), access.organization, id).await?;
    v.render(&Details { v: &v, deliveries: deliveries::list(v.state.db(), &webhook).await?, webhook })
}

pub async fn act(Member(v, access): Member<Owner>, Id(id): Id<Uuid>) -> Page {
    match perform(&v, &access, id).await {
        Ok(response) => Ok(response),
        Err(problem) => show(Member(v.refused(problem), access), Id(id)).await,
    }
}

async fn perform(v: &Visit, access: &Access<Owner>, id: Uuid) -> Result<Response> {
    let (db, form) = (v.state.db(), &v.form);
    match form.get("do") {
        "save" => {
            let webhook = settings::find(db, access.organization, id).await?;
            let url = form.edited("url", &webhook.url)?.map(str::to_owned);
            let changes = WebhookChanges { url, types: form.edited("types", &view::lines(&webhook.types))?.map(types) };
            settings::update(db, &v.state.receivers, access, id, changes).await.map(|_| v.done("The webhook is saved."))
        }
        "test" => deliveries::send_test(db, access, id).await.map(|_| v.done("A test is on its way.")),
        "resend" => deliveries::resend(db, access, id, form.parse("delivery_id")?)
            .await
            .map(|_| v.done("It is on its way again.")),
        "enable" => settings::enable(db, access, id).await.map(|_| v.done("The webhook is switched on.")),
        "disable" => settings::disable(db, access, id).await.map(|_| v.done("The webhook is switched off.")),
        "delete" => {
            settings::delete(db, access, id).await?;
            Ok(v.go("/team/webhooks", Flash::Notice("The webhook is deleted.".into())))
        }
        _ => Err(Form::unknown_action()),
    }
}
