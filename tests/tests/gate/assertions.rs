//! An OAuth client, built by hand.

use notahuman_protocol::{
    Timestamp, id,
    key::{PrivateKey, base64url},
    oauth::ASSERTION_TYPE,
    token::with_signature,
};
use notahuman_tests::{Client, Deployment, ORIGIN, Reply, Site, text};
use reqwest::Method;
use serde_json::{Value, json};

use crate::stage::Stage;

#[derive(Clone)]
pub struct OauthClient {
    pub http: Client,
    pub site_key: String,
    pub audience: String,
    pub id: String,
    pub key: PrivateKey,
}

/// A stage whose site takes OAuth, and its agent as a client.
pub async fn oauth_stage(deployment: &Deployment) -> (Stage, OauthClient) {
    let stage = Stage::new(deployment).await;
    stage.account.set_policy(&stage.site, json!({ "default": "allow", "oauth": true })).await;
    let client = OauthClient::new(deployment, &stage.site, &stage.agent.id, &stage.agent.key);
    (stage, client)
}

/// `base` with the members of `changes`, of which a null removes one.
fn changed(mut base: Value, changes: Value) -> Value {
    let members = base.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    base
}

pub async fn post_form(request: reqwest::RequestBuilder, form: Value) -> Reply {
    let request = request.header("content-type", "application/x-www-form-urlencoded");
    let pairs = form.as_object().unwrap().iter().map(|(name, value)| (name, text(value)));
    let encoded = reqwest::Url::parse_with_params(ORIGIN, pairs).unwrap().query().unwrap().to_owned();
    Reply::to(request.body(encoded)).await
}

impl OauthClient {
    pub fn new(deployment: &Deployment, site: &Site, id: &str, key: &PrivateKey) -> Self {
        let audience = format!("{}/oauth/{}", deployment.issuer, site.key);
        Self { http: deployment.client(), site_key: site.key.clone(), audience, id: id.to_owned(), key: key.clone() }
    }

    pub fn assertion(&self) -> String {
        self.assertion_with(json!({}), json!({}))
    }

    pub fn assertion_with(&self, header: Value, claims: Value) -> String {
        let (now, jti) = (Timestamp::now().seconds(), id::random("", 20));
        let usual =
            json!({ "iss": self.id, "sub": self.id, "aud": self.audience, "jti": jti, "iat": now, "exp": now + 300 });
        let parts = [changed(json!({ "alg": "EdDSA" }), header), changed(usual, claims)];
        let input = parts.map(|part| base64url(part.to_string())).join(".");
        let signature = self.key.sign(&input).to_bytes();
        with_signature(input, &signature)
    }

    /// The usual request, with `changes` to its form.
    pub async fn send(&self, assertion: &str, changes: Value) -> Reply {
        let form = json!({
            "grant_type": "client_credentials", "client_assertion_type": ASSERTION_TYPE, "client_assertion": assertion,
            "resource": format!("{ORIGIN}/mcp"),
        });
        let request = self.http.request(Method::POST, &format!("/oauth/{}/token", self.site_key));
        post_form(request, changed(form, changes)).await
    }

    pub async fn grant(&self) -> Reply {
        self.send(&self.assertion(), json!({})).await
    }

    pub async fn pass(&self) -> String {
        text(&self.grant().await.ok()["access_token"])
    }
}

pub async fn introspect(site: &Site, token: &str) -> Reply {
    let request = site.client.request(Method::POST, &format!("/oauth/{}/introspect", site.key));
    post_form(request.basic_auth(&site.key, Some(&site.secret)), json!({ "token": token })).await
}

#[track_caller]
pub fn assert_refused(reply: Reply, status: u16, error: &str, saying: &str) {
    let description = reply.body["error_description"].as_str().unwrap_or_default();
    assert_eq!((reply.status, &reply.body["error"]), (status, &json!(error)), "{}", reply.body);
    assert!(description.contains(saying), "{description}");
    assert!(description.bytes().all(|c| matches!(c, b' '..=b'~') && !b"\"\\".contains(&c)), "{description}");
}
