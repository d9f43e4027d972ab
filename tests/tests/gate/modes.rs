//! The gate's parameters, and the forms of its URL and its answers.

use notahuman_tests::{Deployment, Layout, ORIGIN, Reply, shared, text};
use reqwest::Method;
use serde_json::{Value, json};

use crate::stage::{Stage, signed};

#[track_caller]
fn assert_anonymous(reply: Reply) {
    let headers =
        ["x-agent-id", "x-agent-name", "x-agent-method"].map(|name| reply.headers.get(name).map(|value| value.len()));
    assert_eq!((reply.status, headers), (200, [Some(0); 3]), "{}", reply.body);
}

#[tokio::test]
async fn optional_mode_refuses_only_a_proven_agent() {
    let (stage, optional) = (Stage::new(shared()).await, "&mode=optional");
    // More than a network may have challenges.
    for _ in 0..130 {
        assert_anonymous(Reply::to(stage.ask(optional)).await);
    }
    assert_anonymous(stage.show("junk", optional).await);
    assert_anonymous(stage.send(&stage.signed(400), optional).await);
    assert_eq!(stage.send(&stage.signed(0), optional).await.header("x-agent-id"), stage.agent.id);

    let token = stage.token().await;
    stage.account.set_policy(&stage.site, json!({ "default": "deny" })).await;
    stage.show(&token, optional).await.refused(401, "TOKEN_INVALID");
    // More than a network may have refusals recorded.
    for _ in 0..250 {
        stage.send(&stage.signed(0), optional).await.refused(403, "AGENT_NOT_ALLOWED");
    }
    assert_anonymous(Reply::to(stage.ask("&mode=Optional&passes=ON")).await);
    Reply::to(stage.ask("&mode=maybe")).await.refused(400, "VALIDATION_FAILED");
    stage.account.api.act(&format!("sites/{}/disable", stage.site.id)).await.ok();
    assert_anonymous(Reply::to(stage.ask(optional)).await);
}

#[tokio::test]
async fn optional_mode_serves_everyone_while_redis_is_down() {
    let mut deployment = Deployment::start(Layout::Split(1), &[]);
    let stage = Stage::new(&deployment).await;
    deployment.stores.redis.process = None;
    assert_anonymous(stage.send(&stage.signed(0), "&mode=optional").await);
    stage.send(&stage.signed(0), "").await.refused(503, "SERVICE_UNAVAILABLE");
}

#[tokio::test]
async fn only_a_preflight_passes_as_one_and_only_if_asked() {
    let stage = Stage::new(shared()).await;
    let ask = async |more, method, headers: &[&str]| {
        let request = stage.ask(more).header("x-original-method", method);
        Reply::to(headers.iter().fold(request, |request, name| request.header(*name, "x"))).await
    };
    let whole = &["origin", "access-control-request-method"];
    assert_anonymous(ask("&preflight=pass", "OPTIONS", whole).await);
    assert_eq!(ask("", "OPTIONS", whole).await.status, 401);
    assert_eq!(ask("&preflight=pass", "POST", whole).await.status, 401);
    assert_eq!(ask("&preflight=pass", "OPTIONS", &whole[..1]).await.status, 401);
}

#[tokio::test]
async fn in_the_path_form_all_that_follows_the_options_is_the_target() {
    let stage = Stage::new(shared()).await;
    let ask = |options: &str, target: &str| {
        stage
            .site
            .client
            .request(Method::PUT, &format!("gate/{}/https/shop.example/a%2Fb/{options}{target}", stage.site.key))
    };
    for target in ["/", "//x/", "/a%FF/mode=optional?mode=optional&action=other"] {
        let asked = Reply::to(ask("mode=require,passes=on", target)).await.expect(401);
        assert_eq!([&asked["origin"], &asked["action"]], [ORIGIN, "a/b"]);
        let signature =
            signed(&stage.agent.key, &[("@target-uri", &format!("{ORIGIN}{target}")), ("@method", "PUT")], 0);
        let misdirected =
            ask("mode=require", "/admin").header("x-original-uri", target).header("x-forwarded-uri", target);
        Reply::to(misdirected.headers(signature.clone())).await.refused(401, "SIGNATURE_INVALID");
        Reply::to(ask("mode=require", target).header("x-original-method", "GET").headers(signature)).await.ok();
    }
    assert_anonymous(Reply::to(ask("mode=optional", "")).await);
    for options in ["request_id=1", "mod=optional", "action=other"] {
        Reply::to(ask(options, "/")).await.refused(400, "VALIDATION_FAILED");
    }
}

#[tokio::test]
async fn a_signature_denied_for_its_method_alone_gets_a_challenge() {
    let stage = Stage::new(shared()).await;
    let rule = json!({ "effect": "allow", "methods": ["ed25519_challenge"] });
    stage.account.set_policy(&stage.site, json!({ "default": "deny", "rules": [rule] })).await;
    let asked = stage.send(&stage.signed(0), "").await;
    assert_eq!((asked.status, asked.code(), asked.header("accept-signature")), (401, "AGENT_NOT_ALLOWED", ""));
    let mut challenge = asked.body;
    challenge.as_object_mut().unwrap().remove("error");
    stage.show(&text(&stage.agent.prove(&challenge).await.ok()["token"]), "").await.ok();
}

#[tokio::test]
async fn the_secret_lifts_the_network_limit_and_gets_the_verdict() {
    let stage = Stage::new(shared()).await;
    let ask = |secret: &str| stage.ask("").header("notahuman-secret", secret);
    for _ in 0..130 {
        assert_eq!(Reply::to(ask(&stage.site.secret)).await.status, 401);
    }
    let verdict = Reply::to(ask(&stage.site.secret).headers(stage.signed(0))).await.ok();
    assert_eq!(verdict["agent"], json!({ "id": stage.agent.id, "name": "Nova", "domain": null }));
    assert_eq!([&verdict["verification"]["method"], &verdict["verification"]["action"]], ["web_bot_auth", "access"]);
    for secret in [&stage.site.test_secret, &stage.account.site().await.secret, "secret_wrong"] {
        Reply::to(ask(secret).headers(stage.signed(0))).await.refused(401, "SECRET_INVALID");
    }
}

#[tokio::test]
async fn a_browser_gets_a_page_and_a_program_that_accepts_html_its_json() {
    let stage = Stage::new(shared()).await;
    let ask = async |more, destination| {
        Reply::to(stage.ask(more).header("accept", "text/html").header("sec-fetch-dest", destination)).await
    };
    assert_eq!(ask("", "empty").await.body["status"], "PENDING");
    assert!(text(&ask("&passes=on", "empty").await.body).contains(&format!("data-sitekey=\"{}\"", stage.site.key)));
    let without_passes = text(&ask("", "document").await.body);
    assert!(without_passes.contains("/c/ch_") && !without_passes.contains("widget.js"));
}

#[tokio::test]
async fn a_refusal_of_any_length_fits_in_a_header() {
    let stage = Stage::new(shared()).await;
    for length in [10, 15_000] {
        let signature =
            signed(&stage.agent.key, &[("@authority", "other.example"), ("x-long", &"a".repeat(length))], 0);
        let reply = stage.send(&signature, "&answer=headers").await;
        let body: Value = serde_json::from_str(reply.header("notahuman-body")).unwrap();
        assert_eq!([&body["status"], &body["error"]["code"]], ["PENDING", "SIGNATURE_INVALID"]);
        assert!(reply.header("notahuman-body").len() < 12_000);
    }
}
