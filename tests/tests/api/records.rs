//! During an upgrade, replicas of two versions share the records in Redis.

use notahuman_common::stores::{SHARDS, shard_key};
use notahuman_tests::{shared, text};
use serde_json::{Value, json};

use crate::cast;

/// The key of a challenge's record, and one of its fields.
async fn stored(challenge: &Value, field: &str) -> (String, Vec<u8>) {
    let redis = shared().redis();
    for key in (0..SHARDS).map(|shard| shard_key(shard, &text(&challenge["challenge_id"]))) {
        if let Some(bytes) = redis.command(redis::cmd("HGET").arg(&key).arg(field)).await.unwrap() {
            return (key, bytes);
        }
    }
    panic!("no record has {field}");
}

/// Does to a field what a later version would.
async fn grow(challenge: &Value, field: &str, mut addition: Value) {
    let (key, mut bytes) = stored(challenge, field).await;
    let known = br#"{"agent_domain":null}"#;
    if bytes.ends_with(known) {
        bytes.truncate(bytes.len() - known.len());
        addition["agent_domain"] = Value::Null;
    }
    bytes.extend(addition.to_string().bytes());
    shared().redis().command::<()>(redis::cmd("HSET").arg(key).arg(field).arg(bytes)).await.unwrap();
}

#[tokio::test]
async fn a_record_with_a_later_versions_additions_is_proved_and_spent() {
    let (_, site, agent) = cast().await;
    let challenge = site.challenge().await;
    grow(&challenge, "c", json!({ "audience": "later" })).await;
    agent.prove(&challenge).await.ok();
    grow(&challenge, "g", json!({ "tier": "gold" })).await;

    let token = text(&site.read(&challenge).await["result"]["token"]);
    let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(&token).unwrap();
    assert_eq!((&claims["tier"], &claims["sub"]), (&json!("gold"), &json!(agent.id)));
    site.spend(&token).await.ok();
    site.spend(&token).await.refused(409, "TOKEN_ALREADY_USED");
}
