//! From the stream to Postgres.

use async_nats::jetstream::{consumer::pull, stream::Stream};
use futures_util::StreamExt;
use notahuman_common::stores::nats::{Bus, STREAM, SUBJECT};
use notahuman_protocol::{Timestamp, id};
use notahuman_tests::{Deployment, Layout, eventually};
use serde_json::{Value, json};

use crate::with;

fn event_at(site_id: &str, created_at: Timestamp) -> Value {
    json!({
        "id": id::random("ev_", 26), "created_at": created_at, "kind": "proof", "challenge_id": id::random("ch_", 26),
        "site_id": site_id, "method": "web_bot_auth", "mode": "live", "origin": "https://shop.example", "action": "a",
        "request_id": "r",
    })
}

#[tokio::test]
async fn events_are_stored_once_bad_ones_set_aside_and_old_ones_dropped() {
    let mut deployment = Deployment::start(Layout::Split(1), &[]);
    let (owner, db) = (deployment.account().await, deployment.db().await);
    let site = owner.site().await;
    let bus = Bus::connect(&deployment.stores.nats.url.parse().unwrap(), 1).await.unwrap();
    eventually("the stream exists", async || bus.stream().await.ok()).await;
    let publish = async |message: Value| {
        drop(bus.jetstream.publish(SUBJECT, message.to_string().into()).await.unwrap().await.unwrap())
    };
    let midnight = Timestamp::now().seconds() / 86_400 * 86_400;
    let event = |millis: i64| event_at(&site.id, Timestamp::from_millis(midnight * 1000 + millis).unwrap());
    let days = |count: i64| -count * 86_400_000;
    let good = json!({ "version": 1, "events": [event(0), event(0), event(-1), event(days(20)), event(days(95))] });
    publish(good.clone()).await;
    publish(json!("not a message")).await;
    publish(json!({ "version": 4, "events": [event(0)] })).await;
    publish(good).await;
    publish(json!({ "version": 1, "events": [with(&event(0), json!({ "intent": "\0" })), { "id": 1 }, event(0)] }))
        .await;

    let events = owner.events("", 5).await;
    let count = async |sql| sqlx::query_scalar::<_, i64>(sql).fetch_one(&db).await.unwrap();
    assert_eq!(count("select count(*) from events_set_aside").await, 3);
    assert_eq!(count("select sum(count)::bigint from event_rollups").await, 5);
    assert_eq!(count("select count(distinct tableoid) from events").await, 3);
    let month = owner.api.get("dashboard?period=30d").await.ok()["summary"]["series"].clone();
    assert_eq!(month.as_array().unwrap().iter().map(|day| day["verified"].as_i64().unwrap()).sum::<i64>(), 5);
    // Three events of one millisecond, across a page's edge.
    let cursor = owner.api.get("events?limit=2").await.ok()["next_cursor"].clone();
    assert_eq!(owner.events(&format!("cursor={}", cursor.as_str().unwrap()), 3).await, events[2..]);
    let waiting = async || bus.stream().await.unwrap().cached_info().state.messages;
    eventually("only the newer format is left on the stream", async || (waiting().await == 1).then_some(())).await;

    deployment.env.insert("NOTAHUMAN_RETENTION_DAYS".into(), "7".into());
    deployment.spawn(deployment.index_of("events"));
    eventually("old events are dropped", async || (count("select count(*) from events").await == 4).then_some(()))
        .await;
    assert_eq!(count("select sum(count)::bigint from event_rollups").await, 4);
}

#[tokio::test]
async fn large_messages_are_stored_together_but_for_one_of_a_newer_format() {
    let mut deployment = Deployment::start(Layout::Split(1), &[]);
    let (site, db) = (deployment.account().await.site().await, deployment.db().await);
    let bus = Bus::connect(&deployment.stores.nats.url.parse().unwrap(), 1).await.unwrap();
    eventually("the stream exists", async || bus.stream().await.ok()).await;
    let events_service = deployment.index_of("events");
    deployment.replicas[events_service].process = None;
    let message = |version: u32| {
        let events = (0..200).map(|_| event_at(&site.id, Timestamp::now()));
        json!({ "version": version, "events": Vec::from_iter(events) }).to_string()
    };
    let repeated = message(1);
    for message in [repeated.clone(), message(4), message(1), repeated, message(1)] {
        bus.jetstream.publish(SUBJECT, message.into()).await.unwrap().await.unwrap();
    }
    deployment.spawn(events_service);

    let waiting = async || bus.stream().await.unwrap().cached_info().state.messages;
    eventually("only the newer format is left on the stream", async || (waiting().await == 1).then_some(())).await;
    let count = async |sql| sqlx::query_scalar::<_, i64>(sql).fetch_one(&db).await.unwrap();
    assert_eq!(count("select count(*) from events").await, 600);
    assert_eq!(count("select sum(count)::bigint from event_rollups").await, 600);
    assert!(count("select count(distinct xmin::text) from events").await < 3, "each message had a statement");
}

#[tokio::test]
async fn a_stream_asked_for_during_a_deletion_keeps_its_messages() {
    let mut deployment = Deployment::prepare(Layout::Split(1), &[]);
    let url = deployment.stores.nats.url.parse().unwrap();
    let (relay, operator) = (Bus::connect(&url, 1).await.unwrap(), Bus::connect(&url, 1).await.unwrap());
    let stream = eventually("the stream exists", async || relay.stream().await.ok()).await;
    // More to remove draws the deletion out.
    for number in 0..200 {
        let ballast = deployment.stores.nats.folder.join(format!("jetstream/$G/streams/{STREAM}/ballast/{number}"));
        std::fs::create_dir_all(ballast).unwrap();
    }
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;

    let is_new = |found: &Stream| found.cached_info().created != stream.cached_info().created;
    let made_again = async { while !relay.stream().await.is_ok_and(|found| is_new(&found)) {} };
    tokio::join!(operator.jetstream.delete_stream(STREAM), made_again).0.unwrap();
    relay.jetstream.publish(SUBJECT, "kept".into()).await.unwrap().await.unwrap();

    deployment.stores.nats.restart().unwrap();
    let stream = eventually("NATS is back", async || relay.stream().await.ok()).await;
    assert_eq!(stream.cached_info().state.messages, 1);
}

#[tokio::test]
async fn a_message_that_is_never_delivered_again_is_fetched() {
    let mut deployment = Deployment::prepare(Layout::Split(1), &[]);
    let bus = Bus::connect(&deployment.stores.nats.url.parse().unwrap(), 1).await.unwrap();
    let stream = eventually("the stream exists", async || bus.stream().await.ok()).await;
    let (durable_name, ack_wait) = (Some("projection".into()), std::time::Duration::from_secs(3600));
    let consumer = stream.create_consumer(pull::Config { durable_name, ack_wait, ..Default::default() }).await.unwrap();
    bus.jetstream.publish(SUBJECT, "stuck".into()).await.unwrap().await.unwrap();
    consumer.batch().max_messages(1).messages().await.unwrap().next().await.unwrap().unwrap();
    deployment.launch();

    let db = deployment.db().await;
    let set_aside =
        async || sqlx::query_scalar::<_, Vec<u8>>("select payload from events_set_aside").fetch_one(&db).await.ok();
    assert_eq!(eventually("it is projected", set_aside).await, b"stuck");
    crate::cast_of(&deployment).await.0.events("", 1).await;
}
