//! `If-Match` and `Idempotency-Key`.

use notahuman_tests::{Client, ORIGIN, Reply, shared, text};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Team, entries};

async fn send(client: &Client, method: Method, path: &str, header: (&str, &str), body: &Value) -> Reply {
    Reply::to(client.request(method, path).header(header.0, header.1).json(body)).await
}

#[tokio::test]
async fn of_two_changes_from_one_version_only_one_is_made() {
    let owner = shared().account().await;
    for path in [format!("sites/{}", owner.site().await.id), format!("agents/{}", owner.bare_agent().await)] {
        let tag = owner.api.get(&path).await.header("etag").to_owned();
        let rename = async |tag: &str, name| {
            send(&owner.api, Method::PATCH, &path, ("if-match", tag), &json!({ "name": name })).await
        };
        let (one, two) = tokio::join!(rename(&tag, "One"), rename(&tag, "Two"));
        let (won, lost) = if one.status == 200 { (one, two) } else { (two, one) };
        lost.refused(412, "PRECONDITION_FAILED");
        assert_eq!(owner.api.get(&path).await.header("etag"), won.header("etag"));
        send(&owner.api, Method::DELETE, &path, ("if-match", &tag), &json!({}))
            .await
            .refused(412, "PRECONDITION_FAILED");
        rename(&format!("{tag}, W/{}", won.header("etag")), "Three").await.ok();
        rename("*", "Four").await.ok();
    }
}

#[tokio::test]
async fn a_creation_that_is_sent_again_makes_nothing_more() {
    let (team, other) = (Team::new(shared()).await, shared().account().await);
    let (ci, site) = (team.key("editor").await.1, json!({ "name": "Shop", "origins": [ORIGIN] }));
    let create = async |client: &Client, path, key, body: &Value| {
        send(client, Method::POST, path, ("idempotency-key", key), body).await
    };
    let reordered = json!({ "origins": [ORIGIN], "name": "Shop" });
    let (first, second) =
        tokio::join!(create(&ci, "sites", "run-1", &site), create(&ci, "sites/", "run-1", &reordered));
    let made = first.expect(201);
    assert_eq!(second.expect(201), made);
    let with_secret = json!({ "site_key": made["site"]["site_key"], "secret": made["secret"] });
    send(&shared().client(), Method::POST, "challenges", ("origin", ORIGIN), &with_secret).await.expect(201);
    assert_eq!(entries(&ci, "action=site.created").await.len(), 1);

    let colleagues = create(&team.founder.api, "sites", "run-1", &site).await.expect(201);
    assert_eq!((&colleagues["site"], &colleagues["secret"]), (&made["site"], &Value::Null));
    assert_ne!(create(&other.api, "sites", "run-1", &site).await.expect(201)["site"]["id"], made["site"]["id"]);
    let agent = json!({ "name": "Nova" });
    create(&ci, "agents", "run-1", &agent).await.refused(409, "CONFLICT");
    assert_eq!(
        create(&ci, "agents", "run-2", &agent).await.expect(201),
        create(&ci, "agents", "run-2", &agent).await.expect(201)
    );

    // A refused request does not use its key up.
    create(&ci, "sites", "run-3", &json!({ "name": "Shop", "origins": [] })).await.refused(400, "VALIDATION_FAILED");
    create(&ci, "sites", "run-3", &site).await.expect(201);
    ci.delete(&format!("sites/{}", text(&made["site"]["id"]))).await.ok();
    create(&ci, "sites", "run-1", &site).await.refused(409, "CONFLICT");
}
