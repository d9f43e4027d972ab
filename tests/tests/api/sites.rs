use futures_util::future::join_all;
use notahuman_tests::{ORIGIN, eventually, shared, text};
use serde_json::json;

use crate::cast;

#[tokio::test]
async fn a_site_is_created_read_changed_and_deleted() {
    let owner = shared().account().await;
    let typed = [
        "Example.com",
        "https://example.com/",
        " https://example.com:443/checkout ",
        "localhost:3000",
        "bücher.example",
        "*.Example.com",
    ];
    let made = owner.api.post("sites", json!({ "name": " Shop ", "origins": typed, "policy": null })).await.expect(201);
    let site = &made["site"];
    assert_eq!(
        site["origins"],
        json!([
            "https://example.com",
            "http://localhost:3000",
            "https://xn--bcher-kva.example",
            "https://*.example.com"
        ])
    );
    assert_eq!((&site["name"], &site["status"]), (&json!("Shop"), &json!("active")));
    assert_eq!(site["policy"], json!({ "default": "allow", "rules": [], "hosted_agents": false }));

    let path = format!("sites/{}", text(&site["id"]));
    assert_eq!(owner.api.get("sites").await.ok(), json!({ "sites": [site] }));
    assert_eq!(owner.api.get(&path).await.ok(), json!({ "site": site, "recent": [] }));
    let changed = owner.api.patch(&path, json!({ "name": "Store" })).await.ok();
    assert_eq!((&changed["site"]["name"], &changed["site"]["origins"]), (&json!("Store"), &site["origins"]));
    assert_eq!(owner.api.delete(&path).await.ok(), json!({ "deleted": true }));
    owner.api.get(&path).await.refused(404, "NOT_FOUND");
    owner.api.get("sites/nonsense").await.refused(404, "NOT_FOUND");
}

#[tokio::test]
async fn origins_and_policies_that_would_mislead_are_refused() {
    let owner = shared().account().await;
    let path = format!("sites/{}", owner.site().await.id);
    let many: Vec<_> = (0..51).map(|n| format!("{n}.example.com")).collect();
    let origins =
        ["*.com", "*.vercel.app", "*.co.uk", "*", "a.*.example.com", "ftp://a.example", "https://me@a.example"];
    for origins in origins.map(|origin| json!([origin])).into_iter().chain([json!([]), json!(many)]) {
        owner.api.patch(&path, json!({ "origins": origins })).await.refused(400, "VALIDATION_FAILED");
    }
    for rule in [
        json!({ "effect": "allow", "agents": [] }),
        json!({ "effect": "deny", "agents": ["Nova"] }),
        json!({ "effect": "deny", "methods": ["x"] }),
    ] {
        owner
            .api
            .patch(&path, json!({ "policy": { "default": "deny", "rules": [rule] } }))
            .await
            .refused(400, "VALIDATION_FAILED");
    }
    assert_eq!(owner.api.get(&path).await.ok()["site"]["origins"], json!([ORIGIN]));
}

#[tokio::test]
async fn an_account_has_at_most_50_sites_and_50_agents_even_in_a_race() {
    let owner = shared().account().await;
    for (path, body) in [("sites", json!({ "name": "a", "origins": [ORIGIN] })), ("agents", json!({ "name": "a" }))] {
        let mut replies = Vec::new();
        for _ in 0..7 {
            replies.extend(join_all((0..8).map(|_| owner.api.post(path, body.clone()))).await);
        }
        let count = |code| replies.iter().filter(|reply| reply.code() == code).count();
        assert_eq!((count(""), count("CONFLICT")), (50, 6));
    }
}

#[tokio::test]
async fn an_old_secret_works_for_as_long_as_was_asked() {
    let (owner, site, agent) = cast().await;
    let token = agent.token(&site).await;
    let works = async |secret: &str| {
        site.client.post("tokens/verify", json!({ "token": token, "secret": secret })).await.code() != "SECRET_INVALID"
    };
    let path = format!("sites/{}/secret", site.id);
    let second = text(&owner.api.act(&path).await.ok()["secret"]);
    assert!(works(&site.secret).await && works(&second).await);
    let third = text(&owner.api.post(&path, json!({ "keep_old_for": 0 })).await.ok()["secret"]);
    assert!(!works(&site.secret).await && !works(&second).await && works(&third).await);
    owner.api.post(&path, json!({ "keep_old_for": 1 })).await.ok();
    eventually("the old secret ends", async || (!works(&third).await).then_some(())).await;
    owner.api.post(&path, json!({ "keep_old_for": -1 })).await.refused(400, "VALIDATION_FAILED");
}

#[tokio::test]
async fn the_first_matching_rule_decides() {
    let (owner, site, agent) = cast().await;
    let me = json!([agent.id.to_uppercase()]);
    for (default, rules, is_allowed) in [
        ("deny", json!([]), false),
        ("deny", json!([{ "effect": "allow", "agents": me, "actions": ["checkout"] }]), true),
        ("deny", json!([{ "effect": "allow", "agents": me, "actions": ["login"] }]), false),
        ("allow", json!([{ "effect": "deny", "agents": me }, { "effect": "allow" }]), false),
        ("deny", json!([{ "effect": "deny", "methods": ["web_bot_auth"] }, { "effect": "allow" }]), true),
    ] {
        owner.set_policy(&site, json!({ "default": default, "rules": rules })).await;
        let reply = agent.prove(&site.challenge().await).await;
        assert_eq!(
            (reply.status, reply.code()),
            if is_allowed { (200, "") } else { (403, "AGENT_NOT_ALLOWED") },
            "{rules}"
        );
    }
}
