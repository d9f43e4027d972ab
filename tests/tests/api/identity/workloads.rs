//! A workload's short-lived key, from its platform's token to its pruning.

use futures_util::future::join_all;
use notahuman_protocol::{
    Timestamp,
    key::{PrivateKey, base64url},
};
use notahuman_tests::{
    Deployment, Layout, eventually,
    platform::{JOB, Platform, pending_worker, send_key, start_worker, visit_gate},
    shared, text,
};
use serde_json::{Value, json};

use crate::{cast, with};

fn platform(algorithm: &'static str) -> Platform {
    Platform::new(algorithm, &shared().issuer)
}

async fn count(deployment: &Deployment, statement: &'static str, agent: &str) -> i64 {
    sqlx::query_scalar(statement).bind(agent).fetch_one(&deployment.db().await).await.unwrap()
}

const STORED: &str = "select count(*) from workload_keys where agent_id = $1";

#[tokio::test]
async fn a_token_of_each_algorithm_gets_a_key_for_an_hour() {
    let (owner, client) = (shared().account().await, shared().client());
    let site = owner.site().await;
    for platform in ["RS256", "ES256", "EdDSA"].map(platform) {
        let agent = platform.trusted_by(&owner).await;
        let token = platform.token_with(json!({ "aud": ["other", format!("{}/", shared().issuer)] }));
        let (worker, challenge) = pending_worker(&client, &token, &agent).await;
        // These leave the replica with the key cached as pending, and its thumbprint as unknown.
        worker.prove(&site.challenge().await).await.refused(403, "KEY_PENDING");
        assert_ne!(visit_gate(&worker, &site).await.status, 200);

        worker.prove(&challenge).await.ok();
        assert_eq!(site.spend(&worker.token(&site).await).await.ok()["agent"]["id"], agent);
        assert_eq!(visit_gate(&worker, &site).await.header("x-agent-id"), agent);
        let details = owner.api.get(&format!("agents/{agent}")).await.ok();
        let (key, time) = (&details["keys"][0], |at: &Value| text(at).parse::<Timestamp>().unwrap().seconds());
        assert_eq!((&details["agent"]["status"], &key["subject"]), (&json!("active"), &json!(JOB)));
        assert_eq!(time(&key["expires_at"]) - time(&key["created_at"]), 3600);
        // The last release reads only this table, so it cannot take the key for a permanent one.
        assert_eq!(count(shared(), "select count(*) from agent_keys where agent_id = $1", &agent).await, 0);
    }
}

#[tokio::test]
async fn a_wrong_token_is_refused_with_its_cause_and_stores_nothing() {
    let (owner, client, ci) = (shared().account().await, shared().client(), platform("ES256"));
    let (agent, other_agent) = (owner.bare_agent().await, owner.bare_agent().await);
    let trust = with(&ci.trust(), json!({ "claims": { "ref_protected": true } }));
    owner.api.post(&format!("agents/{agent}/trusts"), trust).await.expect(201);
    let token = |changes| ci.token_with(with(&json!({ "ref_protected": "true" }), changes));
    let (good, now) = (token(json!({})), Timestamp::now().seconds());
    let headed = |alg| format!("{}.{}", base64url(json!({ "alg": alg }).to_string()), good.split_once('.').unwrap().1);
    let mut forger = platform("ES256");
    let unknown_key = forger.token();
    forger.kid = ci.kid.clone();

    for (reason, agent, token) in [
        ("issuer", &*agent, token(json!({ "iss": "https://ci.example.org" }))),
        ("issuer", &other_agent, good.clone()),
        ("issuer", "agent_nobody_0000", good.clone()),
        ("audience", &agent, token(json!({ "aud": "https://other.example" }))),
        ("audience", &agent, token(json!({ "aud": null }))),
        ("subject", &agent, token(json!({ "sub": "repo:acme-fans/shop:ref:refs/heads/main" }))),
        ("claims", &agent, token(json!({ "ref_protected": "false" }))),
        ("claims", &agent, ci.token()),
        ("expired", &agent, token(json!({ "exp": now - 1 }))),
        ("not_yet_valid", &agent, token(json!({ "nbf": now + 3600 }))),
        ("algorithm", &agent, headed("none")),
        ("algorithm", &agent, headed("HS256")),
        ("key", &agent, headed("RS256")),
        ("key", &agent, unknown_key),
        ("signature", &agent, forger.token_with(json!({ "sub": "repo:other/shop" }))),
        ("malformed", &agent, token(json!({ "exp": null }))),
        ("malformed", &agent, token(json!({ "sub": "repo:acme/\0" }))),
        ("malformed", &agent, "a.b.c".to_owned()),
    ] {
        let refusal = send_key(&client, &token, agent, &PrivateKey::random()).await;
        assert_eq!(refusal.refused(401, "WORKLOAD_TOKEN_INVALID")["details"]["reason"], reason);
    }
    let nameless = json!({ "public_key": PrivateKey::random().public().encode() });
    let refusal = client.with_bearer(&good).post("registration/keys", nameless).await;
    assert!(text(&refusal.refused(400, "VALIDATION_FAILED")["message"]).contains("agent_id"));
    assert_eq!(count(shared(), STORED, &agent).await, 0);
    start_worker(&client, &good, &agent).await;
}

