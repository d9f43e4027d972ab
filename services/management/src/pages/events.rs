//! The feed of events, with its filters.

use std::collections::HashMap;

use askama::Template;
use notahuman_common::{Result, http::parse_form};
use notahuman_events::feed::{self, Event, Filter};
use notahuman_organizations::Editor;
use notahuman_protocol::Timestamp;
use notahuman_registry::{
    agents::{self, Agent},
    managed,
    sites::{self, Site},
};
use uuid::Uuid;

use super::{
    Member, Page, Visit, blocks,
    names::{self, Visitor},
    view,
};

const FILTERS: [&str; 7] = ["site_id", "agent_id", "result", "mode", "kind", "since", "until"];

/// Events, and the sites that they may belong to.
pub struct Feed {
    pub page: feed::Page,
    pub sites: Vec<Site>,
    /// The resource of each site that the controller manages.
    pub managed: HashMap<String, String>,
    /// The events' agents, as they are now.
    agents: Vec<Visitor>,
}

impl Feed {
    async fn read(v: &Visit, organization: Uuid, filter: &Filter) -> Result<Self> {
        let (page, sites) =
            tokio::try_join!(v.state.feeds.list(organization, filter), sites::list(&v.state.registry, organization))?;
        let ids: Vec<_> = sites.iter().map(|site| site.id.as_str()).collect();
        let managed = managed::resources(&v.state.registry, &ids).await?;
        let agent_ids: Vec<_> = page.events.iter().filter_map(|event| event.agent_id.as_deref()).collect();
        let agents = names::named(&v.state.registry, organization, &agent_ids).await?;
        Ok(Self { page, sites, managed, agents })
    }

    /// The few that fit on another page.
    pub async fn latest(v: &Visit, organization: Uuid, filter: Filter) -> Result<Self> {
        Self::read(v, organization, &Filter { limit: Some(5), ..filter }).await
    }

    /// The present domain of the event's agent. An event keeps none of its own.
    pub fn domain(&self, event: &Event) -> Option<&String> {
        self.agents.iter().find(|agent| Some(&agent.id) == event.agent_id.as_ref())?.domain.as_ref()
    }

    /// The event's site, if it is this organisation's.
    pub fn site(&self, event: &Event) -> Option<&Site> {
        self.sites.iter().find(|site| Some(&site.id) == event.site_id.as_ref())
    }
}

#[derive(Template)]
#[template(path = "events.html")]
struct Events<'a> {
    v: &'a Visit,
    feed: Feed,
    agents: Vec<Agent>,
    query: Query,
    filter: Filter,
}

/// As the value of a `datetime-local` field.
fn field_time(time: &Option<Timestamp>) -> String {
    time.map(|time| time.0.format("%Y-%m-%dT%H:%M").to_string()).unwrap_or_default()
}

/// The page's parameters, which are the API's. They are in the URL of a POST too.
pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn of(v: &Visit) -> Self {
        Self(url::form_urlencoded::parse(v.call.uri.query().unwrap_or_default().as_bytes()).into_owned().collect())
    }

    fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(given, _)| given == name).map_or("", |(_, value)| value)
    }

    fn is_filtered(&self) -> bool {
        FILTERS.iter().any(|name| !self.get(name).is_empty())
    }

    /// `path` with the same filters, from `cursor` on.
    fn link(&self, path: &str, cursor: &str) -> String {
        view::link(path, FILTERS.map(|name| (name, self.get(name))).into_iter().chain([("cursor", cursor)]))
    }

    pub fn filter(&self) -> Result<Filter> {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        for (name, value) in &self.0 {
            // A `datetime-local` field gives neither seconds nor a zone.
            let is_short = matches!(name.as_str(), "since" | "until") && value.len() == "2027-01-01T00:00".len();
            query.append_pair(name, &format!("{value}{}", if is_short { ":00Z" } else { "" }));
        }
        Ok(parse_form(query.finish().as_bytes())?)
    }
}

pub async fn show(Member(v, access): Member) -> Page {
    let query = Query::of(&v);
    let filter = query.filter()?;
    let (feed, agents) = tokio::try_join!(
        Feed::read(&v, access.organization, &filter),
        agents::list(&v.state.registry, access.organization)
    )?;
    v.render(&Events { v: &v, feed, agents, query, filter })
}

pub async fn act(member: Member<Editor>) -> Page {
    let Member(v, access) = &member;
    match blocks::perform(v, access).await {
        Ok(response) => Ok(response),
        Err(problem) => show(member.refused(problem)).await,
    }
}
