//! Accounts, sites and agents, made and used through HTTP.

use notahuman_protocol::{Timestamp, id, key::PrivateKey, proof::Proof};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{Client, Reply, eventually, text};

/// The origin of every site made here.
pub const ORIGIN: &str = "https://shop.example";

pub struct Account {
    /// Signed in.
    pub api: Client,
    pub email: String,
    pub refresh_token: String,
}

#[derive(Clone)]
pub struct Site {
    pub client: Client,
    pub id: String,
    pub key: String,
    pub secret: String,
    pub test_key: String,
    pub test_secret: String,
}

#[derive(Clone)]
pub struct Agent {
    pub client: Client,
    pub id: String,
    pub key_id: String,
    pub key: PrivateKey,
}

impl Account {
    pub const PASSWORD: &str = "correct horse battery";

    pub async fn sign_up(client: Client) -> Self {
        let email = id::random("owner-", 12) + "@example.com";
        let session = client.post("/auth/v1/signup", json!({ "email": email, "password": Self::PASSWORD })).await.ok();
        Self {
            api: client.with_bearer(&text(&session["access_token"])),
            email,
            refresh_token: text(&session["refresh_token"]),
        }
    }

    fn stranger(&self) -> Client {
        let mut client = self.api.elsewhere();
        client.bearer = None;
        client
    }

    pub async fn site(&self) -> Site {
        let made = self.api.post("sites", json!({ "name": "Shop", "origins": [ORIGIN] })).await.expect(201);
        let field = |name: &str| text(&made["site"][name]);
        Site {
            client: self.stranger(),
            id: field("id"),
            key: field("site_key"),
            secret: text(&made["secret"]),
            test_key: field("test_site_key"),
            test_secret: field("test_secret"),
        }
    }

    /// The id of a new agent called Nova, with no key.
    pub async fn bare_agent(&self) -> String {
        text(&self.api.post("agents", json!({ "name": "Nova" })).await.expect(201)["agent"]["id"])
    }

    /// An agent with an active key.
    pub async fn agent(&self) -> Agent {
        let (agent, challenge) = self.add_key(&self.bare_agent().await, PrivateKey::random()).await;
        agent.prove(&challenge).await.ok();
        agent
    }

    /// A pending key, and its registration challenge.
    pub async fn add_key(&self, agent_id: &str, key: PrivateKey) -> (Agent, Value) {
        let body = json!({ "public_key": key.public().encode() });
        let made = self.api.post(&format!("agents/{agent_id}/keys"), body).await.expect(201);
        (
            Agent { client: self.stranger(), id: agent_id.to_owned(), key_id: text(&made["key"]["id"]), key },
            made["challenge"].clone(),
        )
    }

    pub async fn registration_token(&self, agent_id: &str) -> String {
        text(&self.api.act(&format!("agents/{agent_id}/registration-tokens")).await.expect(201)["registration_token"])
    }

    pub async fn set_policy(&self, site: &Site, policy: Value) {
        self.api.patch(&format!("sites/{}", site.id), json!({ "policy": policy })).await.ok();
    }

    /// The events for `query`, once there are `count` of them. More than that fails.
    pub async fn events(&self, query: &str, count: usize) -> Vec<Value> {
        let what = format!("there are {count} events for {query}");
        let events = eventually(&what, async || {
            let page = self.api.get(&format!("events?limit=200&{query}")).await;
            page.body["events"].as_array().filter(|events| events.len() >= count).cloned()
        });
        let events = events.await;
        assert_eq!(events.len(), count, "{events:#?}");
        events
    }
}

impl Site {
    pub async fn create(&self, origin: &str, body: Value) -> Reply {
        Reply::to(self.client.request(Method::POST, "challenges").header("origin", origin).json(&body)).await
    }

    /// A live challenge for `checkout`.
    pub async fn challenge(&self) -> Value {
        self.create(ORIGIN, json!({ "site_key": self.key, "action": "checkout", "intent": "purchase" }))
            .await
            .expect(201)
    }

    pub async fn test_challenge(&self) -> Value {
        self.create("http://localhost:3000", json!({ "site_key": self.test_key })).await.expect(201)
    }

    /// The challenge as it is now.
    pub async fn read(&self, challenge: &Value) -> Value {
        self.client.get(&format!("challenges/{}", text(&challenge["challenge_id"]))).await.ok()
    }

    pub async fn spend(&self, token: &str) -> Reply {
        self.client.post("tokens/verify", json!({ "token": token, "site_key": self.key, "consume": true })).await
    }
}

impl Agent {
    pub fn proof(&self, challenge: &Value) -> Value {
        self.proof_at(challenge, Timestamp::now().seconds())
    }

    pub fn proof_at(&self, challenge: &Value, created: i64) -> Value {
        let challenge = serde_json::from_value(challenge.clone()).unwrap();
        json!(Proof::sign(&challenge, &self.id.parse().unwrap(), &self.key_id.parse().unwrap(), &self.key, created))
    }

    pub async fn prove(&self, challenge: &Value) -> Reply {
        self.client.post("verify", self.proof(challenge)).await
    }

    /// A token for a new challenge of `site`.
    pub async fn token(&self, site: &Site) -> String {
        text(&self.prove(&site.challenge().await).await.ok()["token"])
    }

    /// The same ids with another private key.
    pub fn impostor(&self) -> Self {
        Self { key: PrivateKey::random(), ..self.clone() }
    }
}