#[tokio::test]
async fn a_key_ends_at_once_with_its_agent_its_trust_or_its_own_revocation() {
    let (owner, client, ci) = (shared().account().await, shared().client(), platform("EdDSA"));
    let (site, agent) = tokio::join!(owner.site(), ci.trusted_by(&owner));
    let (path, token) = (format!("agents/{agent}"), ci.token());
    let (one, other) = tokio::join!(start_worker(&client, &token, &agent), start_worker(&client, &token, &agent));
    let (late, challenge) = pending_worker(&client, &token, &agent).await;
    let unspent = other.token(&site).await;
    visit_gate(&one, &site).await.ok();

    owner.api.act(&format!("{path}/disable")).await.ok();
    one.prove(&site.challenge().await).await.refused(403, "AGENT_DISABLED");
    visit_gate(&one, &site).await.refused(401, "AGENT_DISABLED");
    send_key(&client, &token, &agent, &PrivateKey::random()).await.refused(403, "AGENT_DISABLED");
    assert_eq!(owner.api.act(&format!("{path}/enable")).await.ok()["agent"]["status"], "active");
    one.token(&site).await;

    assert_eq!(owner.api.act(&format!("{path}/keys/{}/revoke", one.key_id)).await.ok()["key"]["status"], "revoked");
    one.prove(&site.challenge().await).await.refused(403, "KEY_REVOKED");
    visit_gate(&other, &site).await.ok();

    let trust = &owner.api.get(&format!("{path}/trusts")).await.ok()["trusts"][0];
    assert_eq!((&trust["live_keys"], trust["last_used_at"].is_string()), (&json!(1), true));
    owner.api.delete(&format!("{path}/trusts/{}", text(&trust["id"]))).await.ok();
    visit_gate(&other, &site).await.refused(401, "KEY_REVOKED");
    site.spend(&unspent).await.refused(400, "TOKEN_INVALID");
    late.prove(&challenge).await.refused(403, "KEY_REVOKED");
    send_key(&client, &token, &agent, &PrivateKey::random()).await.refused(401, "WORKLOAD_TOKEN_INVALID");
}

