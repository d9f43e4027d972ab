//! A deployment under load, and what a turn of load cost.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use notahuman_tests::{
    Deployment, Layout, eventually,
    load::{Flows, Population, Process, Run, Worker, drive, median},
};

/// For the cases that are not about a verification's cost, and whose few callers would meet the limits.
pub const RAISED_LIMITS: (&str, &str) = ("LIMIT_SCALE", "100000");

pub struct Turn {
    pub run: Run,
    /// Microseconds for each flow, by process.
    pub cpu: Vec<(&'static str, f64)>,
}

impl Turn {
    /// Runs the load, and counts CPU until `settle` has finished too.
    pub async fn take(
        processes: &[(&'static str, Process)],
        workers: &mut [impl Worker],
        duration: Duration,
        settle: impl AsyncFnOnce(&Run) -> Result<()>,
    ) -> Result<Self> {
        let before: Vec<_> = processes.iter().map(|(_, process)| process.cpu()).collect();
        let run = drive(workers, duration).await?;
        settle(&run).await?;
        let each = |((name, process), before): (&(_, Process), f64)| {
            (*name, (process.cpu() - before) * 1e6 / run.latencies.len() as f64)
        };
        Ok(Self { cpu: processes.iter().zip(before).map(each).collect(), run })
    }

    pub fn rate(&self) -> f64 {
        self.run.per_second()
    }

    pub fn p99(&self) -> f64 {
        self.run.percentile(0.99)
    }

    pub fn all_cpu(&self) -> f64 {
        self.cpu.iter().map(|(_, cpu)| cpu).sum()
    }
}

/// The median of the ratios between each of our turns and theirs of the same round, as the machine's speed drifts.
pub fn ratio(ours: &[Turn], theirs: &[Turn], figure: fn(&Turn) -> f64) -> String {
    let ratios = Vec::from_iter(ours.iter().zip(theirs).map(|(ours, theirs)| figure(ours) / figure(theirs)));
    let (least, most) = (ratios.iter().copied().fold(f64::MAX, f64::min), ratios.iter().copied().fold(0.0, f64::max));
    format!("{:.2}x ({least:.2} to {most:.2})", median(ratios))
}

pub fn print_medians(name: &str, turns: &[Turn]) {
    let of = |figure: &dyn Fn(&Turn) -> f64| median(turns.iter().map(figure));
    let by_process =
        turns[0].cpu.iter().enumerate().map(|(at, (name, _))| format!("{name} {:.0}", of(&|turn| turn.cpu[at].1)));
    println!(
        "{name:14} {:6.0} flows/s   p50 {:5.1} ms   p99 {:5.1} ms   CPU {:4.0} µs a flow ({})",
        of(&Turn::rate),
        of(&|turn| turn.run.percentile(0.5)),
        of(&Turn::p99),
        of(&Turn::all_cpu),
        by_process.collect::<Vec<_>>().join(", "),
    );
}

pub struct Ours {
    pub deployment: Deployment,
    pub population: Rc<Population>,
    pub db: sqlx::PgPool,
    /// How many events the load so far should have given.
    pub expected: i64,
}

impl Ours {
    pub async fn start(layout: Layout, settings: &[(&str, &str)], sites: usize, agents: usize) -> Result<Self> {
        let mut deployment = Deployment::start(layout, settings);
        let population = Population::seed(&deployment, sites, agents).await?;
        // Started afresh, so that peak memory is the load's, and not that of hashing the owners' passwords.
        deployment.launch();
        Ok(Self { population, db: deployment.db().await, deployment, expected: 0 })
    }

    /// `serve all`, 4 sites and 40 agents.
    pub async fn usual(settings: &[(&str, &str)]) -> Result<Self> {
        Self::start(Layout::All(1), settings, 4, 40).await
    }

    pub async fn clients(&self, count: usize) -> Result<Vec<Flows>> {
        Flows::connect(&self.deployment, &self.population, count, None).await
    }

    pub fn server(&self) -> Process {
        Process::of(&self.deployment.replicas[0].process)
    }

    /// The sum of the services' peaks, in megabytes.
    pub fn memory(&self) -> f64 {
        self.deployment.replicas.iter().map(|replica| Process::of(&replica.process).memory("VmHWM")).sum()
    }

    pub fn processes(&self) -> Vec<(&'static str, Process)> {
        let Deployment { replicas, stores, .. } = &self.deployment;
        let services = replicas.iter().map(|replica| {
            (replica.service.strip_prefix("all").map_or(replica.service, |_| "server"), &replica.process)
        });
        let stores =
            [("Redis", &stores.redis.process), ("Postgres", &stores.postgres.process), ("NATS", &stores.nats.process)];
        services.chain(stores).map(|(name, child)| (name, Process::of(child))).collect()
    }

    pub async fn turn(&mut self, workers: &mut [Flows], duration: Duration) -> Result<Turn> {
        let flows = |run: &Run| 2 * run.latencies.len() as i64;
        let settle = async |run: &Run| self.wait_for_projection(self.expected + flows(run)).await;
        let turn = Turn::take(&self.processes(), workers, duration, settle).await?;
        self.expected += flows(&turn.run);
        Ok(turn)
    }

    /// Watches the metric, which costs Postgres nothing. [`Self::check_events`] asks Postgres itself.
    pub async fn wait_for_projection(&self, events: i64) -> Result<()> {
        let (mut stored, mut changed) = (0, Instant::now());
        while stored < events {
            tokio::time::sleep(Duration::from_millis(50)).await;
            let now = self.metric("notahuman_events_projected_total").await as i64;
            (stored, changed) = (now, if now > stored { Instant::now() } else { changed });
            ensure!(changed.elapsed().as_secs() < 60, "only {stored} of {events} events reached Postgres");
        }
        Ok(())
    }

    /// A metric of the process that projects.
    pub async fn metric(&self, name: &str) -> f64 {
        let port = self.deployment.replicas.last().expect("there is a replica").metrics_port;
        let scrape = async || {
            let mut connection = notahuman_tests::load::Connection::to(port).await.ok()?;
            let text = connection.call("GET /metrics", "", "").await.ok()?;
            Some(text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap_or(0.0))
        };
        eventually("the metrics are served", scrape).await
    }

    pub async fn check_events(&self) -> Result<()> {
        let stored: i64 =
            sqlx::query_scalar("select count(*) from events where failure_reason is null").fetch_one(&self.db).await?;
        ensure!(stored == self.expected, "Postgres has {stored} events, and should have {}", self.expected);
        println!("All {stored} events are in Postgres.");
        Ok(())
    }

    /// A number from Redis's `INFO`.
    pub async fn redis_info(&self, name: &str) -> Result<f64> {
        let info: redis::InfoDict = self.deployment.redis().command(&redis::cmd("INFO")).await?;
        info.get(name).ok_or_else(|| anyhow::anyhow!("INFO has no {name}"))
    }
}
