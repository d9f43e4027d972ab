//! Erasure and export, checked against a dump of the whole database.

use std::process::Command;

use axum::{Router, routing::post};
use notahuman_dev_stores::find_program;
use notahuman_protocol::key::PrivateKey;
use notahuman_tests::{Account, Agent, Deployment, Layout, Reply, Site, directory::serve, eventually, shared, text};
use reqwest::Method;
use serde_json::{Value, json};
use sqlx::PgPool;

use super::{id_of, join, organization_of, transfer};
use crate::{accounts::sign_in, cast, cast_of, printed};

/// In all that the person types. No id or hash can hold it, as it is neither base32 nor hexadecimal, and base64 hardly.
const MARK: &str = "zq1zq1";

async fn sign_up(deployment: &Deployment, email: &str) -> Account {
    let client = deployment.client();
    let body = json!({ "email": email, "password": Account::PASSWORD });
    let session =
        Reply::to(client.request(Method::POST, "/auth/v1/signup").header("user-agent", email).json(&body)).await.ok();
    Account {
        api: client.with_bearer(&text(&session["access_token"])),
        email: email.into(),
        refresh_token: String::new(),
    }
}

async fn marked_site(owner: &Account) -> Site {
    let site = owner.site().await;
    let policy = json!({ "default": "allow", "rules": [{ "effect": "allow", "actions": [MARK], "note": MARK }] });
    let changes = json!({ "name": MARK, "origins": [format!("https://{MARK}.example")], "policy": policy });
    owner.api.patch(&format!("sites/{}", site.id), changes).await.ok();
    site
}

async fn marked_agent(owner: &Account) -> Agent {
    let new =
        json!({ "name": "Nova", "description": MARK, "website": format!("https://{MARK}.example"), "published": true });
    let (id, key) = (text(&owner.api.post("agents", new).await.expect(201)["agent"]["id"]), PrivateKey::random());
    // Renamed, since an agent's id is made from its first name.
    owner.api.patch(&format!("agents/{id}"), json!({ "name": MARK })).await.ok();
    let made = owner
        .api
        .post(&format!("agents/{id}/keys"), json!({ "public_key": key.public().encode(), "label": MARK }))
        .await
        .expect(201);
    let trust = json!({ "issuer": format!("https://{MARK}.example"), "subject": MARK, "jwks": { "keys": [{ "kty": "OKP", "crv": "Ed25519", "x": key.public().encode() }] } });
    owner.api.post(&format!("agents/{id}/trusts"), trust).await.expect(201);
    let mut client = owner.api.elsewhere();
    client.bearer = None;
    let agent = Agent { client, id, key_id: text(&made["key"]["id"]), key };
    agent.prove(&made["challenge"]).await.ok();
    agent
}

async fn visit(agent: &Agent, site: &Site) {
    let terms = json!({ "site_key": site.key, "action": MARK, "intent": MARK });
    let challenge = site.create(&format!("https://{MARK}.example"), terms).await.expect(201);
    site.spend(&text(&agent.prove(&challenge).await.ok()["token"])).await.ok();
}

/// The tables in whose rows a dump has one of `needles`.
fn tables_with(deployment: &Deployment, needles: &[&str]) -> Vec<String> {
    let dump = Command::new(find_program(&["pg_dump"]).unwrap()).arg(&deployment.stores.postgres.url).output().unwrap();
    let dump = printed(dump).to_lowercase();
    let in_hex = |needle: &str| needle.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    let holding = dump
        .split("\ncopy public.")
        .filter(|rows| needles.iter().any(|needle| rows.contains(needle) || rows.contains(&in_hex(needle))));
    holding
        .map(|rows| rows.split(' ').next().unwrap().trim_end_matches(|c: char| c.is_ascii_digit()).to_owned())
        .collect()
}

async fn count(db: &PgPool, rows: &str) -> i64 {
    sqlx::query_scalar(sqlx::AssertSqlSafe(format!("select count(*) from {rows}"))).fetch_one(db).await.unwrap()
}

/// Hurries every erasure on, until it has had this many passes.
async fn pass(db: &PgPool, passes: i32) {
    eventually("the passes are done", async || {
        let hurry = sqlx::query("update erasures set due_at = now() where passes < $1").bind(passes);
        (hurry.execute(db).await.unwrap().rows_affected() == 0).then_some(())
    })
    .await;
}

