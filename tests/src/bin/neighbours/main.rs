//! One tenant does its worst within the default limits, beside a quiet one that must see no failure, on five processes
//! that must stay inside the chart's memory limit. Run it through `scripts/test neighbours`.

mod connections;
mod gate;
mod proofs;
mod quiet;
mod registry;
mod storage;
mod workloads;
mod world;

use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use world::World;

#[derive(Parser)]
struct Options {
    /// All of them by default
    #[arg(value_enum)]
    cases: Vec<Case>,
    /// How long each noisy tenant goes on at least
    #[arg(long, default_value_t = 3)]
    seconds: u64,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Case {
    /// Rotates a secret with a long grace, and uploads and revokes keys
    RegistryWrites,
    /// Creates challenges with its secret and the longest fields
    Challenges,
    /// Replays spent tokens on 50 sites while NATS is down
    Replays,
    /// Has its agents fill the backlog of events while NATS is down
    Backlog,
    /// Names paths on another's directory host, and sends the gate junk signatures
    Directories,
    /// Opens 7,000 connections with nearly whole requests
    Connections,
    /// Asks for its dashboard 40 at a time, over 100,000 agent ids
    Dashboards,
    /// Makes 150 sites with the largest policy, in three accounts, and sends made-up secrets
    Cache,
    /// Has its agent prove 600 times at another's site
    SiteLimit,
    /// Floods another's gate with signed requests, a pass and made-up actions, far beyond its quota
    Gate,
    /// The same, on Redis Cluster
    GateOnCluster,
    /// Starts 200 workers at once from the quiet tenant's address, and then asks for keys without end
    Fleet,
}

#[tokio::main]
async fn main() {
    let Options { cases, seconds } = Options::parse();
    let cases = if cases.is_empty() { Case::value_variants() } else { &cases };
    for case in cases {
        let began = Instant::now();
        // The default backlog is a gigabyte, which one tenant's limits take four hours to fill.
        let settings: &[_] = if matches!(case, Case::Backlog) { &[("MAX_BACKLOG", "3200")] } else { &[] };
        let mut world = World::start(Duration::from_secs(seconds), settings, matches!(case, Case::GateOnCluster)).await;
        match case {
            Case::RegistryWrites => registry::writes(&world).await,
            Case::Challenges => storage::challenges(&world).await,
            Case::Replays => storage::replays(&mut world).await,
            Case::Backlog => storage::backlog(&mut world).await,
            Case::Directories => proofs::directories(&world).await,
            Case::Connections => connections::nearly_whole_requests(&world).await,
            Case::Dashboards => registry::dashboards(&world).await,
            Case::Cache => registry::cache(&mut world).await,
            Case::SiteLimit => proofs::site_limit(&world).await,
            Case::Gate | Case::GateOnCluster => gate::flood(&world).await,
            Case::Fleet => workloads::fleet(&world).await,
        }
        println!("{case:?}: {}, in {:.0?}", world.check_memory(), began.elapsed());
    }
    println!("neighbours: {} passed, 0 failed", cases.len());
}
