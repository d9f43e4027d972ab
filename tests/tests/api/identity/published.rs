//! Publishing an agent.

use notahuman_protocol::key::PrivateKey;
use notahuman_tests::shared;
use serde_json::{Value, json};

use crate::cast;

#[tokio::test]
async fn a_published_agents_directory_follows_its_keys_at_once() {
    let (owner, _, agent) = cast().await;
    let (path, directory) = (format!("agents/{}", agent.id), format!("/a/{}", agent.id));
    let listed = async || agent.client.get(&directory).await.body["keys"].as_array().map(Vec::len);
    let before = &owner.api.get(&path).await.ok()["agent"];
    assert_eq!((&before["published"], &before["directory_url"], listed().await), (&json!(false), &Value::Null, None));

    let url = json!(format!("{}{directory}", shared().issuer));
    assert_eq!(owner.api.patch(&path, json!({ "published": true })).await.ok()["agent"]["directory_url"], url);
    assert_eq!(owner.api.patch(&path, json!({ "name": "Renamed" })).await.ok()["agent"]["published"], true);
    assert_eq!(owner.api.get("agents").await.ok()["agents"][0]["directory_url"], url);
    assert_eq!(listed().await, Some(1));

    let (key, token) = (PrivateKey::random(), owner.registration_token(&agent.id).await);
    let body = json!({ "public_key": key.public().encode() });
    let upload = agent.client.with_bearer(&token).post("registration/keys", body).await.expect(201);
    assert_eq!([&upload["directory_url"], &upload["agent"]["directory_url"]], [&url, &url]);
    let second = notahuman_tests::Agent { key, key_id: notahuman_tests::text(&upload["key"]["id"]), ..agent.clone() };
    assert_eq!(listed().await, Some(1));
    second.prove(&upload["challenge"]).await.ok();
    assert_eq!(listed().await, Some(2));
    owner.api.act(&format!("{path}/keys/{}/revoke", agent.key_id)).await.ok();
    assert_eq!(listed().await, Some(1));

    assert_eq!(owner.api.patch(&path, json!({ "published": false })).await.ok()["agent"]["directory_url"], Value::Null);
    assert_eq!(listed().await, None);
    let entry = &owner.api.get("audit").await.ok()["entries"][0];
    assert_eq!((&entry["before"], &entry["after"]), (&json!({ "published": true }), &json!({ "published": false })));
    let made = owner.api.post("agents", json!({ "name": "Open", "published": true })).await.expect(201);
    assert!(made["agent"]["directory_url"].is_string());
}
