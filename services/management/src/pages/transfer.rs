//! The Transfer button of a site's and an agent's page.

use axum::response::Response;
use notahuman_common::Result;
use notahuman_organizations::{Access, Editor, SignedInOwner, organizations};
use notahuman_protocol::id::{AgentId, SiteId};
use notahuman_registry::transfers;
use uuid::Uuid;

use super::{Flash, Visit};

pub async fn site(v: &Visit, access: &Access<Editor>, id: &SiteId) -> Result<Response> {
    let (access, to) = check(v, access).await?;
    transfers::site(&v.state.registry, &access, id, to).await?;
    let notice = "The site is transferred. Its secrets still work for whoever knows them: rotate them if that matters.";
    Ok(v.go(v.here(), Flash::Notice(notice.into())))
}

pub async fn agent(v: &Visit, access: &Access<Editor>, id: &AgentId) -> Result<Response> {
    let (access, to) = check(v, access).await?;
    let kept = match transfers::agent(&v.state.registry, &access, id, to).await?.keys.len() {
        0 => String::new(),
        _ => " The keys below still work for whoever holds them.".to_owned(),
    };
    Ok(v.go(
        v.here(),
        Flash::Notice(format!("The agent is transferred, without its domain, trusts and register commands.{kept}")),
    ))
}

async fn check(v: &Visit, access: &Access<Editor>) -> Result<(Access<SignedInOwner>, Uuid)> {
    let (access, to) = (access.require()?, v.form.parse("organization_id")?);
    organizations::check_destination(v.state.db(), &access, to).await.map(|()| (access, to))
}
