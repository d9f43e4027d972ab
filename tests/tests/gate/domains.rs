//! An agent's proven domain, as sites see it. Proving one is tested with the API.

use notahuman_tests::{ORIGIN, Reply, shared, text};
use reqwest::Method;
use serde_json::{Value, json};

use crate::stage::Stage;

/// Gives the agent a domain as a proof would, and has the replicas read it again.
async fn set_domain(stage: &Stage, domain: Option<&str>) {
    let sql = "insert into agent_profiles (agent_id, domain) values ($1, $2) on conflict (agent_id) do update set domain = $2";
    sqlx::query(sql).bind(&stage.agent.id).bind(domain).execute(&shared().db().await).await.unwrap();
    stage.account.api.patch(&format!("agents/{}", stage.agent.id), json!({ "description": domain })).await.ok();
}

fn only(domains: Value) -> Value {
    json!({ "default": "deny", "rules": [{ "effect": "allow", "domains": domains }] })
}

#[tokio::test]
async fn it_is_in_every_answer_until_it_is_lost() {
    let stage = Stage::new(shared()).await;
    let (site, agent) = (&stage.site, &stage.agent);
    assert_eq!(stage.send(&stage.signed(0), "").await.headers["x-agent-domain"], "");
    set_domain(&stage, Some("acme.example")).await;

    let challenge = site.challenge().await;
    let proved = agent.prove(&challenge).await.ok();
    let token = text(&proved["token"]);
    let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(&token).unwrap();
    assert_eq!((&proved["agent"]["domain"], &claims["agent_domain"]), (&json!("acme.example"), &json!("acme.example")));
    assert_eq!(site.read(&challenge).await["result"], proved);
    assert_eq!(site.spend(&token).await.ok()["agent"], proved["agent"]);
    let pass = stage.pass().await;
    let by_token = stage.show(&stage.token().await, "").await;
    for reply in [by_token, stage.present(&pass, "").await, stage.send(&stage.signed(0), "").await] {
        assert_eq!(reply.header("x-agent-domain"), "acme.example");
    }

    let token = agent.token(site).await;
    set_domain(&stage, None).await;
    assert_eq!(site.spend(&token).await.ok()["agent"]["domain"], Value::Null);
    assert_eq!(stage.present(&pass, "").await.headers["x-agent-domain"], "");
}

#[tokio::test]
async fn a_rule_admits_a_domain_or_its_subdomains() {
    let stage = Stage::new(shared()).await;
    let (site, api) = (&stage.site, &stage.account.api);
    stage.account.set_policy(site, only(json!([" HTTPS://Acme.Example./ ", "*.bücher.example"]))).await;
    assert_eq!(
        api.get(&format!("sites/{}", site.id)).await.ok()["site"]["policy"]["rules"],
        only(json!(["acme.example", "*.xn--bcher-kva.example"]))["rules"]
    );
    for (domain, status) in [
        (None, 403),
        (Some("eu.acme.example"), 403),
        (Some("notacme.example"), 403),
        (Some("xn--bcher-kva.example"), 403),
        (Some("a.b.xn--bcher-kva.example"), 200),
        (Some("acme.example"), 200),
    ] {
        set_domain(&stage, domain).await;
        assert_eq!(stage.send(&stage.signed(0), "").await.status, status, "{domain:?}");
    }

    let row = |outcome, count| (json!([stage.agent.id, "access", "web_bot_auth", outcome]), count);
    stage.expect_usage(&[row("denied", 4), row("passed", 2)]).await;
    let preview =
        async |policy| api.post(&format!("sites/{}/policy/preview", site.id), json!({ "policy": policy })).await;
    assert_eq!(preview(only(json!(["acme.example"]))).await.ok()["changes"], json!([]));
    assert_eq!(preview(only(json!(["other.example"]))).await.ok()["changes"][0]["to"], "deny");
    for domains in
        [json!([]), json!(["acme"]), json!(["*.example"]), json!(["acme.example/a"]), json!(["acme.example:8443"])]
    {
        assert!(text(&preview(only(domains)).await.refused(400, "VALIDATION_FAILED")["message"]).contains("domains"));
    }

    let (token, pass) = (stage.agent.token(site).await, stage.pass().await);
    set_domain(&stage, None).await;
    assert_eq!(site.spend(&token).await.refused(400, "TOKEN_INVALID")["details"]["reason"], "AGENT_NOT_ALLOWED");
    stage.present(&pass, "").await.refused(403, "AGENT_NOT_ALLOWED");
}

#[tokio::test]
async fn a_request_cannot_bring_its_own() {
    let stage = Stage::new(shared()).await;
    let by_path = format!("gate/{}/{}/access/mode=optional/a", stage.site.key, ORIGIN.replace(":/", ""));
    for name in ["x-agent-domain", "x_agent_domain"] {
        let signed = stage.ask("").headers(stage.signed(0));
        for request in [signed, stage.ask("&mode=optional"), stage.site.client.request(Method::GET, &by_path)] {
            Reply::to(request.header(name, "").header(name, "acme.example")).await.refused(403, "FORBIDDEN");
        }
    }
}
