//! Domains, against a real DNS server.

use std::{net::TcpStream, process::Command};

use notahuman_dev_stores::{Child, find_program, free_port};
use notahuman_protocol::key::PrivateKey;
use notahuman_tests::{
    Account, Deployment, Layout, eventually,
    platform::{Platform, send_key, start_worker, visit_gate},
    shared, text,
};
use serde_json::{Value, json};

use crate::cast_of;

/// A deployment whose only resolver is a dnsmasq that asks no other server.
struct Stage {
    dns: Option<Child>,
    port: u16,
    deployment: Deployment,
}

impl Stage {
    fn start() -> Self {
        let port = free_port();
        let deployment = Deployment::start(Layout::Split(1), &[("DNS_SERVERS", &format!("127.0.0.1:{port}"))]);
        Self { dns: None, port, deployment }
    }

    /// Serves these TXT records, each a name and its chunks with commas between, and no others.
    async fn publish(&mut self, records: &[String]) {
        self.dns = None;
        let mut command = Command::new(find_program(&["dnsmasq"]).expect("dnsmasq is installed"));
        command.args(["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/example/"]);
        command.args(["--listen-address=127.0.0.1", "--bind-interfaces", &format!("--port={}", self.port)]);
        command.args(records.iter().map(|record| format!("--txt-record={record}")));
        let folder = self.deployment.folder();
        let mut dns = Child::spawn(&command, folder, &folder.join("dns.log"), "KILL", None).unwrap();
        let listens = async || dns.check().map(|()| TcpStream::connect(("127.0.0.1", self.port)).ok()).unwrap();
        eventually("dnsmasq listens", listens).await;
        self.dns = Some(dns);
    }

    /// Moves the domain `hours` into its future, and gives it as the check that is then due leaves it.
    async fn after(&mut self, hours: i32, owner: &Account, status: &str) -> Value {
        let age = sqlx::query(
            "update domains set checked_at = null, next_check_at = next_check_at - $1 * interval '1 hour',
                 failing_since = failing_since - $1 * interval '1 hour'",
        );
        age.bind(hours).execute(&self.deployment.db().await).await.unwrap();
        let management = self.deployment.index_of("management");
        self.deployment.spawn(management);
        self.deployment.wait_until_ready(management);
        let checked = async || {
            let page = notahuman_tests::Reply::try_to(owner.api.request(reqwest::Method::GET, "domains")).await.ok()?;
            Some(page.body["domains"][0].clone())
                .filter(|claim| claim["checked_at"].is_string() && claim["status"] == status)
        };
        eventually(&format!("the domain is checked, and {status}"), checked).await
    }
}

/// Claims the domain, and gives its record.
async fn claim(owner: &Account, domain: &str) -> String {
    let record = &owner.api.post("domains", json!({ "domain": domain })).await.expect(201)["domain"]["record"];
    format!("{},{}", text(&record["name"]), text(&record["value"]))
}

async fn why_not(owner: &Account) -> Value {
    owner.api.act("domains/acme.example/check").await.refused(409, "DOMAIN_NOT_PROVEN")["details"]["reason"].clone()
}

#[tokio::test]
async fn a_domain_is_proven_outlasts_a_short_outage_lapses_and_comes_back() {
    let mut stage = Stage::start();
    let (owner, site, agent) = cast_of(&stage.deployment).await;
    let (path, wanted) = (format!("agents/{}", agent.id), json!({ "domain": "acme.example" }));
    let domain_seen = async || agent.prove(&site.challenge().await).await.ok()["agent"]["domain"].clone();
    let record = claim(&owner, "acme.example").await;
    owner.api.patch(&path, wanted.clone()).await.refused(409, "DOMAIN_NOT_PROVEN");
    assert_eq!(why_not(&owner).await, "dns_failed");
    stage.publish(&[]).await;
    assert_eq!(why_not(&owner).await, "no_record");

    let chunked = record.replace("notahuman-verification", "notahuman-,verification");
    stage.publish(&["_notahuman.acme.example,unrelated".to_owned(), chunked]).await;
    assert_eq!(owner.api.act("domains/ACME.example./check").await.ok()["domain"]["status"], "proven");
    assert_eq!(domain_seen().await, Value::Null);
    assert_eq!(owner.api.patch(&path, wanted).await.ok()["agent"]["domain"], "acme.example");
    assert_eq!(domain_seen().await, "acme.example");

    stage.dns = None;
    let failing = stage.after(24, &owner, "proven").await;
    assert_eq!((&failing["failure"], failing["lapses_at"].is_string()), (&json!("dns_failed"), true));
    stage.after(71, &owner, "proven").await;
    assert_eq!(domain_seen().await, "acme.example");
    stage.publish(std::slice::from_ref(&record)).await;
    assert_eq!(stage.after(1, &owner, "proven").await["lapses_at"], Value::Null);

    stage.publish(&[]).await;
    assert_eq!(stage.after(24, &owner, "proven").await["failure"], "no_record");
    stage.after(72, &owner, "lapsed").await;
    // The lapse is stored a moment before every replica must know of it.
    eventually("the agent has lost it", async || domain_seen().await.is_null().then_some(())).await;
    assert_eq!(owner.api.get(&path).await.ok()["agent"]["domain"], Value::Null);

    stage.publish(&[record]).await;
    owner.api.act("domains/acme.example/check").await.ok();
    assert_eq!(domain_seen().await, "acme.example");
    owner.api.delete("domains/acme.example").await.ok();
    assert_eq!(domain_seen().await, Value::Null);
    let entries = owner.api.get("audit").await.ok()["entries"].as_array().unwrap().clone();
    let about_it = entries.iter().rev().filter(|entry| entry["target"] == "acme.example");
    let story: Vec<_> =
        about_it.map(|entry| format!("{} {}", text(&entry["actor"]["type"]), text(&entry["action"]))).collect();
    assert_eq!(
        story,
        [
            "user domain.created",
            "user domain.proven",
            "system domain.lapsed",
            "user domain.proven",
            "user domain.deleted"
        ]
    );
}

