//! A grant and an introspection by five processes, in turns with the peer, which is sent the very same requests.

use std::time::Duration;

use anyhow::Result;
use notahuman_tests::{Layout, load::Run};
use serde_json::json;

use crate::{
    Options,
    grants::{Client, Endpoints, Manner},
    ours::{Figures, Ours, Turn},
    peer::Peer,
};

pub async fn run(options: &Options) -> Result<()> {
    let mut ours = Ours::start(Layout::Split(1), &[], 0, 40).await?;
    let mut clients = Client::connect(endpoints(&ours).await, Manner::AsOurs, options.connections).await?;
    let mut peer = Peer::start(options.connections, Manner::AsOurs).await?;
    turn(&mut ours, &mut clients, Duration::from_secs(2)).await?;

    let (mut our_turns, mut their_turns) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        our_turns.push(turn(&mut ours, &mut clients, options.turn()).await?);
        their_turns.push(peer.turn(options.turn()).await?);
    }
    println!(
        "Medians of {} rounds of {} s, from {} connections:",
        options.rounds, options.seconds, options.connections
    );
    let (figures, theirs) =
        (Figures::print("five processes", &our_turns), Figures::print("oidc-provider", &their_turns));
    println!(
        "Against the peer: {:.2}x the flows/s, {:.2}x the p99, {:.2}x its {:.0} MB.",
        figures.per_second / theirs.per_second,
        figures.p99 / theirs.p99,
        ours.memory() / peer.memory(),
        peer.memory()
    );
    ours.check_events().await
}

async fn endpoints(Ours { deployment, population, .. }: &Ours) -> Endpoints {
    let site = population.owner.site().await;
    population.owner.set_policy(&site, json!({ "default": "allow", "oauth": true })).await;
    let path = format!("/oauth/{}", site.key);
    Endpoints {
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
