//! How far an account is on the path from sign-up to a first verified agent.

use notahuman_common::{Core, Result, accounts::User};

use super::playground;

#[derive(Clone, sqlx::FromRow)]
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
    pub async fn of(core: &Core, user: &User) -> Result<Self> {
        let query = sqlx::query_as(include_str!("progress.sql")).bind(user.id).bind(playground::DESCRIPTION);
        Ok(query.fetch_one(&core.db).await?)
    }

    /// None once all are done, or real traffic shows that the account needs no guide.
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
