//! `/events` and `/dashboard`.

use futures_util::future::join_all;
use notahuman_tests::{ORIGIN, Reply, shared, text};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{cast, with};

#[tokio::test]
async fn both_owners_see_a_proof_and_each_history_outlives_the_other() {
    let (site_owner, agent_owner) = (shared().account().await, shared().account().await);
    let (site, agent) = (site_owner.site().await, agent_owner.agent().await);
    let challenge = site.challenge().await;
    let request = agent.client.request(Method::POST, "verify").header("x-request-id", "mine-1");
    let answer = Reply::to(request.json(&agent.proof(&challenge))).await.ok();

    let event = site_owner.events("", 1).await.remove(0);
    let expected = json!({
        "id": event["id"], "kind": "proof", "challenge_id": challenge["challenge_id"], "site_id": site.id, "agent_id": agent.id,
        "agent_name": "Nova", "key_id": null, "method": "ed25519_challenge", "result": "VERIFIED", "failure_reason": null,
        "mode": "live", "origin": ORIGIN, "action": "checkout", "intent": "purchase", "request_id": "mine-1",
        "created_at": answer["verification"]["verified_at"],
    });
    assert_eq!(event, expected);
    assert_eq!(agent_owner.events("", 2).await[0], with(&expected, json!({ "key_id": agent.key_id })));
    site_owner.api.get(&format!("events?agent_id={}", agent.id)).await.refused(404, "NOT_FOUND");
    agent_owner.api.get(&format!("events?site_id={}", site.id)).await.refused(404, "NOT_FOUND");

    let doomed = site_owner.site().await;
    agent.token(&doomed).await;
    site_owner.api.delete(&format!("sites/{}", doomed.id)).await.ok();
    agent_owner.events("", 3).await;
    agent_owner.api.delete(&format!("agents/{}", agent.id)).await.ok();
    assert_eq!(site_owner.events("", 1).await, [expected]);
}

#[tokio::test]
async fn events_are_filtered_paged_and_counted() {
    let (owner, site, agent) = cast().await;
    let tokens = join_all((0..12).map(|_| agent.token(&site))).await;
    site.spend(&tokens[0]).await.ok();
    agent.impostor().prove(&site.challenge().await).await.expect(400);
    agent.prove(&site.test_challenge().await).await.ok();

    let all = owner.events("kind=all", 16).await;
    assert!(all.is_sorted_by(|a, b| text(&a["created_at"]) >= text(&b["created_at"])));
    let time = text(&all[6]["created_at"]);
    let since = all.iter().filter(|event| text(&event["created_at"]) >= time).count();
    for (query, count) in [
        ("site_id=&agent_id=", 15),
        ("kind=token", 1),
        ("result=rejected", 1),
        ("mode=test", 1),
        (&format!("site_id={}&agent_id={}&mode=live&result=VERIFIED", site.id, agent.id), 12),
        (&format!("kind=all&since={}", time.replace('Z', "+00:00")), since),
        (&format!("kind=all&until={time}"), 16 - since),
    ] {
        owner.events(query, count).await;
    }
    let (mut paged, mut cursor) = (Vec::new(), json!(""));
    while let Value::String(next) = cursor {
        let page = owner.api.get(&format!("events?kind=all&limit=3&cursor={next}")).await.ok();
        paged.extend(page["events"].as_array().unwrap().clone());
        cursor = page["next_cursor"].clone();
    }
    assert_eq!(paged, all);
    assert_eq!(owner.api.get("events?limit=-5&kind=all").await.ok()["events"], json!(all[..1]));
    for bad in ["kind=x", "since=yesterday", "cursor=x", "cursor=-9999999999999999.x", "limit=many", "mode=%00"] {
        owner.api.get(&format!("events?{bad}")).await.refused(400, "VALIDATION_FAILED");
    }

    for (period, buckets) in [("", 24), ("7d", 7), ("30d", 30)] {
        let dashboard = owner.api.get(&format!("dashboard?period={period}")).await.ok();
        let series = dashboard["summary"]["series"].as_array().unwrap();
        let expected = json!({
            "sites": 1, "agents": 1, "verified_24h": 12, "rejected_24h": 1, "series": series,
            "failures": [{ "reason": "SIGNATURE_INVALID", "count": 1 }],
            "top_agents": [{ "agent_id": agent.id, "verified": 12, "rejected": 1 }],
        });
        assert_eq!(dashboard["summary"], expected);
        assert_eq!(
            (series.len(), series.iter().map(|bucket| bucket["verified"].as_i64().unwrap()).sum()),
            (buckets, 12)
        );
        assert_eq!(dashboard["recent"].as_array().unwrap().len(), 10);
    }
}

#[tokio::test]
async fn pages_over_busy_and_quiet_streams_miss_and_repeat_nothing() {
    let ((owner, busy, agent), (_, elsewhere, visitor)) = tokio::join!(cast(), cast());
    let quiet = owner.site().await;
    let mut expected = Vec::new();
    for (who, site, times) in [(&visitor, &quiet, 2), (&agent, &busy, 9), (&agent, &elsewhere, 3), (&visitor, &busy, 7)]
    {
        for _ in 0..times {
            expected.push(who.prove(&site.challenge().await).await.ok()["verification"]["challenge_id"].clone());
        }
    }
    // One more is the agent's registration.
    let all = owner.events("", expected.len() + 1).await;
    assert!(expected.iter().all(|id| all.iter().any(|event| event["challenge_id"] == *id)));

    for limit in [1, 4, 21] {
        let (mut paged, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(at) = cursor {
            let page = owner.api.get(&format!("events?limit={limit}&cursor={at}")).await.ok();
            paged.extend(page["events"].as_array().unwrap().iter().cloned());
            cursor = page["next_cursor"].as_str().map(String::from);
        }
        assert_eq!(paged, all, "by {limit}");
    }
}
