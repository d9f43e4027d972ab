//! The configurations in `examples/gate`, with only their addresses and the site key changed.

use nix::sys::signal::{Signal, kill};
use notahuman_tests::{Deployment, Layout, Reply, shared, text};
use reqwest::Method;
use serde_json::{Value, json};

use crate::stage::{Kind, Proxy, Stage, signed};

#[tokio::test]
async fn nginx() {
    check(Kind::Nginx).await;
}

#[tokio::test]
async fn caddy() {
    check(Kind::Caddy).await;
}

#[tokio::test]
#[ignore = "Debian has no Traefik: run `scripts/test traefik`"]
async fn traefik() {
    check(Kind::Traefik).await;
}

#[tokio::test]
#[ignore = "Debian has no Envoy: run `scripts/test envoy`"]
async fn envoy() {
    check(Kind::Envoy).await;
}

async fn check(kind: Kind) {
    let gate_port = shared().port;
    let second = Proxy::before(gate_port).await;
    for port in [gate_port, second.port] {
        let stage = Stage::new(shared()).await;
        let proxy = stage.guard(kind, port).await;
        tokens(&stage, &proxy, kind).await;
        cookies(&stage, &proxy).await;
        signatures(&stage, &proxy).await;
    }
    optional(kind).await;
    trouble(kind).await;
}

/// What the application was told about the agent.
fn agent_headers(echo: &Value) -> Vec<String> {
    let lines = echo["headers"].as_array().unwrap().iter().map(text);
    let mut lines: Vec<_> = lines.filter(|line| line.replace('_', "-").starts_with("x-agent-")).collect();
    lines.sort();
    lines
}

async fn tokens(stage: &Stage, proxy: &Proxy, kind: Kind) {
    let forged = |method, target| {
        let mut names =
            vec!["x-agent-id", "x_agent_id", "x-agent_id", "x-agent-name", "x-agent-method", "x-agent-domain"];
        // The others clear headers by name.
        names.extend(matches!(kind, Kind::Caddy | Kind::Traefik).then_some("x-agent-role"));
        names.iter().fold(proxy.request(method, target), |request, name| request.header(*name, "forged"))
    };
    let token = stage.answer(&Reply::to(forged(Method::GET, "/")).await).await;
    // More than nginx takes by default.
    let body = "x".repeat(2 << 20);
    let order = || forged(Method::POST, "/orders?request_id=1").header("notahuman-token", &token);
    let echo = Reply::to(order().body(body.clone()).bearer_auth("mine")).await.ok();
    let id = format!("x-agent-id: {}", stage.agent.id);
    assert_eq!(agent_headers(&echo), [&id, "x-agent-method: ed25519_challenge", "x-agent-name: Nova"]);
    assert_eq!([&echo["method"], &echo["uri"], &echo["body"]], ["POST", "/orders?request_id=1", &body]);
    assert!(echo["headers"].as_array().unwrap().contains(&json!("authorization: Bearer mine")));

    let token = stage.answer(&Reply::to(order()).await).await;
    Reply::to(proxy.get("/moved").header("notahuman-token", token)).await.ok();

    let other = stage.account.site().await;
    stage.account.api.patch(&format!("sites/{}", other.id), json!({ "origins": [proxy.origin] })).await.ok();
    let challenge = other.create(&proxy.origin, json!({ "site_key": other.key, "action": "access" })).await.expect(201);
    let token = text(&stage.agent.prove(&challenge).await.ok()["token"]);
    assert_eq!(Reply::to(proxy.get("/").header("notahuman-token", token)).await.status, 401);
}

async fn signatures(stage: &Stage, proxy: &Proxy) {
    let (target, authority) = ("/a%20b?c=d", format!("localhost:{}", proxy.port));
    let uri = format!("{}{target}", proxy.origin);
    let sign = || signed(&stage.agent.key, &[("@authority", &authority), ("@target-uri", &uri), ("@method", "PUT")], 0);
    let signature = sign();
    for prefix in ["x-original", "x-forwarded"] {
        let misdirected = proxy.request(Method::DELETE, "/admin").headers(signature.clone());
        let misdirected = misdirected.header(format!("{prefix}-uri"), target).header(format!("{prefix}-method"), "PUT");
        assert_eq!(Reply::to(misdirected).await.status, 401, "{prefix}");
    }
    let send = async |signature| Reply::to(proxy.request(Method::PUT, target).headers(signature)).await;
    assert!(agent_headers(&send(signature.clone()).await.ok()).contains(&"x-agent-method: web_bot_auth".to_owned()));
    send(signature).await.refused(401, "CHALLENGE_CONSUMED");
    let rule = json!({ "effect": "allow", "quota": { "requests": 1, "per": "hour" } });
    stage.account.set_policy(&stage.site, json!({ "default": "deny", "rules": [rule] })).await;
    send(sign()).await.ok();
    let throttled = send(sign()).await;
    assert!(throttled.header("retry-after").parse::<u32>().unwrap() > 3000);
    assert!(throttled.header("ratelimit").starts_with("\"quota\";r=0;"));
    assert_eq!(throttled.header("content-type"), "application/json");
    assert_eq!(throttled.refused(429, "RATE_LIMITED")["details"]["limit"], "quota");
    stage.account.set_policy(&stage.site, json!({ "default": "deny" })).await;
    send(sign()).await.refused(403, "AGENT_NOT_ALLOWED");
}

