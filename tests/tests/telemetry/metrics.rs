//! What Prometheus gets.

use std::collections::BTreeSet;

use notahuman_protocol::{Timestamp, httpsig, key::PrivateKey};
use notahuman_tests::{Deployment, Layout, Reply, directory::KeyDirectory, eventually, root, text};
use reqwest::Method;
use serde_json::json;

async fn scrape(deployment: &Deployment) -> String {
    let url = format!("http://127.0.0.1:{}/metrics", deployment.replicas[0].metrics_port);
    text(&Reply::to(reqwest::Client::builder().no_proxy().build().unwrap().get(url)).await.ok())
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_lowercase() && c != '_').filter(|word| word.starts_with("notahuman_")).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn metrics_count_what_happened_and_cover_the_alerts_and_the_dashboard() {
    let directory = KeyDirectory::start(PrivateKey::random()).await;
    let settings = [("LIMITS", "challenges.read=1"), ("OUTBOUND_ALLOW", &directory.origin)];
    let deployment = Deployment::start(Layout::All(1), &settings);
    let owner = deployment.account().await;
    let (site, agent) = (owner.site().await, owner.agent().await);

    let token = agent.token(&site).await;
    site.spend(&token).await.ok();
    site.spend(&token).await.expect(409);
    let challenge = site.challenge().await;
    agent.impostor().prove(&challenge).await.refused(400, "SIGNATURE_INVALID");
    let (issuer, url) = (deployment.issuer.parse().unwrap(), directory.origin.parse().unwrap());
    let headers = httpsig::sign(&issuer, &url, &directory.key, &text(&challenge["nonce"]), Timestamp::now().seconds());
    let proof = agent.client.request(Method::POST, "verify").headers(headers.unwrap());
    Reply::to(proof.json(&json!({ "challenge_id": challenge["challenge_id"] }))).await.ok();
    while site.client.get(&format!("/c/{}", text(&challenge["challenge_id"]))).await.status != 429 {}
    Reply::to(site.client.request(Method::from_bytes(b"BREW").unwrap(), "/a/strangers/path")).await.expect(404);
    assert_eq!(site.client.get("/metrics").await.status, 404);
    sqlx::query("alter table sessions rename to gone").execute(&deployment.db().await).await.unwrap();
    owner.api.get("me").await.expect(503);

    let metrics = eventually("every event is stored", async || {
        let lines = ["events_projected_total 6", "outbox_events 0", "projection_lag_seconds 0"];
        let metrics = scrape(&deployment).await;
        lines.iter().all(|line| metrics.contains(&format!("\nnotahuman_{line}\n"))).then_some(metrics)
    })
    .await;
    for line in [
        r#"request_seconds_count{route="/api/v1/challenges",method="POST",status="201"} 2"#,
        r#"request_seconds_bucket{route="/api/v1/tokens/verify",method="POST",status="409",le="30"} 1"#,
        r#"request_seconds_count{route="unmatched",method="_OTHER",status="404"} 1"#,
        r#"outcomes_total{kind="proof",code="VERIFIED"} 3"#,
        r#"outcomes_total{kind="proof",code="SIGNATURE_INVALID"} 1"#,
        r#"outcomes_total{kind="token",code="TOKEN_ALREADY_USED"} 1"#,
        r#"rate_limited_total{limit="challenges.read"} 1"#,
        r#"directory_fetches_total{ok="true"} 1"#,
        "events_set_aside_total 0",
    ] {
        assert!(metrics.contains(&format!("\nnotahuman_{line}\n")), "{line} is not in:\n{metrics}");
    }
    for unbounded in [&text(&challenge["challenge_id"]), &site.id, &agent.id, "strangers", "BREW", "127.0.0.1"] {
        assert!(!metrics.contains(unbounded), "{unbounded} is in a label");
    }
    for file in ["helm/notahuman/files/alerts.yaml", "helm/notahuman/files/dashboard.json", "docs/telemetry.md"] {
        let used = std::fs::read_to_string(root().join(file)).unwrap();
        for name in metric_names(&used) {
            assert!(metrics.contains(&format!("\n{name}")), "{file} names {name}, which is not exported");
        }
    }
}
