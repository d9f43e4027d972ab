//! Organisations, roles, API keys, the audit log and webhooks.

mod audit;
mod concurrency;
mod guide;
mod members;
mod receiver;
mod route_rules;
mod route_table;
mod route_things;
mod webhooks;

use notahuman_tests::{Account, Client, Deployment, text};
use serde_json::{Value, json};

/// An organisation, and the account that made it.
pub struct Team {
    pub id: String,
    /// Its requests name the organisation.
    pub founder: Account,
}

impl Team {
    pub async fn new(deployment: &Deployment) -> Self {
        let mut founder = deployment.account().await;
        let id =
            text(&founder.api.post("organizations", json!({ "name": "Acme" })).await.expect(201)["organization"]["id"]);
        founder.api = founder.api.in_organization(&id);
        Self { id, founder }
    }

    pub fn path(&self, rest: &str) -> String {
        format!("organizations/{}/{rest}", self.id)
    }

    pub async fn invite(&self, email: &str, role: &str) -> Value {
        self.founder.api.post(&self.path("invitations"), json!({ "email": email, "role": role })).await.expect(201)
    }

    /// A new account with this role, whose requests name the organisation.
    pub async fn member(&self, deployment: &Deployment, role: &str) -> Account {
        let mut account = deployment.account().await;
        let token = self.invite(&account.email, role).await["token"].clone();
        account.api.post("invitations/accept", json!({ "token": token })).await.ok();
        account.api = account.api.in_organization(&self.id);
        account
    }

    /// A new API key's id, and a client that has only that key.
    pub async fn key(&self, role: &str) -> (String, Client) {
        let made = self.founder.api.post("api-keys", json!({ "name": "CI", "role": role })).await.expect(201);
        let mut client = self.founder.api.elsewhere().with_bearer(&text(&made["secret"]));
        client.organization = None;
        (text(&made["api_key"]["id"]), client)
    }
}

pub async fn id_of(account: &Account) -> String {
    text(&account.api.get("me").await.ok()["user"]["id"])
}

/// Newest first.
pub async fn entries(client: &Client, query: &str) -> Vec<Value> {
    client.get(&format!("audit?limit=200&{query}")).await.ok()["entries"].as_array().unwrap().clone()
}
