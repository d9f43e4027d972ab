//! `POST /verify` with a registered key, and `/simulate`.

use base64::{Engine, engine::general_purpose::STANDARD};
use notahuman_protocol::{Timestamp, key::any_base64};
use notahuman_tests::text;
use serde_json::{Value, json};

use crate::{cast, with};

#[tokio::test]
async fn a_malformed_proof_is_no_attempt() {
    let (owner, site, agent) = cast().await;
    let challenge = site.challenge().await;
    let proof = agent.proof(&challenge);
    for change in [
        json!({ "signature": "abc" }),
        json!({ "signature": null }),
        json!({ "created": "1" }),
        json!({ "created": 1.5 }),
        json!({ "key_id": 1 }),
        json!({ "challenge_id": null }),
    ] {
        for _ in 0..2 {
            agent.client.post("verify", with(&proof, change.clone())).await.refused(400, "SIGNATURE_MALFORMED");
        }
    }
    agent.client.post("verify", with(&proof, json!({ "extra": 1 }))).await.refused(400, "VALIDATION_FAILED");
    agent
        .client
        .post("verify", with(&proof, json!({ "challenge_id": "ch_nope" })))
        .await
        .refused(404, "CHALLENGE_NOT_FOUND");
    let elsewhere = format!("verify/{}", text(&site.challenge().await["challenge_id"]));
    agent.client.post(&elsewhere, proof.clone()).await.refused(400, "CHALLENGE_MISMATCH");

    let padded = STANDARD.encode(any_base64(&text(&proof["signature"])).unwrap());
    let here = format!("verify/{}", text(&challenge["challenge_id"]));
    agent.client.post(&here, with(&proof, json!({ "challenge_id": null, "signature": padded }))).await.ok();
    owner.events(&format!("site_id={}", site.id), 1).await;
}

#[tokio::test]
async fn each_failure_has_its_code_and_its_event() {
    let (owner, site, agent) = cast().await;
    let (challenge, other, now) = (site.challenge().await, owner.agent().await, Timestamp::now().seconds());
    let proof = agent.proof(&challenge);
    let send = |proof| agent.client.post("verify", proof);
    send(with(&proof, json!({ "agent_id": "agent_nobody_0000" }))).await.refused(404, "AGENT_UNKNOWN");
    send(with(&proof, json!({ "key_id": other.key_id }))).await.refused(404, "KEY_UNKNOWN");
    for created in [now - 400, now + 400, i64::MIN] {
        let refusal = send(agent.proof_at(&challenge, created)).await.refused(400, "SIGNATURE_EXPIRED");
        assert!(refusal["details"]["server_time"].as_i64().unwrap() >= now);
    }
    // Adding the group's order to S gives a second encoding, which a lax verifier accepts.
    let (mut signature, mut carry) = (any_base64(&text(&proof["signature"])).unwrap(), 0);
    for (byte, order) in
        signature[32..].iter_mut().zip(any_base64("7dP1XBpjEljWnPei3vneFAAAAAAAAAAAAAAAAAAAABA").unwrap())
    {
        carry = u16::from(*byte) + u16::from(order) + (carry >> 8);
        *byte = carry as u8;
    }
    let refusal =
        send(with(&proof, json!({ "signature": STANDARD.encode(signature) }))).await.refused(400, "SIGNATURE_INVALID");
    let over_expected_base = agent.key.sign(&text(&refusal["details"]["expected_base"]));
    send(with(&proof, json!({ "signature": STANDARD.encode(over_expected_base.to_bytes()) }))).await.ok();
    send(proof).await.refused(409, "CHALLENGE_CONSUMED");

    for event in owner.events(&format!("site_id={}", site.id), 8).await {
        let is_own_key = !matches!(event["failure_reason"].as_str(), Some("AGENT_UNKNOWN" | "KEY_UNKNOWN"));
        assert_eq!(event["agent_id"], if is_own_key { json!(agent.id) } else { Value::Null }, "{event}");
    }
}

