//! Agents as a site's owner sees them: by name, with their proofs on each site.

use std::collections::HashMap;

use askama::Template;
use notahuman_organizations::Editor;
use notahuman_protocol::{Code, policy::SubjectId};
use notahuman_registry::{
    managed,
    sites::{self, Site},
};

use super::{Member, Page, Visit, blocks, names::named, view};

#[derive(Template)]
#[template(path = "visitor.html")]
struct Details<'a> {
    v: &'a Visit,
    id: &'a str,
    name: String,
    domain: Option<String>,
    sites: Vec<Site>,
    managed: HashMap<String, String>,
    /// For each site that it has visited: the site's id, and how many proofs were verified and rejected.
    counts: Vec<(String, i64, i64)>,
}

impl Details<'_> {
    fn counts(&self, site: &Site) -> (i64, i64) {
        let found = self.counts.iter().find(|(id, ..)| id == site.id.as_str());
        found.map_or((0, 0), |(_, verified, rejected)| (*verified, *rejected))
    }
}

#[derive(serde::Deserialize)]
struct Query {
    id: SubjectId,
}

pub async fn show(Member(v, access): Member) -> Page {
    let Query { id } = v.call.query().map_err(|_| Code::NotFound)?;
    let sites = sites::list(&v.state.registry, access.organization).await?;
    let site_ids: Vec<_> = sites.iter().map(|site| site.id.as_str()).collect();
    let counts = v.state.feeds.counts_by_site(&site_ids, id.as_str()).await?;
    let managed = managed::resources(&v.state.registry, &site_ids).await?;
    let (name, domain) = if counts.is_empty() {
        (id.to_string(), None)
    } else {
        let visitor = named(&v.state.registry, access.organization, &[id.as_str()]).await?.remove(0);
        (visitor.name, visitor.domain)
    };
    v.render(&Details { v: &v, id: id.as_str(), name, domain, sites, managed, counts })
}

pub async fn act(member: Member<Editor>) -> Page {
    let Member(v, access) = &member;
    match blocks::perform(v, access).await {
        Ok(response) => Ok(response),
        Err(problem) => show(member.refused(problem)).await,
    }
}
