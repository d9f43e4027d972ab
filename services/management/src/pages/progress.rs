//! How far an organisation is on the path from sign-up to a first verified agent.

use notahuman_accounts::{User, profile};
use notahuman_common::Result;
use notahuman_events::feed::FirstUse;
use notahuman_registry::owners::{self, Setup};
use uuid::Uuid;

use crate::ManagementService;

/// The description that marks the playground's own agent, which is no progress.
pub const PLAYGROUND_AGENT: &str =
    "Made by the playground. Its key lives in a browser tab, and is replaced on each run.";

#[derive(Clone)]
pub struct Progress {
    pub display_name: Option<String>,
    has_site: bool,
    /// Its most useful agent, the playground's aside.
    agent_id: Option<String>,
    has_key: bool,
    has_verified: bool,
    has_traffic: bool,
}

pub struct Step {
    pub title: &'static str,
    pub url: String,
    pub is_done: bool,
    pub is_next: bool,
}

impl Progress {
    pub async fn of(state: &ManagementService, user: &User, organization: Uuid) -> Result<Self> {
        let display_name = profile::read(&state.accounts, user).await?.display_name;
        let Setup { sites, agents, has_key } = owners::setup(&state.registry, organization, PLAYGROUND_AGENT).await?;
        let FirstUse { has_verified, has_traffic } = state.feeds.first_use(&sites, &agents).await?;
        let (has_site, agent_id) = (!sites.is_empty(), agents.into_iter().next());
        Ok(Self { display_name, has_site, agent_id, has_key, has_verified, has_traffic })
    }

    /// None once all are done, or real traffic shows that it needs no guide.
    pub fn steps(&self) -> Vec<Step> {
        let agent = self.agent_id.as_ref().map_or_else(|| "/agents".to_owned(), |id| format!("/agents/{id}"));
        let steps = [
            ("Add a site", "/sites".to_owned(), self.has_site),
            ("Add an agent", "/agents".to_owned(), self.agent_id.is_some()),
            ("Register its key", agent, self.has_key),
            ("Verify an agent", "/playground".to_owned(), self.has_verified),
        ];
        let Some(next) = steps.iter().position(|step| !step.2).filter(|_| !self.has_traffic) else { return Vec::new() };
        let step = |(index, (title, url, is_done))| Step { title, url, is_done, is_next: index == next };
        steps.into_iter().enumerate().map(step).collect()
    }
}
