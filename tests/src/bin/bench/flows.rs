//! Whole verifications by five processes, in turns with Web Bot Auth, with `serve all` and with the peer.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use notahuman_protocol::key::PrivateKey;
use notahuman_tests::{Layout, directory::KeyDirectory, load::Flows};

use crate::{
    Options,
    grants::Manner,
    ours::{Ours, RAISED_LIMITS, Turn, print_medians, ratio},
    peer::Peer,
};

pub async fn run(options: &Options) -> Result<()> {
    let directory = KeyDirectory::start(PrivateKey::random()).await;
    let mut ours = Ours::start(Layout::Split(1), &[("OUTBOUND_ALLOW", &directory.origin)], 4, 40).await?;
    let mut merged = Ours::usual(&[]).await?;
    let mut merged_clients = merged.clients(options.connections).await?;
    let mut registered = ours.clients(options.connections).await?;
    let mut signers = Flows::connect(&ours.deployment, &ours.population, options.connections, Some(&directory)).await?;
    let mut peer = if options.no_peer { None } else { Some(Peer::start(options.connections, Manner::Bare).await?) };
    ours.turn(&mut registered, Duration::from_secs(2)).await?;
    ours.turn(&mut signers, Duration::from_secs(1)).await?;
    merged.turn(&mut merged_clients, Duration::from_secs(2)).await?;

    let mut turns: [Vec<_>; 4] = Default::default();
    for _ in 0..options.rounds {
        turns[0].push(ours.turn(&mut registered, options.turn()).await?);
        if let Some(peer) = &mut peer {
            turns[3].push(peer.turn(options.turn()).await?);
        }
        turns[2].push(merged.turn(&mut merged_clients, options.turn()).await?);
        turns[1].push(ours.turn(&mut signers, options.turn()).await?);
    }
    println!(
        "Medians of {} rounds of {} s, from {} connections:",
        options.rounds, options.seconds, options.connections
    );
    let [by_key, by_directory, one_process, theirs] = &turns;
    print_medians("five processes", by_key);
    print_medians("Web Bot Auth", by_directory);
    print_medians("serve all", one_process);
    if let Some(peer) = &peer {
        print_medians("oidc-provider", theirs);
        println!(
            "Against the peer: {} the flows/s, {} the p99, {:.2}x its {:.0} MB. As one process: {} the flows/s.",
            ratio(by_key, theirs, Turn::rate),
            ratio(by_key, theirs, Turn::p99),
            ours.memory() / peer.memory(),
            peer.memory(),
            ratio(one_process, theirs, Turn::rate)
        );
    }
    println!(
        "Peak memory: {:.0} MB, and {:.0} MB as one process. Web Bot Auth costs {} the CPU.",
        ours.memory(),
        merged.memory(),
        ratio(by_directory, by_key, Turn::all_cpu)
    );
    ours.check_events().await?;
    merged.check_events().await?;
    cold_directory().await
}

async fn cold_directory() -> Result<()> {
    let directory = KeyDirectory::start(PrivateKey::random()).await;
    let ours = Ours::usual(&[("OUTBOUND_ALLOW", &directory.origin), RAISED_LIMITS]).await?;
    let mut crowd = Flows::connect(&ours.deployment, &ours.population, 1000, Some(&directory)).await?;
    let mut challenges = Vec::new();
    for client in &mut crowd {
        challenges.push(client.create(&ours.population.sites[0].1).await?);
    }
    try_join_all(crowd.iter_mut().zip(&challenges).map(|(client, challenge)| client.prove(challenge))).await?;
    ensure!(directory.fetches() == 1, "1,000 concurrent proofs fetched a cold directory {} times", directory.fetches());
    println!("1,000 concurrent proofs fetched a cold directory once.");
    Ok(())
}
