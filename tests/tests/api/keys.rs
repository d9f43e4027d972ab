//! Uploading, proving and revoking agents' keys.

use base64::{Engine, engine::general_purpose::STANDARD};
use notahuman_protocol::key::{PrivateKey, any_base64};
use notahuman_tests::{shared, text};
use serde_json::{Value, json};

use crate::cast;

fn der(prefix: &str, key: &PrivateKey) -> String {
    STANDARD.encode([any_base64(prefix).unwrap(), any_base64(&key.public().encode()).unwrap()].concat())
}

#[tokio::test]
async fn a_public_key_is_taken_in_every_listed_form() {
    let owner = shared().account().await;
    let path = format!("agents/{}/keys", owner.bare_agent().await);
    let forms: [fn(&PrivateKey) -> Value; 5] = [
        |key| json!(format!(" {}\n", der("", key))),
        |key| json!(der("MCowBQYDK2VwAyEA", key)),
        |key| {
            json!(format!(
                "\u{feff}-----BEGIN PUBLIC KEY-----\r\n{}\r\n-----END PUBLIC KEY-----\r\n",
                der("MCowBQYDK2VwAyEA", key)
            ))
        },
        |key| json!(key.public().jwk("mine".into())),
        |key| json!(json!(key.public().jwk("mine".into())).to_string()),
    ];
    for form in forms {
        let key = PrivateKey::random();
        let stored =
            &owner.api.post(&path, json!({ "public_key": form(&key), "label": "prod" })).await.expect(201)["key"];
        assert_eq!(
            (&stored["public_key"], &stored["key_thumbprint"]),
            (&json!(key.public().encode()), &json!(key.public().thumbprint()))
        );
        assert_eq!(
            (&stored["algorithm"], &stored["status"], &stored["label"]),
            (&json!("Ed25519"), &json!("pending"), &json!("prod"))
        );
    }
    let sixth = json!({ "public_key": PrivateKey::random().public().encode() });
    owner.api.post(&path, sixth.clone()).await.refused(409, "KEY_LIMIT");
    let newest = text(&owner.api.get(&path).await.ok()["keys"][0]["id"]);
    assert_eq!(owner.api.act(&format!("{path}/{newest}/revoke")).await.ok()["key"]["status"], "revoked");
    owner.api.post(&path, sixth).await.expect(201);
}

