//! Drives traffic at two replicas of every service, injects faults, and checks what the clients were told against the
//! promises and against Postgres. Run it through `scripts/test faults`.

mod checker;
mod history;
mod nemesis;
mod proxy;
mod topology;
mod traffic;
mod world;

use std::{
    path::PathBuf,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Parser;
use futures_util::future::join_all;
use history::Window;
use nemesis::Fault;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use topology::Topology;
use world::World;

#[derive(Parser)]
pub struct Options {
    #[arg(long, value_enum, default_value = "single")]
    topology: Topology,
    /// Decides which faults come, in what order, where and for how long
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 20)]
    faults: usize,
    /// Traffic goes on until there have been this many
    #[arg(long, default_value_t = 0)]
    verifications: usize,
    /// Draw only from these faults
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<Fault>,
    #[arg(long, default_value_t = 16)]
    clients: usize,
    /// Run the two replicas of challenge as `serve all`, and send them most proofs and spends too
    #[arg(long)]
    merged: bool,
    /// Also fail for an answer slower than 3 s, or a recovery slower than 5 s. This needs a quiet machine
    #[arg(long)]
    timed: bool,
    /// libfaketime, with which midnight comes early in the run and three replicas are a minute off
    #[arg(long)]
    faketime: Option<PathBuf>,
    /// Put Postgres on a tmpfs that can be filled. Needs root, and a mount namespace of its own
    #[arg(long)]
    small_disk: bool,
    /// For the TLS topology: a folder with cert.pem and key.pem, whose CA is in SSL_CERT_FILE
    #[arg(long)]
    certificates: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let mut world = World::start(&options).await?;
    let outcome = run(&mut world, &options).await;
    if outcome.is_err() {
        println!("The logs are in {}", world.keep_logs()?.display());
    }
    outcome
}

async fn run(world: &mut World, options: &Options) -> Result<()> {
    let traffic = traffic::Traffic::start(world, options.clients).await?;
    let (mut rng, mut deck) = (StdRng::seed_from_u64(options.seed), Vec::new());
    let (mut windows, mut slowest_recovery) = (Vec::new(), Duration::ZERO);

    for number in 1..=options.faults {
        // Dealt from a deck, so that even a short run has every kind.
        if deck.is_empty() {
            deck = if options.only.is_empty() { Fault::deck(options) } else { options.only.clone() };
            deck.shuffle(&mut rng);
        }
        let fault = deck.pop().expect("the deck is not empty");
        if fault.loses_events() {
            // With nothing older on its way, only what is answered from here on may be lost.
            traffic.paused(world.wait_until_drained()).await?;
        }
        let from = Instant::now();
        // These are half done when the fault begins, finished while it lasts, and tried again after it.
        let mut straddlers = join_all((0..8).map(|index| traffic.begin_flow(index % 2 == 0))).await;
        let injected = fault.inject(world, rng.random()).await?;
        let finish = join_all(straddlers.iter_mut().flatten().map(|flow| traffic.finish_flow(flow)));
        let hold = Duration::from_millis(if rng.random_bool(0.15) { 3500 } else { rng.random_range(200..1200) });
        let heal = async {
            tokio::time::sleep(hold).await;
            fault.heal(world, &injected).await.map(|()| Instant::now())
        };
        let healed = tokio::join!(heal, finish).0?;
        let recovery = traffic.wait_for_service(healed).await?;
        join_all(straddlers.iter().flatten().map(|flow| traffic.replay(flow))).await;
        windows.push(Window { fault, from, until: Instant::now() });
        slowest_recovery = slowest_recovery.max(recovery);
        println!("{number:3} {fault:?} {}: held {hold:.1?}, back in {recovery:.1?}", injected.place);
    }
    while traffic.verifications.load(Ordering::Relaxed) < options.verifications {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }

    let history = traffic.stop().await;
    world.wait_until_drained().await?;
    let report = checker::check(&history, &windows, &world.deployment.db().await).await?;
    println!(
        "{:?}, seed {}: {} faults, {report}, slowest recovery {slowest_recovery:.2?}",
        options.topology,
        options.seed,
        windows.len()
    );
    for (kind, cases) in &report.violations {
        println!("violation: {kind}, {} times", cases.len());
        cases.iter().take(5).for_each(|case| println!("  {case}"));
    }
    ensure!(report.violations.is_empty(), "a promise was broken");
    ensure!(report.verifications > 0, "nothing was verified");
    if options.timed {
        ensure!(report.slowest < Duration::from_secs(3), "an answer took longer than 3 s");
        ensure!(slowest_recovery < Duration::from_secs(5), "a recovery took longer than 5 s");
    }
    Ok(())
}