#[tokio::test]
async fn after_ten_attempts_the_challenge_is_rejected_and_after_thirty_proofs_limited() {
    let (owner, site, agent) = cast().await;
    let challenge = site.challenge().await;
    for _ in 0..10 {
        agent.impostor().prove(&challenge).await.refused(400, "SIGNATURE_INVALID");
    }
    assert_eq!(site.read(&challenge).await["status"], "PENDING");
    assert_eq!(agent.prove(&challenge).await.refused(429, "RATE_LIMITED")["details"]["limit"], "verify.attempts");
    assert_eq!(site.read(&challenge).await["status"], "REJECTED");
    for _ in 11..30 {
        agent.prove(&challenge).await.refused(409, "CHALLENGE_NOT_PENDING");
    }
    assert_eq!(agent.prove(&challenge).await.refused(429, "RATE_LIMITED")["details"]["limit"], "verify.challenge");
    owner.events(&format!("site_id={}", site.id), 30).await;
}

#[tokio::test]
async fn a_change_in_the_registry_stops_proofs_and_unspent_tokens() {
    for (change, status, code) in [
        ("agents/A/disable", 403, "AGENT_DISABLED"),
        ("agents/A/revoke", 403, "AGENT_REVOKED"),
        ("agents/A", 404, "AGENT_UNKNOWN"),
        ("agents/A/keys/K/revoke", 403, "KEY_REVOKED"),
        ("sites/S/disable", 403, "SITE_DISABLED"),
        ("sites/S", 404, "SITE_UNKNOWN"),
    ] {
        let (owner, site, agent) = cast().await;
        let (token, challenge) = (agent.token(&site).await, site.challenge().await);
        let path = change.replace('A', &agent.id).replace('K', &agent.key_id).replace('S', &site.id);
        if change.ends_with(['A', 'S']) { owner.api.delete(&path).await } else { owner.api.act(&path).await }.ok();
        agent.prove(&challenge).await.refused(status, code);
        assert_eq!(site.spend(&token).await.refused(400, "TOKEN_INVALID")["details"]["reason"], code);
        if change.ends_with("disable") {
            owner.api.act(&path.replace("disable", "enable")).await.ok();
            site.spend(&token).await.ok();
        }
    }
}

#[tokio::test]
async fn only_test_challenges_can_be_simulated() {
    let (owner, site, _) = cast().await;
    owner.set_policy(&site, json!({ "default": "deny" })).await;
    let simulate = |challenge: &Value, outcome: Value| {
        site.client.post("simulate", json!({ "challenge_id": challenge["challenge_id"], "outcome": outcome }))
    };
    simulate(&site.challenge().await, Value::Null).await.refused(403, "TEST_MODE_ONLY");

    let (passed, failed) = (site.test_challenge().await, site.test_challenge().await);
    simulate(&passed, json!("maybe")).await.refused(400, "VALIDATION_FAILED");
    let answer = simulate(&passed, Value::Null).await.ok();
    assert_eq!(
        (&answer["mode"], &answer["agent"]["id"], &answer["verification"]["method"]),
        (&json!("test"), &json!("agent_test_0000"), &json!("simulated"))
    );
    simulate(&passed, json!("rejected")).await.refused(409, "CHALLENGE_CONSUMED");
    assert_eq!(simulate(&failed, json!("rejected")).await.ok(), json!({ "verified": false, "status": "REJECTED" }));
    simulate(&failed, json!("verified")).await.refused(409, "CHALLENGE_NOT_PENDING");

    let check = |extra| site.client.post("tokens/verify", with(&json!({ "token": answer["token"] }), extra));
    check(json!({})).await.refused(400, "TOKEN_TEST_MODE");
    check(json!({ "secret": site.secret, "allow_test": true })).await.refused(400, "TOKEN_SITE_MISMATCH");
    check(json!({ "allow_test": true })).await.ok();
    check(json!({ "secret": site.test_secret, "consume": true })).await.ok();
}
