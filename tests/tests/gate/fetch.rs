//! `notahuman fetch` and `notahuman allow`.

use axum::{Router, http::StatusCode, response::Redirect, routing::get};
use notahuman_tests::{Reply, directory::serve, program, shared, text};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::stage::{Kind, Stage};

struct Cli(TempDir);

impl Cli {
    async fn registered(stage: &Stage) -> Self {
        let (cli, token) =
            (Self(tempfile::tempdir().unwrap()), stage.account.registration_token(&stage.agent.id).await);
        cli.run(&["register", "--issuer", &stage.issuer, "--token", &token]).await.unwrap();
        cli
    }

    /// What it printed, or if it failed what it complained of.
    async fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = tokio::process::Command::new(program("notahuman"));
        command.args(arguments).current_dir(&self.0).env("NOTAHUMAN_IDENTITY", "identity.json");
        let output = command.env_remove("NOTAHUMAN_IDENTITY_JSON").output().await.unwrap();
        let printed = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(printed(output.stdout)) } else { Err(printed(output.stderr)) }
    }
}

#[tokio::test]
async fn fetch_answers_the_gate_and_takes_curls_options() {
    let stage = Stage::new(shared()).await;
    let (cli, proxy) = (Cli::registered(&stage).await, stage.guard(Kind::Nginx, shared().port).await);
    let url = format!("localhost:{}/orders", proxy.port);
    let fetch = async |options: &[&str], method: &str, body: &str, header: &str| {
        let echo: Value = serde_json::from_str(&cli.run(&[&["fetch", &url], options].concat()).await.unwrap()).unwrap();
        assert_eq!([&echo["method"], &echo["body"]], [method, body]);
        assert!(echo["headers"].as_array().unwrap().contains(&json!(header)), "{echo}");
    };
    fetch(&[], "GET", "", &format!("x-agent-id: {}", stage.agent.id)).await;
    fetch(&["-d", "a=1", "-d", "b=2"], "POST", "a=1&b=2", "content-type: application/x-www-form-urlencoded").await;
    std::fs::write(cli.0.path().join("body"), "{}\n").unwrap();
    let options = ["-X", "put", "-H", "Content-Type:  application/json", "-d", "@body"];
    fetch(&options, "PUT", "{}\n", "content-type: application/json").await;

    let upload = "x".repeat(2 << 20);
    std::fs::write(cli.0.path().join("body"), &upload).unwrap();
    fetch(&["-d", "@body"], "POST", &upload, "content-length: 2097152").await;

    assert!(cli.run(&["fetch", &url, "-H", "nonsense"]).await.unwrap_err().contains("Name: value"));
    stage.account.set_policy(&stage.site, json!({ "default": "deny" })).await;
    assert!(cli.run(&["fetch", &url]).await.unwrap_err().contains("AGENT_NOT_ALLOWED"));
}

#[tokio::test]
async fn fetch_signs_no_relayed_challenge_and_follows_no_redirect() {
    let stage = Stage::new(shared()).await;
    let (cli, asked) = (Cli::registered(&stage).await, Reply::to(stage.ask("")).await);
    let relayed = (StatusCode::UNAUTHORIZED, [("www-authenticate", asked.header("www-authenticate").to_owned())]);
    let routes = Router::new().route("/", get(relayed)).route("/away", get(Redirect::to("/")));
    let relay = serve(routes).await;

    let complaint = cli.run(&["fetch", &relay]).await.unwrap_err();
    assert!(complaint.contains(&format!("is for {}", text(&asked.body["origin"]))), "{complaint}");
    assert_eq!(stage.site.read(&asked.body).await["status"], "PENDING");
    assert!(cli.run(&["fetch", "-i", &format!("{relay}/away")]).await.unwrap().starts_with("HTTP/1.1 303"));
    assert!(cli.run(&["fetch", &format!("{relay}/absent")]).await.unwrap_err().contains("404"));
}

#[tokio::test]
async fn allow_keeps_a_list_of_origins() {
    let cli = Cli(tempfile::tempdir().unwrap());
    let listed = cli.run(&["allow", "Shop.Example/cart", "localhost:3000"]).await.unwrap();
    assert_eq!(listed, "http://localhost:3000\nhttps://shop.example\n");
    assert!(cli.run(&["allow", "--remove", "other.example"]).await.unwrap_err().contains("not on the list"));
    assert!(cli.run(&["allow", "*.example"]).await.unwrap_err().contains("public suffix"));
    cli.run(&["allow", "--remove", "localhost:3000"]).await.unwrap();
    assert_eq!(cli.run(&["allow"]).await.unwrap(), "https://shop.example\n");
}
