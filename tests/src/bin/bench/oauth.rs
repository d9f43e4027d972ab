//! A grant and an introspection by five processes, in turns with the peer, which is sent the very same requests.

use std::time::Duration;

use anyhow::Result;
use notahuman_common::limits::Limit;
use notahuman_tests::{
    Layout,
    load::{Run, ShortWindows, networks},
};
use serde_json::json;

use crate::{
    Options,
    grants::{Client, Endpoints, Manner},
    ours::{Ours, Turn, print_medians, ratio},
    peer::Peer,
};

pub async fn run(options: &Options) -> Result<()> {
    let mut ours = Ours::start(Layout::Split(1), &[], 0, 40).await?;
    let mut clients =
        Client::connect(endpoints(&ours, options.connections).await, Manner::AsOurs, options.connections).await?;
    let mut peer = if options.no_peer { None } else { Some(Peer::start(options.connections, Manner::AsOurs).await?) };
    turn(&mut ours, &mut clients, Duration::from_secs(2)).await?;

    let (mut our_turns, mut their_turns) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        our_turns.push(turn(&mut ours, &mut clients, options.turn()).await?);
        if let Some(peer) = &mut peer {
            their_turns.push(peer.turn(options.turn()).await?);
        }
    }
    println!(
        "Medians of {} rounds of {} s, from {} connections:",
        options.rounds, options.seconds, options.connections
    );
    print_medians("five processes", &our_turns);
    if let Some(peer) = peer {
        print_medians("oidc-provider", &their_turns);
        println!(
            "Against the peer: {} the flows/s, {} the p99, {:.2}x its {:.0} MB.",
            ratio(&our_turns, &their_turns, Turn::rate),
            ratio(&our_turns, &their_turns, Turn::p99),
            ours.memory() / peer.memory(),
            peer.memory()
        );
    }
    ours.check_events().await
}

async fn endpoints(Ours { deployment, population, .. }: &Ours, connections: usize) -> Endpoints {
    let site = population.owner.site().await;
    population.owner.set_policy(&site, json!({ "default": "allow", "oauth": true })).await;
    let path = format!("/oauth/{}", site.key);
    let counters: [(_, &[_]); _] = [
        (Limit::VerifyNetwork, &networks(connections)),
        (Limit::VerifyAgent, &population.first_agents()),
        (Limit::EventsTenant, &population.tenants),
        (Limit::VerifySite, std::slice::from_ref(&site.id)),
    ];
    Endpoints {
        windows: Some(ShortWindows::new(deployment, &counters)),
        port: deployment.replicas[deployment.index_of("verify")].port,
        audience: format!("{}{path}", deployment.issuer),
        token: format!("{path}/token"),
        introspection: format!("{path}/introspect"),
        site: (site.key, site.secret),
        agents: population.agents.iter().map(|(id, _, key)| (id.to_string(), key.clone())).collect(),
    }
}

/// It ends when each grant's event is in Postgres.
async fn turn(ours: &mut Ours, clients: &mut [Client], duration: Duration) -> Result<Turn> {
    let settle = async |run: &Run| ours.wait_for_projection(ours.expected + run.latencies.len() as i64).await;
    let turn = Turn::take(&ours.processes(), clients, duration, settle).await?;
    ours.expected += turn.run.latencies.len() as i64;
    Ok(turn)
}
