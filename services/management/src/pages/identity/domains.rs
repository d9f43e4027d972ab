//! The organisation's domains, and the records that prove them.

use askama::Template;
use axum::response::Response;
use notahuman_common::Result;
use notahuman_organizations::{Access, Owner};
use notahuman_protocol::domain::Domain;
use notahuman_registry::{
    DomainStatus,
    agents::{self, Agent},
    domains::{self, DomainClaim},
};

use crate::pages::{Member, Page, Visit, form::Form, view};

#[derive(Template)]
#[template(path = "domains.html")]
struct List<'a> {
    v: &'a Visit,
    claims: Vec<DomainClaim>,
    agents: Vec<Agent>,
    is_owner: bool,
}

impl List<'_> {
    fn agents_of(&self, claim: &DomainClaim) -> Vec<&Agent> {
        self.agents.iter().filter(|agent| agent.domain.as_ref() == Some(&claim.domain)).collect()
    }
}

pub async fn show(Member(v, access): Member) -> Page {
    let claims = domains::list(&v.state.registry, access.organization).await?;
    let agents = agents::list(&v.state.registry, access.organization).await?;
    v.render(&List { v: &v, claims, agents, is_owner: access.is_owner() })
}

pub async fn act(member: Member<Owner>) -> Page {
    let Member(v, access) = &member;
    match perform(v, access).await {
        Ok(response) => Ok(response),
        Err(problem) => show(member.refused(problem)).await,
    }
}

async fn perform(v: &Visit, access: &Access<Owner>) -> Result<Response> {
    let (state, domain) = (&v.state, v.form.parse::<Domain>("domain")?);
    let notice = match v.form.get("do") {
        "add" => match domains::add(&state.registry, access, &domain).await?.status {
            DomainStatus::Proven => "is proven already.",
            _ => "is added. Publish its record, and then check it.",
        },
        "check" => {
            state.lookups.prove_domain(&state.registry, &state.accounts.limits, access, &domain).await?;
            "is proven. Leave its record in place."
        }
        "delete" => domains::delete(&state.registry, access, &domain).await.map(|()| "is deleted.")?,
        _ => return Err(Form::unknown_action()),
    };
    Ok(v.done(&format!("{domain} {notice}")))
}
