//! What the last release wrote opens whole. See `tests/fixtures/README.md`.

use std::process::Command;

use async_nats::jetstream::stream::{Config, DiscardPolicy, RetentionPolicy};
use notahuman_common::stores::nats::{Bus, STREAM, SUBJECT};
use notahuman_protocol::{Timestamp, key::PrivateKey};
use notahuman_tests::{
    Account, Agent, Deployment, Layout, ORIGIN, Site, directory::KeyDirectory, eventually, program, root, text,
};
use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};

use crate::{accounts::sign_in, printed};

/// The release's files, as if it had written them yesterday, and on this test's ports.
struct Fixtures(Vec<(String, String)>);

impl Fixtures {
    fn new(issuer: &str, directory: &str) -> Self {
        let facts = Self(Vec::new()).json("facts.json");
        let made_at: Timestamp = serde_json::from_value(facts["made_at"].clone()).unwrap();
        let date = |from: Timestamp, days: i64| {
            Timestamp::from_seconds(from.seconds() + days * 86_400).to_string()[..10].to_owned()
        };
        let host = |origin: &str| origin.trim_start_matches("http://").to_owned();
        let mut changes =
            vec![(host(&text(&facts["issuer"])), host(issuer)), (host(&text(&facts["directory"])), host(directory))];
        let now = Timestamp::now();
        changes.extend((0..=30).map(|days| (date(made_at, days), date(now, days - 1))));
        let partition = |date: String| format!("events_{}", date.replace('-', ""));
        changes.push((partition(date(made_at, 0)), partition(date(now, -1))));
        Self(changes)
    }

