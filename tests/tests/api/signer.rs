//! A Web Bot Auth signer that spells its base out, and shares no code with the verifier.

use base64::{Engine, engine::general_purpose::STANDARD};
use notahuman_protocol::{Timestamp, key::PrivateKey};
use notahuman_tests::{Client, Reply, text};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

#[derive(Clone)]
pub struct Signer {
    pub key: PrivateKey,
    /// Each component, with its value.
    pub covered: Vec<(String, String)>,
    pub parameters: Vec<(&'static str, String)>,
    pub headers: Vec<(&'static str, String)>,
    pub method: Method,
    pub path: String,
}

impl Signer {
    /// The least that proves `challenge` with a registered key.
    pub fn new(key: &PrivateKey, challenge: &Value) -> Self {
        let (now, quoted) = (Timestamp::now().seconds(), |text: String| format!("\"{text}\""));
        let parameters = vec![
            ("created", now.to_string()),
            ("expires", (now + 60).to_string()),
            ("keyid", quoted(key.public().thumbprint())),
            ("nonce", quoted(text(&challenge["nonce"]))),
            ("tag", quoted("web-bot-auth".into())),
        ];
        let path = format!("/api/v1/verify/{}", text(&challenge["challenge_id"]));
        let this =
            Self { key: key.clone(), covered: Vec::new(), parameters, headers: Vec::new(), method: Method::POST, path };
        this.cover(r#""@authority""#, text(&challenge["issuer"]).split_once("://").unwrap().1)
    }

    /// Names a directory in the quoted-string form.
    pub fn from(self, directory: &str) -> Self {
        self.signed_header("signature-agent", &format!("\"{directory}\""))
    }

    pub fn cover(mut self, component: &str, value: &str) -> Self {
        self.covered.push((component.to_owned(), value.to_owned()));
        self
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    pub fn signed_header(self, name: &'static str, value: &str) -> Self {
        self.header(name, value).cover(&format!("\"{name}\""), value)
    }

    /// Moves a parameter to the front with this value, or with none leaves it out.
    pub fn set(mut self, name: &'static str, value: impl ToString) -> Self {
        self.parameters.retain(|(other, _)| *other != name);
        self.parameters.splice(..0, Some((name, value.to_string())).filter(|(_, value)| !value.is_empty()));
        self
    }

    fn input(&self) -> String {
        let components: Vec<_> = self.covered.iter().map(|(component, _)| component.as_str()).collect();
        let parameters: String = self.parameters.iter().map(|(name, value)| format!(";{name}={value}")).collect();
        format!("({}){parameters}", components.join(" "))
    }

    pub fn base(&self) -> String {
        let lines: String = self.covered.iter().map(|(component, value)| format!("{component}: {value}\n")).collect();
        format!("{lines}\"@signature-params\": {}", self.input())
    }

    pub fn request(&self, client: &Client) -> RequestBuilder {
        let request = client.request(self.method.clone(), &self.path);
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let signature = STANDARD.encode(self.key.sign(&self.base()).to_bytes());
        request
            .header("signature-input", format!("mine={}", self.input()))
            .header("signature", format!("mine=:{signature}:"))
    }

    pub async fn send(&self, client: &Client) -> Reply {
        Reply::to(self.request(client)).await
    }
}
