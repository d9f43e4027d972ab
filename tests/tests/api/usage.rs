//! Usage and previews at a site with more visitors than an answer lists.

use notahuman_tests::{Account, Site, shared};
use serde_json::{Value, json};

/// 12,000 agents make two requests each, in two hours. One more, which is the quietest, makes one request to `admin`.
async fn crowded_site() -> (Account, Site) {
    let owner = shared().account().await;
    let site = owner.site().await;
    let usage = sqlx::query(
        "insert into site_usage
         select $1, date_bin('1 hour', now(), 'epoch') - hours * interval '1 hour', agent, action, 'web_bot_auth', 'passed', 0, 1
         from (
             select 'agent_crowd_' || 10000 + n, 'access', hours from generate_series(1, 12000) n, unnest(array[0, 100]) hours
             union all values ('https://quiet.example', 'admin', 160), ('https://gone.example', 'admin', 170)
         ) as requests (agent, action, hours)",
    );
    usage.bind(&site.id).execute(&shared().db().await).await.unwrap();
    (owner, site)
}

#[tokio::test]
async fn a_preview_judges_every_visitor() {
    let (owner, site) = crowded_site().await;
    let preview = async |default: &str, rules: Value| {
        let policy = json!({ "policy": { "default": default, "rules": rules } });
        owner.api.post(&format!("sites/{}/policy/preview", site.id), policy).await.ok()
    };
    let loss = json!({
        "agent_id": "https://quiet.example", "action": "admin", "method": "web_bot_auth", "from": "allow", "to": "deny", "count": 1,
    });
    for rule in [
        json!({ "effect": "deny", "agents": ["https://quiet.example", "https://gone.example"] }),
        json!({ "effect": "deny", "domains": ["quiet.example"] }),
        json!({ "effect": "deny", "actions": ["admin"] }),
    ] {
        assert_eq!(preview("allow", json!([rule])).await, json!({ "changes": [loss], "truncated": false }), "{rule}");
    }

    // The one loss is listed beside the first 10,000 of the gains.
    let closing = |action| json!([{ "effect": "deny", "actions": [action] }]);
    owner.set_policy(&site, json!({ "default": "allow", "rules": closing("access") })).await;
    let swapped = preview("allow", closing("admin")).await;
    let changes = swapped["changes"].as_array().unwrap();
    assert_eq!((changes.len(), changes.last(), &swapped["truncated"]), (10_001, Some(&loss), &json!(true)));
    assert_eq!((&changes[0]["agent_id"], &changes[0]["count"]), (&json!("agent_crowd_10001"), &json!(2)));

    // Only their order differs.
    let invitation = json!({ "effect": "allow", "agents": ["agent_crowd_22000"] });
    let block = json!({ "effect": "deny", "agents": ["agent_crowd_22000", "agent_crowd_21999"] });
    owner.set_policy(&site, json!({ "default": "allow", "rules": [invitation, block] })).await;
    let moved = preview("allow", json!([block, invitation])).await;
    let loss = json!({
        "agent_id": "agent_crowd_22000", "action": "access", "method": "web_bot_auth", "from": "allow", "to": "deny", "count": 2,
    });
    assert_eq!(moved["changes"], json!([loss]));
}