/// A browser's way in.
async fn cookie(stage: &Stage, proxy: &Proxy) -> String {
    let want = || proxy.get("/").header("notahuman-want", "cookie");
    let token = stage.answer(&Reply::to(want()).await).await;
    let given = Reply::to(want().header("notahuman-token", token)).await;
    assert_eq!((given.status, given.header("www-authenticate")), (401, "NotAHuman cookie=\"set\""));
    given.header("set-cookie").split_once(';').unwrap().0.to_owned()
}

async fn cookies(stage: &Stage, proxy: &Proxy) {
    let page = Reply::to(proxy.get("/a.png").header("accept", "text/html")).await;
    assert_eq!((page.status, page.header("content-type")), (401, "text/html; charset=utf-8"));
    assert!(text(&page.body).contains("/widget.js") && text(&page.body).trim_end().ends_with("</html>"));
    let echo = Reply::to(proxy.get("/moved").header("cookie", cookie(stage, proxy).await)).await.ok();
    assert!(agent_headers(&echo).contains(&format!("x-agent-id: {}", stage.agent.id)));

    let preflight = proxy.request(Method::OPTIONS, "/").header("origin", "https://other.example");
    let preflight = preflight.header("access-control-request-method", "PUT").header("x-agent-id", "forged");
    assert_anonymous(Reply::to(preflight).await);
}

#[track_caller]
fn assert_anonymous(reply: Reply) {
    let headers = agent_headers(&reply.ok());
    assert!(headers.iter().all(|line| line.ends_with(": ")), "{headers:?}");
}

async fn optional(kind: Kind) {
    let mut deployment = Deployment::start(Layout::All(1), &[]);
    let stage = Stage::new(&deployment).await;
    let proxy = stage.guard_in_mode(kind, deployment.port, true).await;
    let person = |method| {
        let names = ["x-agent-id", "x_agent_id", "x-agent_name", "x-agent-name", "x-agent-method", "x-agent-domain"];
        names.iter().fold(proxy.request(method, "/"), |request, name| request.header(*name, "forged"))
    };
    assert_anonymous(Reply::to(person(Method::GET)).await);
    assert_anonymous(Reply::to(person(Method::GET).header("notahuman-pass", "nhp_junk")).await);

    let (cookie, named) = (cookie(&stage, &proxy).await, format!("x-agent-id: {}", stage.agent.id));
    let sign = || signed(&stage.agent.key, &[("@authority", &format!("localhost:{}", proxy.port))], 0);
    let bearer = cookie.split_once('=').unwrap().1;
    let agent = || person(Method::GET);
    for request in [agent().header("cookie", &cookie), agent().headers(sign()), agent().bearer_auth(bearer)] {
        assert_eq!(agent_headers(&Reply::to(request).await.ok())[0], named);
    }
    stage.account.set_policy(&stage.site, json!({ "default": "deny" })).await;
    Reply::to(agent().headers(sign())).await.refused(403, "AGENT_NOT_ALLOWED");

    deployment.stores.redis.process = None;
    assert_anonymous(Reply::to(person(Method::GET)).await);
    deployment.replicas[0].process = None;
    let upload = "x".repeat(2 << 20);
    let served = Reply::to(person(Method::POST).body(upload.clone())).await;
    assert!(served.body["body"] == upload, "{}", served.status);
    assert_anonymous(served);
}

async fn trouble(kind: Kind) {
    let mut deployment = Deployment::start(Layout::All(1), &[("LIMITS", "challenges.network=1")]);
    let proxy = Stage::new(&deployment).await.guard(kind, deployment.replicas[0].port).await;
    let ask = async || {
        let reply = Reply::to(proxy.get("/")).await;
        (reply.status, reply.header("retry-after").to_owned())
    };
    ask().await;
    assert_eq!(ask().await, (429, "60".to_owned()));

    let redis = deployment.stores.redis.process.as_ref().unwrap().pid;
    kill(redis, Signal::SIGSTOP).unwrap();
    let while_frozen = ask().await;
    kill(redis, Signal::SIGCONT).unwrap();
    assert_eq!(while_frozen, (503, "1".to_owned()));

    deployment.replicas[0].process = None;
    assert!(ask().await.0 >= 500);
}
