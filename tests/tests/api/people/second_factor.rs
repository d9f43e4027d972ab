//! A second factor under guesses and races, and beside the last release. Its flows are tested in a browser.

use futures_util::future::join_all;
use notahuman_protocol::Timestamp;
use notahuman_tests::{Account, Client, Reply, shared, text};
use serde_json::{Value, json};

use super::{id_of, join, organization_of};
use crate::{accounts::sign_in, assert_fails, printed};

struct Factor {
    path: String,
    app: totp_rs::Totp,
    recovery_codes: Vec<String>,
}

impl Factor {
    /// Also gives the account its new session.
    async fn of(owner: &mut Account) -> Self {
        let begun = owner.api.post("/auth/v1/factors", json!({ "factor_type": "totp" })).await.ok();
        let (path, app) =
            (format!("/auth/v1/factors/{}", text(&begun["id"])), totp_rs::Totp::from_url(text(&begun["totp"]["uri"])));
        let mut factor = Self { path, app: app.unwrap(), recovery_codes: Vec::new() };
        let session = factor.verify(&owner.api, &factor.code(0)).await.ok();
        factor.recovery_codes = serde_json::from_value(session["recovery_codes"].clone()).unwrap();
        owner.api = owner.api.with_bearer(&text(&session["access_token"]));
        factor
    }

    fn code(&self, seconds_ahead: u64) -> String {
        self.app.generate(Timestamp::now().seconds().unsigned_abs() + seconds_ahead).to_string()
    }

    async fn verify(&self, client: &Client, code: &str) -> Reply {
        client.post(&format!("{}/verify", self.path), json!({ "code": code })).await
    }
}

/// A client on a new network that has given the password, and no code.
async fn half_in(owner: &Account) -> Client {
    let client = owner.api.elsewhere();
    client.with_bearer(&text(&sign_in(&client, &owner.email, Account::PASSWORD).await.ok()["access_token"]))
}

#[tokio::test]
async fn a_code_that_is_sent_many_times_at_once_passes_once() {
    let mut owner = shared().account().await;
    let factor = Factor::of(&mut owner).await;
    for code in [factor.code(30), factor.recovery_codes[0].clone()] {
        let rivals = [half_in(&owner).await, half_in(&owner).await, half_in(&owner).await];
        let mut statuses: Vec<_> = join_all(rivals.iter().map(|rival| factor.verify(rival, &code)))
            .await
            .iter()
            .map(|reply| reply.status)
            .collect();
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 422, 422]);
    }
}

#[tokio::test]
async fn the_password_alone_opens_nothing_and_buys_few_guesses() {
    let mut owner = shared().account().await;
    let factor = Factor::of(&mut owner).await;
    let session = sign_in(&owner.api, &owner.email, Account::PASSWORD).await.ok();
    let thief = owner.api.with_bearer(&text(&session["access_token"]));
    for path in ["me", "sites", "events", "me/sessions"] {
        assert_eq!(thief.get(path).await.refused(401, "INVALID_SESSION")["details"]["reason"], "insufficient_aal");
    }
    thief.delete(&factor.path).await.expect(401);
    thief
        .post("/auth/v1/token?grant_type=refresh_token", json!({ "refresh_token": session["refresh_token"] }))
        .await
        .expect(400);
    for _ in 0..20 {
        factor.verify(&thief.elsewhere(), "not a code").await.expect(422);
    }
    assert_eq!(
        factor.verify(&thief.elsewhere(), &factor.code(30)).await.expect(429)["details"]["limit"],
        "signin.codes"
    );
    let failures = owner.api.get("audit?action=account.sign_in_failed").await.ok();
    assert_eq!(failures["entries"].as_array().unwrap().len(), 20);

    printed(shared().run(&["users", "reset-password", &owner.email]));
    thief.get("/auth/v1/user").await.expect(401);
}

#[tokio::test]
async fn the_last_release_can_open_no_session_past_it() {
    let (mut owner, db) = (shared().account().await, shared().db().await);
    // The statement with which 0.1.0 signs in, which takes no row for a wrong password.
    let email = owner.email.clone();
    let open = async || {
        let insert = sqlx::query(
            "insert into sessions (user_id, access_hash, refresh_hash)
             select id, uuid_send(gen_random_uuid()), uuid_send(gen_random_uuid()) from users where email = $1",
        );
        insert.bind(&email).execute(&db).await.unwrap().rows_affected()
    };
    assert_eq!(open().await, 1);
    assert_eq!(owner.api.get("me/sessions").await.ok()["sessions"][1]["method"], Value::Null);
    Factor::of(&mut owner).await;
    assert_eq!(open().await, 0);
    half_in(&owner).await;
    assert_eq!(owner.api.get("me/sessions").await.ok()["sessions"].as_array().unwrap().len(), 1);

    printed(shared().run(&["users", "remove-second-factor", &owner.email]));
    assert_fails(shared().run(&["users", "remove-second-factor", &owner.email]), "no second factor");
    assert_eq!(open().await, 1);
}

#[tokio::test]
async fn an_organisation_can_require_one() {
    let (mut owner, mut member) = tokio::join!(shared().account(), shared().account());
    let id = organization_of(&owner, "Strict").await;
    join(&owner, &id, &member, "viewer").await;
    let path = format!("organizations/{id}");
    Factor::of(&mut owner).await;
    owner.api.patch(&path, json!({ "requires_second_factor": true })).await.ok();

    assert_eq!(member.api.get(&path).await.refused(403, "FORBIDDEN")["details"]["reason"], "second_factor_required");
    let factor = Factor::of(&mut member).await;
    member.api.get(&path).await.ok();
    member.api.delete(&factor.path).await.ok();
    member.api.get(&path).await.refused(403, "FORBIDDEN");
}

#[tokio::test]
async fn an_older_session_changes_no_factor_and_nobody_ends_a_strangers() {
    let ((owner, stranger), db) = (tokio::join!(shared().account(), shared().account()), shared().db().await);
    let begun = owner.api.post("/auth/v1/factors", json!({ "factor_type": "totp" })).await.ok();
    let code = totp_rs::Totp::from_url(text(&begun["totp"]["uri"])).unwrap().generate_current().to_string();
    let other = half_in(&owner).await;
    other.post(&format!("/auth/v1/factors/{}/verify", id_of(&owner).await), json!({ "code": code })).await.expect(409);
    let age =
        sqlx::query("update sessions set signed_in_at = now() - interval '6 minutes' where access_hash = sha256($1)");
    age.bind(other.bearer.as_ref().unwrap().as_bytes()).execute(&db).await.unwrap();
    let refusal = other.post("/auth/v1/factors", json!({ "factor_type": "totp" })).await.expect(403);
    assert_eq!(refusal["details"]["reason"], "sign_in_again");

    let listed = other.get("me/sessions").await.ok()["sessions"][0].clone();
    assert_eq!((&listed["current"], &listed["network"]), (&json!(true), &json!(other.network)));
    let path = format!("me/sessions/{}", text(&listed["id"]));
    stranger.api.delete(&path).await.refused(404, "NOT_FOUND");
    owner.api.delete(&path).await.ok();
    other.get("me").await.refused(401, "INVALID_SESSION");
}
