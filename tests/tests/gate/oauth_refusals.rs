//! What the token endpoint takes, and how it says what it does not.

use futures_util::future::join_all;
use notahuman_protocol::{Timestamp, key::PrivateKey};
use notahuman_tests::{Reply, shared};
use reqwest::Method;
use serde_json::json;

use crate::assertions::{OauthClient, assert_refused, oauth_stage};

#[tokio::test]
async fn an_assertion_may_name_its_key_in_any_way_or_not_at_all() {
    let (stage, first) = oauth_stage(shared()).await;
    let (agent, challenge) = stage.account.add_key(&stage.agent.id, PrivateKey::random()).await;
    let client = OauthClient { key: agent.key.clone(), ..first };
    let with_kid =
        async |kid: &str| client.send(&client.assertion_with(json!({ "kid": kid }), json!({})), json!({})).await;
    assert_refused(with_kid(&agent.key_id).await, 401, "invalid_client", "not active yet");
    agent.prove(&challenge).await.ok();
    for kid in [&agent.key_id, &agent.key.public().thumbprint(), "its own name"] {
        with_kid(kid).await.ok();
    }
    assert_refused(with_kid(&stage.agent.key_id).await, 401, "invalid_client", "No active key");

    let now = Timestamp::now().seconds();
    for (header, claims) in [
        (json!({ "alg": "Ed25519", "typ": "client-authentication+jwt" }), json!({ "aud": [client.audience] })),
        (json!({}), json!({ "iat": null, "exp": now + 300 })),
        (json!({}), json!({ "iat": now as f64 + 0.5, "nbf": now + 1, "exp": now as f64 + 60.5 })),
    ] {
        client.send(&client.assertion_with(header, claims), json!({})).await.ok();
    }

    let stranger = stage.account.agent().await;
    let borrowed = OauthClient { key: stranger.key.clone(), ..client.clone() };
    for kid in [stranger.key_id.clone(), stranger.key.public().thumbprint()] {
        let assertion = borrowed.assertion_with(json!({ "kid": kid }), json!({}));
        assert_refused(borrowed.send(&assertion, json!({})).await, 401, "invalid_client", "No active key");
    }
}

#[tokio::test]
async fn a_bad_request_names_its_cause_and_leaves_no_event() {
    let (stage, client) = oauth_stage(shared()).await;
    let (now, audience) = (Timestamp::now().seconds(), &client.audience);
    for (claims, saying) in [
        (json!({ "aud": format!("{audience}/token") }), audience.as_str()),
        (json!({ "aud": stage.issuer }), "`aud`"),
        (json!({ "aud": [audience, "https://other.example"] }), "no other"),
        (json!({ "aud": audience.replace(&stage.site.key, &stage.site.test_key) }), "`aud`"),
        (json!({ "iss": "https://other.example" }), "`iss` and `sub`"),
        (json!({ "iss": "agent_nobody_0000", "sub": "agent_nobody_0000" }), "No agent"),
        (json!({ "jti": null }), "`jti`"),
        (json!({ "exp": null }), "`exp`"),
        (json!({ "exp": (now + 60) * 1000 }), "Unix seconds"),
        (json!({ "iat": now, "exp": now + 301 }), "five minutes"),
        (json!({ "iat": null, "exp": now + 3600 }), "five minutes"),
        (json!({ "iat": now - 60, "exp": now }), "has passed"),
        (json!({ "nbf": now + 200 }), "future"),
    ] {
        let reply = client.send(&client.assertion_with(json!({}), claims), json!({})).await;
        assert_eq!(reply.header("www-authenticate"), "");
        assert_refused(reply, 401, "invalid_client", saying);
    }
    for (header, saying) in [
        (json!({ "alg": "none" }), "`alg`"),
        (json!({ "alg": "HS256" }), "`alg`"),
        (json!({ "crit": ["b64"] }), "`crit`"),
    ] {
        assert_refused(
            client.send(&client.assertion_with(header, json!({})), json!({})).await,
            401,
            "invalid_client",
            saying,
        );
    }

    let assertion = client.assertion();
    for (form, status, error, saying) in [
        (json!({ "grant_type": null }), 400, "invalid_request", "grant_type"),
        (json!({ "grant_type": "password" }), 400, "unsupported_grant_type", "client_credentials"),
        (json!({ "client_assertion": null, "client_secret": "x" }), 401, "invalid_client", "private_key_jwt"),
        (json!({ "client_assertion": "a.b.c" }), 401, "invalid_client", "not a signed JWT"),
        (json!({ "client_id": "agent_other_0000" }), 401, "invalid_client", "`client_id`"),
        (json!({ "resource": null }), 400, "invalid_target", "`resource`"),
        (json!({ "resource": "shop.example" }), 400, "invalid_target", "`resource`"),
        (json!({ "resource": "https://shop.example@other.example" }), 400, "invalid_target", "`resource`"),
        (json!({ "resource": "https://shop.example.other.example" }), 400, "invalid_target", "site's origins"),
        (json!({ "scope": "read write" }), 400, "invalid_scope", "one action"),
        (json!({ "é\"": "\0" }), 400, "invalid_request", "NUL"),
    ] {
        assert_refused(client.send(&assertion, form).await, status, error, saying);
    }
    let url = format!("/oauth/{}/token", stage.site.key);
    assert_refused(client.http.post(&url, json!({})).await, 400, "invalid_request", "form");
    let by_browser = client.http.request(Method::GET, &url).header("accept", "text/html");
    assert_refused(Reply::to(by_browser).await, 405, "invalid_request", "method");

    // None of that has used it up. Of copies sent at once, one wins.
    let replies = join_all((0..20).map(|_| client.send(&assertion, json!({})))).await;
    let (granted, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    assert_eq!(granted.len(), 1);
    refused.into_iter().for_each(|reply| assert_refused(reply, 401, "invalid_client", "used before"));
    stage.account.events(&format!("site_id={}", stage.site.id), 1).await;
}
