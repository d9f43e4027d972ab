use notahuman_tests::{eventually, shared, text};
use serde_json::{Value, json};

use crate::cast;

#[tokio::test]
async fn an_agent_is_created_read_changed_and_deleted() {
    let owner = shared().account().await;
    let new = json!({ "name": "Nova", "description": "Shops", "website": "https://nova.example" });
    let agent = owner.api.post("agents", new).await.expect(201)["agent"].clone();
    let expected = json!({
        "id": agent["id"], "name": "Nova", "description": "Shops", "website": "https://nova.example/", "status": "pending",
        "created_at": agent["created_at"], "updated_at": agent["updated_at"], "revoked_at": null, "last_used_at": null,
        "published": false, "directory_url": null, "domain": null,
    });
    assert_eq!(agent, expected);
    let path = format!("agents/{}", text(&agent["id"]));
    assert_eq!(owner.api.get("agents").await.ok(), json!({ "agents": [agent] }));
    assert_eq!(owner.api.get(&path).await.ok(), json!({ "agent": agent, "keys": [], "recent": [] }));

    let changed = &owner.api.patch(&path, json!({ "name": "é".repeat(80), "website": null })).await.ok()["agent"];
    assert_eq!(
        (&changed["id"], &changed["description"], &changed["website"]),
        (&agent["id"], &json!("Shops"), &Value::Null)
    );
    for bad in [
        json!({ "name": "é".repeat(81) }),
        json!({ "website": "javascript:alert(1)" }),
        json!({ "description": "x".repeat(501) }),
    ] {
        owner.api.patch(&path, bad).await.refused(400, "VALIDATION_FAILED");
    }
    assert_eq!(owner.api.delete(&path).await.ok(), json!({ "deleted": true }));
    owner.api.get(&path).await.refused(404, "NOT_FOUND");
}

#[tokio::test]
async fn a_crowded_slug_gets_longer_ids_and_a_deleted_id_stays_taken() {
    let (owner, db) = (shared().account().await, shared().db().await);
    let crowd = "insert into agents (id, name, status)
                 select 'agent_crowded_' || lpad(to_hex(n), 4, '0'), '', 'deleted' from generate_series(0, 65535) n";
    sqlx::query(crowd).execute(&db).await.unwrap();
    let id = text(&owner.api.post("agents", json!({ "name": "Crowded!" })).await.expect(201)["agent"]["id"]);
    assert_eq!(id.strip_prefix("agent_crowded_").unwrap().len(), 5);
    owner.api.delete(&format!("agents/{id}")).await.ok();
    let kept = sqlx::query_scalar::<_, String>("select name || status from agents where id = $1").bind(&id);
    assert_eq!(kept.fetch_one(&db).await.unwrap(), "deleted");
}

#[tokio::test]
async fn enabling_restores_the_state_that_its_keys_earn() {
    let (owner, _, proven) = cast().await;
    for (id, status) in [(owner.bare_agent().await, "pending"), (proven.id, "active")] {
        assert_eq!(owner.api.act(&format!("agents/{id}/disable")).await.ok()["agent"]["status"], "disabled");
        assert_eq!(owner.api.act(&format!("agents/{id}/enable")).await.ok()["agent"]["status"], status);
    }
}

#[tokio::test]
async fn a_revoked_agent_can_only_be_read_and_deleted() {
    let (owner, _, agent) = cast().await;
    let path = format!("agents/{}", agent.id);
    assert!(owner.api.act(&format!("{path}/revoke")).await.ok()["agent"]["revoked_at"].is_string());
    assert_eq!(owner.api.get(&format!("{path}/keys")).await.ok()["keys"][0]["status"], "revoked");
    for action in ["enable", "disable", "revoke", "registration-tokens"] {
        owner.api.act(&format!("{path}/{action}")).await.refused(403, "AGENT_REVOKED");
    }
    owner.api.patch(&path, json!({ "name": "x" })).await.refused(403, "AGENT_REVOKED");
    let key = json!({ "public_key": agent.impostor().key.public().encode() });
    owner.api.post(&format!("{path}/keys"), key).await.refused(403, "AGENT_REVOKED");
    owner.api.delete(&path).await.ok();
}

#[tokio::test]
async fn details_show_the_last_use_and_recent_proofs() {
    let (owner, site, agent) = cast().await;
    agent.token(&site).await;
    let details = eventually("the proof is listed", async || {
        Some(owner.api.get(&format!("agents/{}", agent.id)).await.ok())
            .filter(|d| d["recent"][1].is_object() && d["agent"]["last_used_at"] == d["recent"][0]["created_at"])
    });
    let details = details.await;
    assert_eq!(details["keys"][0]["last_used_at"], details["agent"]["last_used_at"]);
    assert_eq!(owner.api.get(&format!("sites/{}", site.id)).await.ok()["recent"], json!([details["recent"][0]]));
}