#[tokio::test]
async fn a_proof_is_one_organisations_and_a_transfer_leaves_it_and_the_trusts_behind() {
    let mut stage = Stage::start();
    let (owner, other) = tokio::join!(stage.deployment.account(), stage.deployment.account());
    let (record, _) = tokio::join!(claim(&owner, "acme.example"), claim(&other, "acme.example"));
    stage.publish(&[record]).await;
    owner.api.act("domains/acme.example/check").await.ok();
    assert_eq!(why_not(&other).await, "wrong_value");
    let new = json!({ "name": "Acme", "domain": "acme.example" });
    other.api.post("agents", new.clone()).await.refused(409, "DOMAIN_NOT_PROVEN");
    assert_eq!(other.api.get("agents").await.ok()["agents"], json!([]));

    let agent = text(&owner.api.post("agents", new).await.expect(201)["agent"]["id"]);
    let (ci, client, site) =
        (Platform::new("EdDSA", &stage.deployment.issuer), stage.deployment.client(), other.site().await);
    owner.api.post(&format!("agents/{agent}/trusts"), ci.trust()).await.expect(201);
    let worker = start_worker(&client, &ci.token(), &agent).await;
    assert_eq!(visit_gate(&worker, &site).await.header("x-agent-domain"), "acme.example");

    let team = owner.api.post("organizations", json!({ "name": "Team" })).await.expect(201);
    let to_team = json!({ "organization_id": team["organization"]["id"] });
    let moved = owner.api.post(&format!("agents/{agent}/transfer"), to_team).await.ok();
    assert_eq!((&moved["agent"]["domain"], &moved["keys"]), (&Value::Null, &json!([])));
    worker.prove(&site.challenge().await).await.refused(403, "KEY_REVOKED");
    send_key(&client, &ci.token(), &agent, &PrivateKey::random()).await.refused(401, "WORKLOAD_TOKEN_INVALID");
}

#[tokio::test]
async fn a_domain_is_taken_as_typed_and_kept_in_ascii() {
    let (owner, other) = tokio::join!(shared().account(), shared().account());
    assert_eq!(claim(&owner, " https://Acme.Example/ ").await, claim(&owner, "acme.example.").await);
    assert!(claim(&owner, "\u{430}cme.example").await.starts_with("_notahuman.xn--cme-5cd.example,"));
    let too_long = vec!["a".repeat(60); 4].join(".") + ".example";
    for refused in ["", "example", "*.acme.example", "192.0.2.1", "acme.example:8443", "acme.example/a", &too_long] {
        owner.api.post("domains", json!({ "domain": refused })).await.refused(400, "VALIDATION_FAILED");
    }
    other.api.act("domains/acme.example/check").await.refused(404, "NOT_FOUND");
    other.api.delete("domains/acme.example").await.refused(404, "NOT_FOUND");

    let add = async |n| owner.api.post("domains", json!({ "domain": format!("{n}.acme.example") })).await.status;
    let statuses = futures_util::future::join_all((0..19).map(add)).await;
    assert_eq!(statuses.iter().filter(|status| **status == 409).count(), 1);
    assert_eq!(owner.api.get("domains").await.ok()["domains"].as_array().unwrap().len(), 20);
}
