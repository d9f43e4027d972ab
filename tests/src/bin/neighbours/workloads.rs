//! Noise from short-lived keys.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use notahuman_protocol::key::PrivateKey;
use notahuman_tests::platform::{Platform, send_key, start_worker, visit_gate};

use crate::world::World;

const WORKERS: usize = 200;

pub async fn fleet(world: &World) {
    let (noisy, ci) = (world.deployment.account().await, Platform::new("RS256", &world.deployment.issuer));
    let (site, agent) = (&world.quiet.site, ci.trusted_by(&noisy).await);
    // The quiet tenant's own address, whose limits the fleet must leave alone.
    let (client, token) = (&world.quiet.agent.client, ci.token());
    let start = async |_| visit_gate(&start_worker(client, &token, &agent).await, site).await.ok();
    let fleet = async {
        let began = Instant::now();
        join_all((0..WORKERS).map(start)).await;
        began.elapsed()
    };
    let took = world.beside(fleet).await;
    println!("  {WORKERS} workers from one address had passed the gate after {took:.2?}");
    // Only the optimised build of `scripts/test neighbours` is timed.
    assert!(cfg!(debug_assertions) || took < Duration::from_secs(10));

    let more = async |_| send_key(client, &token, &agent, &PrivateKey::random()).await;
    let tally = world.flood(100, |tally| tally.of("workloads.network") > 0, more).await;
    assert!(tally.of("201") <= 500 - WORKERS && tally.of("KEY_LIMIT") > 0);
}
