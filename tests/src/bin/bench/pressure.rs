//! More load than can be served, and junk.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream::FuturesUnordered};
use notahuman_protocol::{id, key::base64url};
use notahuman_tests::{
    Layout,
    load::{Connection, Flows, Worker, drive, field, median},
};

use crate::{Options, ours::Ours};

/// Each has a connection to each of three services.
const CROWD: usize = 6000;

/// Five processes at their peak, in turns with twice that load.
pub async fn overload(options: &Options) -> Result<()> {
    // With fewer sites, the thousands of proofs that are under way at once would meet `verify.site`.
    let ours = Ours::start(Layout::Split(1), &[], 16, 40).await?;
    let mut steady = ours.clients(options.connections).await?;
    drive(&mut steady, Duration::from_secs(2)).await?;
    let mut shares = Vec::new();
    for _ in 0..options.rounds {
        let peak = drive(&mut steady, options.turn()).await?.per_second();
        // New ones for each round, as the server closes a connection that has sent nothing.
        let crowd = ours.clients(CROWD).await?;
        shares.push(100.0 * offer(2.0 * peak, crowd, options).await? / peak);
        println!("That is {:.0}% of the peak, {peak:.0}.", shares[shares.len() - 1]);
    }
    println!("The median is {:.0}%; peak memory {:.0} MB.", median(shares), ours.memory());
    Ok(())
}

/// Flows begin on a schedule, whether or not earlier ones have finished, as real visitors do. Gives the rate served.
async fn offer(rate: f64, crowd: Vec<Flows>, options: &Options) -> Result<f64> {
    let idle = RefCell::new(crowd);
    let (served, refused, slowest_refusal) = (Cell::new(0.0), Cell::new(0), Cell::new(Duration::ZERO));
    let flow = async |mut client: Flows| {
        let began = Instant::now();
        match client.once().await {
            Ok(()) => served.set(served.get() + 1.0),
            Err(error) => {
                ensure!(error.to_string().contains("answered 503"), error);
                refused.set(refused.get() + 1);
                slowest_refusal.set(slowest_refusal.get().max(began.elapsed()));
            }
        }
        idle.borrow_mut().push(client);
        Ok(())
    };
    let (began, mut started, mut flows) = (Instant::now(), 0.0, FuturesUnordered::new());
    let mut tick = tokio::time::interval(Duration::from_millis(2));
    while began.elapsed() < options.turn() {
        tokio::select! {
            Some(done) = flows.next() => done?,
            _ = tick.tick() => while started < began.elapsed().as_secs_f64() * rate && let Some(client) = idle.borrow_mut().pop() {
                flows.push(flow(client));
                started += 1.0;
            },
        }
    }
    let offered = started / began.elapsed().as_secs_f64();
    // As for the peak, the flows under way are finished and counted, with the time that takes.
    while flows.next().await.transpose()?.is_some() {}
    let goodput = served.get() / began.elapsed().as_secs_f64();
    let (refused, slowest) = (refused.get(), slowest_refusal.get());
    print!(
        "Offered {offered:.0} flows/s, it served {goodput:.0}; {refused} got a 503, the slowest after {slowest:.2?}. "
    );
    Ok(goodput)
}

struct Junk {
    connection: Connection,
    site_key: String,
}

impl Worker for Junk {
    async fn once(&mut self) -> Result<()> {
        let [a, b]: [u16; 2] = rand::random();
        let headers = format!(
            "content-type: application/json\r\norigin: https://shop.example\r\nx-forwarded-for: 2001:db8:{a:x}:{b:x}::1\r\n"
        );
        let proof = |challenge: &str| {
            let (key, signature) = (id::random("key_", 16), "A".repeat(86));
            format!(
                r#"{{"challenge_id":"{challenge}","agent_id":"agent_a_{a:04x}{b:04x}","key_id":"{key}","signature":"{signature}","created":1}}"#
            )
        };
        let (line, body) = match b % 6 {
            0 => ("POST /api/v1/challenges", format!(r#"{{"site_key":"{}"}}"#, id::random("site_live_", 24))),
            1 => ("POST /api/v1/verify", proof(&id::random("ch_", 26))),
            2 => {
                let challenge = self
                    .connection
                    .call("POST /api/v1/challenges", &headers, &format!(r#"{{"site_key":"{}"}}"#, self.site_key))
                    .await;
                (
                    "POST /api/v1/verify",
                    proof(field(challenge.unwrap_or(r#""challenge_id":"""#), r#""challenge_id":""#)?),
                )
            }
            3 => (
                "POST /api/v1/tokens/verify",
                format!(r#"{{"token":"e30.{}.AAAA","secret":"{a}{b}"}}"#, base64url("{\"jti\":\"forged\"}")),
            ),
            4 => ("GET /api/v1/jwks", String::new()),
            _ if a % 50 == 0 => (
                "POST /auth/v1/token?grant_type=password",
                format!(r#"{{"email":"{a}@example.com","password":"a guess"}}"#),
            ),
            _ => ("GET /api/v1/me", String::new()),
        };
        self.connection.send(line, &headers, &body).await?;
        self.connection.receive().await.map(drop)
    }
}

/// Junk from a new network each time, beside real flows, none of which may fail.
pub async fn flood(options: &Options) -> Result<()> {
    let ours = Ours::usual(&[]).await?;
    let (mut real, mut junk) = (ours.clients(16).await?, Vec::new());
    drive(&mut real, Duration::from_secs(1)).await?;
    for _ in 0..256 {
        junk.push(Junk {
            connection: Connection::to(ours.deployment.replicas[0].port).await?,
            site_key: ours.population.sites[0].1.to_string(),
        });
    }
    for _ in 0..options.rounds {
        let (real, junk) = tokio::try_join!(drive(&mut real, options.turn()), drive(&mut junk, options.turn()))?;
        let (memory, p99) = (ours.server().memory("VmRSS"), real.percentile(0.99));
        println!(
            "{:.0} junk requests/s; {:.0} real flows/s, p99 {p99:.0} ms; {memory:.0} MB",
            junk.per_second(),
            real.per_second()
        );
    }
    Ok(())
}
