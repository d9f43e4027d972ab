//! Supabase as the account provider, against a stand-in for its `GET /auth/v1/user`.

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    routing::get,
};
use notahuman_protocol::{Timestamp, key::base64url};
use notahuman_tests::{Deployment, Layout, directory::serve};
use serde_json::{Value, json};

use crate::{assert_fails, printed, with};

const ADA: &str = "5f0c6d1e-8a4b-4c6e-9f0a-1b2c3d4e5f60";

async fn user(headers: HeaderMap) -> (StatusCode, Json<Value>) {
    let ada = json!({ "id": ADA, "aud": "authenticated", "role": "authenticated", "email": "ada@example.com", "is_anonymous": false });
    let error = |code: u16, name: &str| (code, json!({ "code": code, "error_code": name, "msg": name }));
    let (status, body) = match headers["authorization"].to_str().unwrap().trim_start_matches("Bearer ") {
        _ if headers["apikey"] != "anon-key" => (401, json!({ "message": "Invalid API key" })),
        "Ada.Token" => (200, ada),
        "renamed" => {
            (200, with(&ada, json!({ "email": "countess@example.com", "banned_until": "2001-01-01T00:00:00.123456Z" })))
        }
        "same-address" => (200, with(&ada, json!({ "id": "00000000-0000-4000-8000-000000000002" }))),
        "banned" => (200, with(&ada, json!({ "banned_until": "2999-01-01T00:00:00Z" }))),
        "anonymous" => (200, with(&ada, json!({ "is_anonymous": true, "email": "" }))),
        "signed-out" => error(403, "session_not_found"),
        "deleted" => error(403, "user_not_found"),
        "unauthorized" => error(401, "no_authorization"),
        "broken" => error(500, "unexpected_failure"),
        "throttled" => error(429, "over_request_rate_limit"),
        "slow" => std::future::pending().await,
        token if token.starts_with("eyJ") => {
            let status = token.rsplit('.').next();
            (200, with(&ada, json!({ "factors": [{ "id": ADA, "factor_type": "totp", "status": status }] })))
        }
        _ => error(403, "bad_jwt"),
    };
    (StatusCode::from_u16(status).unwrap(), Json(body))
}

/// A token of Ada's. Where its signature would be, it tells the stand-in the status of her one factor.
fn token_at(level: &str, factor_status: &str) -> String {
    let [header, claims] = [json!({ "alg": "ES256" }), json!({ "aal": level })].map(|part| base64url(part.to_string()));
    format!("{header}.{claims}.{factor_status}")
}

/// A token of Ada's, who last gave her password this many seconds ago.
fn token_from(seconds_ago: i64) -> String {
    let claims = json!({ "amr": [{ "method": "password", "timestamp": Timestamp::now().seconds() - seconds_ago }] });
    format!("{}.{}.unverified", base64url(json!({ "alg": "ES256" }).to_string()), base64url(claims.to_string()))
}

async fn start(signup: &str) -> Deployment {
    let url = serve(Router::new().route("/auth/v1/user", get(user))).await + "/";
    Deployment::start(Layout::Split(1), &[("SUPABASE_URL", &url), ("SUPABASE_KEY", "anon-key"), ("SIGNUP", signup)])
}

#[tokio::test]
async fn supabase_judges_every_token_and_its_user_id_is_the_account() {
    let deployment = start("open").await;
    let client = deployment.client();
    client.with_bearer("Ada.Token").post("agents", json!({ "name": "Nova" })).await.expect(201);
    for (token, agents) in [("renamed", 1), ("same-address", 0)] {
        assert_eq!(client.with_bearer(token).get("dashboard").await.ok()["summary"]["agents"], agents);
    }
    assert_eq!(
        client.with_bearer("renamed").get("me").await.ok()["user"],
        json!({ "id": ADA, "email": "countess@example.com" })
    );
    for path in ["me", "events"] {
        for token in ["expired", "signed-out", "deleted", "unauthorized", "banned", "anonymous"] {
            client.with_bearer(token).get(path).await.refused(401, "INVALID_SESSION");
        }
        let password_only = client.with_bearer(&token_at("aal1", "verified")).get(path).await;
        assert_eq!(password_only.refused(401, "INVALID_SESSION")["details"]["reason"], "insufficient_aal");
        for token in [token_at("aal2", "verified"), token_at("aal1", "unverified")] {
            client.with_bearer(&token).get(path).await.ok();
        }
        for token in ["broken", "throttled", "slow"] {
            client.with_bearer(token).get(path).await.refused(503, "SERVICE_UNAVAILABLE");
        }
    }
    client.post("/auth/v1/signup", json!({ "email": "a@example.com", "password": "long enough" })).await.expect(404);
    printed(deployment.run(&["users", "disable", ADA]));
    client.with_bearer("Ada.Token").get("me").await.refused(401, "INVALID_SESSION");
}

#[tokio::test]
async fn with_sign_up_closed_only_added_ids_get_in() {
    let deployment = start("closed").await;
    let client = deployment.client();
    client.with_bearer("Ada.Token").get("me").await.refused(401, "INVALID_SESSION");
    assert_fails(deployment.run(&["users", "add", "ada@example.com"]), "--supabase-id");
    printed(deployment.run(&["users", "add", "ada@example.com", "--supabase-id", ADA]));
    client.with_bearer("Ada.Token").get("me").await.ok();
    client.with_bearer("same-address").get("me").await.refused(401, "INVALID_SESSION");

    for stale in ["Ada.Token", &token_from(360)] {
        client.with_bearer(stale).delete("me").await.refused(403, "FORBIDDEN");
    }
    client.with_bearer(&token_from(0)).delete("me").await.ok();
    client.with_bearer("Ada.Token").get("me").await.refused(401, "INVALID_SESSION");
    assert_fails(deployment.run(&["users", "add", "ada@example.com", "--supabase-id", ADA]), "exists");
}
