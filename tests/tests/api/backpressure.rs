//! New challenges give way to the proofs that verify has yet to judge.

use std::time::Duration;

use notahuman_tests::{Deployment, Layout, ORIGIN, eventually};
use serde_json::json;

#[tokio::test]
async fn challenges_are_refused_only_while_no_verify_replica_has_room() {
    let mut deployment = Deployment::start(Layout::Split(1), &[]);
    let (site, redis, verify) =
        (deployment.account().await.site().await, deployment.redis(), deployment.index_of("verify"));
    let is_marked = async |mark: &str| {
        redis.command::<bool>(redis::cmd("EXISTS").arg(format!("nh:{{load}}:{mark}"))).await.unwrap()
    };
    let answers = async |status| {
        tokio::time::sleep(Duration::from_millis(250)).await;
        (site.create(ORIGIN, json!({ "site_key": site.key })).await.status == status).then_some(())
    };
    assert_eq!((is_marked("busy").await, is_marked("roomy").await), (false, false));

    // As another replica would.
    redis.command::<()>(redis::cmd("SET").arg("nh:{load}:busy").arg(1)).await.unwrap();
    eventually("ours says that it has room", async || is_marked("roomy").await.then_some(())).await;
    eventually("a challenge is made", async || answers(201).await).await;

    deployment.replicas[verify].process = None;
    eventually("a challenge is refused", async || answers(503).await).await;

    redis.command::<()>(redis::cmd("DEL").arg("nh:{load}:busy")).await.unwrap();
    eventually("a challenge is made again", async || answers(201).await).await;
}
