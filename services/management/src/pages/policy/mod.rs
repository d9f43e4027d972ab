//! The policy editor. Adding, moving and removing rules changes only the form, until it is saved.

mod analysis;
mod draft;
mod impact;
mod review;

use std::time::Duration;

pub use analysis::Analysis;
use askama::Template;
use axum::response::Response;
use draft::Draft;
use impact::Impact;
use notahuman_common::Result;
use notahuman_organizations::{Access, Editor};
use notahuman_protocol::{Code, Object, id::SiteId, policy::Effect, quota::Per, verification::Method};
use notahuman_registry::sites::{self, Site, SiteChanges};
use tokio::time::timeout;

use super::{Flash, Id, Member, Page, Visit, managed, view};

pub use review::Review;

/// Leaves the rest of a request's time for saving.
const PREVIEW_WITHIN: Duration = Duration::from_millis(1500);

/// The methods that a policy applies to: a simulated proof is outside it.
const METHODS: [(Method, &str); 4] = [
    (Method::Ed25519Challenge, "Registered key"),
    (Method::WebBotAuth, "Web Bot Auth"),
    (Method::WebBotAuthVisit, "Hosted visit"),
    (Method::OauthAssertion, "OAuth"),
];

pub fn method_name(method: &Method) -> &'static str {
    METHODS.iter().find(|(listed, _)| listed == method).map_or(method.as_str(), |(_, name)| name)
}

#[derive(Template)]
#[template(path = "policy.html")]
struct PolicyEditor<'a> {
    v: &'a Visit,
    site: Site,
    managed_by: Option<String>,
    draft: Draft,
    /// Of the draft, if that is a policy.
    review: Option<Review>,
    /// Of a draft that differs from what is saved.
    preview: Option<Impact>,
}

pub async fn show(Member(v, access): Member<Editor>, Id(id): Id<SiteId>) -> Page {
    let site = sites::find(&v.state.registry, access.organization, &id).await?;
    edit(&v, Draft::stored(&site.policy), site, None).await
}

pub async fn act(Member(mut v, access): Member<Editor>, Id(id): Id<SiteId>) -> Page {
    let site = sites::find(&v.state.registry, access.organization, &id).await?;
    let mut draft = Draft::typed(&v.form);
    draft.rearrange(v.form.get("do"));
    let preview = match draft.policy() {
        // The preview is advice, and must not stand in the way of a change that keeps an agent out.
        Ok(policy) if policy != site.policy => {
            timeout(PREVIEW_WITHIN, Impact::of(&v, access.organization, &site, &policy)).await.ok().and_then(Result::ok)
        }
        _ => None,
    };
    let needs_a_look =
        draft.is_based_on(&site.policy) && preview.as_ref().is_some_and(|impact| impact.needs_a_look(&v));
    match v.form.get("do") {
        "save" if !needs_a_look => match save(&v, &access, &id, &draft).await {
            Ok(response) => return Ok(response),
            Err(problem) => v = v.refused(problem),
        },
        "check" => {
            if let Err(problem) = draft.policy() {
                v = v.refused(problem);
            }
        }
        _ => {}
    }
    edit(&v, draft, site, preview).await
}

async fn edit(v: &Visit, draft: Draft, site: Site, preview: Option<Impact>) -> Page {
    let managed_by = notahuman_registry::managed::resource(&v.state.registry, site.id.as_str()).await?;
    let review = match draft.policy() {
        Ok(policy) => Some(Review::of(&v.state, &policy).await?),
        Err(_) => None,
    };
    v.render(&PolicyEditor { v, site, managed_by, draft, review, preview })
}

async fn save(v: &Visit, access: &Access<Editor>, id: &SiteId, draft: &Draft) -> Result<Response> {
    managed::refuse_change(&v.state.registry, id.as_str()).await?;
    let site = sites::update_with(&v.state.registry, access, id, |site| {
        // Otherwise an editor left open would silently unblock an agent that was blocked since.
        if !draft.is_based_on(&site.policy) {
            let why = "The policy was changed elsewhere while you were editing. Discard your changes to see it.";
            return Err(Code::Conflict.because(why).into());
        }
        let policy = draft.policy()?;
        if !sites::fits_a_request(&policy) && sites::fits_a_request(&site.policy) {
            let why = "The policy would be too large to edit again. Remove some rules or ids.";
            return Err(Code::ValidationFailed.because(why).into());
        }
        Ok(SiteChanges { policy: Some(Object(policy)), ..SiteChanges::default() })
    });
    let policy = site.await?.policy;
    let notice = format!("The policy is saved, and in force. {}.", Analysis::of(&v.state.accounts, &policy).headline);
    Ok(v.go(&format!("/sites/{id}"), Flash::Notice(notice)))
}
