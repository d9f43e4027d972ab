//! More load than can be served, and junk.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream::FuturesUnordered};
use notahuman_protocol::{id, key::base64url};
use notahuman_tests::load::{Connection, Worker, drive, field};

use crate::{Options, ours::Ours};

/// Flows begin on a schedule, whether or not earlier ones have finished, as real visitors do.
pub async fn overload(options: &Options) -> Result<()> {
    let mut ours = Ours::usual(&[]).await?;
    let peak = ours.turn(&mut ours.clients(options.connections).await?, options.turn()).await?.run.per_second();
    let idle = RefCell::new(ours.clients(8000).await?);
    let (served, refused, slowest_refusal) = (Cell::new(0.0), Cell::new(0), Cell::new(Duration::ZERO));
    let flow = async |mut client: notahuman_tests::load::Flows| {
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
            _ = tick.tick() => while started < began.elapsed().as_secs_f64() * 2.0 * peak && let Some(client) = idle.borrow_mut().pop() {
                flows.push(flow(client));
                started += 1.0;
            },
        }
    }
    let offered = started / began.elapsed().as_secs_f64();
    // As for the peak, the flows under way are finished and counted, with the time that takes.
    while flows.next().await.transpose()?.is_some() {}
    let goodput = served.get() / began.elapsed().as_secs_f64();
    println!(
        "Peak {peak:.0} flows/s. Offered {offered:.0}, it served {goodput:.0}: {:.0}% of the peak.",
        100.0 * goodput / peak
    );
    println!(
        "{} flows got a 503, the slowest after {:?}; peak memory {:.0} MB.",
        refused.get(),
        slowest_refusal.get(),
        ours.server().memory("VmHWM")
    );
    Ok(())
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
    for _ in 0..2 * options.rounds {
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