#[tokio::test]
async fn an_unfit_key_is_named_for_what_it_is_and_not_echoed() {
    let (owner, key) = (shared().account().await, PrivateKey::random());
    let path = format!("agents/{}/keys", owner.bare_agent().await);
    let pkcs8 = der("MC4CAQAwBQYDK2VwBCIEIA", &key);
    for (unfit, saying) in [
        (json!(format!("-----BEGIN PRIVATE KEY-----\n{pkcs8}\n-----END PRIVATE KEY-----")), "private"),
        (json!(pkcs8), "private"),
        (json!({ "kty": "OKP", "crv": "Ed25519", "x": key.public().encode(), "d": key }), "private"),
        (json!({ "kty": "RSA", "n": "AQAB", "e": "AQAB" }), "RSA"),
        (json!(der("MCowBQYDK2VuAyEA", &key)), "X25519"),
        (json!(format!("AQ{}", "A".repeat(41))), "small order"),
        (json!({ "kty": "OKP", "crv": "Ed25519", "x": "AQAB" }), "no `x` of 32 bytes"),
        (json!({ "x": key.public().encode() }), "kty"),
        (json!(format!(r#"{{"d": {} "#, json!(key))), "not JSON"),
        (json!("not a key"), "Ed25519"),
    ] {
        let refusal =
            owner.api.post(&path, json!({ "public_key": unfit })).await.refused(400, "KEY_INVALID").to_string();
        assert!(
            refusal.contains(saying) && !refusal.contains(&pkcs8) && !refusal.contains(&text(&json!(key))),
            "{refusal}"
        );
    }
    owner.api.post(&path, json!({ "public_key": 7 })).await.refused(400, "VALIDATION_FAILED");
    assert_eq!(owner.api.get(&path).await.ok(), json!({ "keys": [] }));
}

#[tokio::test]
async fn only_its_own_challenge_activates_a_key() {
    let (owner, site, active) = cast().await;
    let (pending, first) = owner.add_key(&active.id, PrivateKey::random()).await;
    let (other, _) = owner.add_key(&active.id, PrivateKey::random()).await;
    assert_eq!(
        (&first["purpose"], &first["site_key"], &first["origin"]),
        (&json!("registration"), &Value::Null, &json!(shared().issuer))
    );
    assert_eq!((&first["action"], &first["intent"]), (&json!("register_key"), &json!(pending.key_id)));
    assert_eq!(first["expires_at"].as_i64().unwrap() - first["created_at"].as_i64().unwrap(), 900);

    pending.prove(&site.challenge().await).await.refused(403, "KEY_PENDING");
    other.prove(&first).await.refused(403, "KEY_PENDING");
    active.prove(&first).await.refused(404, "KEY_UNKNOWN");
    pending.impostor().prove(&first).await.refused(400, "SIGNATURE_INVALID");
    owner.api.act(&format!("agents/{}/disable", active.id)).await.ok();
    pending.prove(&first).await.refused(403, "AGENT_DISABLED");
    owner.api.act(&format!("agents/{}/enable", active.id)).await.ok();

    let renew = format!("agents/{}/keys/{}/challenge", active.id, pending.key_id);
    let answer = pending.prove(&owner.api.act(&renew).await.expect(201)["challenge"]).await.ok();
    assert_eq!(
        (&answer["verified"], &answer["token"], &answer["expires_at"]),
        (&json!(true), &Value::Null, &Value::Null)
    );
    pending.token(&site).await;
    owner.api.act(&renew).await.refused(409, "CONFLICT");

    // The first challenge is still open, and must not bring a revoked key back.
    owner.api.act(&renew.replace("/challenge", "/revoke")).await.ok();
    pending.prove(&first).await.refused(403, "KEY_REVOKED");
    owner.api.act(&renew).await.refused(403, "KEY_REVOKED");
}

#[tokio::test]
async fn the_first_to_prove_a_key_owns_it_for_good() {
    let (squatter, holder, key) = (shared().account().await, shared().account().await, PrivateKey::random());
    let body = json!({ "public_key": key.public().encode() });
    let (late, late_challenge) = squatter.add_key(&squatter.bare_agent().await, key.clone()).await;
    let (first, challenge) = holder.add_key(&holder.bare_agent().await, key).await;
    let another = format!("agents/{}/keys", holder.bare_agent().await);
    holder.api.post(&another, body.clone()).await.refused(409, "CONFLICT");

    first.prove(&challenge).await.ok();
    late.prove(&late_challenge).await.refused(409, "CONFLICT");
    holder.api.delete(&format!("agents/{}", first.id)).await.ok();
    holder.api.post(&another, body).await.refused(409, "CONFLICT");
}

#[tokio::test]
async fn a_registration_token_is_used_up_only_by_an_accepted_key() {
    let (owner, _, agent) = cast().await;
    let client = shared().client().with_bearer(&owner.registration_token(&agent.id).await);
    let register = |key: String| client.post("registration/keys", json!({ "public_key": key }));
    let fresh = || PrivateKey::random().public().encode();
    register("junk".into()).await.refused(400, "KEY_INVALID");
    register(agent.key.public().encode()).await.refused(409, "CONFLICT");
    let (one, other) = tokio::join!(register(fresh()), register(fresh()));
    let (won, lost) = if one.status == 201 { (one, other) } else { (other, one) };
    assert_eq!(won.expect(201)["agent"]["id"], json!(agent.id));
    lost.refused(401, "REGISTRATION_TOKEN_INVALID");

    let expired = owner.registration_token(&agent.id).await;
    let age = sqlx::query("update registration_tokens set expires_at = now() where hash = sha256($1)");
    age.bind(expired.as_bytes()).execute(&shared().db().await).await.unwrap();
    let body = json!({ "public_key": fresh() });
    client
        .with_bearer(&expired)
        .post("registration/keys", body.clone())
        .await
        .refused(401, "REGISTRATION_TOKEN_INVALID");
    shared().client().post("registration/keys", body).await.refused(401, "AUTHENTICATION_REQUIRED");
}
