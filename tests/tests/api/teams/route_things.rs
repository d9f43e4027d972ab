//! What the placeholders of a rule stand for. Each is made when it is first asked for.

use std::collections::HashMap;

use notahuman_protocol::{Timestamp, id, key::PrivateKey, secret::Secret};
use notahuman_tests::{Account, Client, Deployment, Reply, text};
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use super::{Team, entries, id_of};

/// The part of a webhook's URL that no audit entry may have.
pub const SECRET_PATH: &str = "/hooks/confidential";

pub struct Things<'a> {
    pub deployment: &'a Deployment,
    pub team: &'a Team,
    pub receiver: &'a str,
    /// For the replica that has a mail server.
    pub with_mail: &'a Client,
    /// The account that calls, if it is one.
    pub caller: Option<&'a Account>,
    pub made: HashMap<String, String>,
}

/// Whether a placeholder names something of the team's, which no outsider may reach.
pub fn is_the_teams(name: &str) -> bool {
    name.ends_with("_id") && name != "my_id" || name == "domain"
}

pub fn placeholders(template: &str) -> impl Iterator<Item = &str> {
    template.split('{').filter_map(|rest| rest.split_once('}')).map(|(name, _)| name).filter(|name| !name.contains('"'))
}

/// A browser's request, with the client's bearer as its session.
pub fn from_browser(client: &Client, method: Method, path: &str) -> RequestBuilder {
    let mut browser = client.clone();
    let cookie = browser.bearer.take().map(|token| format!("notahuman_access={token}")).unwrap_or_default();
    browser.request(method, path).header("cookie", cookie).header("sec-fetch-site", "same-origin")
}

