//! A site as an OAuth authorization server. `tests/oauth` has the stock clients.

use notahuman_protocol::key::PrivateKey;
use notahuman_tests::{Deployment, Layout, ORIGIN, Reply, directory::KeyDirectory, eventually, shared, text};
use reqwest::Method;
use serde_json::json;

use crate::assertions::{OauthClient, assert_refused, introspect, oauth_stage, post_form};

#[tokio::test]
async fn a_401_leads_to_the_token_endpoint() {
    let (stage, client) = oauth_stage(shared()).await;
    let get = async |url: &str| client.http.get(url.strip_prefix(&stage.issuer).unwrap()).await;
    for (target, path) in [("/mcp?a=b", "/mcp"), ("/a%2Fb/", "/a%2Fb/"), ("/", ""), ("/a\"b", ""), ("/a/%2E./b", "")] {
        let refusal = Reply::to(stage.ask("&passes=on&action=read").header("x-original-uri", target)).await;
        let challenges = refusal.header("www-authenticate").strip_prefix("Bearer resource_metadata=\"").unwrap();
        let (url, rest) = challenges.split_once('"').unwrap();
        assert_eq!(rest, format!(", scope=\"read\", NotAHuman challenge={}", refusal.body["challenge_url"]));
        let resource = get(url).await.ok();
        assert_eq!(resource["resource"], format!("{ORIGIN}{path}"));
        assert_eq!(resource["authorization_servers"], json!([client.audience]));
        get(&url.replace("shop.example", "other.example")).await.refused(403, "ORIGIN_NOT_ALLOWED");
    }
    let metadata = format!("{}/.well-known/oauth-authorization-server/oauth/{}", stage.issuer, stage.site.key);
    let server = get(&metadata).await.ok();
    assert_eq!(
        [&server["issuer"], &server["token_endpoint"]],
        [&client.audience, &format!("{}/token", client.audience)]
    );
    assert_refused(
        get(&text(&server["authorization_endpoint"])).await,
        400,
        "unsupported_response_type",
        "private_key_jwt",
    );
    assert!(
        stage.present("nhp_junk", "").await.header("www-authenticate").contains(r#" error="invalid_token", NotAHuman"#)
    );

    // A gate that takes no passes, and a site that takes no OAuth, invite no client.
    stage.token().await;
    stage.account.set_policy(&stage.site, json!({ "default": "allow" })).await;
    stage.answer(&Reply::to(stage.ask("&passes=on")).await).await;
    get(&metadata).await.refused(404, "NOT_FOUND");
    assert_refused(client.grant().await, 404, "invalid_request", "policy.oauth");
}

#[tokio::test]
async fn an_assertion_is_one_proof_and_its_token_a_pass_for_one_site_origin_and_action() {
    let (stage, client) = oauth_stage(shared()).await;
    let granted =
        client.send(&client.assertion(), json!({ "scope": "read", "client_id": client.id, "extra": "x" })).await;
    assert_eq!(granted.header("cache-control"), "no-store");
    let (pass, granted) = (text(&granted.body["access_token"]), granted.ok());
    assert_eq!(granted, json!({ "access_token": pass, "token_type": "Bearer", "expires_in": 900, "scope": "read" }));
    let passed = Reply::to(stage.ask("&passes=on&action=read").bearer_auth(&pass)).await;
    assert_eq!(["x-agent-id", "x-agent-method"].map(|name| passed.header(name)), [&client.id, "oauth_assertion"]);

    let (other, _) = oauth_stage(shared()).await;
    let origins = json!({ "origins": [ORIGIN, "https://other.example"] });
    stage.account.api.patch(&format!("sites/{}", stage.site.id), origins).await.ok();
    let elsewhere = format!("gate/{}?origin=other.example&passes=on&action=read", stage.site.key);
    Reply::to(client.http.request(Method::GET, &elsewhere).bearer_auth(&pass)).await.refused(401, "TOKEN_INVALID");
    other.present(&pass, "&action=read").await.refused(401, "TOKEN_INVALID");
    stage.present(&pass, "").await.refused(401, "TOKEN_INVALID");
    stage.site.spend(&pass).await.refused(400, "TOKEN_INVALID");
    assert_eq!(introspect(&other.site, &pass).await.ok(), json!({ "active": false }));

    let event = &stage.account.events(&format!("site_id={}&kind=all", stage.site.id), 1).await[0];
    assert_eq!([&event["method"], &event["action"], &event["origin"]], ["oauth_assertion", "read", ORIGIN]);
    stage.expect_usage(&[(json!([client.id, "read", "oauth_assertion", "passed"]), 2)]).await;

    stage.account.set_policy(&stage.site, json!({ "default": "allow" })).await;
    stage.present(&pass, "&action=read").await.refused(401, "AGENT_NOT_ALLOWED");
}

#[tokio::test]
async fn the_policy_and_its_quota_apply() {
    let (stage, client) = oauth_stage(shared()).await;
    let rule = json!({ "effect": "allow", "actions": ["access"], "quota": { "requests": 2, "per": "hour" } });
    stage.account.set_policy(&stage.site, json!({ "default": "deny", "oauth": true, "rules": [rule] })).await;
    let denied = client.send(&client.assertion(), json!({ "scope": "admin" })).await;
    assert_refused(denied, 400, "unauthorized_client", "policy");
    let used = client.assertion();
    let pass = text(&client.send(&used, json!({})).await.ok()["access_token"]);
    // Neither of these takes from the quota.
    assert_refused(client.send(&used, json!({})).await, 401, "invalid_client", "used before");
    assert_eq!(introspect(&stage.site, &pass).await.ok()["active"], true);
    stage.present(&pass, "").await.ok();
    let throttled = client.grant().await;
    assert!(throttled.header("retry-after").parse::<u32>().unwrap() > 3000);
    assert_refused(throttled, 429, "temporarily_unavailable", "quota");
    let row = |action, outcome, count| (json!([client.id, action, "oauth_assertion", outcome]), count);
    stage.expect_usage(&[row("admin", "denied", 1), row("access", "passed", 2), row("access", "throttled", 1)]).await;

    stage.account.set_policy(&stage.site, json!({ "default": "allow", "oauth": true, "pass_ttl": 0 })).await;
    assert_refused(client.grant().await, 400, "unauthorized_client", "no passes");
}

#[tokio::test]
async fn introspection_needs_the_sites_secret_and_sees_a_revocation() {
    let ((stage, client), (other, _)) = (oauth_stage(shared()).await, oauth_stage(shared()).await);
    let (site, pass) = (&stage.site, client.pass().await);
    let answer = introspect(site, &format!(" {pass}\r\n")).await.ok();
    let expected = json!({
        "active": true, "token_type": "Bearer", "iss": client.audience, "aud": ORIGIN, "scope": "access", "sub": client.id,
        "client_id": client.id, "iat": answer["iat"], "exp": answer["iat"].as_i64().unwrap() + 900, "mode": "live",
        "agent": { "id": client.id, "name": "Nova", "domain": null }, "method": "oauth_assertion",
    });
    assert_eq!(answer, expected);

    let ask = async |name: &str, password: &str| {
        let request = site.client.request(Method::POST, &format!("/oauth/{}/introspect", site.key));
        post_form(request.basic_auth(name, Some(password)), json!({ "token": pass })).await
    };
    assert_eq!(ask(&site.key.replace('_', "%5F"), &site.secret.replace('_', "%5F")).await.ok(), expected);
    let (key, theirs) = (&site.key, &other.site);
    for (name, password) in [(key, ""), (key, &site.test_secret), (key, &theirs.secret), (&theirs.key, &theirs.secret)]
    {
        let reply = ask(name, password).await;
        assert!(reply.header("www-authenticate").starts_with("Basic "));
        assert_refused(reply, 401, "invalid_client", "secret");
    }

    let inactive = json!({ "active": false });
    for token in ["junk", &pass[..pass.len() - 1], &stage.token().await] {
        assert_eq!(introspect(site, token).await.ok(), inactive);
    }
    stage.account.set_policy(site, json!({ "default": "deny", "oauth": true })).await;
    assert_eq!(introspect(site, &pass).await.ok(), inactive);
    stage.account.set_policy(site, json!({ "default": "allow", "oauth": true })).await;
    stage.account.api.act(&format!("agents/{}/keys/{}/revoke", client.id, stage.agent.key_id)).await.ok();
    assert_eq!(introspect(site, &pass).await.ok(), inactive);
    stage.present(&pass, "").await.refused(401, "TOKEN_INVALID");
    assert_refused(client.grant().await, 401, "invalid_client", "revoked");
}

#[tokio::test]
async fn a_directorys_agent_is_a_client_and_no_assertion_outlives_redis_history() {
    let directory = KeyDirectory::start(PrivateKey::random()).await;
    let deployment = Deployment::start(Layout::Split(1), &[("OUTBOUND_ALLOW", &directory.origin)]);
    let (stage, _) = oauth_stage(&deployment).await;
    let client = OauthClient::new(&deployment, &stage.site, &format!("{}/", directory.origin), &directory.key);
    let passed = stage.present(&client.pass().await, "").await;
    assert_eq!(["x-agent-id", "x-agent-domain"].map(|name| passed.header(name)), [&directory.origin, "127.0.0.1"]);
    let impostor = OauthClient { key: PrivateKey::random(), ..client.clone() };
    assert_refused(impostor.grant().await, 401, "invalid_client", "no current key");

    // A failover to a replica that lacks the assertion's record.
    let (assertion, redis) = (client.assertion(), deployment.redis());
    client.send(&assertion, json!({})).await.ok();
    let records: Vec<String> = redis.command(redis::cmd("KEYS").arg("nh:*:ch_*")).await.unwrap();
    redis.command::<()>(redis::cmd("DEL").arg(records)).await.unwrap();
    let absent = notahuman_dev_stores::free_port();
    redis.command::<()>(redis::cmd("REPLICAOF").arg("127.0.0.1").arg(absent)).await.unwrap();
    redis.command::<()>(redis::cmd("REPLICAOF").arg("NO").arg("ONE")).await.unwrap();
    eventually("a new assertion passes", async || (client.grant().await.status == 200).then_some(())).await;
    assert_refused(client.send(&assertion, json!({})).await, 401, "invalid_client", "older than");

    // Once the registry has the key, it decides who that is.
    let (agent, challenge) = stage.account.add_key(&stage.agent.id, directory.key.clone()).await;
    agent.prove(&challenge).await.ok();
    // Each shard notes the new history by itself, so one may still refuse this second's assertions.
    let granted = eventually("a grant", async || Some(client.grant().await).filter(|reply| reply.status == 200)).await;
    assert_eq!(stage.present(&text(&granted.body["access_token"]), "").await.header("x-agent-id"), agent.id);
}
