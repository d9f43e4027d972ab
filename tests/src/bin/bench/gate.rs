//! The gate, in turns with oauth2-proxy checking an EdDSA bearer token. Each is asked directly, as a proxy would ask it.

use std::{fmt::Write, process::Command, rc::Rc, time::Duration};

use anyhow::Result;
use axum::{Json, Router, http::HeaderMap, routing::get};
use notahuman_common::limits::Limit;
use notahuman_dev_stores::{Child, free_port};
use notahuman_protocol::{
    Origin, Timestamp,
    httpsig::{Message, sign_request},
    key::{PrivateKey, base64url},
    proof::Proof,
    token::with_signature,
};
use notahuman_tests::{
    Layout, ORIGIN,
    directory::serve,
    eventually,
    load::{Connection, Population, Process, Run, ShortWindows, Worker},
    text,
};
use serde_json::json;

use crate::{
    Options,
    ours::{Ours, Turn, print_medians, ratio},
};

/// Asks about requests by agents that are drawn at random.
struct Asker {
    connection: Connection,
    line: String,
    credentials: Credentials,
    /// Only our own server has limits.
    windows: Option<Rc<ShortWindows>>,
}

#[derive(Clone)]
enum Credentials {
    /// A new one for each request.
    Signature(Rc<Population>, Origin),
    /// Each agent's header, which is good for many requests.
    Lasting(Rc<[String]>),
}

impl Worker for Asker {
    async fn once(&mut self) -> Result<()> {
        let mut headers = "x-original-uri: /orders?page=2\r\nx-original-method: GET\r\n".to_owned();
        match &self.credentials {
            Credentials::Lasting(each) => headers += &each[rand::random_range(0..each.len())],
            Credentials::Signature(population, origin) => {
                let key = &population.agents[rand::random_range(0..population.agents.len())].2;
                let request = Message { method: "GET", origin, target: "/orders?page=2", headers: &HeaderMap::new() };
                for (name, value) in &sign_request(&request, None, key, None, Timestamp::now().seconds())? {
                    write!(headers, "{name}: {}\r\n", value.to_str()?)?;
                }
            }
        }
        if let Some(windows) = &self.windows {
            windows.advance().await?;
        }
        self.connection.call(&self.line, &headers, "").await.map(drop)
    }
}

async fn askers(
    options: &Options,
    port: u16,
    line: &str,
    credentials: Credentials,
    windows: Option<&Rc<ShortWindows>>,
) -> Result<Vec<Asker>> {
    let mut askers = Vec::new();
    for _ in 0..options.connections {
        askers.push(Asker {
            connection: Connection::to(port).await?,
            line: line.into(),
            credentials: credentials.clone(),
            windows: windows.cloned(),
        });
    }
    Ok(askers)
}

pub async fn run(options: &Options) -> Result<()> {
    let ours = Ours::start(Layout::Split(1), &[], 1, 40).await?;
    let (port, site_key) =
        (ours.deployment.replicas[ours.deployment.index_of("verify")].port, &ours.population.sites[0].1);
    let line = &format!("GET /api/v1/gate/{site_key}?origin={ORIGIN}&passes=on");
    let site = &ours.population.sites[0].0;
    let agents = Vec::from_iter(ours.population.first_agents().iter().map(|agent| format!("{site}:{agent}")));
    let for_passes = ShortWindows::new(&ours.deployment, &[(Limit::GatePass, &agents)]);
    let counters = [(Limit::GateAgent, &*agents), (Limit::EventsTenant, &ours.population.tenants)];
    let for_signatures = ShortWindows::new(&ours.deployment, &counters);
    let mut holders = askers(options, port, line, Credentials::Lasting(passes(&ours).await), Some(&for_passes)).await?;
    let mut signers = askers(
        options,
        port,
        line,
        Credentials::Signature(ours.population.clone(), ORIGIN.parse()?),
        Some(&for_signatures),
    )
    .await?;
    let mut peer = if options.no_peer { None } else { Some(Peer::start(ours.deployment.folder(), options).await?) };

    let (mut turns, mut events): ([Vec<_>; 3], _) = (Default::default(), 2 * ours.population.agents.len() as i64);
    // The first round only warms them up.
    for duration in [Duration::from_secs(2)].into_iter().chain([options.turn()].repeat(options.rounds)) {
        let stored = async |run: &Run| {
            events += run.latencies.len() as i64;
            ours.wait_for_projection(events).await
        };
        turns[0].push(Turn::take(&ours.processes(), &mut signers, duration, stored).await?);
        turns[1].push(Turn::take(&ours.processes(), &mut holders, duration, async |_| Ok(())).await?);
        if let Some(Peer { bearers, process }) = &mut peer {
            turns[2].push(Turn::take(&[("server", Process::of(process))], bearers, duration, async |_| Ok(())).await?);
        }
    }
    println!(
        "Medians of {} rounds of {} s, from {} connections:",
        options.rounds, options.seconds, options.connections
    );
    let [signed, on_a_pass, theirs] = turns.each_ref().map(|turns| turns.get(1..).unwrap_or_default());
    print_medians("signed", signed);
    print_medians("on a pass", on_a_pass);
    if peer.is_none() {
        return Ok(());
    }
    print_medians("oauth2-proxy", theirs);
    let (signed, on_a_pass) = (ratio(signed, theirs, Turn::all_cpu), ratio(on_a_pass, theirs, Turn::all_cpu));
    println!("Against the peer, with our stores: {signed} the CPU for a signed request, and {on_a_pass} on a pass.");
    Ok(())
}

