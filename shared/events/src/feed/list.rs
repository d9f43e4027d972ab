//! An organisation's events, page by page.

use std::str::FromStr;

use notahuman_common::Result;
use notahuman_protocol::{
    Code, Invalid, Mode, Timestamp,
    event::{EventResult, Kind},
    id::{AgentId, ChallengeId, EventId, KeyId, SiteId},
    policy::SubjectId,
    verification::Method,
};
use notahuman_registry::owners::Owned;
use serde::{Deserialize, Serialize};
use sqlx::{Postgres, Transaction};
use tracing::instrument;
use utoipa::{IntoParams, ToSchema};

use crate::class::class;

#[derive(Debug, Serialize, ToSchema, sqlx::FromRow)]
pub struct Event {
    pub id: EventId,
    pub kind: Kind,
    /// Null for a viewer.
    pub challenge_id: Option<ChallengeId>,
    pub site_id: Option<SiteId>,
    pub agent_id: Option<String>,
    pub agent_name: Option<String>,
    /// Shown to the agent's owner alone.
    pub key_id: Option<KeyId>,
    pub method: Method,
    pub result: EventResult,
    /// An error code.
    pub failure_reason: Option<String>,
    pub mode: Mode,
    pub origin: String,
    pub action: String,
    pub intent: Option<String>,
    pub request_id: String,
    pub created_at: Timestamp,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = EventPage)]
pub struct Page {
    pub events: Vec<Event>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
}

impl Page {
    /// Whoever has a challenge's id can fetch its token.
    pub fn without_challenge_ids_if(mut self, is_hidden: bool) -> Self {
        self.events.iter_mut().filter(|_| is_hidden).for_each(|event| event.challenge_id = None);
        self
    }
}

/// An unknown parameter is refused: a misspelt filter would otherwise list the wrong events.
#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub site_id: Option<String>,
    /// One of the organisation's agents or, with `site_id`, any visitor.
    pub agent_id: Option<String>,
    /// `proof` (the default), `token` or `all`.
    pub kind: Option<String>,
    /// `VERIFIED` or `REJECTED`.
    pub result: Option<String>,
    /// `live` or `test`.
    pub mode: Option<String>,
    /// Events from this time on.
    pub since: Option<Timestamp>,
    /// Events before this time.
    pub until: Option<Timestamp>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// Clamped to 1 to 200; 50 by default.
    pub limit: Option<i64>,
}

#[instrument(name = "events.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub(super) async fn read_page(mut db: Transaction<'static, Postgres>, owned: Owned, filter: Filter) -> Result<Page> {
    let (classes, limit) = (filter.classes()?, filter.limit.unwrap_or(50).clamp(1, 200));
    let (before, before_id) = filter.upper_bound()?;
    let site = pick::<SiteId>(filter.site_id.as_deref(), &owned.sites)?;
    let agent = match filter.agent_id.as_deref() {
        // At its own site, an organisation may see any visitor.
        Some(visitor) if site.is_some() => Some(visitor.parse::<SubjectId>().map_err(|_| Code::NotFound)?.into()),
        asked => pick::<AgentId>(asked, &owned.agents)?,
    };
    let (sites, agents) = match (&site, &agent) {
        (None, None) => (&owned.sites[..], &owned.agents[..]),
        (_, Some(agent)) => (&[][..], std::slice::from_ref(agent)),
        (Some(site), None) => (std::slice::from_ref(site), &[][..]),
    };
    // Planning for 90 partitions takes five times as long as the reading, and Postgres may not choose to keep a plan.
    sqlx::query("set local plan_cache_mode = force_generic_plan").execute(&mut *db).await?;
    let mut read = async |since: Timestamp, is_sample: bool| {
        let query = sqlx::query_as::<_, Event>(include_str!("list.sql"))
            .bind(sites)
            .bind(agents)
            .bind(&classes)
            .bind(since)
            .bind(before)
            .bind(&before_id)
            .bind(limit + 1)
            .bind(&site)
            .bind(&owned.agents)
            .bind(is_sample);
        query.fetch_all(&mut *db).await
    };
    let mut since = filter.since.unwrap_or(Timestamp::from_seconds(0));
    // The page is no older than one filled from a few events of each stream, which saves reading a page from each.
    if sites.len() + agents.len() > 2 {
        since = read(since, true).await?.get(limit as usize).map_or(since, |event| event.created_at);
    }
    let mut events = read(since, false).await?;
    let has_more = events.len() > limit as usize;
    events.truncate(limit as usize);
    let next_cursor =
        events.last().filter(|_| has_more).map(|last| format!("{}.{}", last.created_at.millis(), last.id));
    Ok(Page { events, next_cursor })
}

/// The id asked for, which must be one of the organisation's own.
fn pick<T: FromStr<Err = Invalid> + Into<String>>(asked: Option<&str>, owned: &[String]) -> Result<Option<String>> {
    let check =
        |asked: &str| asked.parse::<T>().ok().map(Into::into).filter(|id| owned.contains(id)).ok_or(Code::NotFound);
    Ok(asked.map(check).transpose()?)
}

impl Filter {
    fn classes(&self) -> Result<Vec<i16>> {
        let kinds = choose("kind", self.kind.as_deref().or(Some("proof")), Kind::ALL, Kind::as_str)?;
        let modes = choose("mode", self.mode.as_deref(), Mode::ALL, Mode::as_str)?;
        let results = choose("result", self.result.as_deref(), EventResult::ALL, EventResult::as_str)?;
        let pairs = kinds.iter().flat_map(|kind| modes.iter().map(move |mode| (*kind, *mode)));
        Ok(pairs.flat_map(|(kind, mode)| results.iter().map(move |result| class(kind, mode, *result))).collect())
    }

    /// The time and id that every event of the page sorts below.
    fn upper_bound(&self) -> Result<(Timestamp, String)> {
        let until = (self.until.unwrap_or(Timestamp::from_seconds(1 << 37)), String::new());
        let Some(cursor) = &self.cursor else { return Ok(until) };
        let cursor = cursor.trim().split_once('.').and_then(|(millis, id)| {
            let time = Timestamp::from_millis(millis.parse().ok().filter(|millis| *millis >= 0)?)?;
            Some((time, id.parse::<EventId>().ok()?.into()))
        });
        Ok(until
            .min(cursor.ok_or_else(|| Code::ValidationFailed.at("cursor", "expected the `next_cursor` of a page"))?))
    }
}

/// The one word asked for, in any case, or all of them.
fn choose<T: Copy>(
    name: &str,
    asked: Option<&str>,
    all: &'static [T],
    word: fn(T) -> &'static str,
) -> Result<&'static [T]> {
    let Some(asked) = asked.map(str::trim).filter(|asked| !asked.eq_ignore_ascii_case("all")) else { return Ok(all) };
    let found = all.iter().find(|value| word(**value).eq_ignore_ascii_case(asked)).map(std::slice::from_ref);
    found.ok_or_else(|| {
        let words: Vec<_> = all.iter().map(|value| word(*value)).collect();
        Code::ValidationFailed.at(name, format_args!("expected {} or all", words.join(", "))).into()
    })
}
