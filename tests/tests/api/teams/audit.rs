use notahuman_tests::{Account, shared, text};
use serde_json::json;

use super::{Team, entries, id_of};
use crate::{accounts::sign_in, cast, printed};

#[tokio::test]
async fn an_entry_says_who_changed_which_fields() {
    let team = Team::new(shared()).await;
    let (site, (key_id, key)) = (team.founder.site().await, team.key("editor").await);
    key.patch(&format!("sites/{}", site.id), json!({ "name": "Shop", "policy": { "default": "deny" } })).await.ok();
    let entry = entries(&team.founder.api, "action=+Site.Updated").await.remove(0);
    assert_eq!(entry["actor"], json!({ "type": "api_key", "id": key_id, "name": "CI" }));
    assert_eq!((&entry["target"], &entry["target_name"]), (&json!(site.id), &json!("Shop")));
    let policy = |default| json!({ "policy": { "default": default, "rules": [], "hosted_agents": false } });
    assert_eq!((&entry["before"], &entry["after"]), (&policy("allow"), &policy("deny")));
    assert_eq!(entries(&key, &format!("actor={}", key_id.to_uppercase())).await, [entry]);
    for query in ["action=site.changed", "acton=site.updated", "cursor=1", &format!("cursor={key_id}"), "target=%00"] {
        key.get(&format!("audit?{query}")).await.refused(400, "VALIDATION_FAILED");
    }
}

#[tokio::test]
async fn pages_give_each_entry_once_and_an_agent_is_the_actor_of_its_own_key() {
    let (owner, _, agent) = cast().await;
    let all = entries(&owner.api, "").await;
    let (mut paged, mut cursor) = (Vec::new(), json!(""));
    while let Some(from) = cursor.as_str() {
        let page = owner.api.get(&format!("audit?limit=2&cursor={from}")).await.ok();
        paged.extend(page["entries"].as_array().unwrap().clone());
        cursor = page["next_cursor"].clone();
    }
    assert_eq!((all.len(), &paged), (5, &all));
    let of_agent = entries(&owner.api, &format!("target={}", agent.id)).await;
    assert_eq!(
        Vec::from_iter(of_agent.iter().map(|entry| text(&entry["action"]))),
        ["key.activated", "key.added", "agent.created"]
    );
    assert_eq!(of_agent[0]["actor"], json!({ "type": "agent", "id": agent.id, "name": "Nova" }));
    assert_eq!(entries(&owner.api, &format!("until={}", text(&all[3]["created_at"]))).await, all[4..]);
}

#[tokio::test]
async fn sign_ins_and_the_operators_commands_are_in_the_accounts_own_log_for_its_owners() {
    let holder = shared().account().await;
    let (client, email) = (shared().client(), holder.email.clone());
    let personal = Team { id: id_of(&holder).await, founder: holder };
    let (editor, (_, key)) = (personal.member(shared(), "editor").await, personal.key("owner").await);
    sign_in(&client, &email, "not the password").await.expect(400);
    sign_in(&client, &email, Account::PASSWORD).await.ok();
    for command in ["reset-password", "disable", "enable"] {
        printed(shared().run(&["users", command, &email]));
    }

    let log = entries(&key, "").await;
    let seen = Vec::from_iter(
        log.iter().take(5).map(|entry| format!("{} {}", text(&entry["actor"]["type"]), text(&entry["action"]))),
    );
    let by_operator = ["enabled", "disabled", "password_changed"].map(|action| format!("operator account.{action}"));
    assert_eq!(seen[..3], by_operator);
    assert_eq!(seen[3..], ["user account.signed_in", "anonymous account.sign_in_failed"]);
    assert!(text(&log[4]["after"]["network"]).starts_with(&client.network));
    assert_eq!(entries(&editor.api, "").await[0]["action"], "api_key.created");
}
