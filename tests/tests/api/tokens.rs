use notahuman_protocol::key::{any_base64, base64url};
use notahuman_tests::{ORIGIN, Reply};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{cast, with};

#[tokio::test]
async fn no_refusal_spends_a_token() {
    let (owner, site, agent) = cast().await;
    let (token, other) = (agent.token(&site).await, owner.site().await);
    let parts: Vec<_> = token.split('.').collect();
    let claims: Value = serde_json::from_slice(&any_base64(parts[1]).unwrap()).unwrap();
    let forged =
        [parts[0], &base64url(with(&claims, json!({ "sub": "agent_admin_0000" })).to_string()), parts[2]].join(".");
    let unsigned = format!("{}.{}.", base64url(r#"{"alg":"none"}"#), parts[1]);
    let spend = json!({ "token": token, "consume": true });
    for (change, status, code) in [
        (json!({ "token": "short" }), 400, "VALIDATION_FAILED"),
        (json!({ "action": "checkout" }), 400, "VALIDATION_FAILED"),
        (json!({ "idempotency_key": "" }), 400, "VALIDATION_FAILED"),
        (json!({ "secret": "secret_nope", "token": forged }), 401, "SECRET_INVALID"),
        (json!({ "token": "x".repeat(30) }), 400, "TOKEN_INVALID"),
        (json!({ "token": forged }), 400, "TOKEN_INVALID"),
        (json!({ "token": unsigned }), 400, "TOKEN_INVALID"),
        (json!({ "site_key": other.key }), 400, "TOKEN_SITE_MISMATCH"),
        (json!({ "site_key": "" }), 400, "TOKEN_SITE_MISMATCH"),
        (json!({ "site_key": site.key, "secret": other.secret }), 400, "TOKEN_SITE_MISMATCH"),
        (json!({ "secret": site.test_secret }), 400, "TOKEN_SITE_MISMATCH"),
        (json!({ "site_key": site.key, "action": "login" }), 400, "TOKEN_CONTEXT_MISMATCH"),
        (json!({ "secret": site.secret, "origin": "other.example" }), 400, "TOKEN_CONTEXT_MISMATCH"),
    ] {
        site.client.post("tokens/verify", with(&spend, change)).await.refused(status, code);
    }
    assert_eq!(site.client.post("tokens/verify", json!({ "token": token })).await.ok()["consumed"], false);
    let as_typed = json!({ "token": format!("{token}\n"), "secret": format!("{}\r\n", site.secret), "action": "checkout", "origin": "Shop.example/" });
    assert_eq!(site.client.post("tokens/verify", with(&spend, as_typed)).await.ok()["verification"]["origin"], ORIGIN);
    site.client.post("tokens/verify", json!({ "token": token })).await.refused(409, "TOKEN_ALREADY_USED");
    owner.events("kind=token", 6 + 1).await;
}

#[tokio::test]
async fn a_spend_can_be_repeated_with_its_idempotency_key_alone() {
    let (owner, site, agent) = cast().await;
    let spend = json!({ "token": agent.token(&site).await, "site_key": site.key, "consume": true, "idempotency_key": "order-1" });
    let send = |change| site.client.post("tokens/verify", with(&spend, change));
    let (first, racing) = tokio::join!(send(json!({})), send(json!({})));
    let first = first.ok();
    assert_eq!(racing.ok(), first);
    send(json!({ "idempotency_key": "order-2" })).await.refused(409, "TOKEN_ALREADY_USED");
    send(json!({ "action": "login" })).await.refused(400, "TOKEN_CONTEXT_MISMATCH");
    owner.api.act(&format!("agents/{}/revoke", agent.id)).await.ok();
    assert_eq!(send(json!({})).await.ok(), first);
    owner.events("kind=token&result=VERIFIED", 1).await;
}

#[tokio::test]
async fn siteverify_answers_as_turnstile_does() {
    let (_, site, agent) = cast().await;
    let form = async |body: String| {
        let request =
            site.client.request(Method::POST, "siteverify").header("content-type", "application/x-www-form-urlencoded");
        Reply::to(request.body(body)).await.ok()
    };
    let (token, secret) = (agent.token(&site).await, &site.secret);
    let answer = form(format!("secret={secret}&response={token}&remoteip=192.0.2.1")).await;
    let expected = json!({
        "success": true, "challenge_ts": answer["challenge_ts"], "hostname": "shop.example", "action": "checkout",
        "cdata": "purchase", "agent": { "id": agent.id, "name": "Nova", "domain": null }, "error-codes": [],
    });
    assert_eq!(answer, expected);
    for (body, code) in [
        (format!("secret=&response={token}"), "missing-input-secret"),
        ("secret=nope&response=x".to_owned(), "invalid-input-secret"),
        (format!("secret={secret}"), "missing-input-response"),
        (format!("secret={secret}&response=x"), "invalid-input-response"),
        (format!("secret={secret}&response={token}"), "timeout-or-duplicate"),
    ] {
        let answer = form(body).await;
        assert_eq!((&answer["success"], &answer["error-codes"]), (&json!(false), &json!([code])));
    }
    let body = json!({ "secret": secret, "response": agent.token(&site).await, "idempotency_key": "k", "sitekey": 1 });
    for _ in 0..2 {
        assert_eq!(site.client.post("siteverify", body.clone()).await.ok()["success"], true);
    }
}
