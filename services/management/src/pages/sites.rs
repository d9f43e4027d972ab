//! The list of sites, and one site's page.

use askama::Template;
use axum::response::Response;
use notahuman_common::Result;
use notahuman_events::feed::Filter;
use notahuman_organizations::{Access, Editor};
use notahuman_protocol::{Code, Timestamp, id::SiteId, parse_field, parse_list, policy::Effect, usage::UsageOutcome};
use notahuman_registry::{
    SiteStatus,
    sites::{self, NewSite, Site, SiteChanges},
};

use super::{
    Flash, Id, Member, Page, Visit, blocks,
    events::Feed,
    form::Form,
    gate::GateSetUp,
    managed, names, origins, overview,
    policy::{self, Analysis, Review},
    transfer,
    usage::SiteUsage,
    view,
};
use crate::proxies::Proxy;

/// For how many seconds a replaced secret can be kept.
const GRACES: [(i64, &str); 4] =
    [(7200, "in 2 hours"), (86_400, "in a day"), (604_800, "in a week"), (0, "now: it has leaked")];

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
    old_secret_ends: Vec<Timestamp>,
    review: Review,
    feed: Feed,
    usage: SiteUsage,
    gate: GateSetUp,
}

impl Details<'_> {
    fn managed_by(&self) -> Option<&String> {
        self.feed.managed.get(self.site.id.as_str())
    }

    /// The ends of the older secrets that would end sooner, were the present one kept for `grace` seconds.
    fn shortened_by(&self, grace: &i64) -> Vec<&Timestamp> {
        self.old_secret_ends.iter().filter(|end| end.seconds() > Timestamp::now().seconds() + grace).collect()
    }
}

pub async fn list(Member(v, access): Member) -> Page {
    v.render(&List { v: &v, sites: sites::list(&v.state.registry, access.organization).await? })
}

pub async fn create(member: Member<Editor>) -> Page {
    let Member(v, access) = &member;
    let created = async {
        let new = NewSite::parse(v.form.get("name"), &origins::split(v.form.get("origins"))?)?;
        sites::create(&v.state.registry, access, new).await
    };
    match created.await {
        Ok((site, secret)) => Ok(v.go(&format!("/sites/{}", site.id), Flash::SiteSecret(secret))),
        Err(problem) => list(member.refused(problem)).await,
    }
}

pub async fn show(Member(v, access): Member, Id(id): Id<SiteId>) -> Page {
    let site = sites::find(&v.state.registry, access.organization, &id).await?.without_secret_if(access.is_viewer());
    let feed = Feed::latest(&v, access.organization, Filter { site_id: Some(id.into()), ..Filter::default() }).await?;
    let secret = if let Some(Flash::SiteSecret(secret)) = &v.flash { Some(secret.expose()) } else { None };
    let old_secret_ends = sites::old_secret_ends(&v.state.registry, &site).await?;
    let review = Review::of(&v.state, &site.policy).await?;
    let period = v.call.query::<overview::Scope>()?.period;
    let (usage, gate) = (SiteUsage::of(&v, access.organization, &site, period).await?, GateSetUp::of(&v, &site));
    v.render(&Details { v: &v, site, secret, old_secret_ends, review, feed, usage, gate })
}

pub async fn act(member: Member<Editor>, Id(id): Id<SiteId>) -> Page {
    let Member(v, access) = &member;
    match perform(v, access, &id).await {
        Ok(response) => Ok(response),
        Err(problem) => show(member.refused(problem), Id(id)).await,
    }
}

async fn perform(v: &Visit, access: &Access<Editor>, id: &SiteId) -> Result<Response> {
    let registry = &v.state.registry;
    let site = sites::find(registry, access.organization, id).await?;
    match v.form.get("do") {
        "save" => {
            managed::refuse_change(registry, id.as_str()).await?;
            sites::update_with(registry, access, id, |site| edits(&v.form, &site))
                .await
                .map(|_| v.done("The site is saved."))
        }
        "release" => managed::release(v, access, id.as_str()).await,
        "unblock" => blocks::perform(v, access).await,
        "disable" => {
            sites::set_status(registry, access, id, SiteStatus::Disabled).await.map(|_| v.done("The site is disabled."))
        }
        "enable" => {
            sites::set_status(registry, access, id, SiteStatus::Active).await.map(|_| v.done("The site is enabled."))
        }
        "transfer" => transfer::site(v, access, id).await,
        "rotate" => rotate(v, access, &site).await,
        "delete" => sites::delete(registry, access, id)
            .await
            .map(|()| v.go("/sites", Flash::Notice("The site is deleted.".into()))),
        _ => Err(Form::unknown_action()),
    }
}

fn edits(form: &Form, site: &Site) -> Result<SiteChanges> {
    let origins = form.edited("origins", &view::lines(&site.origins))?.map(origins::split).transpose()?;
    Ok(SiteChanges {
        name: form.edited("name", &site.name)?.map(|text| parse_field("name", text)).transpose()?,
        origins: origins.map(|origins| parse_list("origins", &origins)).transpose()?,
        policy: None,
    })
}

async fn rotate(v: &Visit, access: &Access<Editor>, site: &Site) -> Result<Response> {
    // The page said what each choice would shorten, which it knew only of the secrets that it listed.
    let was_listed = |end: &Timestamp| v.form.all("listed_end").any(|listed| listed == end.to_string());
    if !sites::old_secret_ends(&v.state.registry, site).await?.iter().all(was_listed) {
        let why = "Nothing was changed, because the secret was rotated after this page was opened. See which old \
                   secrets still work, and rotate again if you need to.";
        return Err(Code::Conflict.because(why).into());
    }
    let rotation = sites::Rotation { keep_old_for: Some(v.form.parse("keep_old_for")?) };
    let secret = sites::rotate_secret(&v.state.registry, access, &site.id, rotation).await?;
    Ok(v.go(v.here(), Flash::SiteSecret(secret)))
}
