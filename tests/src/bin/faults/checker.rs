//! Holds a history against the promises.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

use sqlx::PgPool;

use crate::{
    history::{Answer, History, Request, Window},
    nemesis::Fault,
};

/// How long after a failover a process may still be on the old master.
const TWO_MASTERS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Report {
    /// The cases of each kind.
    pub violations: BTreeMap<&'static str, Vec<String>>,
    pub verifications: usize,
    pub slowest: Duration,
    requests: usize,
    unknown: usize,
    revocations: usize,
    refused_as_revoked: usize,
    events: usize,
    lost_at_edges: usize,
    days: i64,
}

impl Report {
    fn violated(&mut self, kind: &'static str, case: String) {
        self.violations.entry(kind).or_default().push(case);
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            verifications,
            slowest,
            requests,
            unknown,
            revocations,
            refused_as_revoked,
            events,
            lost_at_edges,
            days,
            ..
        } = self;
        write!(
            f,
            "{verifications} verifications in {requests} requests ({unknown} with an unknown outcome), {revocations} revocations \
             ({refused_as_revoked} requests after them), {events} events over {days} days ({lost_at_edges} lost at the stated \
             edges), slowest answer {slowest:.2?}"
        )
    }
}

pub async fn check(history: &History, windows: &[Window], db: &PgPool) -> anyhow::Result<Report> {
    let mut report =
        Report { requests: history.requests.len(), revocations: history.revocations.len(), ..Report::default() };
    let during = |from: Instant, until: Instant, is_kind: fn(Fault) -> bool| {
        windows.iter().any(|window| is_kind(window.fault) && from <= window.until && window.from <= until)
    };
    let is_failover = |fault| fault == Fault::RedisFailover;
    let mut events: HashMap<String, Vec<Option<String>>> = HashMap::new();
    for (request, reason) in sqlx::query_as("select request_id, failure_reason from events").fetch_all(db).await? {
        events.entry(request).or_default().push(reason);
        report.events += 1;
    }

    let mut winners: HashMap<_, HashSet<_>> = HashMap::new();
    for request in &history.requests {
        let mut violated = |kind| report.violations.entry(kind).or_default().push(format!("{request:?}"));
        let is_yes = matches!(request.answer, Answer::Yes(_));
        if is_yes {
            let won = winners.entry((&request.challenge, request.spender.is_some())).or_default();
            if won.insert(request.spender.as_ref().unwrap_or(&request.id)) && won.len() > 1 {
                violated(if request.spender.is_some() { "a second spend" } else { "a second token" });
            }
        }
        if let Some(&revoked) = history.revocations.get(&request.agent).filter(|revoked| **revoked < request.sent) {
            report.refused_as_revoked += 1;
            // The stated edges: a restore undoes a revocation, and two masters can delay one by 5 s.
            let is_undone = during(revoked, revoked, |fault| fault == Fault::RestorePostgres);
            let is_delayed =
                during(revoked - TWO_MASTERS, revoked, is_failover) && (request.sent - revoked).as_secs() < 5;
            if is_yes && !request.is_retry && !is_undone && !is_delayed {
                violated("a stale grant");
            }
        }
        match (events.remove(&request.id).as_deref(), &request.answer) {
            (Some([_, _, ..]), _) => violated("a doubled event"),
            (Some([Some(_)]), Answer::Yes(_)) => violated("a success whose event is a refusal"),
            (Some([reason]), Answer::No(code)) if reason.as_ref() != Some(code) => {
                violated("a refusal whose event differs")
            }
            (None, _) if !must_have_event(request) => {}
            (None, _) if during(request.sent, request.ended, Fault::loses_events) => report.lost_at_edges += 1,
            // A process stays on a replaced master until it next asks the sentinels, and leaves its last events there.
            (None, _) if during(request.sent - TWO_MASTERS, request.sent, is_failover) => report.lost_at_edges += 1,
            (None, _) => violated("a lost event"),
            _ => {}
        }
        report.unknown += usize::from(matches!(request.answer, Answer::Unknown | Answer::Lost));
        // A frozen service cannot answer at all.
        if !during(request.sent, request.ended, |fault| fault == Fault::FreezeService) {
            report.slowest = report.slowest.max(request.ended - request.sent);
        }
    }
    report.verifications = winners.keys().filter(|(_, is_spend)| *is_spend).count();
    events.into_keys().for_each(|id| report.violated("an event of no request", id));

    // Postgres also knows of the wins whose answers never arrived.
    let twice =
        "select challenge_id from events where failure_reason is null group by challenge_id, class having count(*) > 1";
    let twice: Vec<String> = sqlx::query_scalar(twice).fetch_all(db).await?;
    twice.into_iter().for_each(|id| report.violated("two recorded wins", id));
    let totals = "select count(distinct tableoid), count(*) filter (where class < 2) - (select sum(count)::bigint from event_rollups) from events";
    let (days, difference): (i64, i64) = sqlx::query_as(totals).fetch_one(db).await?;
    report.days = days;
    if difference != 0 {
        report.violated("rollups that differ from the events", format!("by {difference}"));
    }
    Ok(report)
}

fn must_have_event(request: &Request) -> bool {
    match &request.answer {
        Answer::Yes(_) => !request.is_retry,
        // With its record gone, a challenge or a token is nobody's.
        Answer::No(code) => code != "CHALLENGE_NOT_FOUND" && code != "TOKEN_INVALID",
        Answer::Unknown | Answer::Lost => false,
    }
}
