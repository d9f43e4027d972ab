//! Whole verifications by five processes, in turns with Web Bot Auth, with `serve all` and with the peer.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use notahuman_protocol::key::PrivateKey;
use notahuman_tests::{Layout, directory::KeyDirectory, load::Flows};

use crate::{
    Options,
    grants::Manner,
    ours::{Figures, Ours},
    peer::Peer,
};

pub async fn run(options: &Options) -> Result<()> {
    let directory = KeyDirectory::start(PrivateKey::random()).await;
    let mut ours = Ours::start(Layout::Split(1), &[("OUTBOUND_ALLOW", &directory.origin)], 4, 40).await?;
    let mut merged = Ours::usual(&[]).await?;
    let mut merged_clients = merged.clients(options.connections).await?;
    let mut registered = ours.clients(options.connections).await?;
    let mut signers = as_directory(ours.clients(options.connections).await?, &directory)?;
    let mut peer = if options.no_peer { None } else { Some(Peer::start(options.connections, Manner::Bare).await?) };
    ours.turn(&mut registered, Duration::from_secs(2)).await?;
    ours.turn(&mut signers, Duration::from_secs(1)).await?;
    merged.turn(&mut merged_clients, Duration::from_secs(2)).await?;

    let mut turns: [Vec<_>; 4] = Default::default();
    for _ in 0..options.rounds {
        turns[0].push(ours.turn(&mut registered, options.turn()).await?);
        turns[1].push(ours.turn(&mut signers, options.turn()).await?);
        turns[2].push(merged.turn(&mut merged_clients, options.turn()).await?);
        if let Some(peer) = &mut peer {
            turns[3].push(peer.turn(options.turn()).await?);
        }
    }
    println!(
        "Medians of {} rounds of {} s, from {} connections:",
        options.rounds, options.seconds, options.connections
    );
    let (registry, web_bot_auth) =
        (Figures::print("five processes", &turns[0]), Figures::print("Web Bot Auth", &turns[1]));
    let (one_process, memory) = (Figures::print("serve all", &turns[2]), ours.memory());
    if let Some(peer) = &peer {
        let (theirs, their_memory) = (Figures::print("oidc-provider", &turns[3]), peer.memory());
        let (rate, p99) = (registry.per_second / theirs.per_second, registry.p99 / theirs.p99);
        println!(
            "Against the peer: {rate:.2}x the flows/s, {p99:.2}x the p99, {:.2}x its {their_memory:.0} MB. As one process: {:.2}x the flows/s.",
            memory / their_memory,
            one_process.per_second / theirs.per_second
        );
    }
    println!(
        "Peak memory: {memory:.0} MB, and {:.0} MB as one process. Web Bot Auth costs {:.2}x the CPU.",
        merged.memory(),
        web_bot_auth.cpu / registry.cpu
    );
    ours.check_events().await?;
    merged.check_events().await?;
    cold_directory().await
}

fn as_directory(mut clients: Vec<Flows>, directory: &KeyDirectory) -> Result<Vec<Flows>> {
    for client in &mut clients {
        client.directory = Some((directory.origin.parse()?, directory.key.clone()));
    }
    Ok(clients)
}

async fn cold_directory() -> Result<()> {
    let directory = KeyDirectory::start(PrivateKey::random()).await;
    let ours = Ours::usual(&[("OUTBOUND_ALLOW", &directory.origin)]).await?;
    let mut crowd = as_directory(ours.clients(1000).await?, &directory)?;
    let mut challenges = Vec::new();
    for client in &mut crowd {
        challenges.push(client.create(&ours.population.sites[0].1).await?);
    }
    try_join_all(crowd.iter_mut().zip(&challenges).map(|(client, challenge)| client.prove(challenge))).await?;
    ensure!(directory.fetches() == 1, "1,000 concurrent proofs fetched a cold directory {} times", directory.fetches());
    println!("1,000 concurrent proofs fetched a cold directory once.");
    Ok(())
}
