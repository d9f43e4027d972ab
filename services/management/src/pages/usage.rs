//! The part of a site's page that charts its requests by agent and outcome, and shows the use of each quota.

use futures_util::future::try_join_all;
use notahuman_common::{
    Result,
    limits::{QuotaCounter, QuotaUse},
};
use notahuman_events::feed::{self, Period, UsageByAgent};
use notahuman_protocol::{Mode, usage::UsageOutcome};
use notahuman_registry::sites::Site;
use uuid::Uuid;

use super::{
    Visit,
    names::{self, Visitor},
};

const AGENTS_SHOWN: i64 = 12;
/// More rows than this are added up only for a period that is asked for, so that no crowd of visitors slows the page on
/// which a site is disabled or its secret rotated.
const ROWS_UNASKED: i64 = 5000;
/// Each costs a call to Redis.
const QUOTAS_SHOWN: usize = 60;

pub struct SiteUsage {
    /// `None` if nothing was counted, because that would take long.
    pub period: Option<Period>,
    pub totals: Counts,
    /// The busiest first.
    pub agents: Vec<(Visitor, Counts)>,
    /// Of the agents that are not listed.
    pub others: Counts,
    pub anonymous: Counts,
    pub quotas: Vec<QuotaRow>,
}

#[derive(Clone, Copy, Default)]
pub struct Counts(feed::Counts);

pub struct QuotaRow {
    /// The rule's number, and its note.
    pub rule: (usize, String),
    /// `None` for a shared quota.
    pub agent: Option<Visitor>,
    pub usage: QuotaUse,
}

impl Counts {
    pub fn of(&self, outcome: &UsageOutcome) -> i64 {
        self.0[*outcome as usize]
    }

    pub fn sum(&self) -> i64 {
        self.0.iter().sum()
    }

    fn without(self, part: Self) -> Self {
        Self(std::array::from_fn(|outcome| self.0[outcome] - part.0[outcome]))
    }

    /// Each outcome's part of a bar: where it starts, and its length.
    pub fn segments(&self) -> impl Iterator<Item = (&'static str, i64, i64)> {
        UsageOutcome::ALL.iter().scan(0, |start, outcome| {
            let length = self.of(outcome);
            *start += length;
            Some((outcome.as_str(), *start - length, length))
        })
    }
}

impl QuotaRow {
    pub fn size(&self) -> i64 {
        self.usage.quota.requests.get().into()
    }

    pub fn used(&self) -> i64 {
        self.size() - self.usage.left as i64
    }

    pub fn resets_in(&self) -> String {
        match self.usage.resets_in {
            _ if self.used() == 0 => "–".to_owned(),
            seconds @ ..120 => format!("{seconds} s"),
            seconds @ ..7200 => format!("{} min", seconds.div_ceil(60)),
            seconds => format!("{} h", seconds.div_ceil(3600)),
        }
    }
}

impl SiteUsage {
    pub async fn of(v: &Visit, organization: Uuid, site: &Site, asked: Option<Period>) -> Result<Self> {
        let (feeds, period) = (&v.state.feeds, asked.unwrap_or_default());
        // A live update throws this part of the page away.
        let is_counted = !v.is_live_update()
            && (asked.is_some() || !feeds.usage_exceeds(&site.id, period.start(), ROWS_UNASKED).await?);
        let UsageByAgent { totals, busiest } = match is_counted {
            true => feeds.usage_by_agent(organization, &site.id, period.start(), AGENTS_SHOWN).await?,
            false => UsageByAgent::default(),
        };
        let (totals, mut anonymous) = (Counts(totals), Counts::default());
        anonymous.0[UsageOutcome::Anonymous as usize] = totals.of(&UsageOutcome::Anonymous);
        let others = busiest.iter().fold(totals.without(anonymous), |rest, (_, counts)| rest.without(Counts(*counts)));
        let ids: Vec<_> = busiest.iter().map(|(id, _)| id.as_str()).collect();
        let visitors = names::named(&v.state.registry, organization, &ids).await?;
        let quotas = quotas(v, site, &visitors).await?;
        let agents = visitors.into_iter().zip(busiest.into_iter().map(|(_, counts)| Counts(counts))).collect();
        Ok(Self { period: is_counted.then_some(period), totals, agents, others, anonymous, quotas })
    }

    /// The length of the longest bar.
    pub fn longest(&self) -> i64 {
        let agents = self.agents.iter().map(|(_, counts)| counts);
        agents.chain([&self.others, &self.anonymous]).map(Counts::sum).max().unwrap_or(1)
    }
}

/// Each shared quota, and the other quotas of the agents that their rules name, or else of those `visitors` that use them.
async fn quotas(v: &Visit, site: &Site, visitors: &[Visitor]) -> Result<Vec<QuotaRow>> {
    let known =
        |id: &str| visitors.iter().find(|visitor| visitor.id == id).cloned().unwrap_or_else(|| Visitor::unnamed(id));
    let counters = site.policy.rules.iter().enumerate().flat_map(|(index, rule)| {
        let agents: Vec<_> = match (rule.quota, &rule.agents) {
            (None, _) => Vec::new(),
            (Some(quota), _) if quota.shared => vec![None],
            (_, Some(named)) => named.iter().map(|id| Some(known(id.as_str()))).collect(),
            (_, None) => visitors.iter().cloned().map(Some).collect(),
        };
        agents.into_iter().map(move |agent| (index, rule, agent))
    });
    let counters: Vec<_> = counters.take(QUOTAS_SHOWN).collect();
    let mut reads = Vec::new();
    for (index, rule, agent) in counters {
        let id = agent.as_ref().map_or("", |agent| &agent.id);
        let Some(counter) = QuotaCounter::new(&site.id, Mode::Live, rule, id) else { continue };
        reads.push(async move {
            let (usage, is_singled_out) =
                (v.state.challenges.limits.read_quota(&counter).await?, rule.agents.is_some() || agent.is_none());
            let row =
                QuotaRow { rule: (index + 1, rule.note.clone().map(String::from).unwrap_or_default()), agent, usage };
            Result::<_>::Ok((is_singled_out || row.used() > 0).then_some(row))
        });
    }
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}
