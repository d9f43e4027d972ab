//! Who changed what, and the way back to an earlier policy.

use askama::Template;
use axum::response::Response;
use notahuman_audit::{
    Action,
    difference::{self, ChangeTag, Field},
    log::{self, Entry, Filter},
};
use notahuman_common::{Result, http::parse_json};
use notahuman_organizations::{Access, Editor};
use notahuman_protocol::{Code, Object, id::SiteId, policy::Policy};
use notahuman_registry::sites::{self, Site, SiteChanges};
use serde_json::json;
use uuid::Uuid;

use crate::pages::{Flash, Id, Member, Page, Visit, export, form::digest, managed, view};

#[derive(Template)]
#[template(path = "teams/audit.html")]
struct Log<'a> {
    v: &'a Visit,
    page: log::Page,
}

impl Log<'_> {
    /// This page with one more filter, or a cursor.
    fn link(&self, name: &str, value: &str) -> String {
        let kept = ["action", "target", "actor", "since", "until"].into_iter().filter(|kept| *kept != name);
        view::link("/audit", kept.map(|kept| (kept, self.v.form.get(kept))).chain([(name, value)]))
    }
}

#[derive(Template)]
#[template(path = "teams/audit_entry.html")]
struct Details<'a> {
    v: &'a Visit,
    entry: Entry,
    fields: Vec<Field>,
    way_back: Option<WayBack>,
}

/// The policy from before an entry, if its site is still here and has another now.
struct WayBack {
    /// Of the policy in force, so that a newer change is not undone unseen.
    digest: String,
    /// Whether that is no longer the one that the entry made.
    undoes_more: bool,
}

fn digest_of(policy: &Policy) -> String {
    digest(&json!(policy).to_string())
}

pub async fn show(Member(v, access): Member) -> Page {
    v.render(&Log { v: &v, page: access.audit_log().list(v.state.db(), &v.call.query()?).await? })
}

pub async fn show_entry(Member(v, access): Member, Id(id): Id<Uuid>) -> Page {
    let entry = access.audit_log().find(v.state.db(), id).await?.ok_or(Code::NotFound)?;
    let site = match earlier_policy(&entry) {
        Ok((id, earlier)) => {
            sites::find(&v.state.registry, access.organization, &id).await.ok().filter(|site| site.policy != earlier)
        }
        Err(_) => None,
    };
    let undoes_more = |site: &Site| entry.after.as_ref().is_none_or(|after| after["policy"] != json!(site.policy));
    let way_back = site.map(|site| WayBack { digest: digest_of(&site.policy), undoes_more: undoes_more(&site) });
    v.render(&Details { v: &v, fields: difference::fields(&entry), entry, way_back })
}

fn earlier_policy(entry: &Entry) -> Result<(SiteId, Policy)> {
    let policy = entry.before.as_ref().and_then(|before| before.get("policy")).ok_or(Code::NotFound)?;
    Ok((entry.target.parse().map_err(|_| Code::NotFound)?, parse_json(policy.to_string().as_bytes())?))
}

pub async fn restore(member: Member<Editor>, Id(id): Id<Uuid>) -> Page {
    match go_back(&member.0, &member.1, id).await {
        Ok(response) => Ok(response),
        Err(problem) => show_entry(member.refused(problem), Id(id)).await,
    }
}

async fn go_back(v: &Visit, access: &Access<Editor>, id: Uuid) -> Result<Response> {
    let registry = &v.state.registry;
    let (site, policy) = earlier_policy(&access.audit_log().find(v.state.db(), id).await?.ok_or(Code::NotFound)?)?;
    sites::find(registry, access.organization, &site).await?;
    managed::refuse_change(registry, site.as_str()).await?;
    let restored = sites::update_with(registry, access, &site, |now| {
        if digest_of(&now.policy) != v.form.get("based_on") {
            return Err(Code::Conflict
                .because("The policy was changed after this page was opened, so nothing was done.")
                .into());
        }
        Ok(SiteChanges { policy: Some(Object(policy)), ..SiteChanges::default() })
    });
    restored
        .await
        .map(|_| v.go(&format!("/sites/{site}"), Flash::Notice("The earlier policy is in force again.".into())))
}

pub async fn csv(Member(v, access): Member) -> Page {
    const COLUMNS: &[&str] = &[
        "created_at",
        "id",
        "actor/type",
        "actor/id",
        "actor/name",
        "action",
        "target",
        "target_name",
        "before",
        "after",
    ];
    let (db, reader, filter) = (v.state.db().clone(), access.audit_log(), v.call.query::<Filter>()?);
    let read = move |cursor| {
        // Fewer than a page of events, as an entry can hold two policies.
        let (db, filter) = (db.clone(), Filter { cursor, limit: Some(50), ..filter.clone() });
        async move { reader.list(&db, &filter).await.map(|page| (page.entries, page.next_cursor)) }
    };
    export::download("audit", COLUMNS, read).await
}
