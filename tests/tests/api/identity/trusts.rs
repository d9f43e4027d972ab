//! What a trust may say, and how its issuer's keys are found.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, http::StatusCode, routing::get};
use futures_util::future::join_all;
use notahuman_protocol::key::PrivateKey;
use notahuman_tests::{
    Deployment, Layout,
    directory::serve,
    eventually,
    platform::{Platform, send_key, start_worker},
    shared, text,
};
use serde_json::{Value, json};

use crate::with;

#[tokio::test]
async fn a_trust_is_checked_listed_audited_and_deleted() {
    let (owner, other) = tokio::join!(shared().account(), shared().account());
    let (ci, agent) = (Platform::new("ES256", &shared().issuer), owner.bare_agent().await);
    let path = format!("agents/{agent}/trusts");
    let keys = |key: Value| json!({ "jwks": { "keys": [key] } });
    for (field, changes) in [
        ("subject", json!({ "subject": "repo:*" })),
        ("subject", json!({ "subject": "repo:acme*" })),
        ("issuer", json!({ "issuer": " " })),
        ("issuer", json!({ "issuer": "ci.example", "jwks": null })),
        ("issuer", json!({ "issuer": shared().issuer, "jwks": null })),
        ("claims", json!({ "claims": { "groups": ["a"] } })),
        ("claims", json!({ "claims": { "ref": "a\nb" } })),
        ("jwks", json!({ "jwks": [ci.jwk()] })),
        ("jwks", keys(with(&ci.jwk(), json!({ "d": "private" })))),
        ("jwks", keys(json!({ "kty": "oct", "k": "c2VjcmV0" }))),
        ("jwks", keys(json!({ "kty": "RSA", "n": "c21hbGw", "e": "AQAB" }))),
        ("jwks", json!({ "jwks": { "keys": vec![ci.jwk(); 80] } })),
    ] {
        let refusal = owner.api.post(&path, with(&ci.trust(), changes)).await.refused(400, "VALIDATION_FAILED");
        assert_eq!(refusal["details"][0]["path"], field, "{refusal}");
    }

    let typed = with(&ci.trust(), json!({ "issuer": " HTTPS://CI.example/ ", "subject": " repo:acme/*\r\n" }));
    let trust = owner.api.post(&path, typed).await.expect(201)["trust"].clone();
    assert_eq!(trust, with(&trust, ci.trust()));
    owner.api.post(&path, ci.trust()).await.refused(409, "CONFLICT");
    assert_eq!(owner.api.get(&path).await.ok()["trusts"], json!([trust]));

    let own = format!("{path}/{}", text(&trust["id"]));
    other.api.post(&path, ci.trust()).await.refused(404, "NOT_FOUND");
    other.api.get(&path).await.refused(404, "NOT_FOUND");
    other.api.delete(&own).await.refused(404, "NOT_FOUND");
    other.api.delete(&own.replace(&agent, &other.bare_agent().await)).await.refused(404, "NOT_FOUND");
    owner.api.delete(&own).await.ok();
    owner.api.delete(&own).await.refused(404, "NOT_FOUND");
    let entries = &owner.api.get("audit").await.ok()["entries"];
    assert_eq!([&entries[0]["action"], &entries[1]["action"]], ["trust.deleted", "trust.created"]);
    assert_eq!(entries[1]["after"]["subject"], "repo:acme/*");

    let add = async |n| owner.api.post(&path, with(&ci.trust(), json!({ "subject": format!("job-{n}") }))).await.status;
    assert_eq!(join_all((0..21).map(add)).await.iter().filter(|status| **status == 201).count(), 20);
}

/// What a platform's server answers, and how often it was asked for its keys.
#[derive(Default)]
struct Published {
    configuration: Value,
    /// None while it is down.
    keys: Option<Value>,
    fetches: usize,
}

async fn publish() -> (String, Arc<Mutex<Published>>) {
    let published = Arc::new(Mutex::new(Published::default()));
    let (one, other) = (published.clone(), published.clone());
    let keys = async move || {
        let mut published = other.lock().unwrap();
        published.fetches += 1;
        published.keys.clone().map(|keys| Json(json!({ "keys": keys }))).ok_or(StatusCode::BAD_GATEWAY)
    };
    let configuration = async move || Json(one.lock().unwrap().configuration.clone());
    let routes = Router::new().route("/{tenant}/.well-known/openid-configuration", get(configuration));
    (serve(routes.route("/keys", get(keys))).await, published)
}

#[tokio::test]
async fn keys_are_discovered_once_for_a_crowd_and_follow_a_rotation() {
    let ((origin, published), (private, unreached)) = tokio::join!(publish(), publish());
    let deployment = Deployment::start(Layout::Split(1), &[("OUTBOUND_ALLOW", &origin)]);
    let (owner, client) = (deployment.account().await, deployment.client());
    let agent = owner.bare_agent().await;
    let at = |tenant: &str| {
        let mut platform = Platform::new("ES256", &deployment.issuer);
        platform.issuer = format!("{origin}/{tenant}");
        platform
    };
    let trust = async |platform: &Platform, issuer: &str, keys_at: &str| {
        let trust = json!({ "issuer": platform.issuer, "subject": "repo:acme/*" });
        owner.api.post(&format!("agents/{agent}/trusts"), trust).await.expect(201);
        let configuration = json!({ "issuer": issuer, "jwks_uri": format!("{keys_at}/keys") });
        let keys = Some(json!([{ "kty": "EC", "crv": "P-521" }, platform.jwk()]));
        *published.lock().unwrap() = Published { configuration, keys, fetches: 0 };
    };
    let send = async |platform: &Platform| send_key(&client, &platform.token(), &agent, &PrivateKey::random()).await;
    let failure =
        async |platform: &Platform| text(&send(platform).await.refused(502, "SIGNATURE_AGENT_UNAVAILABLE")["message"]);

    let (impostor, leading_inside, old, new) = (at("impostor"), at("inside"), at("ci"), at("ci"));
    trust(&impostor, "https://ci.example", &origin).await;
    assert!(failure(&impostor).await.contains("names another issuer"));
    trust(&leading_inside, &leading_inside.issuer, &private).await;
    assert!(failure(&leading_inside).await.contains("HTTPS"));
    send(&at("untrusted")).await.refused(401, "WORKLOAD_TOKEN_INVALID");
    assert_eq!((published.lock().unwrap().fetches, unreached.lock().unwrap().fetches), (0, 0));

    trust(&old, &old.issuer, &origin).await;
    let token = old.token();
    join_all((0..10).map(|_| start_worker(&client, &token, &agent))).await;
    assert_eq!(published.lock().unwrap().fetches, 1);

    published.lock().unwrap().keys = None;
    eventually("an unknown key causes a fetch", async || (send(&new).await.status == 502).then_some(())).await;
    send(&old).await.expect(201);
    published.lock().unwrap().keys = Some(json!([new.jwk()]));
    eventually("the new key is found", async || (send(&new).await.status == 201).then_some(())).await;
    assert_eq!(send(&old).await.refused(401, "WORKLOAD_TOKEN_INVALID")["details"]["reason"], "key");
}