#[tokio::test]
async fn after_an_erasure_a_dump_has_none_of_the_persons_text() {
    let receiver = serve(Router::new().route("/{name}", post(async || ()))).await;
    let mut deployment = Deployment::start(Layout::Split(1), &[("WEBHOOK_ALLOW", &receiver)]);
    let (db, (other, other_site, other_agent)) = (deployment.db().await, cast_of(&deployment).await);
    let mut person = sign_up(&deployment, &format!("first-{MARK}@example.com")).await;
    let (id, network) = (id_of(&person).await, format!("{}\t", person.api.network));
    let hook = |name: &str| json!({ "url": format!("{receiver}/{name}"), "types": ["*"] });
    other.api.post("webhooks", hook("other")).await.expect(201);
    person.api.post("webhooks", hook(MARK)).await.expect(201);

    // What the person keeps, has deleted, and has done at another's.
    person.api.patch("me", json!({ "display_name": MARK })).await.ok();
    person.api.post("api-keys", json!({ "name": MARK, "role": "viewer" })).await.expect(201);
    person.api.post("domains", json!({ "domain": format!("{MARK}.example.com") })).await.expect(201);
    let (site, old_site, company_site) =
        (marked_site(&person).await, marked_site(&person).await, marked_site(&person).await);
    let (agent, old_agent) = (marked_agent(&person).await, marked_agent(&person).await);
    for site in [&site, &old_site, &company_site] {
        visit(&other_agent, site).await;
    }
    visit(&agent, &site).await;
    for agent in [&agent, &old_agent] {
        agent.token(&other_site).await;
    }
    person.events("kind=all", 12).await;
    person.api.delete(&format!("sites/{}", old_site.id)).await.ok();
    person.api.delete(&format!("agents/{}", old_agent.id)).await.ok();
    transfer(&person, &format!("sites/{}", company_site.id), &organization_of(&person, MARK).await).await;
    let others_id = id_of(&other).await;
    join(&other, &others_id, &person, "editor").await;
    // As a link in mail would, which needs a mail server.
    person.email = format!("second-{MARK}@example.com");
    let change = sqlx::query(
        "with entry as (
             insert into audit_entries (organization_id, id, actor_type, action, target, before)
             select id, gen_random_uuid(), 'user', 'account.email_changed', id, jsonb_build_object('email', email) from users where id = $1::uuid
         ) update users set email = $2 where id = $1::uuid",
    );
    change.bind(&id).bind(&person.email).execute(&db).await.unwrap();
    let open = json!({ "email": person.email, "role": "viewer" });
    other
        .api
        .post(&format!("organizations/{}/invitations", organization_of(&other, "Other").await), open)
        .await
        .expect(201);
    let unreadable = sqlx::query("insert into events_set_aside (reason, payload) values ('unreadable', $1)");
    unreadable.bind(format!("{} {MARK}", site.id).into_bytes()).execute(&db).await.unwrap();
    eventually("all is delivered", async || (count(&db, "webhook_items").await == 0).then_some(())).await;

    // From here on, events wait on the stream and webhooks' items in their queue.
    let events = deployment.index_of("events");
    deployment.replicas[events].process = None;
    visit(&other_agent, &site).await;
    agent.token(&other_site).await;
    let rename = person
        .api
        .request(Method::PATCH, &format!("sites/{}", other_site.id))
        .header("notahuman-organization", &others_id);
    Reply::to(rename.json(&json!({ "name": "Renamed" }))).await.ok();

    let export = person.api.act("me/export").await.ok();
    let (personal, company) = (&export["organizations"][0], &export["organizations"][1]);
    for path in [
        "/account/display_name",
        "/organizations/1/name",
        "/organizations/1/sites/0/name",
        "/organizations/1/events/0/intent",
    ] {
        assert_eq!(export.pointer(path), Some(&json!(MARK)), "{path}");
    }
    for path in [
        "/api_keys/0/name",
        "/agents/0/keys/0/label",
        "/agents/0/trusts/0/subject",
        "/sites/0/usage/usage/0/action",
        "/domains/0/domain",
        "/webhooks/0/url",
        "/audit",
    ] {
        assert!(personal.pointer(path).is_some_and(|value| value.to_string().contains(MARK)), "{path}");
    }
    assert_eq!(
        (export["organizations"].as_array().unwrap().len(), export["memberships"].as_array().unwrap().len()),
        (2, 3)
    );
    assert_eq!(
        (personal["events"].as_array().unwrap().len(), company["events"][0]["challenge_id"].is_null()),
        (6, true)
    );
    for secret in [&site.secret, &site.test_secret, "whsec_", "nhk_", "argon2"] {
        assert!(!export.to_string().contains(secret), "{secret}");
    }

    let before = tables_with(&deployment, &[MARK]);
    for table in "users sessions organizations invitations api_keys sites agents agent_keys trusts domains events_ site_usage events_set_aside audit_entries webhooks webhook_items webhook_deliveries".split(' ') {
        assert!(before.iter().any(|found| found == table), "{table} is not in {before:?}");
    }
    person.api.delete("me").await.ok();
    person.api.get("me").await.refused(401, "INVALID_SESSION");
    agent.prove(&other_site.challenge().await).await.refused(404, "AGENT_UNKNOWN");
    for site in [&site, &company_site] {
        site.create(&format!("https://{MARK}.example"), json!({ "site_key": site.key }))
            .await
            .refused(404, "SITE_UNKNOWN");
    }
    eventually("the first passes are done", async || {
        (count(&db, "erasures where passes < 2").await == 0).then_some(())
    })
    .await;
    assert_eq!(tables_with(&deployment, &[MARK, &network]), [""; 0]);

    deployment.spawn(events);
    deployment.wait_until_ready(events);
    let kept = other.events(&format!("site_id={}", other_site.id), 4).await;
    pass(&db, 12).await;
    assert_eq!(tables_with(&deployment, &[MARK, &network]), [""; 0]);
    assert_eq!(count(&db, &format!("audit_entries where organization_id = '{id}'")).await, 0);

    // The other organisation has all that it had, with ids in place of names.
    let after = other.events(&format!("site_id={}", other_site.id), 4).await;
    assert_eq!(
        (&after[1]["agent_id"], &after[1]["agent_name"], &after[1]["intent"]),
        (&json!(agent.id), &Value::Null, &kept[1]["intent"])
    );
    let edits = other.api.get(&format!("audit?actor={id}")).await.ok();
    let actions: Vec<_> = edits["entries"].as_array().unwrap().iter().map(|entry| text(&entry["action"])).collect();
    assert_eq!(actions, ["account.erased", "site.updated", "member.joined"]);
    assert!(count(&db, &format!("webhook_deliveries where body like '%{}%'", old_agent.id)).await > 0);
    assert_ne!(id_of(&sign_up(&deployment, &person.email).await).await, id);
}

