//! An agent that is registered at one deployment, its home, and visits another.

use std::time::Duration;

use futures_util::{StreamExt, future::join_all, stream};
use notahuman_protocol::{
    Timestamp,
    directory::{DirectoryUrl, MEDIA_TYPE},
    httpsig::{self, Message},
    key::PrivateKey,
};
use notahuman_tests::{Account, Deployment, Layout, ORIGIN, Reply, eventually, load::Population, shared, text};
use reqwest::{Method, RequestBuilder, header::HeaderMap};
use serde_json::json;

use crate::{
    assertions::{OauthClient, oauth_stage},
    stage::Stage,
};

/// Its home is the shared deployment.
struct Visitor {
    id: String,
    url: DirectoryUrl,
    key: PrivateKey,
}

impl Visitor {
    fn new(id: &str, key: &PrivateKey) -> Self {
        Self { id: id.into(), url: format!("{}/a/{id}", shared().issuer).parse().unwrap(), key: key.clone() }
    }

    async fn call(&self, stage: &Stage) -> Reply {
        Reply::to(self.request(stage)).await
    }

    /// As our signers make one.
    fn request(&self, stage: &Stage) -> RequestBuilder {
        let (origin, headers) = (&ORIGIN.parse().unwrap(), &HeaderMap::new());
        let request = Message { method: "POST", origin, target: "/orders?page=2", headers };
        let signed =
            httpsig::sign_request(&request, Some(b"{}"), &self.key, Some(&self.url), Timestamp::now().seconds());
        let question =
            stage.ask("").header("x-original-method", request.method).header("x-original-uri", request.target);
        question.headers(signed.unwrap())
    }

    /// Answers a challenge, and spends its token on a pass.
    async fn pass(&self, stage: &Stage) -> String {
        let challenge = Reply::to(stage.ask("")).await.body;
        let (issuer, now) = (stage.issuer.parse().unwrap(), Timestamp::now().seconds());
        let signed = httpsig::sign(&issuer, &self.url, &self.key, &text(&challenge["nonce"]), now).unwrap();
        let proof = stage.site.client.request(Method::POST, &format!("verify/{}", text(&challenge["challenge_id"])));
        let proved = Reply::to(proof.headers(signed)).await.ok();
        assert_eq!((&proved["agent"]["id"], &proved["agent"]["domain"]), (&json!(self.url), &json!(null)));
        text(&stage.buy_pass(&text(&proved["token"])).await.expect(201)["pass"])
    }
}

async fn publish(owner: &Account, agent: &str, published: bool) {
    owner.api.patch(&format!("agents/{agent}"), json!({ "published": published })).await.ok();
}

fn abroad() -> Deployment {
    Deployment::start(Layout::Split(1), &[("OUTBOUND_ALLOW", &shared().issuer)])
}

/// 200 published agents and the owner of the first 50. The API would take an hour to allow so many.
async fn fleet() -> (Vec<Visitor>, Account) {
    let population = std::rc::Rc::into_inner(Population::seed(shared(), 0, 200).await.unwrap()).unwrap();
    let visitors: Vec<_> = population.agents.iter().map(|(id, _, key)| Visitor::new(id.as_str(), key)).collect();
    let publish = sqlx::query("insert into agent_profiles (agent_id, published) select unnest($1::text[]), true");
    publish
        .bind(Vec::from_iter(visitors.iter().map(|visitor| &visitor.id)))
        .execute(&shared().db().await)
        .await
        .unwrap();
    (visitors, population.owner)
}

/// From one address, and more at a time than may be fetched at a time. A busy machine may not answer one in time, which
/// then tries again, as our signers do.
async fn assert_all_pass(visitors: &[Visitor], stage: &Stage) {
    let pass = async |visitor: &Visitor| {
        let answered = async || Reply::try_to(visitor.request(stage)).await.ok().filter(|reply| reply.status != 503);
        let reply = eventually("the gate answers", answered).await;
        assert_eq!(reply.header("x-agent-id"), visitor.url.as_str(), "{}", reply.body);
    };
    stream::iter(visitors).for_each_concurrent(40, pass).await;
}

