//! The list of sites, and one site's page.

use askama::Template;
use axum::response::Response;
use notahuman_common::{Result, accounts::User, feed::Filter, registry::SiteStatus};
use notahuman_protocol::{id::SiteId, policy::Effect};
use serde_json::{Value, json};

use super::{
    Flash, Id, Member, Page, Visit,
    events::Feed,
    form::{Form, input, items},
    view,
};
use crate::sites::{self, Site};

#[derive(Template)]
#[template(path = "sites.html")]
struct List<'a> {
    v: &'a Visit,
    sites: Vec<Site>,
}

#[derive(Template)]
#[template(path = "site.html")]
struct Details<'a> {
    v: &'a Visit,
    site: Site,
    /// Known only on the page that follows its making.
    secret: Option<&'a str>,
    feed: Feed,
}

pub async fn list(Member(v, user): Member) -> Page {
    v.render(&List { v: &v, sites: sites::list(&v.core, &user).await? })
}

pub async fn create(Member(v, user): Member) -> Page {
    match async { sites::create(&v.core, &user, input(fields(&v.form))?).await }.await {
        Ok((site, secret)) => Ok(v.go(&format!("/sites/{}", site.id), Flash::SiteSecret(secret))),
        Err(problem) => list(Member(v.refused(problem), user)).await,
    }
}

pub async fn show(Member(v, user): Member, Id(id): Id<SiteId>) -> Page {
    let site = sites::find(&v.core.db, &user, &id).await?;
    let feed = Feed::latest(&v, &user, Filter { site_id: Some(id.into()), ..Filter::default() }).await?;
    let secret = if let Some(Flash::SiteSecret(secret)) = &v.flash { Some(secret.expose()) } else { None };
    v.render(&Details { v: &v, site, secret, feed })
}

pub async fn act(Member(v, user): Member, Id(id): Id<SiteId>) -> Page {
    match perform(&v, &user, &id).await {
        Ok(response) => Ok(response),
        Err(problem) => show(Member(v.refused(problem), user), Id(id)).await,
    }
}

async fn perform(v: &Visit, user: &User, id: &SiteId) -> Result<Response> {
    let core = &v.core;
    match v.form.get("do") {
        "save" => sites::update(core, user, id, input(fields(&v.form))?).await.map(|_| v.done("The site is saved.")),
        "disable" => {
            sites::set_status(core, user, id, SiteStatus::Disabled).await.map(|_| v.done("The site is disabled."))
        }
        "enable" => sites::set_status(core, user, id, SiteStatus::Active).await.map(|_| v.done("The site is enabled.")),
        "rotate" => {
            let rotation = sites::Rotation { keep_old_for: Some(v.form.parse("keep_old_for")?) };
            sites::rotate_secret(core, user, id, rotation).await.map(|secret| v.go(v.here(), Flash::SiteSecret(secret)))
        }
        "delete" => {
            sites::delete(core, user, id).await.map(|()| v.go("/sites", Flash::Notice("The site is deleted.".into())))
        }
        _ => Err(Form::unknown_action()),
    }
}

fn fields(form: &Form) -> Value {
    json!({ "name": form.get("name"), "origins": items(form.get("origins")) })
}
