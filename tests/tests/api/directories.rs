//! Agents that are known by a key directory. Every fetch goes to a server that the test runs on loopback.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    http::{StatusCode, Uri},
    response::{IntoResponse, Redirect},
};
use futures_util::future::join_all;
use notahuman_protocol::{
    Timestamp,
    directory::WELL_KNOWN_PATH,
    key::{PrivateKey, PublicKey},
};
use notahuman_tests::{
    Account, Deployment, Layout, ORIGIN, Reply,
    directory::{KeyDirectory, serve},
    shared, text, vectors,
};
use serde_json::{Value, json};

use crate::{accounts::sign_in, assert_fails, cli::Cli, printed, signer::Signer, with};

type Files = Arc<Mutex<HashMap<String, String>>>;

/// A web server that the deployment may fetch from, with whatever the test puts in `Files`.
async fn hosting(settings: &[(&str, &str)]) -> (Deployment, String, Files) {
    let files = Files::default();
    let served = files.clone();
    let origin = serve(Router::new().fallback(async move |uri: Uri| {
        match uri.path() {
            "/slow" => std::future::pending().await,
            "/busy" => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            "/moved" => Redirect::temporary(WELL_KNOWN_PATH).into_response(),
            path => (
                [("cache-control", "no-store")],
                served.lock().unwrap().get(path).cloned().ok_or(StatusCode::NOT_FOUND),
            )
                .into_response(),
        }
    }));
    let origin = origin.await;
    (Deployment::start(Layout::Split(1), &[&[("OUTBOUND_ALLOW", origin.as_str())], settings].concat()), origin, files)
}

fn jwk(key: &PrivateKey) -> Value {
    json!({ "kty": "OKP", "crv": "Ed25519", "x": key.public().encode() })
}