impl Things<'_> {
    pub async fn fill(&mut self, template: &str) -> String {
        let mut filled = template.to_owned();
        for name in placeholders(template) {
            filled = filled.replace(&format!("{{{name}}}"), &self.get(name).await);
        }
        filled
    }

    pub async fn get(&mut self, name: &str) -> String {
        if !self.made.contains_key(name) {
            let thing = Box::pin(self.make(name)).await;
            self.made.insert(name.to_owned(), thing);
        }
        self.made[name].clone()
    }

    async fn make(&mut self, name: &str) -> String {
        let (team, founder) = (self.team, &self.team.founder);
        let me = self.caller.unwrap_or(founder);
        match name {
            "name" => "dashboard.css".into(),
            "password" => Account::PASSWORD.into(),
            "receiver" => format!("{}{SECRET_PATH}", self.receiver),
            "public_key" => PrivateKey::random().public().encode(),
            "new_email" => id::random("new-", 12) + "@example.com",
            "known_email" => founder.email.clone(),
            "my_id" => id_of(me).await,
            "my_email" => me.email.clone(),
            "factor_id" => id_of(me).await,
            "session_id" => text(&me.api.get("me/sessions").await.ok()["sessions"][0]["id"]),
            "first_code" | "with_factor" if self.caller.is_none() => String::new(),
            "first_code" => {
                let begun = me.api.post("/auth/v1/factors", json!({ "factor_type": "totp" })).await.ok();
                let app = totp_rs::Totp::from_url(text(&begun["totp"]["uri"])).unwrap();
                app.generate(Timestamp::now().seconds().unsigned_abs()).to_string()
            }
            "with_factor" => {
                let path = format!("/auth/v1/factors/{}/verify", id_of(me).await);
                let session = me.api.post(&path, json!({ "code": self.get("first_code").await })).await.ok();
                self.made.insert("bearer".into(), text(&session["access_token"]));
                String::new()
            }
            _ if let Some(purpose) = name.strip_suffix("_link") => self.link(purpose).await,
            "organization_name" => {
                text(&founder.api.get(&format!("organizations/{}", team.id)).await.ok()["organization"]["name"])
            }
            "organization_id" => team.id.clone(),
            "user_id" => id_of(&team.member(self.deployment, "viewer").await).await,
            "api_key_id" => team.key("viewer").await.0,
            "invitation_id" => text(&team.invite(&self.get("new_email").await, "viewer").await["invitation"]["id"]),
            "invitation_token" => text(&team.invite(&self.get("new_email").await, "viewer").await["token"]),
            "my_invitation" if self.caller.is_none() => self.get("invitation_token").await,
            "my_invitation" => text(&team.invite(&me.email, "viewer").await["token"]),
            "joined_organization" => {
                if self.caller.is_some() {
                    me.api.post("invitations/accept", json!({ "token": self.get("my_invitation").await })).await.ok();
                }
                team.id.clone()
            }
            "site_id" => founder.site().await.id,
            "agent_id" => founder.bare_agent().await,
            "key_id" => founder.add_key(&self.get("agent_id").await, PrivateKey::random()).await.0.key_id,
            "registration_token" => founder.registration_token(&self.get("agent_id").await).await,
            "playground_agent" => {
                Reply::to(from_browser(&founder.api, Method::POST, "/playground").body("do=invite")).await.ok();
                String::new()
            }
            "webhook_id" => {
                let new = json!({ "url": self.get("receiver").await, "types": ["quota.*"] });
                text(&founder.api.post("webhooks", new).await.expect(201)["webhook"]["id"])
            }
            "delivery_id" => {
                let path = format!("webhooks/{}/test", self.get("webhook_id").await);
                text(&founder.api.act(&path).await.expect(202)["delivery"]["id"])
            }
            "platform" => self.receiver.to_owned(),
            "trust_id" => {
                let new = json!({ "issuer": self.receiver, "subject": "repo:acme/*" });
                let path = format!("agents/{}/trusts", self.get("agent_id").await);
                text(&founder.api.post(&path, new).await.expect(201)["trust"]["id"])
            }
            "new_domain" => id::random("a", 12) + ".example",
            "domain" => {
                let new = json!({ "domain": self.get("new_domain").await });
                text(&founder.api.post("domains", new).await.expect(201)["domain"]["domain"])
            }
            "entry_id" => {
                let site = founder.site().await;
                founder.set_policy(&site, json!({ "default": "deny" })).await;
                text(&entries(&founder.api, &format!("target={}", site.id)).await[0]["id"])
            }
            "name_form" => self.fields("/team", &["was.name"]).await + "&name=" + &id::random("", 8),
            "policy_form" => self.fields("/sites/{site_id}/policy", &["based_on"]).await,
            "restore_form" => self.fields("/audit/{entry_id}", &["based_on"]).await,
            _ => panic!("nothing makes {{{name}}}"),
        }
    }

    /// The token of a link that a new account, or a new address, has been sent.
    async fn link(&mut self, purpose: &str) -> String {
        let account = if purpose == "signup" { None } else { Some(self.deployment.account().await) };
        let email = match &account {
            Some(account) if purpose == "recovery" => account.email.clone(),
            _ => self.get("new_email").await,
        };
        let token = Secret::random("link_");
        let insert = sqlx::query(
            "insert into mail_links (hash, purpose, email, user_id, expires_at)
             values ($1, $2, $3, (select id from users where email = $4), now() + interval '1 hour')",
        );
        let insert = insert.bind(token.hash()).bind(purpose).bind(email).bind(account.map(|account| account.email));
        insert.execute(&self.deployment.db().await).await.unwrap();
        token.expose().to_owned()
    }

    /// These hidden fields of a page.
    async fn fields(&mut self, path: &str, names: &[&str]) -> String {
        let path = self.fill(path).await;
        let page = text(&Reply::to(from_browser(&self.team.founder.api, Method::GET, &path)).await.ok());
        let value = |name: &&str| {
            let (_, rest) =
                page.split_once(&format!(r#"name="{name}" value=""#)).unwrap_or_else(|| panic!("{path} has no {name}"));
            format!("{name}={}", rest.split('"').next().unwrap())
        };
        names.iter().map(value).collect::<Vec<_>>().join("&")
    }
}