#[tokio::test]
async fn erasing_takes_an_owners_fresh_sign_in_and_orphans_nobody() {
    let (((owner, site, agent), member), db) = (tokio::join!(cast(), shared().account()), shared().db().await);
    let company = organization_of(&owner, "Acme").await;
    let path = format!("organizations/{company}");
    join(&owner, &company, &member, "editor").await;
    transfer(&owner, &format!("sites/{}", site.id), &company).await;
    let new_key = owner.api.request(Method::POST, "api-keys").header("notahuman-organization", &company);
    let key = owner.api.with_bearer(&text(
        &Reply::to(new_key.json(&json!({ "name": "CI", "role": "owner" }))).await.expect(201)["secret"],
    ));
    for client in [&member.api, &key] {
        client.delete(&path).await.refused(403, "FORBIDDEN");
        client.act(&format!("{path}/export")).await.refused(403, "FORBIDDEN");
    }
    key.delete("me").await.refused(403, "FORBIDDEN");
    assert_eq!(owner.api.delete("me").await.refused(409, "CONFLICT")["details"]["organizations"], json!([company]));
    owner.api.delete(&format!("organizations/{}", id_of(&owner).await)).await.refused(409, "CONFLICT");

    let age =
        sqlx::query("update sessions set signed_in_at = now() - interval '6 minutes' where access_hash = sha256($1)");
    age.bind(owner.api.bearer.as_ref().unwrap().as_bytes()).execute(&db).await.unwrap();
    for path in [&path, "me"] {
        assert_eq!(owner.api.delete(path).await.refused(403, "FORBIDDEN")["details"]["reason"], "sign_in_again");
    }

    // More than two steps of an erasure and many pages of an export, with ties in time at their ends.
    let token = agent.token(&site).await;
    owner.events(&format!("agent_id={}", agent.id), 2).await;
    let copy = sqlx::query(
        "insert into events (created_at, class, id, challenge_id, site_id, method, origin, action, request_id)
         select date_trunc('hour', created_at) + n / 7 * interval '1 ms', class, left(id, -5) || translate(lpad(n::text, 5, '0'), '0189', 'abcd'),
             challenge_id, site_id, method, origin, action, request_id
         from events, generate_series(1, 10500) as n where site_id = $1",
    );
    copy.bind(&site.id).execute(&db).await.unwrap();
    let usage = sqlx::query(
        "insert into site_usage select $1, date_trunc('hour', now()) - n / 6000 * interval '1 hour', '', 'a' || n, '', 'anonymous', 0, 1
         from generate_series(1, 13000) as n",
    );
    usage.bind(&site.id).execute(&db).await.unwrap();
    let export = owner.api.act(&format!("{path}/export")).await.ok();
    assert_eq!(export["organizations"][0]["events"].as_array().unwrap().len(), 10_501);

    let fresh =
        owner.api.with_bearer(&text(&sign_in(&owner.api, &owner.email, Account::PASSWORD).await.ok()["access_token"]));
    fresh.delete(&path).await.ok();
    assert_eq!(site.spend(&token).await.status / 100, 4);
    key.get("sites").await.refused(401, "INVALID_SESSION");
    member.api.get(&path).await.refused(404, "NOT_FOUND");
    for table in ["events", "site_usage", "event_rollups", "event_daily_rollups"] {
        let rows = format!("{table} where site_id = '{}'", site.id);
        eventually(&format!("{table} has none of it"), async || (count(&db, &rows).await == 0).then_some(())).await;
    }
    assert_eq!(fresh.get(&format!("agents/{}", agent.id)).await.ok()["agent"]["status"], "active");
}
