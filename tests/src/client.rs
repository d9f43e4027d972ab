//! An HTTP client for a deployment.

use std::{
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use reqwest::{Method, RequestBuilder, header::HeaderMap};
use serde_json::Value;

use crate::ingress::Routes;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    routes: Routes,
    /// Sent as `X-Forwarded-For`, which is only ever a label: nothing connects to it.
    pub network: String,
    pub bearer: Option<String>,
    /// Sent as `NotAHuman-Organization`.
    pub organization: Option<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// The JSON, or else the text as a string.
    pub body: Value,
}

impl Client {
    pub fn new(replicas: Arc<[(&'static str, u16)]>) -> Self {
        let http = reqwest::Client::builder().tls_certs_only([]).no_proxy().redirect(reqwest::redirect::Policy::none());
        Self {
            http: http.build().unwrap(),
            routes: Routes::new(replicas),
            network: new_network(),
            bearer: None,
            organization: None,
        }
    }

    /// The same client on a network that nobody has used.
    pub fn elsewhere(&self) -> Self {
        Self { network: new_network(), ..self.clone() }
    }

    /// The same client, sending everything to one replica.
    pub fn only_to(&self, replica: usize) -> Self {
        Self { routes: Routes::new([self.routes.replicas[replica]].into()), ..self.clone() }
    }

    pub fn with_bearer(&self, token: &str) -> Self {
        Self { bearer: Some(token.to_owned()), ..self.clone() }
    }

    pub fn in_organization(&self, id: &str) -> Self {
        Self { organization: Some(id.to_owned()), ..self.clone() }
    }

    /// `path` is under `/api/v1` unless it starts with `/`.
    pub fn url(&self, path: &str) -> String {
        let path = if path.starts_with('/') { path.to_owned() } else { format!("/api/v1/{path}") };
        format!("http://127.0.0.1:{}{path}", self.routes.port_for(&path))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, self.url(path)).header("x-forwarded-for", &self.network);
        let request =
            self.organization.iter().fold(request, |request, id| request.header("notahuman-organization", id));
        self.bearer.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body)).await
    }

    /// A POST with no body.
    pub async fn act(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::POST, path)).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::PATCH, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }
}

fn new_network() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + NEXT.fetch_add(1, Ordering::Relaxed)).to_string()
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        Self::try_to(request).await.expect("the server answers")
    }

    pub async fn try_to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        Ok(Self { status, headers, body: serde_json::from_str(&text).unwrap_or(Value::String(text)) })
    }

    /// The body of an answer that must have this status.
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        self.expect(200)
    }

    /// The `error` of an answer that must be this refusal.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Value {
        assert_eq!((self.status, self.code()), (status, code), "{}", self.body);
        assert!(self.body["error"]["message"].as_str().is_some_and(|message| message.len() > 10), "{}", self.body);
        self.body["error"].clone()
    }

    /// The error code, or nothing.
    pub fn code(&self) -> &str {
        self.body["error"]["code"].as_str().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}