async fn passes(ours: &Ours) -> Rc<[String]> {
    let (client, site_key, mut passes) = (ours.deployment.client(), &ours.population.sites[0].1, Vec::new());
    for (agent, key_id, key) in &ours.population.agents {
        let challenge =
            serde_json::from_value(client.get(&format!("gate/{site_key}?origin={ORIGIN}")).await.body).unwrap();
        let proof = Proof::sign(&challenge, agent, key_id, key, Timestamp::now().seconds());
        let token = &client.post("verify", json!(proof)).await.ok()["token"];
        let bought = client.post("passes", json!({ "token": token, "site_key": site_key })).await.expect(201);
        passes.push(format!("notahuman-pass: {}\r\n", text(&bought["pass"])));
    }
    passes.into()
}

/// oauth2-proxy with no log of requests. It checks a token's signature each time, and keeps neither a replay guard nor events.
struct Peer {
    bearers: Vec<Asker>,
    process: Option<Child>,
}

impl Peer {
    async fn start(folder: &std::path::Path, options: &Options) -> Result<Self> {
        let (key, port) = (PrivateKey::random(), free_port());
        let discovery = async |headers: HeaderMap| {
            let issuer = format!("http://{}", headers["host"].to_str().unwrap());
            Json(json!({
                "issuer": issuer, "jwks_uri": format!("{issuer}/keys"), "id_token_signing_alg_values_supported": ["EdDSA"],
                "authorization_endpoint": issuer, "token_endpoint": issuer,
            }))
        };
        let keys = Json(json!({ "keys": [key.public().jwk("key".into())] }));
        let routes = Router::new().route("/.well-known/openid-configuration", get(discovery)).route("/keys", get(keys));
        let issuer = serve(routes).await;
        let arguments = format!(
            "--http-address=127.0.0.1:{port} --provider=oidc --oidc-issuer-url={issuer} --client-id=site --client-secret=none \
             --cookie-secret=only-for-this-benchmark-32-bytes --email-domain=* --skip-jwt-bearer-tokens --set-xauthrequest \
             --request-logging=false --auth-logging=false --upstream=static://200"
        );
        let mut command = Command::new("oauth2-proxy");
        // The stand-in for its provider is on this thread, so nothing here may block while it starts.
        let mut process =
            Child::spawn(command.args(arguments.split(' ')), folder, &folder.join("peer.log"), "TERM", None)?;
        eventually("oauth2-proxy listens", async || process.check().map(|()| Connection::to(port)).unwrap().await.ok())
            .await;

        let token = |agent| {
            let exp = Timestamp::now().seconds() + 3600;
            let claims = json!({ "iss": issuer, "aud": "site", "sub": format!("agent{agent}"), "email": "a@example.com", "exp": exp });
            let input = [base64url(r#"{"alg":"EdDSA","kid":"key"}"#), base64url(claims.to_string())].join(".");
            let signature = key.sign(&input).to_bytes();
            format!("authorization: Bearer {}\r\n", with_signature(input, &signature))
        };
        let tokens = Credentials::Lasting((0..40).map(token).collect());
        Ok(Self { bearers: askers(options, port, "GET /oauth2/auth", tokens, None).await?, process: Some(process) })
    }
}