#[tokio::test]
async fn a_key_pair_belongs_to_one_agent() {
    let ((owner, _, permanent), client, ci) = (cast().await, shared().client(), platform("EdDSA"));
    let (one, other, token) = (ci.trusted_by(&owner).await, ci.trusted_by(&owner).await, ci.token());
    send_key(&client, &token, &one, &permanent.key).await.refused(409, "CONFLICT");

    let (first, challenge) = pending_worker(&client, &token, &one).await;
    let copy = send_key(&client, &token, &other, &first.key).await.expect(201);
    let second = notahuman_tests::Agent { id: other, key_id: text(&copy["key"]["id"]), ..first.clone() };
    let (won, lost) = tokio::join!(first.prove(&challenge), second.prove(&copy["challenge"]));
    assert_eq!((won.status.min(lost.status), won.status.max(lost.status)), (200, 409));
    let again = json!({ "public_key": first.key.public().encode() });
    owner.api.post(&format!("agents/{one}/keys"), again).await.refused(409, "CONFLICT");
}

#[tokio::test]
async fn a_fleet_behind_one_address_starts_at_once_and_uses_up_nobodys_limits() {
    let (owner, client, ci) = (shared().account().await, shared().client(), platform("RS256"));
    let (site, agent) = tokio::join!(owner.site(), ci.trusted_by(&owner));
    let (token, audited) = (ci.token(), owner.api.get("audit").await.ok());
    let start = async |_| {
        let worker = start_worker(&client, &token, &agent).await;
        assert_eq!(visit_gate(&worker, &site).await.header("x-agent-id"), agent);
        worker
    };
    let workers = join_all((0..200).map(start)).await;
    assert_eq!(owner.api.get("audit").await.ok(), audited);

    // With the registrations, these would pass `verify.network`.
    for worker in &workers[..50] {
        worker.token(&site).await;
    }
    let (permanent, challenge) = owner.add_key(&agent, PrivateKey::random()).await;
    permanent.prove(&challenge).await.ok();
    owner.api.patch(&format!("agents/{agent}"), json!({ "name": "Fleet" })).await.ok();
    let names = "select cardinality(names)::bigint from registry_changes where $1 = any(names) order by version desc";
    assert_eq!(count(shared(), names, &agent).await, 3);
    assert_eq!(workers[0].prove(&site.challenge().await).await.ok()["agent"]["name"], "Fleet");
}

#[tokio::test]
async fn keys_are_bounded_expire_and_are_pruned() {
    let mut deployment = Deployment::start(Layout::Split(2), &[]);
    let (owner, client, db) = (deployment.account().await, deployment.client(), deployment.db().await);
    let ci = Platform::new("EdDSA", &deployment.issuer);
    let (site, agent) = tokio::join!(owner.site(), ci.trusted_by(&owner));
    let (token, fill) = (
        ci.token(),
        "insert into workload_keys (key_id, agent_id, public_key, thumbprint, subject, expires_at)
         select 'key_' || translate(left(md5(n::text), 16), '0189', 'wxyz'), agent_id, public_key, n, 'old', expires_at
         from workload_keys, generate_series(1, 496) n",
    );
    let worker = start_worker(&client, &token, &agent).await;
    sqlx::query(fill).execute(&db).await.unwrap();
    let race = join_all((0..12).map(async |_| send_key(&client, &token, &agent, &PrivateKey::random()).await)).await;
    assert_eq!(race.iter().filter(|reply| reply.code() == "KEY_LIMIT").count(), 9);
    assert_eq!(count(&deployment, STORED, &agent).await, 500);

    let age = "update workload_keys set expires_at = now() - case subject when 'old' then 120 else 1 end * interval '1 minute'";
    sqlx::query(age).execute(&db).await.unwrap();
    deployment.restart();
    eventually("the sweep has run", async || (count(&deployment, STORED, &agent).await == 4).then_some(())).await;
    let client = deployment.client();
    let refusal = client.post("verify", worker.proof(&site.challenge().await)).await.refused(403, "KEY_REVOKED");
    assert!(text(&refusal["message"]).contains("expired"), "{refusal}");
    assert_eq!(owner.api.get(&format!("agents/{agent}/keys")).await.ok()["keys"], json!([]));
    start_worker(&client, &token, &agent).await.token(&site).await;
}