    fn text(&self, name: &str) -> String {
        let text = std::fs::read_to_string(root().join("tests/fixtures/0.1.0").join(name)).unwrap();
        // In two steps, so that no change is changed again.
        let changes = || self.0.iter().enumerate();
        let text = changes().fold(text, |text, (index, (old, _))| text.replace(old, &format!("\0{index}\0")));
        changes().fold(text, |text, (index, (_, new))| text.replace(&format!("\0{index}\0"), new))
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    async fn load(&self, deployment: &Deployment) {
        std::fs::write(deployment.folder().join("keys.json"), self.text("keys.json")).unwrap();
        let url = &deployment.stores.postgres.url;
        let mut db = eventually("Postgres is up", async || PgConnection::connect(url).await.ok()).await;
        sqlx::raw_sql(sqlx::AssertSqlSafe(self.text("postgres.sql"))).execute(&mut db).await.unwrap();

        let (queued, redis) = (self.json("queued.json"), deployment.redis());
        for entry in serde_json::from_value::<Vec<[String; 3]>>(queued["outbox"].clone()).unwrap() {
            eventually("Redis has it", async || redis.command::<()>(redis::cmd("HSET").arg(&entry)).await.ok()).await;
        }
        let bus = Bus::connect(&deployment.stores.nats.url.parse().unwrap(), 1).await.unwrap();
        let stream = Config {
            name: STREAM.into(),
            subjects: vec![SUBJECT.into()],
            retention: RetentionPolicy::WorkQueue,
            discard: DiscardPolicy::New,
            ..Default::default()
        };
        eventually("the stream exists", async || bus.jetstream.create_stream(&stream).await.ok()).await;
        for message in queued["stream"].as_array().unwrap() {
            bus.jetstream.publish(SUBJECT, text(message).into()).await.unwrap().await.unwrap();
        }
    }
}

/// Policies are tried instead, as their ids may now be spelt another way. The rest depend on the time of asking.
const NOT_COMPARED: [&str; 4] = ["policy", "series", "verified_24h", "rejected_24h"];

/// Whether `now` has all that `then` had.
#[track_caller]
fn assert_kept(then: &Value, now: &Value, path: &str) {
    match (then, now) {
        (Value::Object(members), _) => {
            for (name, then) in members.iter().filter(|(name, _)| !NOT_COMPARED.contains(&name.as_str())) {
                assert_kept(then, &now[name], &format!("{path}.{name}"));
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).for_each(|(then, now)| assert_kept(then, now, path));
        }
        _ => assert_eq!(then, now, "{path}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_data_of_0_1_0_opens_whole() {
    let directory = KeyDirectory::start(PrivateKey::random()).await;
    let mut deployment = Deployment::prepare(Layout::Split(1), &[("OUTBOUND_ALLOW", &directory.origin)]);
    let fixtures = Fixtures::new(&deployment.issuer, &directory.origin);
    fixtures.load(&deployment).await;
    deployment.launch();
    let (facts, client) = (fixtures.json("facts.json"), deployment.client());

    // The password and the session.
    let (email, refresh_token) = (text(&facts["email"]), text(&facts["refresh_token"]));
    client.post("/auth/v1/token?grant_type=refresh_token", json!({ "refresh_token": refresh_token })).await.ok();
    let session = sign_in(&client, &email, Account::PASSWORD).await.ok();
    let owner = Account { api: client.with_bearer(&text(&session["access_token"])), email, refresh_token };

    // The registry, the events with those that were queued, and their rollups.
    let answers = facts["answers"].as_object().unwrap();
    owner.events("kind=all", answers["events?kind=all&limit=200"]["events"].as_array().unwrap().len()).await;
    for (path, then) in answers {
        assert_kept(then, &owner.api.get(path).await.ok(), path);
    }
    let series = owner.api.get("dashboard?period=30d").await.ok()["summary"]["series"].clone();
    let verified =
        |series: &Value| series.as_array().unwrap().iter().map(|day| day["verified"].as_i64().unwrap()).sum::<i64>();
    assert_eq!(verified(&series), verified(&answers["dashboard?period=30d"]["summary"]["series"]));
    let hourly = sqlx::query_scalar("select sum(count)::bigint from event_rollups where failure_reason = ''");
    let hourly: i64 = hourly.fetch_one(&deployment.db().await).await.unwrap();
    assert_eq!(hourly, verified(&series));

    // The old secret and the new, the agents' keys, and the signing keys.
    let site_with = |key: &Value| Site {
        client: client.elsewhere(),
        id: String::new(),
        key: text(key),
        secret: String::new(),
        test_key: text(&facts["site"]["test_key"]),
        test_secret: text(&facts["site"]["test_secret"]),
    };
    let agent_of = |agent: &Value| Agent {
        client: client.elsewhere(),
        id: text(&agent["id"]),
        key_id: text(&agent["key_id"]),
        key: serde_json::from_value(agent["key"].clone()).unwrap(),
    };
    let (site, agent) = (site_with(&facts["site"]["key"]), agent_of(&facts["agent"]));
    let (jwks, published) = (client.get("jwks").await.ok(), facts["jwks"]["keys"].as_array().unwrap());
    for secret in facts["site"]["secrets"].as_array().unwrap() {
        let token = agent.token(&site).await;
        let kid = jsonwebtoken::decode_header(&token).unwrap().kid.unwrap();
        let signer = published.iter().find(|key| key["kid"] == kid).expect("a key of the release signs");
        assert!(jwks["keys"].as_array().unwrap().contains(signer));
        client.post("tokens/verify", json!({ "token": token, "secret": secret, "consume": true })).await.ok();
    }
    let test_token = agent.prove(&site.test_challenge().await).await.ok()["token"].clone();
    client
        .post("tokens/verify", json!({ "token": test_token, "secret": site.test_secret, "allow_test": true }))
        .await
        .ok();
    agent_of(&facts["revoked_agent"]).prove(&site.challenge().await).await.refused(403, "AGENT_REVOKED");

    // The identity file.
    let identity = deployment.folder().join("identity.json");
    std::fs::write(&identity, fixtures.text("identity.json")).unwrap();
    let run = |arguments: &[&str]| {
        printed(
            Command::new(program("notahuman")).env("NOTAHUMAN_IDENTITY", &identity).args(arguments).output().unwrap(),
        )
    };
    let token = run(&["prove", &text(&site.challenge().await["challenge_url"]), "--origin", ORIGIN]);
    assert_eq!(site.spend(&token).await.ok()["agent"]["id"], facts["identity_agent"]);
    let directory_key: PrivateKey =
        serde_json::from_value(fixtures.json("identity.json")["directory_key"].clone()).unwrap();
    assert!(run(&["directory"]).contains(&directory_key.public().encode()));

    // A rule holds for its directory, however either is spelt.
    for policy in facts["policies"].as_array().unwrap() {
        let answer = directory.prove(&deployment, &site_with(&policy["key"])).await;
        assert_eq!(
            (answer.status, answer.code()),
            if policy["effect"] == "allow" { (200, "") } else { (403, "AGENT_NOT_ALLOWED") }
        );
    }

    // The release's replicas refuse a token with a claim that they do not know, so it waits until they are gone.
    let domain_claim = async || {
        let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(agent.token(&site).await).unwrap();
        claims.get("agent_domain").cloned()
    };
    assert_eq!(domain_claim().await, None);
    let an_hour_passes =
        "update _sqlx_migrations set installed_on = installed_on - interval '1 hour' where version > 2";
    sqlx::query(an_hour_passes).execute(&deployment.db().await).await.unwrap();
    deployment.restart();
    assert_eq!(domain_claim().await, Some(Value::Null));
}
