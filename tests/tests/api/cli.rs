//! `notahuman`, the agent's program.

use std::{os::unix::fs::PermissionsExt, path::PathBuf, process::Output};

use notahuman_protocol::key::PrivateKey;
use notahuman_tests::{ORIGIN, program, shared, text};
use serde_json::{Value, json};

use crate::{assert_fails, cast, printed, with};

pub struct Cli(tempfile::TempDir);

impl Cli {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("new folder/identity.json")
    }

    pub async fn run(&self, arguments: &[&str]) -> Output {
        tokio::process::Command::new(program("notahuman"))
            .args(arguments)
            .env("NOTAHUMAN_IDENTITY", self.path())
            .output()
            .await
            .unwrap()
    }

    async fn register(&self, token: &str, more: &[&str]) -> Output {
        self.run(&[&["register", "--issuer", &format!("{}/", shared().issuer), "--token", token], more].concat()).await
    }

    fn keys(&self) -> Value {
        serde_json::from_slice::<Value>(&std::fs::read(self.path()).unwrap()).unwrap()["issuers"][&shared().issuer]["keys"].clone()
    }

    fn save(&self, issuer: &str, key: &Value) {
        std::fs::create_dir_all(self.path().parent().unwrap()).unwrap();
        std::fs::write(self.path(), json!({ "version": 1, "issuers": { issuer: { "keys": [key] } } }).to_string())
            .unwrap();
    }
}

#[tokio::test]
async fn it_registers_proves_and_rotates_without_losing_a_key() {
    let (owner, cli) = (shared().account().await, Cli::new());
    let (site, agent_id) = (owner.site().await, owner.bare_agent().await);
    assert_fails(cli.run(&["whoami"]).await, "notahuman register");
    assert_fails(cli.register("reg_nope", &[]).await, "REGISTRATION_TOKEN_INVALID");
    printed(cli.register(&owner.registration_token(&agent_id).await, &[]).await);
    assert_eq!(cli.path().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(printed(cli.run(&["whoami"]).await).starts_with(&agent_id));

    let (url, id) = (text(&site.challenge().await["challenge_url"]), text(&site.challenge().await["challenge_id"]));
    site.spend(&printed(cli.run(&["prove", &format!(" {url}/"), "--origin", "Shop.example/cart"]).await)).await.ok();
    assert_fails(cli.run(&["prove", &url, "--origin", ORIGIN]).await, "CHALLENGE_CONSUMED");
    let mut from_variable = tokio::process::Command::new(program("notahuman"));
    from_variable
        .args(["prove", &id, "--origin", ORIGIN, "--json"])
        .env("NOTAHUMAN_IDENTITY_JSON", std::fs::read_to_string(cli.path()).unwrap());
    assert_eq!(
        serde_json::from_str::<Value>(&printed(from_variable.output().await.unwrap())).unwrap()["agent"]["id"],
        json!(agent_id)
    );

    let (before, token) = (cli.keys(), owner.registration_token(&agent_id).await);
    assert_fails(cli.register(&token, &[]).await, "--replace");
    assert_fails(cli.register("reg_nope", &["--replace"]).await, "REGISTRATION_TOKEN_INVALID");
    assert_eq!(cli.keys(), before);
    printed(cli.register(&token, &["--replace"]).await);
    assert_eq!(
        (&cli.keys()[0], &cli.keys()[1]["state"]),
        (&with(&before[0], json!({ "state": "replaced" })), &json!("active"))
    );

    std::fs::write(cli.path(), "{ broken").unwrap();
    assert_fails(cli.register(&token, &["--replace"]).await, "line 1");
    assert_eq!(std::fs::read_to_string(cli.path()).unwrap(), "{ broken");
}

#[tokio::test]
async fn a_registration_that_was_cut_short_is_finished_by_running_it_again() {
    let owner = shared().account().await;
    for was_activated in [false, true] {
        let ((agent, challenge), cli) =
            (owner.add_key(&owner.bare_agent().await, PrivateKey::random()).await, Cli::new());
        if was_activated {
            agent.prove(&challenge).await.ok();
        }
        let key = json!({ "state": "active", "agent_id": agent.id, "key_id": agent.key_id, "private_key": agent.key });
        cli.save(
            &shared().issuer,
            &with(&key, json!({ "state": "unconfirmed", "challenge_id": challenge["challenge_id"] })),
        );
        printed(cli.register("reg_used", &[]).await);
        assert_eq!(cli.keys(), json!([key]));
        agent.token(&owner.site().await).await;
    }
}

#[tokio::test]
async fn it_signs_nothing_that_would_lend_its_name() {
    let ((owner, site, agent), cli) = (cast().await, Cli::new());
    let key = json!({ "state": "active", "agent_id": agent.id, "key_id": agent.key_id, "private_key": agent.key });
    cli.save(&shared().issuer, &key);
    let (challenge, (_, registration)) = (site.challenge().await, owner.add_key(&agent.id, PrivateKey::random()).await);
    assert_fails(
        cli.run(&["prove", &text(&challenge["challenge_url"]), "--origin", "evil.example"]).await,
        "is for https://shop.example",
    );
    assert_fails(
        cli.run(&["prove", &text(&registration["challenge_url"]), "--origin", &shared().issuer]).await,
        "registration",
    );

    let passed_on = challenge.clone();
    let relay =
        notahuman_tests::directory::serve(axum::Router::new().fallback(async move || axum::Json(passed_on))).await;
    let link = format!("{relay}/c/{}", text(&challenge["challenge_id"]));
    assert_fails(cli.run(&["prove", &link, "--origin", ORIGIN]).await, "not registered");
    cli.save(&relay, &key);
    assert_fails(cli.run(&["prove", &link, "--origin", ORIGIN]).await, "refusing to sign");
    assert_eq!(site.read(&challenge).await["status"], "PENDING");
}
