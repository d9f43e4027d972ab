//! Beyond the usual case: more agents, traces, backlogs, long polls and time.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use notahuman_common::stores::nats::{Bus, SUBJECT};
use notahuman_protocol::{Timestamp, id};
use notahuman_tests::{
    Layout,
    directory::serve,
    eventually,
    load::{Connection, Process, field, median},
};

use crate::{
    Options,
    ours::{Ours, RAISED_LIMITS, Turn, print_medians, ratio},
};

pub async fn against_the_usual(case: &str, options: &Options) -> Result<()> {
    let collector = serve(axum::Router::new().fallback(async |_: axum::body::Bytes| ())).await;
    let sampled = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector),
        ("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"),
        ("OTEL_TRACES_SAMPLER_ARG", "0.01"),
    ];
    let other = match case {
        "many" => Ours::start(Layout::All(1), &[], 10_000, 100_000).await?,
        _ => Ours::usual(&sampled).await?,
    };
    let mut sides = Vec::new();
    for mut side in [Ours::usual(&[]).await?, other] {
        let mut clients = side.clients(options.connections).await?;
        // Until nineteen in twenty of the agents have been seen.
        while (side.expected as usize) < 6 * side.population.agents.len() {
            side.turn(&mut clients, Duration::from_secs(2)).await?;
        }
        sides.push((side, Vec::new()));
    }
    for _ in 0..options.rounds {
        for (side, turns) in &mut sides {
            let mut clients = side.clients(options.connections).await?;
            turns.push(side.turn(&mut clients, options.turn()).await?);
        }
    }
    let (usual, other) = (&sides[0].1, &sides[1].1);
    print_medians("usual", usual);
    print_medians(case, other);
    let (rate, cpu, memory) =
        (ratio(other, usual, Turn::rate), ratio(other, usual, Turn::all_cpu), sides[1].0.memory());
    println!("{rate} the flows/s and {cpu} the CPU; it peaked at {memory:.0} MB.");
    sides[1].0.check_events().await
}

pub async fn catch_up() -> Result<()> {
    let mut ours = Ours::usual(&[]).await?;
    let bus = Bus::connect(&ours.deployment.stores.nats.url.parse()?, 1).await?;
    eventually("the stream exists", async || bus.stream().await.ok()).await;
    ours.deployment.replicas[0].process = None;
    let start = Timestamp::now().millis() - 100_000;
    for batch in 0..1000 {
        let events = (0..1000).map(|index| {
            let (site, (agent, key, _)) = (&ours.population.sites[index % 4].0, &ours.population.agents[rand::random_range(0..40)]);
            serde_json::json!({
                "id": id::random("ev_", 26), "created_at": Timestamp::from_millis(start + batch * 100 + index as i64 / 10),
                "kind": if index % 2 == 0 { "proof" } else { "token" }, "challenge_id": id::random("ch_", 26), "site_id": site,
                "agent_id": agent, "agent_name": "Nova", "key_id": key, "method": "ed25519_challenge", "mode": "live",
                "origin": "https://shop.example", "action": "checkout", "intent": "purchase", "request_id": id::random("req_", 20),
            })
        });
        let message = serde_json::json!({ "version": 1, "events": events.collect::<Vec<_>>() });
        bus.jetstream.publish(SUBJECT, message.to_string().into()).await?.await?;
    }
    let began = Instant::now();
    ours.deployment.spawn(0);
    ours.expected = 1_000_000;
    ours.wait_for_projection(ours.expected / 10).await?;
    let early = ours.server().memory("VmHWM");
    ours.wait_for_projection(ours.expected).await?;
    let (rate, late) = (1e6 / began.elapsed().as_secs_f64(), ours.server().memory("VmHWM"));
    println!("{rate:.0} events a second; peak memory {early:.0} MB after a tenth, and {late:.0} MB at the end.");
    ours.check_events().await
}

pub async fn polls() -> Result<()> {
    let ours = Ours::usual(&[RAISED_LIMITS]).await?;
    let commands_a_second = async || {
        let before = ours.redis_info("total_commands_processed").await?;
        tokio::time::sleep(Duration::from_secs(6)).await;
        anyhow::Ok((ours.redis_info("total_commands_processed").await? - before) / 6.0)
    };
    let (idle, mut client, mut polls) = (commands_a_second().await?, ours.clients(1).await?.remove(0), Vec::new());
    for _ in 0..10_000 {
        let (challenge, mut poll) = (
            client.create(&ours.population.sites[0].1).await?,
            Connection::to(ours.deployment.replicas[0].port).await?,
        );
        poll.send(&format!("GET /api/v1/challenges/{}?wait=25", field(&challenge, r#""challenge_id":""#)?), "", "")
            .await?;
        polls.push((challenge, poll));
    }
    tokio::time::sleep(Duration::from_millis(500)).await;
    let (waiting, memory) = (commands_a_second().await?, ours.server().memory("VmRSS"));
    println!("10,000 waiting: {memory:.0} MB, and {waiting:.1} Redis commands a second, against {idle:.1} with none.");
    for (challenge, _) in &polls {
        client.prove(challenge).await?;
    }
    let woken = polls.iter_mut().map(async |(_, poll)| anyhow::Ok(poll.receive().await?.1.contains("VERIFIED")));
    ensure!(!try_join_all(woken).await?.contains(&false), "a poll missed its proof");
    Ok(())
}

pub async fn footprint(options: &Options) -> Result<()> {
    let mut ours = Ours::start(Layout::Split(1), &[], 4, 40).await?;
    for index in 0..5 {
        let mut restart = || {
            ours.deployment.replicas[index].process = None;
            let began = Instant::now();
            ours.deployment.spawn(index);
            ours.deployment.wait_until_ready(index);
            began.elapsed().as_secs_f64() * 1e3
        };
        let ready = median([restart(), restart(), restart()]);
        tokio::time::sleep(Duration::from_secs(1)).await;
        let replica = &ours.deployment.replicas[index];
        println!(
            "{:10} ready in {ready:3.0} ms, idle in {:.1} MB",
            replica.service,
            Process::of(&replica.process).memory("VmRSS")
        );
    }
    let (before, mut clients) = (ours.redis_info("used_memory").await?, ours.clients(options.connections).await?);
    let flows = ours.turn(&mut clients, options.turn()).await?.run.latencies.len() as f64;
    println!("Redis holds {:.0} bytes for a finished flow.", (ours.redis_info("used_memory").await? - before) / flows);
    Ok(())
}

pub async fn soak(options: &Options) -> Result<()> {
    let mut ours = Ours::usual(&[]).await?;
    let (mut clients, mut flows) = (ours.clients(options.connections).await?, 0);
    for minute in 1..=options.minutes {
        let mut lags = Vec::new();
        let watch = async {
            loop {
                tokio::time::sleep(Duration::from_millis(500)).await;
                lags.push(ours.metric("notahuman_projection_lag_seconds").await);
            }
        };
        let run = tokio::select! {
            run = notahuman_tests::load::drive(&mut clients, Duration::from_secs(60)) => run?,
            () = watch => unreachable!("it watches for ever"),
        };
        flows += run.latencies.len() as i64;
        let (rate, memory, worst) =
            (run.per_second(), ours.server().memory("VmRSS"), lags.iter().copied().fold(0.0, f64::max));
        println!(
            "minute {minute:2}: {rate:.0} flows/s, {memory:.0} MB, projection lag {:.2} s, at worst {worst:.2} s",
            median(lags)
        );
    }
    ours.expected = 2 * flows;
    ours.wait_for_projection(ours.expected).await?;
    ours.check_events().await
}
