//! The name, the domain and the page of an agent that has visited one of the organisation's sites.

use notahuman_common::Result;
use notahuman_protocol::directory::DirectoryUrl;
use notahuman_registry::{AgentStatus, Registry, agents};
use uuid::Uuid;

use super::view;

#[derive(Clone)]
pub struct Visitor {
    pub id: String,
    pub name: String,
    /// Proven, unlike the name.
    pub domain: Option<String>,
    /// Its page among the organisation's agents, or else as a visitor.
    pub url: String,
}

impl Visitor {
    /// For an agent that may never have visited, whose name is therefore not to be shown.
    pub fn unnamed(id: &str) -> Self {
        Self { id: id.to_owned(), name: String::new(), domain: None, url: url(id) }
    }
}

/// The agents of `ids`, in their order. A name is for those whom the agent has visited, which the caller checks.
pub async fn named(registry: &Registry, organization: Uuid, ids: &[&str]) -> Result<Vec<Visitor>> {
    let mut registered = agents::look_up(registry, ids).await?;
    registered.retain(|agent| agent.status != AgentStatus::Deleted);
    let visitor = |id: &&str| {
        let (name, domain, is_own) = match (registered.iter().find(|agent| agent.id == *id), id.parse::<DirectoryUrl>())
        {
            (Some(agent), _) => {
                (agent.name.clone(), agent.domain.clone().map(String::from), agent.owner_id == Some(organization))
            }
            (None, Ok(directory)) => (directory.subject().name, directory.subject().domain, false),
            (None, Err(_)) => ("Deleted agent".to_owned(), None, false),
        };
        Visitor { id: (*id).to_owned(), name, domain, url: if is_own { format!("/agents/{id}") } else { url(id) } }
    };
    Ok(ids.iter().map(visitor).collect())
}

pub fn url(id: &str) -> String {
    view::link("/visitor", [("id", id)])
}
