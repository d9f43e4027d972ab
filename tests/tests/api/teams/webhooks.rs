use std::collections::BTreeSet;

use nix::sys::signal::{Signal, kill};
use notahuman_tests::{Deployment, Layout, ORIGIN, eventually, root, shared, text};
use serde_json::{Value, json};

use super::{
    entries,
    receiver::{Received, Receiver},
};
use crate::{cast_of, printed};

async fn start() -> (Receiver, Deployment) {
    let receiver = Receiver::start().await;
    let deployment = Deployment::start(Layout::Split(1), &[("WEBHOOK_ALLOW", &receiver.origin)]);
    (receiver, deployment)
}

fn of_type(kind: &'static str) -> impl Fn(&Received) -> bool {
    move |received| received.json()["type"] == kind
}

#[tokio::test]
async fn a_url_or_a_type_that_cannot_work_is_refused() {
    let owner = shared().account().await;
    for (url, types, field) in [
        ("http://hooks.example/a", json!(["*"]), "url"),
        ("https://127.0.0.1/a", json!(["*"]), "url"),
        ("hooks.example", json!(["*"]), "url"),
        ("https://hooks.example/a", json!([]), "types"),
        ("https://hooks.example/a", json!(["site.updated", "site.changed"]), "types[1]"),
    ] {
        let refusal =
            owner.api.post("webhooks", json!({ "url": url, "types": types })).await.refused(400, "VALIDATION_FAILED");
        assert_eq!(refusal["details"][0]["path"], field);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn deliveries_are_signed_and_say_what_happened_to_those_whom_it_concerns() {
    let (receiver, deployment) = start().await;
    let (owner, visitor, bystander) =
        (deployment.account().await, deployment.account().await, deployment.account().await);
    let (_, secret) = receiver.subscribe(&owner.api, "/site", &[" Proof.* ", "quota.exceeded", "site.updated"]).await;
    receiver.subscribe(&visitor.api, "/agent", &["proof.verified", "key.*"]).await;
    let (bystanders, _) =
        receiver.subscribe(&bystander.api, "/other", &["proof.*", "site.*", "quota.*", "key.*"]).await;
    let (site, agent) = (owner.site().await, visitor.agent().await);
    visitor.api.patch(&format!("agents/{}", agent.id), json!({ "name": "<!channel> @here & co" })).await.ok();
    let policy =
        json!({ "default": "deny", "rules": [{ "effect": "allow", "quota": { "requests": 1, "per": "day" } }] });
    owner.set_policy(&site, policy).await;
    agent.token(&site).await;
    for _ in 0..2 {
        agent.prove(&site.challenge().await).await.refused(429, "RATE_LIMITED");
    }
    agent.impostor().prove(&site.challenge().await).await.refused(400, "SIGNATURE_INVALID");

    let verified = receiver.wait_for("/site", of_type("proof.verified")).await;
    let (body, name) = (verified.json(), "&lt;!channel&gt; @\u{200b}here &amp; co");
    assert_eq!(body["text"], format!("“{name}” ({}) was verified for checkout at {ORIGIN}", agent.id));
    let item = &body["data"][0];
    assert_eq!(
        (&item["agent_name"], &item["site_id"], &item["mode"]),
        (&json!("<!channel> @here & co"), &json!(site.id), &json!("live"))
    );
    let edit = receiver.wait_for("/site", of_type("site.updated")).await;
    let mut entry = entries(&owner.api, "action=site.updated").await.remove(0);
    entry["organization_id"] = entry["actor"]["id"].clone();
    assert_eq!(edit.json()["data"], json!([entry]));
    assert_eq!(edit.json()["text"], format!("site.updated: “Shop” ({}), by {}", site.id, owner.email));
    let quota = receiver.wait_for("/site", of_type("quota.exceeded")).await;
    receiver.wait_for("/site", |received| received.body.contains("SIGNATURE_INVALID")).await;
    assert_eq!(
        Vec::from_iter(receiver.items("/site", "quota.exceeded").iter().map(|item| &item["agent_id"])),
        [&json!(agent.id)]
    );
    receiver.wait_for("/agent", |received| received.body.contains(&site.id)).await;
    assert_eq!(receiver.wait_for("/agent", of_type("key.activated")).await.json()["data"][0]["actor"]["type"], "agent");
    bystander.api.act(&format!("{bystanders}/test")).await.expect(202);
    receiver.wait_for("/other", of_type("webhook.test")).await;
    assert_eq!(receiver.at("/other").len(), 1);
    assert!(
        ["/site", "/agent"].iter().flat_map(|path| receiver.at(path)).all(|received| !received.body.contains("\"ch_"))
    );

    let for_npm = |received: &Received, body: &str| {
        let headers = received.headers.iter().map(|(name, value)| (name.to_string(), json!(value.to_str().unwrap())));
        json!({ "secret": secret, "headers": Value::Object(headers.collect()), "body": body })
    };
    let tampered = for_npm(&edit, &edit.body.replace("deny", "nope"));
    let input =
        json!([for_npm(&verified, &verified.body), for_npm(&edit, &edit.body), for_npm(&quota, &quota.body), tampered]);
    let node = tokio::process::Command::new("node")
        .arg(root().join("tests/outside/standardwebhooks.js"))
        .arg(input.to_string())
        .output()
        .await;
    assert_eq!(
        printed(node.unwrap()),
        json!(["proof.verified", "site.updated", "quota.exceeded", "No matching signature found"]).to_string()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_is_retried_under_one_id_and_a_day_of_them_switches_it_off() {
    let (receiver, deployment) = start().await;
    let (owner, db) = (deployment.account().await, deployment.db().await);
    let (webhook, _) = receiver.subscribe(&owner.api, "/a", &["site.*"]).await;
    let latest = async || owner.api.get(&format!("{webhook}/deliveries")).await.ok()["deliveries"][0].clone();
    *receiver.status.lock().unwrap() = 500;
    let site = owner.site().await;
    let first = receiver.wait_for("/a", |_| true).await;
    *receiver.status.lock().unwrap() = 200;
    let second = receiver.wait_for("/a", |received| received.status == 200).await;
    assert_eq!((second.id(), &second.body), (first.id(), &first.body));
    eventually("it is listed as delivered", async || {
        Some(latest().await).filter(|delivery| delivery["status"] == "delivered")
    })
    .await;

    // The clock is moved on to each retry, and the last success to yesterday.
    *receiver.status.lock().unwrap() = 503;
    owner.api.act(&format!("{webhook}/deliveries/{}/resend", first.id())).await.expect(202);
    let later = "update webhook_senders set paused_until = now(), last_success_at = now() - interval '25 hours';
                 update webhook_deliveries set next_attempt_at = now() where status = 'pending'";
    let off = eventually("it is switched off", async || {
        sqlx::raw_sql(later).execute(&db).await.unwrap();
        Some(owner.api.get(&webhook).await.ok()["webhook"].clone()).filter(|webhook| webhook["status"] == "disabled")
    });
    assert_eq!(off.await["disabled_reason"], "Every delivery failed for a day.");
    let failed = latest().await;
    assert_eq!(
        (&failed["status"], &failed["attempts"], &failed["response_status"]),
        (&json!("failed"), &json!(13), &json!(503))
    );
    assert_eq!(entries(&owner.api, "action=webhook.disabled").await[0]["actor"]["type"], "system");
    owner.api.act(&format!("{webhook}/test")).await.refused(409, "CONFLICT");

    // Nothing is queued while it is off, and a 410 switches it off at once.
    owner.api.act(&format!("sites/{}/disable", site.id)).await.ok();
    *receiver.status.lock().unwrap() = 410;
    owner.api.act(&format!("{webhook}/enable")).await.ok();
    owner.api.act(&format!("sites/{}/enable", site.id)).await.ok();
    assert_eq!(receiver.wait_for("/a", |received| received.status == 410).await.json()["type"], "site.enabled");
    eventually("it is off again", async || {
        owner.api.get(&webhook).await.ok()["webhook"]["disabled_reason"].as_str().map(drop)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_queue_goes_in_hundreds_and_one_that_is_too_long_switches_it_off() {
    let (receiver, mut deployment) = start().await;
    let (owner, db) = (deployment.account().await, deployment.db().await);
    let (good, _) = receiver.subscribe(&owner.api, "/good", &["proof.*"]).await;
    let (stuck, _) = receiver.subscribe(&owner.api, "/hang", &["proof.*"]).await;
    let events = deployment.index_of("events");
    deployment.replicas[events].process = None;
    for (webhook, count, bytes) in [(&good, 250, 10), (&stuck, 1700, 30_000)] {
        let fill = sqlx::query(
            "insert into webhook_items (webhook_id, type, item)
             select $1::uuid, 'proof.verified', json_build_object('n', n, 'intent', repeat('a', $3)) from generate_series(1, $2) n",
        );
        fill.bind(webhook.trim_start_matches("webhooks/")).bind(count).bind(bytes).execute(&db).await.unwrap();
    }
    deployment.spawn(events);
    receiver.wait_for("/good", |received| received.body.contains("\"n\":250")).await;
    assert_eq!(
        Vec::from_iter(receiver.at("/good").iter().map(|received| received.json()["data"].as_array().unwrap().len())),
        [100, 100, 50]
    );
    assert!(receiver.items("/good", "proof.verified").iter().map(|item| item["n"].as_i64().unwrap()).eq(1..=250));
    let reason = eventually("it is off", async || {
        owner.api.get(&stuck).await.ok()["webhook"]["disabled_reason"].as_str().map(str::to_owned)
    });
    assert!(reason.await.contains("50 MB"));
    assert!(receiver.at("/hang").iter().all(|received| received.body.len() < 260_000));
}

#[tokio::test(flavor = "multi_thread")]
async fn receivers_that_hang_hold_up_no_other() {
    let (receiver, deployment) = start().await;
    let (slow, quick) = (deployment.account().await, deployment.account().await);
    let mut hanging = Vec::new();
    for _ in 0..9 {
        hanging.push(receiver.subscribe(&slow.api, "/hang", &["site.*"]).await.0);
    }
    receiver.subscribe(&slow.api, "/same-owner", &["agent.*"]).await;
    let eleventh = json!({ "url": receiver.origin, "types": ["*"] });
    slow.api.post("webhooks", eleventh).await.refused(409, "CONFLICT");
    receiver.subscribe(&quick.api, "/quick", &["agent.*"]).await;
    slow.site().await;
    eventually("all nine hang", async || (receiver.at("/hang").len() == 9).then_some(())).await;

    tokio::join!(slow.bare_agent(), quick.bare_agent());
    tokio::join!(receiver.wait_for("/same-owner", |_| true), receiver.wait_for("/quick", |_| true));
    for webhook in hanging {
        let deliveries = slow.api.get(&format!("{webhook}/deliveries")).await.ok();
        assert_eq!(deliveries["deliveries"][0]["attempts"], 0, "its first attempt is still under way: {deliveries}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn none_is_lost_when_the_events_service_and_postgres_are_killed() {
    let (receiver, mut deployment) = start().await;
    let (owner, site, agent) = cast_of(&deployment).await;
    let renamed = owner.site().await;
    receiver.subscribe(&owner.api, "/a", &["proof.verified", "site.updated"]).await;
    site.spend(&agent.token(&site).await).await.ok();
    let (events, mut proofs, mut names) = (deployment.index_of("events"), 1, BTreeSet::new());
    for round in 0..4 {
        // Some are then in the stream, some queued, and some in deliveries that the receiver has refused.
        *receiver.status.lock().unwrap() = if round == 1 { 500 } else { 200 };
        let name = format!("Shop {round}");
        let rename = async || {
            Some(owner.api.patch(&format!("sites/{}", renamed.id), json!({ "name": name })).await)
                .filter(|reply| reply.status == 200)
        };
        eventually("the site is renamed", rename).await;
        names.insert(name);
        for count in 0..20 {
            agent.token(&site).await;
            proofs += 1;
            tokio::time::sleep(std::time::Duration::from_millis(30)).await;
            match (count, round % 2) {
                (15, 0) => kill(deployment.replicas[events].process.as_ref().unwrap().pid, Signal::SIGKILL).unwrap(),
                // This ends all its processes at once, and it must recover from its log.
                (15, _) => kill(deployment.stores.postgres.process.as_ref().unwrap().pid, Signal::SIGQUIT).unwrap(),
                _ => {}
            }
        }
        match round % 2 {
            0 => deployment.spawn(events),
            _ => deployment.stores.postgres.restart().unwrap(),
        }
    }
    deployment.wait_until_ready(events);
    let stored = BTreeSet::from_iter(
        owner.events(&format!("site_id={}", site.id), proofs).await.iter().map(|event| text(&event["id"])),
    );
    let distinct = |kind, pointer| {
        BTreeSet::from_iter(receiver.items("/a", kind).iter().filter_map(|item| item.pointer(pointer)).map(text))
    };
    let has_all = async || {
        (distinct("proof.verified", "/id") == stored && distinct("site.updated", "/after/name") == names).then_some(())
    };
    eventually("every proof and every change is delivered", has_all).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn more_webhooks_than_a_replica_serves_are_all_served_and_trimmed() {
    let (receiver, mut deployment) = start().await;
    let (owner, db) = (deployment.account().await, deployment.db().await);
    receiver.subscribe(&owner.api, "/many", &["proof.*"]).await;
    let seed = sqlx::raw_sql(
        "insert into webhook_deliveries (webhook_id, type, body, items, status, created_at, last_attempt_at, next_attempt_at)
         select id, 'old', '', n, status, now() - n * interval '1 minute', now() - days * interval '1 day', null
         from webhooks, (values ('delivered', 130, 0), ('failed', 3, 0), ('failed', 2, 8)) as kinds (status, count, days),
             generate_series(1, count) n;
         with added as (
             insert into webhooks (organization_id, url, types, secret)
             select organization_id, url, types, secret from webhooks, generate_series(1, 300) returning id
         ), senders as (insert into webhook_senders table added)
         insert into webhook_items (webhook_id, type, item) select id, 'proof.verified', json_build_object('id', id) from added",
    );
    seed.execute(&db).await.unwrap();
    let served = || receiver.items("/many", "proof.verified").iter().map(Value::to_string).collect::<BTreeSet<_>>();
    eventually("each has its item", async || (served().len() == 300).then_some(())).await;

    // A replica sweeps as it starts.
    deployment.spawn(deployment.index_of("events"));
    let kept = "select status, count(*), max(items) from webhook_deliveries where type = 'old' group by 1 order by 1";
    eventually("the old deliveries are trimmed", async || {
        let kept: Vec<(String, i64, i32)> = sqlx::query_as(kept).fetch_all(&db).await.unwrap();
        (kept == [("delivered".into(), 100, 100), ("failed".into(), 3, 3)]).then_some(())
    })
    .await;
}
