//! The Block and Unblock buttons, which several pages have.

use axum::response::Response;
use notahuman_common::Result;
use notahuman_organizations::{Access, Editor};
use notahuman_protocol::policy::SubjectId;
use notahuman_registry::sites;

use super::{Visit, managed, policy::Analysis};

pub async fn perform(v: &Visit, access: &Access<Editor>) -> Result<Response> {
    let agent: SubjectId = v.form.parse("agent")?;
    let site = sites::find(&v.state.registry, access.organization, &v.form.parse("site")?).await?;
    managed::refuse_change(&v.state.registry, site.id.as_str()).await?;
    let notice = if v.form.get("do") == "unblock" {
        let site = sites::unblock(&v.state.registry, access, &site.id, &agent).await?;
        format!(
            "{agent} is no longer blocked on {}. {}.",
            site.name,
            Analysis::of(&v.state.accounts, &site.policy).headline
        )
    } else {
        sites::block(&v.state.registry, access, &site.id, &agent).await?;
        format!("{agent} is blocked on {}.", site.name)
    };
    Ok(v.done(&notice))
}
