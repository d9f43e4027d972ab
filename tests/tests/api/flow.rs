//! The whole verification, and the races that it must win.

use futures_util::future::join_all;
use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::JwkSet};
use notahuman_tests::{Deployment, Layout, ORIGIN, shared, text};
use serde_json::{Value, json};

use crate::{cast, cast_of};

#[tokio::test]
async fn a_site_asks_an_agent_answers_and_the_token_is_spent_once() {
    let (owner, site, agent) = cast().await;

    let challenge = site.challenge().await;
    let answer = agent.prove(&challenge).await.ok();
    let mut verification = json!({
        "method": "ed25519_challenge", "verified_at": answer["verification"]["verified_at"],
        "challenge_id": challenge["challenge_id"], "origin": ORIGIN, "action": "checkout", "intent": "purchase",
    });
    let expected = json!({
        "verified": true, "status": "VERIFIED", "subject_type": "agent", "mode": "live",
        "agent": { "id": agent.id, "name": "Nova", "domain": null }, "verification": verification,
        "token": answer["token"], "expires_at": answer["expires_at"],
    });
    assert_eq!(answer, expected);
    assert_eq!(site.read(&challenge).await["result"], answer);

    let token = text(&answer["token"]);
    verification["verified_at"] = json!(format!("{}.000Z", &text(&verification["verified_at"])[..19]));
    let expected = json!({
        "verified": true, "status": "VERIFIED", "subject_type": "agent", "mode": "live", "site_key": site.key,
        "agent": answer["agent"], "verification": verification, "consumed": true, "expires_at": answer["expires_at"],
    });
    assert_eq!(site.spend(&token).await.ok(), expected);
    site.spend(&token).await.refused(409, "TOKEN_ALREADY_USED");
    let after = site.read(&challenge).await;
    assert_eq!((&after["status"], &after["result"]["token"]), (&json!("VERIFIED"), &Value::Null));

    let events = owner.events(&format!("site_id={}&kind=all", site.id), 3).await;
    let mut outcomes: Vec<_> =
        events.iter().map(|e| format!("{} {} {}", e["kind"], e["result"], e["failure_reason"])).collect();
    outcomes.sort();
    assert_eq!(
        outcomes,
        [r#""proof" "VERIFIED" null"#, r#""token" "REJECTED" "TOKEN_ALREADY_USED""#, r#""token" "VERIFIED" null"#]
    );
}

#[tokio::test]
async fn a_jwt_library_accepts_the_token_against_the_jwks() {
    let (_, site, agent) = cast().await;
    let token = agent.token(&site).await;

    let jwks = site.client.get("/.well-known/jwks.json").await;
    assert_eq!(jwks.header("cache-control"), "public, max-age=300");
    for alias in ["jwks", ".well-known/jwks.json"] {
        assert_eq!(site.client.get(alias).await.ok(), jwks.body);
    }
    let jwks: JwkSet = serde_json::from_value(jwks.ok()).unwrap();
    let kid = jsonwebtoken::decode_header(&token).unwrap().kid.unwrap();
    let mut validation = Validation::new(Algorithm::EdDSA);
    validation.set_audience(&[&site.key]);
    let key = DecodingKey::from_jwk(jwks.find(&kid).unwrap()).unwrap();
    let claims = jsonwebtoken::decode::<Value>(&token, &key, &validation).unwrap().claims;
    let expected = json!({
        "iss": shared().issuer, "sub": agent.id, "aud": site.key, "jti": claims["jti"], "iat": claims["iat"],
        "exp": claims["iat"].as_i64().unwrap() + 600, "mode": "live", "method": "ed25519_challenge", "origin": ORIGIN,
        "action": "checkout", "intent": "purchase", "agent_name": "Nova", "agent_domain": null,
    });
    assert_eq!((claims, &kid[..4]), (expected, "inh-"));
}

#[tokio::test]
async fn on_two_processes_of_each_service_one_proof_and_one_spend_win() {
    let deployment = Deployment::start(Layout::Split(2), &[]);
    let (owner, site, agent) = cast_of(&deployment).await;

    for _ in 0..3 {
        let proof = agent.proof(&site.challenge().await);
        let proofs = join_all((0..24).map(|_| agent.client.post("verify", proof.clone()))).await;
        let tokens: Vec<_> = proofs.iter().filter_map(|reply| reply.body["token"].as_str()).collect();
        assert_eq!((tokens.len(), proofs.iter().filter(|reply| reply.code() == "CHALLENGE_CONSUMED").count()), (1, 23));

        let spends = join_all((0..24).map(|_| site.spend(tokens[0]))).await;
        let count = |code| spends.iter().filter(|reply| reply.code() == code).count();
        assert_eq!((count(""), count("TOKEN_ALREADY_USED")), (1, 23));
    }
    owner.events(&format!("site_id={}&kind=all", site.id), 3 * 48).await;
    owner.events(&format!("site_id={}&kind=all&result=VERIFIED", site.id), 3 * 2).await;
}

#[tokio::test]
async fn every_replica_sees_a_change_as_soon_as_it_is_answered() {
    let deployment = Deployment::start(Layout::Split(2), &[]);
    let (owner, site, agent) = cast_of(&deployment).await;
    for _ in 0..5 {
        for (change, code) in [("enable", ""), ("disable", "AGENT_DISABLED")] {
            let challenges = [site.challenge().await, site.challenge().await];
            owner.api.act(&format!("agents/{}/{change}", agent.id)).await.ok();
            for challenge in &challenges {
                assert_eq!(agent.prove(challenge).await.code(), code);
            }
        }
    }
}
