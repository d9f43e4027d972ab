//! `serve all` hands a record from one step to the next, while other replicas may be changing it.

use notahuman_tests::{Agent, Deployment, Layout, Site, text};
use serde_json::json;

use crate::cast_of;

fn at(replica: usize, site: &Site, agent: &Agent) -> (Site, Agent) {
    (
        Site { client: site.client.only_to(replica), ..site.clone() },
        Agent { client: agent.client.only_to(replica), ..agent.clone() },
    )
}

#[tokio::test]
async fn what_another_replica_did_in_between_stands() {
    let deployment = Deployment::start(Layout::All(2), &[]);
    let (owner, site, agent) = cast_of(&deployment).await;
    let ((site, agent), (site_elsewhere, agent_elsewhere)) = (at(0, &site, &agent), at(1, &site, &agent));

    let challenge = site.challenge().await;
    agent_elsewhere.prove(&challenge).await.ok();
    agent.prove(&challenge).await.refused(409, "CHALLENGE_CONSUMED");

    let challenge = site.challenge().await;
    site.spend(&text(&agent_elsewhere.prove(&challenge).await.ok()["token"])).await.ok();

    let challenge = site.challenge().await;
    for _ in 0..10 {
        agent_elsewhere.impostor().prove(&challenge).await.refused(400, "SIGNATURE_INVALID");
    }
    agent.prove(&challenge).await.refused(429, "RATE_LIMITED");
    assert_eq!(site.read(&challenge).await["status"], "REJECTED");

    let token = agent.token(&site).await;
    site_elsewhere.spend(&token).await.ok();
    site.spend(&token).await.refused(409, "TOKEN_ALREADY_USED");

    let spend = json!({ "token": agent.token(&site).await, "consume": true, "idempotency_key": "order-1" });
    let first = site_elsewhere.client.post("tokens/verify", spend.clone()).await.ok();
    owner.api.act(&format!("agents/{}/revoke", agent.id)).await.ok();
    assert_eq!(site.client.post("tokens/verify", spend).await.ok(), first);
    owner.events("kind=token&result=VERIFIED", 3).await;
}

#[tokio::test]
async fn only_the_deciding_scripts_read_the_record() {
    let deployment = Deployment::start(Layout::All(1), &[]);
    let ((_, site, agent), redis) = (cast_of(&deployment).await, deployment.redis());
    let challenge = site.challenge().await;
    let pattern = format!("*{}", text(&challenge["challenge_id"]));
    let [key]: [String; 1] = redis.command(redis::cmd("KEYS").arg(pattern)).await.unwrap();
    // Without its terms, any other read would find no challenge.
    assert_eq!(redis.command(redis::cmd("HDEL").arg(key).arg("c")).await, Ok(1));
    site.spend(&text(&agent.prove(&challenge).await.ok()["token"])).await.ok();
}

#[tokio::test]
async fn a_record_that_redis_has_lost_wins_nothing() {
    let deployment = Deployment::start(Layout::All(1), &[]);
    let (_, site, agent) = cast_of(&deployment).await;
    let (token, challenge) = (agent.token(&site).await, site.challenge().await);
    deployment.redis().command::<()>(&redis::cmd("FLUSHALL")).await.unwrap();
    agent.prove(&challenge).await.refused(404, "CHALLENGE_NOT_FOUND");
    assert_eq!(site.spend(&token).await.status, 400);
}