#[tokio::test]
async fn a_directorys_agent_is_like_any_other_in_every_form_of_the_header() {
    let (deployment, origin, files) = hosting(&[]).await;
    let (owner, key) = (deployment.account().await, PrivateKey::random());
    let (site, rsa) =
        (owner.site().await, json!({ "kty": "RSA", "n": "AQAB", "e": "AQAB", "kid": key.public().thumbprint() }));
    files.lock().unwrap().insert(WELL_KNOWN_PATH.into(), json!({ "keys": [rsa, jwk(&key)] }).to_string());
    let quoted = format!("\"{origin}\"");
    let forms: [&dyn Fn(Signer) -> Signer; 4] = [
        &|signer| signer.from(&format!("{origin}/")),
        &|signer| signer.signed_header("signature-agent", &origin),
        &|signer| signer.signed_header("signature-agent", &format!("mine={quoted}")),
        // The label's own member is not the covered one, and must not be believed.
        &|s| {
            s.header("signature-agent", &format!("mine=\"https://a.invalid\", bot={quoted}"))
                .cover(r#""signature-agent";key="bot""#, &quoted)
        },
    ];
    for form in forms {
        let answer = form(Signer::new(&key, &site.challenge().await)).send(&site.client).await.ok();
        let spent = site.spend(&text(&answer["token"])).await.ok();
        assert_eq!(
            spent["agent"],
            json!({ "id": origin, "name": origin.trim_start_matches("http://"), "domain": "127.0.0.1" })
        );
    }
    assert!(owner.events("kind=all", 8).await.iter().all(|event| event["agent_id"] == json!(origin)));
    assert_eq!(
        owner.api.get("dashboard").await.ok()["summary"]["top_agents"],
        json!([{ "agent_id": origin, "verified": 4, "rejected": 0 }])
    );

    owner
        .set_policy(
            &site,
            json!({ "default": "allow", "rules": [{ "effect": "deny", "agents": [format!("{origin}/")] }] }),
        )
        .await;
    Signer::new(&key, &site.challenge().await).from(&origin).send(&site.client).await.refused(403, "AGENT_NOT_ALLOWED");
}

#[tokio::test]
async fn directories_are_read_as_they_are_in_the_wild() {
    let (deployment, origin, files) = hosting(&[]).await;
    let (site, key, now) = (deployment.account().await.site().await, PrivateKey::random(), Timestamp::now().seconds());
    let (thumbprint, set) =
        (key.public().thumbprint(), |changes| json!({ "keys": [with(&jwk(&key), changes)] }).to_string());
    let decoy = with(&jwk(&PrivateKey::random()), json!({ "kid": thumbprint }));
    for (path, body, keyid, code) in [
        ("/bare", jwk(&key).to_string(), &*thumbprint, ""),
        ("/short-kid", set(json!({ "kid": "k1" })), "k1", ""),
        ("/decoy", json!({ "keys": [decoy, jwk(&key)] }).to_string(), &thumbprint, ""),
        ("/millis", set(json!({ "nbf": (now - 60) * 1000, "exp": (now + 600) * 1000 })), &thumbprint, ""),
        ("/ended", set(json!({ "exp": (now - 60) * 1000 })), &thumbprint, "KEY_UNKNOWN"),
        ("/early", set(json!({ "nbf": now + 600 })), &thumbprint, "KEY_UNKNOWN"),
        ("/other", set(json!({})), "k2", "KEY_UNKNOWN"),
        ("/large", set(json!({ "pad": "x".repeat(64_000) })), &thumbprint, "SIGNATURE_AGENT_UNAVAILABLE"),
        ("/html", "<html>".into(), &thumbprint, "SIGNATURE_AGENT_UNAVAILABLE"),
        (WELL_KNOWN_PATH, set(json!({})), &thumbprint, ""),
        ("/moved", set(json!({})), &thumbprint, "SIGNATURE_AGENT_UNAVAILABLE"),
        ("/bare?query", set(json!({})), &thumbprint, "SIGNATURE_AGENT_UNAVAILABLE"),
        (&format!("/{}", "x".repeat(256)), set(json!({})), &thumbprint, "SIGNATURE_AGENT_UNAVAILABLE"),
    ] {
        files.lock().unwrap().insert(path.into(), body);
        let signer = Signer::new(&key, &site.challenge().await)
            .from(&format!("{origin}{path}"))
            .set("keyid", format!("\"{keyid}\""));
        let reply = signer.send(&site.client).await;
        assert_eq!(reply.code(), code, "{path}: {}", reply.body);
    }
    // Cached for a minute, although it said no-store.
    files.lock().unwrap().clear();
    Signer::new(&key, &site.challenge().await).from(&format!("{origin}/bare")).send(&site.client).await.ok();

    // RFC 9421's test key is refused in live mode before any signature is looked at.
    let published = PublicKey::from_text("JrQLj5P_89iXES9-vFgrIy29clF9CC_oPPsw3c5D0bs").unwrap();
    files.lock().unwrap().insert("/known".into(), json!(published.jwk(published.thumbprint())).to_string());
    for (challenge, code) in
        [(site.challenge().await, "KEY_INVALID"), (site.test_challenge().await, "SIGNATURE_INVALID")]
    {
        let signer = Signer::new(&key, &challenge).from(&format!("{origin}/known"));
        assert_eq!(signer.set("keyid", format!("{:?}", published.thumbprint())).send(&site.client).await.code(), code);
    }

    let Some(published) = vectors("web-bot-auth/ed25519_test_key.json") else { return };
    let key: PrivateKey = serde_json::from_value(published["d"].clone()).unwrap();
    files.lock().unwrap().insert("/rfc".into(), jwk(&key).to_string());
    for (challenge, code) in [(site.challenge().await, "KEY_INVALID"), (site.test_challenge().await, "")] {
        assert_eq!(Signer::new(&key, &challenge).from(&format!("{origin}/rfc")).send(&site.client).await.code(), code);
    }
}

#[tokio::test]
async fn a_private_address_is_not_fetched_unless_it_is_allowed() {
    let (site, directory) = (shared().account().await.site().await, KeyDirectory::start(PrivateKey::random()).await);
    let refusal = Signer::new(&directory.key, &site.challenge().await).from(&directory.origin).send(&site.client).await;
    assert_eq!(
        (&refusal.refused(502, "SIGNATURE_AGENT_UNAVAILABLE")["details"]["step"], directory.fetches()),
        (&json!("fetch"), 0)
    );
}

#[tokio::test]
async fn only_a_busy_directory_is_worth_waiting_for() {
    let (deployment, origin, _) = hosting(&[]).await;
    let (site, key) = (deployment.account().await.site().await, PrivateKey::random());
    for (path, is_busy) in [("/busy", true), ("/busy", true), ("/missing", false)] {
        let reply =
            Signer::new(&key, &site.challenge().await).from(&format!("{origin}{path}")).send(&site.client).await;
        let wait = reply.refused(502, "SIGNATURE_AGENT_UNAVAILABLE")["details"]["retry_after"].as_u64();
        assert_eq!(wait.is_some_and(|seconds| seconds > 0), is_busy, "{path}");
    }
}

#[tokio::test]
async fn a_slow_directory_delays_nobody_else_and_fetches_are_limited() {
    let (deployment, origin, files) = hosting(&[("LIMITS", "directory.host=1")]).await;
    let (site, key) = (deployment.account().await.site().await, PrivateKey::random());
    files.lock().unwrap().extend(["/quick", "/third"].map(|path| (path.into(), jwk(&key).to_string())));
    let prove = async |path| {
        Signer::new(&key, &site.challenge().await).from(&format!("{origin}{path}")).send(&site.client).await
    };
    let mut slow = std::pin::pin!(prove("/slow"));
    tokio::select! {
        biased;
        reply = &mut slow => panic!("answered first: {reply:?}"),
        reply = prove("/quick") => reply.ok(),
    };
    assert!(text(&slow.await.refused(502, "SIGNATURE_AGENT_UNAVAILABLE")["message"]).contains("3 seconds"));
    assert!(
        text(&prove("/third").await.refused(502, "SIGNATURE_AGENT_UNAVAILABLE")["message"]).contains("directory.host")
    );
}

#[tokio::test]
async fn a_crowd_of_proofs_fetches_a_cold_directory_once() {
    let directory = KeyDirectory::start(PrivateKey::random()).await;
    let deployment =
        Deployment::start(Layout::Split(1), &[("OUTBOUND_ALLOW", &directory.origin), ("LIMIT_SCALE", "10")]);
    let (site, mut requests) = (deployment.account().await.site().await, Vec::new());
    for _ in 0..200 {
        requests
            .push(Signer::new(&directory.key, &site.challenge().await).from(&directory.origin).request(&site.client));
    }
    let replies = join_all(requests.into_iter().map(Reply::to)).await;
    assert_eq!((replies.iter().filter(|reply| reply.status == 200).count(), directory.fetches()), (200, 1));
}

#[tokio::test]
async fn the_cli_proves_as_its_domain_and_a_closed_deployment_must_name_it() {
    let ((deployment, origin, files), cli) = (hosting(&[("SIGNUP", "closed")]).await, Cli::new());
    let (client, added) = (deployment.client(), printed(deployment.run(&["users", "add", "ada@example.com"])));
    let session = sign_in(&client, "ada@example.com", added.rsplit(' ').next().unwrap()).await.ok();
    let owner = Account {
        api: client.with_bearer(&text(&session["access_token"])),
        email: String::new(),
        refresh_token: String::new(),
    };
    let (site, directory) = (owner.site().await, printed(cli.run(&["directory"]).await));
    assert_eq!(printed(cli.run(&["directory"]).await), directory);
    files.lock().unwrap().insert(WELL_KNOWN_PATH.into(), directory);

    let url = text(&site.challenge().await["challenge_url"]);
    let prove = ["prove", &url, "--as", &origin, "--origin", ORIGIN, "--issuer", &deployment.issuer];
    assert_fails(cli.run(&prove[..6]).await, "--issuer");
    owner.set_policy(&site, json!({ "default": "allow", "rules": [{ "effect": "allow" }] })).await;
    assert_fails(cli.run(&prove).await, "AGENT_NOT_ALLOWED");
    owner.set_policy(&site, json!({ "default": "deny", "rules": [{ "effect": "allow", "agents": [origin] }] })).await;
    assert_eq!(site.spend(&printed(cli.run(&prove).await)).await.ok()["agent"]["id"], json!(origin));
}

#[tokio::test]
async fn a_directory_has_one_id_however_it_or_a_rule_spells_it() {
    let (deployment, origin, files) = hosting(&[]).await;
    let (owner, key) = (deployment.account().await, PrivateKey::random());
    let site = owner.site().await;
    files.lock().unwrap().extend([WELL_KNOWN_PATH, "/~a/keys"].map(|path| (path.into(), jwk(&key).to_string())));
    let prove = async |path: &str| {
        Signer::new(&key, &site.challenge().await).from(&format!("{origin}{path}")).send(&site.client).await
    };
    let well_known = ["", WELL_KNOWN_PATH, "//.well-known/http-message-signatures-director%79/", "/a/.."];
    for spellings in [well_known, ["/~a/keys", "/%7ea/keys", "/~a//keys/", "/~a/./%6Beys"]] {
        let rule = |effect| json!({ "effect": effect, "agents": [format!("{origin}{}", spellings[2])] });
        owner.set_policy(&site, json!({ "default": "deny", "rules": [rule("allow")] })).await;
        let mut tokens = Vec::new();
        for path in spellings {
            let answer = prove(path).await.ok();
            assert_eq!(answer["agent"]["id"], format!("{origin}{}", spellings[0]));
            tokens.push(text(&answer["token"]));
        }
        owner.set_policy(&site, json!({ "default": "allow", "rules": [rule("deny")] })).await;
        for (path, token) in spellings.into_iter().zip(tokens) {
            prove(path).await.refused(403, "AGENT_NOT_ALLOWED");
            site.spend(&token).await.refused(400, "TOKEN_INVALID");
        }
    }
}

#[tokio::test]
async fn a_key_in_doubt_does_not_pass() {
    let (deployment, origin, files) = hosting(&[]).await;
    let (site, key) = (deployment.account().await.site().await, PrivateKey::random());
    let (listed, private) = (jwk(&key), json!({ "d": key }));
    // From RFC 8037, appendix A.1.
    let printed: PrivateKey = serde_json::from_value(json!("nWGxne_9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2A")).unwrap();
    for (index, (key, body, saying)) in [
        (&key, with(&listed, json!({ "exp": "2020-01-01T00:00:00Z" })), "not a number"),
        (&key, with(&listed, json!({ "nbf": "4102444800" })), "not a number"),
        (&key, with(&listed, private.clone()), "private half"),
        (&key, json!({ "keys": [listed, with(&listed, private.clone())] }), "private half"),
        (&key, json!({ "keys": [listed, with(&jwk(&PrivateKey::random()), private)] }), "private half"),
        (&printed, jwk(&printed), "test key"),
    ]
    .into_iter()
    .enumerate()
    {
        files.lock().unwrap().insert(format!("/{index}"), body.to_string());
        let reply =
            Signer::new(key, &site.challenge().await).from(&format!("{origin}/{index}")).send(&site.client).await;
        assert!(
            reply.status >= 400 && text(&reply.body["error"]["message"]).contains(saying),
            "{body}: {}",
            reply.body
        );
    }
    files.lock().unwrap().insert("/notepad".into(), format!("\u{feff}{listed}\r\n"));
    Signer::new(&key, &site.challenge().await).from(&format!("{origin}/notepad")).send(&site.client).await.ok();
}

#[tokio::test]
async fn a_public_thumbprint_writes_nothing_in_its_agents_feed() {
    let (deployment, origin, files) = hosting(&[]).await;
    let (victim, stranger, listed) = (deployment.account().await, deployment.account().await, PrivateKey::random());
    let (agent, site) = (victim.agent().await, stranger.site().await);
    files.lock().unwrap().insert(WELL_KNOWN_PATH.into(), jwk(&listed).to_string());
    for key in [&agent.key, &listed] {
        let signer = Signer::new(key, &site.challenge().await).from(&origin);
        let forged = Signer { key: PrivateKey::random(), ..signer };
        forged.send(&site.client).await.refused(400, "SIGNATURE_INVALID");
        forged.set("created", 1).set("expires", 2).send(&site.client).await.refused(400, "SIGNATURE_EXPIRED");
    }
    assert!(stranger.events("", 4).await.iter().all(|event| event["agent_id"].is_null()));
    victim.events("result=REJECTED", 0).await;

    victim.api.act(&format!("agents/{}/disable", agent.id)).await.ok();
    Signer::new(&agent.key, &site.challenge().await).send(&site.client).await.refused(403, "AGENT_DISABLED");
    victim.events("result=REJECTED", 1).await;
}
