//! An organisation's members, invitations and settings.

use askama::Template;
use axum::response::Response;
use notahuman_common::Result;
use notahuman_organizations::{
    Access, Organization, Role, SignedInOwner,
    invitations::{self, Invitation, NewInvitation},
    members,
    organizations::{self, OrganizationChanges},
};
use notahuman_protocol::parse_field;
use serde::Deserialize;

use crate::pages::{Flash, Member, Page, Visit, form::Form, view};

const PER_PAGE: usize = 50;

#[derive(Template)]
#[template(path = "teams/members.html")]
struct Members<'a> {
    v: &'a Visit,
    access: &'a Access,
    organization: Organization,
    /// Those of this page.
    members: Vec<members::Member>,
    total: usize,
    /// The query of the next page.
    next: Option<String>,
    invitations: Vec<Invitation>,
    search: Search,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Search {
    q: String,
    from: usize,
}

impl Members<'_> {
    fn is_me(&self, member: &members::Member) -> bool {
        self.access.user.as_ref().is_some_and(|user| user.id == member.user_id)
    }
}

pub async fn show(Member(v, access): Member) -> Page {
    let (db, search) = (v.state.db(), v.call.query::<Search>()?);
    let (organization, mut members) =
        tokio::try_join!(organizations::read(db, &access), members::list(db, access.organization))?;
    let mut invitations =
        if access.is_owner() { invitations::list(db, access.organization).await? } else { Vec::new() };
    let (total, wanted) = (members.len(), search.q.trim().to_lowercase());
    let has_name = |member: &members::Member| {
        member.display_name.as_ref().is_some_and(|name| name.to_lowercase().contains(&wanted))
    };
    members.retain(|member| member.email.contains(&wanted) || has_name(member));
    invitations.retain(|invitation| invitation.email.contains(&wanted));
    let end = search.from.saturating_add(PER_PAGE);
    let next = (members.len().max(invitations.len()) > end)
        .then(|| view::link("/team", [("q", &*search.q), ("from", &end.to_string())]));
    let members = members.into_iter().skip(search.from).take(PER_PAGE).collect();
    let invitations = invitations.into_iter().skip(search.from).take(PER_PAGE).collect();
    v.render(&Members { v: &v, access: &access, organization, members, total, next, invitations, search })
}

pub async fn act(member: Member<SignedInOwner>) -> Page {
    match perform(&member.0, &member.1).await {
        Ok(response) => Ok(response),
        Err(problem) => show(member.refused(problem)).await,
    }
}

async fn perform(v: &Visit, access: &Access<SignedInOwner>) -> Result<Response> {
    let (db, form) = (v.state.db(), &v.form);
    match form.get("do") {
        "invite" => {
            let new = NewInvitation { email: form.get("email").to_owned(), role: form.parse("role")? };
            Ok(v.go("/team", Flash::Secret(v.state.invite(access, new).await?.url.into())))
        }
        "withdraw" => invitations::delete(db, access, form.parse("invitation_id")?)
            .await
            .map(|()| v.done("The invitation is withdrawn.")),
        "role" => {
            let member = members::set_role(db, access, form.parse("user_id")?, form.parse("new_role")?).await?;
            Ok(v.done(&format!("The role of {} is now {}.", member.email, member.role)))
        }
        "remove" => {
            members::remove(db, access, form.parse("user_id")?).await.map(|()| v.done("The member is removed."))
        }
        "save" => {
            let name = form.edited("name", &organizations::read(db, access).await?.name)?;
            let changes = OrganizationChanges {
                name: name.map(|name| parse_field("name", name)).transpose()?,
                ..Default::default()
            };
            organizations::update(db, &access.require()?, changes).await.map(|_| v.done("The organisation is saved."))
        }
        action @ ("require-factor" | "waive-factor") => {
            let changes =
                OrganizationChanges { requires_second_factor: Some(action == "require-factor"), ..Default::default() };
            organizations::update(db, &access.require()?, changes).await.map(|_| v.done("The organisation is saved."))
        }
        _ => Err(Form::unknown_action()),
    }
}