#[tokio::test]
async fn the_directory_has_the_active_keys_of_a_published_and_active_agent() {
    let Stage { account, agent, site, .. } = Stage::new(shared()).await;
    let path = format!("/a/{}", agent.id);
    let keys = async || {
        let keys = site.client.get(&path).await.ok()["keys"].as_array().unwrap().clone();
        keys.iter().map(|key| text(&key["x"])).collect::<Vec<_>>()
    };
    let page = async |path: &str| Reply::to(site.client.request(Method::GET, path).header("accept", "text/html")).await;
    site.client.get(&path).await.refused(404, "NOT_FOUND");
    publish(&account, &agent.id, true).await;
    let directory = site.client.get(&path).await;
    assert_eq!(["content-type", "cache-control"].map(|name| directory.header(name)), [MEDIA_TYPE, "max-age=60"]);
    assert_eq!(directory.ok()["keys"][0]["kid"], agent.key.public().thumbprint());

    let (second, challenge) = account.add_key(&agent.id, PrivateKey::random()).await;
    assert_eq!(keys().await, [agent.key.public().encode()]);
    second.prove(&challenge).await.ok();
    assert_eq!(keys().await.len(), 2);
    account.api.act(&format!("agents/{}/keys/{}/revoke", agent.id, agent.key_id)).await.ok();
    assert_eq!(keys().await, [second.key.public().encode()]);

    // Another spelling would be another id elsewhere, but a person may type one.
    let shouted = format!("/a/{}", agent.id.to_uppercase());
    site.client.get(&shouted).await.refused(404, "NOT_FOUND");
    assert!(text(&page(&shouted).await.ok()).contains(&format!("{}{path}", shared().issuer)));

    for (act, status) in [("disable", 404), ("enable", 200)] {
        account.api.act(&format!("agents/{}/{act}", agent.id)).await.ok();
        assert_eq!([site.client.get(&path).await.status, page(&path).await.status], [status; 2]);
    }
    publish(&account, &agent.id, false).await;
    assert_eq!(site.client.get(&path).await.header("cache-control"), "no-store");
    assert!(!text(&page(&path).await.expect(404)).contains("Nova"));
}

#[tokio::test]
async fn two_hundred_agents_of_one_issuer_pass_another_with_every_kind_of_proof() {
    let (mut abroad, (visitors, owner)) = (abroad(), fleet().await);
    let (mut stage, _) = oauth_stage(&abroad).await;
    // Guesses at their issuer's URLs from another network are stopped, and stop nobody else.
    let stranger = Stage::new(&abroad).await;
    let guess =
        async |number| Visitor::new(&format!("agent_guess_{number:04}"), &visitors[0].key).call(&stranger).await;
    join_all((0..40).map(guess)).await;
    eventually("guesses are stopped", async || {
        (guess(rand::random_range(40..9999)).await.body["error"]["details"]["limit"] == "directory.failures")
            .then_some(())
    })
    .await;
    assert_all_pass(&visitors, &stage).await;

    let visitor = &visitors[0];
    let client = OauthClient::new(&abroad, &stage.site, visitor.url.as_str(), &visitor.key);
    let passes = [visitor.pass(&stage).await, client.pass().await];
    for pass in &passes {
        assert_eq!(stage.present(pass, "").await.header("x-agent-id"), visitor.url.as_str());
    }

    // A restart stands in for the minute after which a copy is fetched again.
    owner.api.act(&format!("agents/{}/revoke", visitor.id)).await.ok();
    let verify = abroad.index_of("verify");
    abroad.spawn(verify);
    abroad.wait_until_ready(verify);
    stage.site.client = abroad.client();
    visitor.call(&stage).await.refused(401, "SIGNATURE_AGENT_UNAVAILABLE");
    for pass in &passes {
        stage.present(pass, "").await.refused(401, "TOKEN_INVALID");
    }
}

#[tokio::test]
#[ignore = "it waits for a cache: run `scripts/test published`"]
async fn a_revocation_at_home_arrives_by_itself_and_the_rest_keep_passing() {
    let (abroad, (visitors, owner)) = (abroad(), fleet().await);
    let (stage, (revoked, rest)) = (Stage::new(&abroad).await, visitors.split_at(40));
    assert_all_pass(&visitors, &stage).await;
    let pass = revoked[0].pass(&stage).await;
    for visitor in revoked {
        owner.api.act(&format!("agents/{}/revoke", visitor.id)).await.ok();
    }

    // Half of the two minutes that are promised. The other half is for a cache in front of the home.
    tokio::time::sleep(Duration::from_secs(60)).await;
    stage.present(&pass, "").await.refused(401, "TOKEN_INVALID");
    for visitor in revoked {
        visitor.call(&stage).await.refused(401, "SIGNATURE_AGENT_UNAVAILABLE");
    }
    assert_all_pass(rest, &stage).await;

    // More revoked agents have tried than `directory.host` allows failures, and a new one still gets in.
    let newcomer = shared().account().await;
    let agent = newcomer.agent().await;
    publish(&newcomer, &agent.id, true).await;
    assert_all_pass(&[Visitor::new(&agent.id, &agent.key)], &stage).await;
}
