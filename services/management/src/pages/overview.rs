//! The overview: totals, a chart, top agents and top failures.

use askama::Template;
use notahuman_events::feed::{Bucket, Filter, Period, Summary};
use serde::Deserialize;

use super::{
    Member, Page, Visit,
    events::Feed,
    names::{self, Visitor},
    view,
};

pub const PERIODS: [(Period, &str, &str); 3] =
    [(Period::Day, "24h", "24 hours"), (Period::Week, "7d", "7 days"), (Period::Month, "30d", "30 days")];

#[derive(Deserialize)]
pub struct Scope {
    pub period: Option<Period>,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    v: &'a Visit,
    period: Period,
    summary: Summary,
    /// Those of `summary.top_agents`.
    top_agents: Vec<Visitor>,
    verified: i64,
    rejected: i64,
    /// The count at the top of the chart.
    ceiling: i64,
    feed: Feed,
}

impl Overview<'_> {
    fn label(&self, bucket: &Bucket) -> String {
        bucket.start.0.format(if self.period == Period::Day { "%H:%M" } else { "%-d %b" }).to_string()
    }

    /// As a percentage of the chart's height.
    fn height(&self, count: &i64) -> f64 {
        (*count as f64 * 10_000.0 / self.ceiling as f64).round() / 100.0
    }

    fn pass_rate(&self) -> String {
        match self.verified + self.rejected {
            0 => "–".to_owned(),
            // Rounded down, so that 100% means all.
            total => format!("{:.1}%", (self.verified * 1000 / total) as f64 / 10.0),
        }
    }
}

/// A round number of at least `highest`, whose half is whole.
fn ceiling(highest: i64) -> i64 {
    let step = (10_i64.pow(highest.max(1).ilog10()) / 5).max(2);
    (highest.max(1) + step - 1) / step * step
}

pub async fn show(Member(v, access): Member) -> Page {
    let period = v.call.query::<Scope>()?.period.unwrap_or_default();
    let (summary, feed) = tokio::try_join!(
        v.state.feeds.summarise(access.organization, period),
        Feed::latest(&v, access.organization, Filter::default())
    )?;
    let ids: Vec<_> = summary.top_agents.iter().map(|agent| agent.agent_id.as_str()).collect();
    let top_agents = names::named(&v.state.registry, access.organization, &ids).await?;
    let buckets = || summary.series.iter();
    let verified = buckets().map(|bucket| bucket.verified).sum();
    let rejected = buckets().map(|bucket| bucket.rejected).sum();
    let ceiling = ceiling(buckets().map(|bucket| bucket.verified + bucket.rejected).max().unwrap_or_default());
    v.render(&Overview { v: &v, period, summary, top_agents, verified, rejected, ceiling, feed })
}
