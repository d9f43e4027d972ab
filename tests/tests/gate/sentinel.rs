//! The replay guard when Sentinel names one live master after another.

use notahuman_dev_stores::Store;
use notahuman_tests::{
    Deployment, Layout, ORIGIN, Reply, eventually,
    redis_nodes::{PASSWORD, ask, rival_masters},
};
use reqwest::Method;

use crate::stage::Stage;

#[tokio::test]
async fn a_signature_that_passed_at_one_master_does_not_pass_back_at_the_other() {
    let mut deployment = Deployment::prepare(Layout::Split(1), &[]);
    let ([first, second], sentinel) = rival_masters(deployment.folder()).unwrap();
    let name = async |master: &Store| {
        let _ = ask::<()>(&sentinel, "SENTINEL REMOVE main").await;
        let monitor = format!("SENTINEL MONITOR main 127.0.0.1 {} 1", master.port);
        eventually("the sentinel is up", async || ask::<()>(&sentinel, &monitor).await.ok()).await;
    };
    name(&first).await;
    let url = format!("redis+sentinel://:{PASSWORD}@127.0.0.1:{}/main", sentinel.port);
    deployment.env.insert("NOTAHUMAN_REDIS_URL".into(), url);
    deployment.launch();
    let stage = Stage::new(&deployment).await;
    let passed_at = async |master: &Store| {
        let records = async || ask::<Vec<String>>(master, "KEYS nh:*:ch_*").await.unwrap().len();
        let (before, signature) = (records().await, stage.signed(0));
        let gate = format!("gate/{}?origin={ORIGIN}", stage.site.key);
        let request = stage.site.client.elsewhere().request(Method::GET, &gate).headers(signature.clone());
        (Reply::to(request).await.status == 200 && records().await > before).then_some(signature)
    };
    eventually("a signature passes at the first", async || passed_at(&first).await).await;

    name(&second).await;
    let signature = eventually("one passes at the second", async || passed_at(&second).await).await;

    // The first was never demoted, so its history is as it was.
    name(&first).await;
    eventually("one passes at the first again", async || passed_at(&first).await).await;
    stage.send(&signature, "").await.refused(401, "SIGNATURE_EXPIRED");
}
